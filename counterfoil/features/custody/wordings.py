"""Notification templates for deposits and withdrawals."""

from counterfoil.domain.notification import SECURITY_ADVICE, NotificationTemplate
from counterfoil.features.custody.domain.deposit import DepositDetected, DepositReleased
from counterfoil.features.custody.domain.payout import PayoutEnded, WithdrawalRequested

_DEPOSIT_SUBJECT = (
    "Your deposit of {{ data.amount }} {{ data.currency }}"
    " {{ {'CREDITED': 'has arrived', 'QUARANTINED': 'is being reviewed'}"
    ".get(data.status, 'was not credited') }}"
)
_DEPOSIT_BODY = (
    "It was sent to {{ 'the address of your escrow' if data.escrow_id else 'your address' }}"
    " on {{ data.chain }}.\nTransaction: {{ data.transaction }}"
)

NOTIFICATION_TEMPLATES = [
    NotificationTemplate(DepositDetected, "payments", _DEPOSIT_SUBJECT, _DEPOSIT_BODY),
    NotificationTemplate(DepositReleased, "payments", _DEPOSIT_SUBJECT, _DEPOSIT_BODY),
    NotificationTemplate(
        WithdrawalRequested,
        "security",
        "A withdrawal of {{ data.amount }} {{ data.currency }} was requested",
        "It is to go to {{ data.address }}. You can cancel it until it is signed."
        + SECURITY_ADVICE,
    ),
    NotificationTemplate(
        PayoutEnded,
        "payments",
        "Withdrawal of {{ data.amount }} {{ data.currency }} {{ data.status | lower }}",
        "{% if data.status == 'COMPLETED' %}It was paid to {{ data.address }}.{% else %}Nothing"
        " was paid, and the amount is no longer held.{% endif %}"
        "{% if data.explorer_url %}\n{{ data.explorer_url }}{% endif %}",
    ),
]
