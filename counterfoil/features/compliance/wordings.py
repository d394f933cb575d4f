"""Notification templates for KYC decisions."""

from counterfoil.domain.notification import NotificationTemplate
from counterfoil.features.compliance.domain.kyc import KycDecided

NOTIFICATION_TEMPLATES = [
    NotificationTemplate(
        KycDecided,
        "security",
        "Your identity {{ 'is' if data.kyc_status == 'VERIFIED' else 'could not be' }} verified",
        "You {{ 'can now' if data.kyc_status == 'VERIFIED' else 'cannot' }} make payments"
        " that need a verified identity.",
    ),
]
