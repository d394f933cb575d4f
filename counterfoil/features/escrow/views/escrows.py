"""Escrows, their milestones and their timelines."""

from collections.abc import Callable, Mapping, Sequence
from typing import Any

from counterfoil.domain.model import OPERATOR, Event, Id, RecordedEvent, Time
from counterfoil.domain.money import Unit
from counterfoil.domain.user import User
from counterfoil.features.escrow.domain.actions import list_allowed_actions
from counterfoil.features.escrow.domain.escrow import Escrow, EscrowMoved, EscrowPrepaid, Part
from counterfoil.features.escrow.domain.rules import Action, Stage
from counterfoil.views.base import View


class _Figures(View, kw_only=True):
    amount: str
    fee: str
    released_amount: str
    """What the seller has received, after the fee."""
    refunded_amount: str
    fee_charged: str
    delivery_deadline: Time | None = None
    inspection_ends_at: Time | None = None
    inquiry_id: Id | None = None
    actions: list[Action] | None = None
    """Those open to the caller, if they are a party."""


class MilestoneView(_Figures, kw_only=True):
    number: int
    title: str | None
    status: str


class StepView(View):
    action: str
    status: str
    """Of the escrow, or of the milestones named."""
    actor_id: Id | None
    """None for a timer."""
    created_at: Time
    position: int
    milestones: list[int] | None = None
    party_id: Id | None = None
    reason: str | None = None


class EscrowView(_Figures, kw_only=True):
    id: Id
    title: str | None
    status: Stage
    currency: str
    held_amount: str
    buyer_id: Id
    seller_id: Id
    created_by: Id
    wallet_id: Id
    inspection_seconds: int
    expires_at: Time
    created_at: Time
    milestones: list[MilestoneView] | None = None
    buyer_email: str | None = None
    seller_email: str | None = None
    timeline: list[StepView] | None = None
    prepaid_amount: str | None = None
    """Deposited from a chain, and not yet used to fund it."""


def _build_amount_fields(
    escrow: Escrow, parts: Sequence[Part], to_major: Callable[[int], str]
) -> dict[str, Any]:
    """Return the fields of `_Figures` for `parts`: their sums, and a single part's deadlines."""
    figures: dict[str, Any] = {
        "amount": to_major(sum(part.amount_minor for part in parts)),
        "fee": to_major(sum(part.fee_minor for part in parts)),
        "released_amount": to_major(
            sum(part.released_minor - part.charged_minor for part in parts)
        ),
        "refunded_amount": to_major(sum(part.refunded_minor for part in parts)),
        "fee_charged": to_major(sum(part.charged_minor for part in parts)),
    }
    if len(parts) == 1:
        timer = escrow.get_timer(parts[0]) if parts[0].stage is Stage.INSPECTION else None
        figures["inspection_ends_at"] = timer and timer[0]
        figures["delivery_deadline"], figures["inquiry_id"] = parts[0].deliver_by, parts[0].inquiry
    return figures


def make_escrow_view(
    escrow: Escrow, unit: Unit, titles: Mapping[str, Any], caller: Id | None, now: Time
) -> EscrowView:
    """`titles` is the first record's private part. With `caller`, list their actions at `now`."""

    def list_actions(milestone: int | None) -> list[Action] | None:
        if caller is None:
            return None
        is_party = caller in (escrow.buyer, escrow.seller)
        return list_allowed_actions(escrow, milestone, caller, now) if is_party else []

    to_major = unit.to_major
    view = EscrowView(
        id=escrow.id,
        title=titles.get("title"),
        status=escrow.stage,
        currency=escrow.asset,
        held_amount=to_major(escrow.held_minor),
        buyer_id=escrow.buyer,
        seller_id=escrow.seller,
        created_by=escrow.creator,
        wallet_id=escrow.wallet,
        inspection_seconds=escrow.inspection_s,
        expires_at=escrow.expires_at,
        created_at=escrow.created_at,
        actions=list_actions(None),
        **_build_amount_fields(escrow, escrow.parts, to_major),
    )
    if escrow.prepaid_minor:
        view.prepaid_amount = to_major(escrow.prepaid_minor)
    if escrow.has_milestones:
        view.milestones = [
            MilestoneView(
                number=number,
                title=titles["milestones"][number - 1] if titles else None,
                status=escrow.get_part_status(part),
                actions=list_actions(number),
                **_build_amount_fields(escrow, [part], to_major),
            )
            for number, part in enumerate(escrow.parts, 1)
        ]
    return view


def _is_counterparty_email_visible(recorded_events: Sequence[RecordedEvent[Event]]) -> bool:
    """Return True if the creator may see the other party's email: they gave it, or it accepted."""
    transitions = (
        recorded_event.event
        for recorded_event in recorded_events
        if isinstance(recorded_event.event, EscrowMoved)
    )
    is_addressed_by_email = (recorded_events[0].private or {}).get("addressed", False)
    return is_addressed_by_email or any(
        transition.action is Action.ACCEPT for transition in transitions
    )


def select_visible_emails(
    escrow: Escrow, users: Mapping[Id, User], events: Sequence[RecordedEvent[Event]], caller: Id
) -> tuple[str | None, str | None]:
    """Return the buyer's and the seller's email, with None for one that `caller` may not see."""
    emails = {party: user.profile.email for party, user in users.items()}
    if caller == escrow.creator and not _is_counterparty_email_visible(events):
        emails = {caller: emails[caller]}
    return emails.get(escrow.buyer), emails.get(escrow.seller)


def build_timeline(escrow: Escrow, events: Sequence[RecordedEvent[Event]]) -> list[StepView]:
    """Return one step for each of `events`, which are the whole stream of `escrow`."""
    timeline = []
    state: Any = None
    for recorded in events:
        state = recorded.evolve_state(state)
        actor = None if recorded.actor == OPERATOR else recorded.actor
        step = StepView("create", state.stage, actor, recorded.at, recorded.position)
        step.party_id = escrow.creator
        if isinstance(event := recorded.event, EscrowMoved):
            step.action, step.party_id = event.action, event.party
            step.reason = (recorded.private or {}).get("reason")
            if escrow.has_milestones and event.action is not Action.ACCEPT:
                step.milestones = [index + 1 for index in event.parts]
                step.status = state.get_part_status(state.parts[event.parts[0]])
        elif isinstance(event, EscrowPrepaid):
            step.action, step.party_id = "deposit", escrow.buyer
        timeline.append(step)
    return timeline
