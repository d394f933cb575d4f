"""Notification templates for transfers and wallets."""

from counterfoil.domain.notification import DESCRIPTION_LINE, NotificationTemplate
from counterfoil.domain.transfer import TransferPosted
from counterfoil.domain.wallet import FreezeSet

NOTIFICATION_TEMPLATES = [
    NotificationTemplate(
        TransferPosted,
        "payments",
        "You received {{ received }}",
        "{{ received }} was paid into your wallet." + DESCRIPTION_LINE,
        side="received",
    ),
    NotificationTemplate(
        TransferPosted,
        "payments",
        "{{ 'A reversal took back' if data.type == 'REFUND' else 'You paid' }} {{ sent }}",
        "{{ sent }} left your wallet, any fee included." + DESCRIPTION_LINE,
        side="sent",
    ),
    NotificationTemplate(
        TransferPosted,
        "payments",
        "Your money was moved",
        "{{ sent }} went out and {{ received }} came in." + DESCRIPTION_LINE,
        side="moved",
    ),
    NotificationTemplate(
        FreezeSet,
        "security",
        "Your {{ data.currency }} wallet is {{ data.status | lower }}",
        "Money {{ 'cannot' if data.status == 'FROZEN' else 'can again' }} be paid into it or out.",
    ),
]
