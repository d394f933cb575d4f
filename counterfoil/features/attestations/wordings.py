"""Notification templates for businesses."""

from counterfoil.domain.notification import NotificationTemplate
from counterfoil.features.attestations.domain.business import PeriodEnded, SuspensionSet

NOTIFICATION_TEMPLATES = [
    NotificationTemplate(
        PeriodEnded,
        "business",
        "Time to attest your revenue for {{ event.period }}",
        "The period {{ event.period }} has ended in {{ data.reporting_timezone }}. If you have"
        " not attested its revenue yet, you can now.\nBusiness: {{ data.name }}",
    ),
    NotificationTemplate(
        SuspensionSet,
        "security",
        "Your business is {{ data.status | lower }}",
        "You {{ 'cannot' if event.suspended else 'can again' }} make or read its attestations.",
    ),
]
