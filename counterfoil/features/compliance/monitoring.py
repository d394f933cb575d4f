"""The administrators' queues of KYC reviews and sanctions hits."""

from typing import ClassVar

from counterfoil.domain.user import KycStatus, User, format_kyc_tag
from counterfoil.features.compliance.domain.sanctions import Hit, HitStatus
from counterfoil.workers.monitoring import MonitoringPolicy


class ComplianceMonitoring(MonitoringPolicy):
    queues: ClassVar = {
        "kyc": (User, format_kyc_tag(KycStatus.PENDING)),
        "sanctions": (Hit, HitStatus.PENDING),
    }
