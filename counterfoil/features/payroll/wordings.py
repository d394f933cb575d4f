"""Notification templates for salaries and payroll jobs."""

from counterfoil.domain.notification import DESCRIPTION_LINE, NotificationTemplate
from counterfoil.domain.transfer import TransferPosted
from counterfoil.features.payroll.domain.payroll import Payroll, PayrollEnded
from counterfoil.features.payroll.tasks import PAY

NOTIFICATION_TEMPLATES = [
    NotificationTemplate(
        TransferPosted,
        "salary",
        "Your salary has been paid",
        "{{ received }} was paid into your wallet." + DESCRIPTION_LINE,
        side="salary",
        deferred_by=(Payroll, PAY.name),
    ),
    NotificationTemplate(
        PayrollEnded,
        "payroll",
        "Payroll {{ data.status | lower | replace('_', ' ') }}",
        "{{ data.completed_items }} of {{ data.total_items }} payments were made:"
        " {{ data.paid_amount }} of {{ data.total_amount }} {{ data.currency }}.",
    ),
]
