"""Notification templates for changes to a user's credentials."""

from counterfoil.domain.notification import SECURITY_ADVICE, NotificationTemplate
from counterfoil.features.identity.domain import (
    PasswordChanged,
    RecoveryCodeUsed,
    RefreshReused,
    TotpDisabled,
    TotpEnabled,
)

NOTIFICATION_TEMPLATES = [
    NotificationTemplate(
        PasswordChanged,
        "security",
        "Your password was changed",
        "Your other sessions have ended." + SECURITY_ADVICE,
    ),
    NotificationTemplate(
        TotpEnabled,
        "security",
        "One-time codes are on",
        "Logging in now takes a code." + SECURITY_ADVICE,
    ),
    NotificationTemplate(
        TotpDisabled,
        "security",
        "One-time codes are off",
        "Logging in no longer takes a code." + SECURITY_ADVICE,
    ),
    NotificationTemplate(
        RecoveryCodeUsed,
        "security",
        "A recovery code was used",
        "You have {{ data.recovery_codes_left }} left." + SECURITY_ADVICE,
    ),
    NotificationTemplate(
        RefreshReused,
        "security",
        "One of your sessions was ended",
        "Its token was used twice, so someone may have copied it. Check your recent payments.",
    ),
]
