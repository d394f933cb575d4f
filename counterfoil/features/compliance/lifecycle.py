"""Declares that the file store holds KYC documents."""

from counterfoil.features.compliance.domain.kyc import DocumentAdded
from counterfoil.infra.hosts.lifecycle import LifecyclePolicy


class ComplianceLifecycle(LifecyclePolicy):
    upload_topics = (DocumentAdded.topic,)
