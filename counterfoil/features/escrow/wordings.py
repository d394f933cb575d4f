"""Notification templates for escrows and disputes."""

from counterfoil.domain.notification import NotificationTemplate
from counterfoil.features.escrow.domain.escrow import EscrowCreated, EscrowDecided, EscrowMoved
from counterfoil.features.escrow.domain.inquiry import EvidenceAdded, MessageAdded

_ESCROW = "{% if data.title %}\nEscrow: {{ data.title }}{% endif %}"
_PAID = "The seller was paid {{ part.released_amount }} {{ data.currency }}, after the fee."
_DISPUTE = "the dispute over escrow {{ data.escrow_id }}."
_CANCELLED = (
    "{% if event.drawn != '0' %}What was deposited for it has gone to the buyer's wallet."
    "{% elif event.refunded == '0' %}No money was moved.{% else %}The buyer has had"
    " {{ part.refunded_amount }} {{ data.currency }} back.{% endif %}"
)


def _build_transition_template(
    event_type: type[EscrowMoved], action: str, past_participle: str, body: str
) -> NotificationTemplate:
    """Build a template for an escrow or one milestone, whose amounts are bound to `part`."""
    preamble = (
        "{% set one = data.milestones and event.parts | length == 1 %}"
        "{% set part = data.milestones[event.parts[0]] if one else data %}"
    )
    noun = "{{ 'Milestone %d' % part.number if one else 'Escrow' }}"
    return NotificationTemplate(
        event_type,
        "escrow",
        f"{preamble}{noun} {past_participle}",
        preamble + body + _ESCROW,
        side=action,
    )


NOTIFICATION_TEMPLATES = [
    NotificationTemplate(
        EscrowCreated,
        "escrow",
        "{{ 'You offered' if user.id == data.created_by else 'You are offered' }}"
        " an escrow of {{ data.amount }} {{ data.currency }}",
        "You would be the {{ 'buyer' if user.id == data.buyer_id else 'seller' }}. The seller's"
        " fee is {{ data.fee }} {{ data.currency }}." + _ESCROW,
    ),
    _build_transition_template(EscrowMoved, "accept", "accepted", "The buyer can now fund it."),
    _build_transition_template(
        EscrowMoved,
        "fund",
        "funded",
        "The escrow now holds {{ data.held_amount }} {{ data.currency }}.",
    ),
    _build_transition_template(
        EscrowMoved, "start", "started", "The seller has begun the delivery."
    ),
    _build_transition_template(
        EscrowMoved,
        "deliver",
        "delivered",
        "The seller is paid at {{ part.inspection_ends_at[:16] | replace('T', ' ') }} UTC,"
        " unless it is approved or disputed sooner.",
    ),
    _build_transition_template(EscrowMoved, "approve", "approved", _PAID),
    _build_transition_template(
        EscrowMoved,
        "dispute",
        "disputed",
        "The money is held until an administrator decides. Add any evidence now.",
    ),
    _build_transition_template(EscrowMoved, "cancel", "cancelled", _CANCELLED),
    _build_transition_template(EscrowDecided, "return-funds", "cancelled", _CANCELLED),
    _build_transition_template(
        EscrowDecided,
        "force-close",
        "resolved",
        _PAID + " The buyer got {{ part.refunded_amount }} {{ data.currency }} back.",
    ),
    NotificationTemplate(
        MessageAdded,
        "escrow",
        "A new message in your dispute",
        "There is a new message in " + _DISPUTE,
    ),
    NotificationTemplate(
        EvidenceAdded, "escrow", "New evidence in your dispute", "A file was added to " + _DISPUTE
    ),
]
