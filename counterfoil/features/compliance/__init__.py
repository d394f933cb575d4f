"""KYC and sanctions screening."""

from counterfoil.feature import Feature
from counterfoil.features.compliance.domain import kyc, kyc_usage, sanctions
lazy from counterfoil.features.compliance.cli import sanctions as sanctions_command
lazy from counterfoil.features.compliance.cli import set_kyc_status, set_kyc_threshold
lazy from counterfoil.features.compliance.commands.kyc import (
    OverrideKyc,
    ReopenKycPolicy,
    SetKycThreshold,
)
lazy from counterfoil.features.compliance.commands.sanctions import (
    ReviewHit,
    SanctionsScreening,
    UserNamePolicy,
)
lazy from counterfoil.features.compliance.demo import ComplianceDemo
lazy from counterfoil.features.compliance.http.kyc import routes as kyc_routes
lazy from counterfoil.features.compliance.http.sanctions import routes as sanctions_routes
lazy from counterfoil.features.compliance.lifecycle import ComplianceLifecycle
lazy from counterfoil.features.compliance.monitoring import ComplianceMonitoring
lazy from counterfoil.features.compliance.pages import FRAGMENTS, NAVIGATION, select_error_text
lazy from counterfoil.features.compliance.pages import pages as compliance_pages
lazy from counterfoil.features.compliance.presentation import CompliancePresentation
lazy from counterfoil.features.compliance.settings import SumsubSettings
lazy from counterfoil.features.compliance.tasks import SCREEN
lazy from counterfoil.features.compliance.wordings import NOTIFICATION_TEMPLATES

feature = Feature(
    name="compliance",
    aggregates=[kyc.KycDocuments, kyc_usage.KycUsage, sanctions.Hit, sanctions.SanctionsList],
    events=[
        kyc.DocumentAdded,
        kyc.DocumentRead,
        kyc.KycDecided,
        kyc.KycNoted,
        kyc.KycThresholdSet,
        kyc_usage.PaymentCounted,
        sanctions.BlockSet,
        sanctions.EveryoneScreened,
        sanctions.HitRaised,
        sanctions.HitReviewed,
        sanctions.ListLoaded,
    ],
    commands=lambda: [OverrideKyc, SetKycThreshold, ReviewHit],
    policies=lambda: [
        SanctionsScreening,
        ComplianceDemo,
        kyc_usage.KycThresholdPolicy,
        ReopenKycPolicy,
        UserNamePolicy,
        ComplianceLifecycle,
        CompliancePresentation,
        ComplianceMonitoring,
    ],
    routes=lambda: [*kyc_routes, *sanctions_routes],
    pages=lambda: compliance_pages,
    template_package=__name__,
    navigation=lambda: NAVIGATION,
    fragments=lambda: FRAGMENTS,
    error_texts=lambda: [select_error_text],
    tasks=lambda: [SCREEN],
    cli_commands={
        "sanctions": lambda: sanctions_command,
        "users kyc": lambda: set_kyc_status,
        "assets kyc-threshold": lambda: set_kyc_threshold,
    },
    settings=lambda: [SumsubSettings],
    notifications=lambda: NOTIFICATION_TEMPLATES,
)
