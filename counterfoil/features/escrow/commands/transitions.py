"""Escrow state transitions, and the transfers that they post."""

from collections.abc import Iterable
from decimal import Decimal
from typing import ClassVar

from counterfoil.commands import fields
from counterfoil.commands.accounting.payments import authorize_payment
from counterfoil.commands.accounting.wallets import get_or_open_main_wallet
from counterfoil.commands.privileged import Privileged, build_reason_data
from counterfoil.commands.write_path.unit_of_work import Command, Input, UnitOfWork, try_apply
from counterfoil.domain.asset import Asset, derive_asset_id, get_unit
from counterfoil.domain.errors import (
    ConflictError,
    ForbiddenError,
    InvalidInputError,
    NotFoundError,
)
from counterfoil.domain.model import Id, LedgerState, make_not_found_error
from counterfoil.domain.money import divide_half_even
from counterfoil.domain.transfer import Kind, build_transfer
from counterfoil.domain.user import ADMINS, Actor
from counterfoil.domain.wallet import Leg, Wallet, check_wallet_usable
from counterfoil.features.escrow.commands.terms import Party, check_parties, resolve_acting_party
from counterfoil.features.escrow.domain.actions import (
    find_action_error,
    get_party_roles,
    get_target_indexes,
)
from counterfoil.features.escrow.domain.escrow import Escrow, EscrowDecided, EscrowMoved
from counterfoil.features.escrow.domain.inquiry import InquiryClosed, InquiryCreated
from counterfoil.features.escrow.domain.rules import (
    FINISHED,
    HOLDING,
    TRANSITION_BY_STAGE_AND_ACTION,
    UNFUNDED,
    Action,
    EscrowRole,
    Stage,
)


def _select_part_indexes(escrow: Escrow, action: Action, milestone: int | None) -> list[int]:
    """Return the parts that `action` targets. Raise `NotFoundError` for an unknown `milestone`."""
    if milestone is not None and not (escrow.has_milestones and 0 < milestone <= len(escrow.parts)):
        raise NotFoundError(f"escrow {escrow.id} has no milestone {milestone}")
    return get_target_indexes(escrow, action, milestone)


def _post_transfer(unit_of_work: UnitOfWork, escrow: Escrow, kind: Kind, legs: list[Leg]) -> None:
    unit_of_work.start(build_transfer(unit_of_work, kind, legs, link=escrow.id))


def transition_escrow(
    unit_of_work: UnitOfWork,
    escrow: Escrow,
    action: Action,
    indexes: list[int],
    initiator: Id | EscrowRole,
    reason: str | None = None,
    *,
    award_minor: int = 0,
) -> None:
    """Apply `action` to the parts at `indexes`, and post the resulting transfers.

    Every escrow transition uses this. `award_minor` is the seller's share of a split.
    """
    parts = [escrow.parts[index] for index in indexes]
    for part in parts:
        initiator_roles = (
            {initiator}
            if isinstance(initiator, EscrowRole)
            else get_party_roles(escrow, part, initiator, unit_of_work.at)
        )
        if error := find_action_error(escrow, part, action, initiator_roles, unit_of_work.at):
            raise error
    first_part, escrow_wallet = parts[0], unit_of_work.get(Wallet, escrow.wallet)

    funded_minor = sum(part.amount_minor for part in parts) if action is Action.FUND else 0
    drawn_minor = min(funded_minor, escrow.prepaid_minor)
    if funded_minor:
        asset = unit_of_work.get(Asset, derive_asset_id(escrow.asset))
        check_parties(unit_of_work, escrow.buyer, escrow.seller, asset, escrow.total_minor)
        authorize_payment(unit_of_work, escrow.buyer, asset, funded_minor)
        source = get_or_open_main_wallet(unit_of_work, escrow.buyer, escrow.asset)
        check_wallet_usable(unit_of_work, source)
        if remaining_minor := funded_minor - drawn_minor:
            _post_transfer(
                unit_of_work,
                escrow,
                Kind.ESCROW_FUNDING,
                [(source, -remaining_minor), (escrow_wallet, remaining_minor)],
            )

    is_final = TRANSITION_BY_STAGE_AND_ACTION[first_part.stage, action].target in FINISHED
    freed_minor = (
        sum(part.amount_minor for part in parts if part.stage in HOLDING) if is_final else 0
    )
    released_minor = freed_minor if action is Action.APPROVE else award_minor
    fee_minor = divide_half_even(first_part.fee_minor * released_minor, first_part.amount_minor)
    # Rounding must not leave the seller with nothing.
    fee_minor = min(fee_minor, max(released_minor - 1, 0))
    if released_minor:
        legs = [
            (escrow_wallet, -released_minor),
            (
                get_or_open_main_wallet(unit_of_work, escrow.seller, escrow.asset),
                released_minor - fee_minor,
            ),
        ]
        if escrow.fee_wallet and fee_minor:
            legs.append((unit_of_work.get(Wallet, escrow.fee_wallet), fee_minor))
        _post_transfer(unit_of_work, escrow, Kind.ESCROW_RELEASE, legs)
    refunded_minor = freed_minor - released_minor
    if is_final and escrow.prepaid_minor:
        other_parts = (part for index, part in enumerate(escrow.parts) if index not in indexes)
        unfunded_minor = sum(part.amount_minor for part in other_parts if part.stage in UNFUNDED)
        drawn_minor = max(escrow.prepaid_minor - unfunded_minor, 0)
    if returned_minor := refunded_minor + (drawn_minor if is_final else 0):
        buyer = get_or_open_main_wallet(unit_of_work, escrow.buyer, escrow.asset)
        _post_transfer(
            unit_of_work,
            escrow,
            Kind.ESCROW_REFUND,
            [(escrow_wallet, -returned_minor), (buyer, returned_minor)],
        )

    inquiry, disputed = None, [part for part in parts if part.stage is Stage.DISPUTED]
    if action is Action.DISPUTE:
        milestone = indexes[0] + 1 if escrow.has_milestones else None
        opened = InquiryCreated(escrow.id, milestone, escrow.buyer, escrow.seller, initiator)
        inquiry = unit_of_work.start(opened, build_reason_data(reason))
    for part in disputed:
        assert part.inquiry
        unit_of_work.record(part.inquiry, InquiryClosed())

    event = (EscrowDecided if initiator is EscrowRole.ADMINISTRATOR else EscrowMoved)(
        action,
        indexes,
        None if isinstance(initiator, EscrowRole) else initiator,
        escrow.asset,
        funded=str(funded_minor),
        released=str(released_minor),
        refunded=str(refunded_minor),
        fee=str(fee_minor),
        inquiry=inquiry,
        disputes_since=tuple(part.since for part in disputed),
        drawn=str(drawn_minor),
    )
    unit_of_work.record(escrow.id, event, build_reason_data(reason))


def fund_from_deposits(unit_of_work: UnitOfWork, escrow_id: Id) -> None:
    """Fund, in order, the parts that the prepaid balance covers. On an error, change nothing."""
    escrow = unit_of_work.get(Escrow, escrow_id)
    indexes, remaining_minor = [], escrow.prepaid_minor
    for index, part in enumerate(escrow.parts):
        if (
            part.stage is Stage.ACCEPTED
            and (remaining_minor := remaining_minor - part.amount_minor) >= 0
        ):
            indexes.append(index)
    if indexes:
        try_apply(
            unit_of_work,
            lambda work_unit: transition_escrow(
                work_unit, escrow, Action.FUND, indexes, escrow.buyer
            ),
        )


class ActionTerms(Input):
    reason: fields.Text | None = None
    on_behalf_of: Party | None = None


class _EscrowCommand(Command):
    escrow: Id

    def get_prefetch_keys(self, ledger_state: LedgerState, actor: Actor) -> Iterable[str]:
        return (self.escrow,)


class ActOnEscrow(_EscrowCommand):
    action: Action
    milestone: int | None
    terms: ActionTerms

    def decide(self, unit_of_work: UnitOfWork) -> None:
        """Apply a party's `action`, then fund any parts that the prepaid balance covers."""
        escrow = unit_of_work.get(Escrow, self.escrow)
        party = resolve_acting_party(unit_of_work, self.terms.on_behalf_of)
        if party not in (escrow.buyer, escrow.seller):
            if unit_of_work.actor.role in ADMINS:
                raise ForbiddenError("only the buyer and the seller can do that")
            raise make_not_found_error(Escrow, self.escrow)
        indexes = _select_part_indexes(escrow, self.action, self.milestone)
        reason = (self.terms.reason or "").strip()
        if self.action is Action.DISPUTE and not reason:
            raise InvalidInputError.for_field("reason", "is required for a dispute")
        transition_escrow(unit_of_work, escrow, self.action, indexes, party, reason)
        if escrow.prepaid_minor:
            fund_from_deposits(unit_of_work, escrow.id)


class FireTimer(_EscrowCommand):
    def decide(self, unit_of_work: UnitOfWork) -> None:
        """Cancel the expired offer, or approve each part whose inspection has ended."""
        escrow = unit_of_work.get(Escrow, self.escrow)
        timers = enumerate(map(escrow.get_timer, escrow.parts))
        due = {index: timer[1] for index, timer in timers if timer and timer[0] <= unit_of_work.at}
        if not due:
            raise ConflictError(f"no timer of escrow {escrow.id} is due")
        if Action.CANCEL in due.values():
            transition_escrow(unit_of_work, escrow, Action.CANCEL, list(due), EscrowRole.TIMER)
            return
        for index, action in due.items():
            transition_escrow(
                unit_of_work, unit_of_work.get(Escrow, escrow.id), action, [index], EscrowRole.TIMER
            )


class _Ruling(Privileged, kw_only=True):
    escrow: Id
    milestone: int | None = None

    def requires_approval(self, unit_of_work: UnitOfWork) -> bool:
        """Compare the escrow's total with the threshold, so that milestones cannot evade it."""
        escrow = unit_of_work.get(Escrow, self.escrow)
        return unit_of_work.get(Asset, derive_asset_id(escrow.asset)).requires_approval(
            escrow.total_minor
        )

    def _get_escrow_as_arbiter(self, unit_of_work: UnitOfWork) -> Escrow:
        """Return the escrow, or raise `ForbiddenError` if the actor is one of its parties."""
        escrow = unit_of_work.get(Escrow, self.escrow)
        if unit_of_work.actor.id in (escrow.buyer, escrow.seller):
            raise ForbiddenError("an administrator who is a party to an escrow cannot decide it")
        return escrow


class ForceClose(_Ruling, kw_only=True):
    action: ClassVar[str] = "escrow.force_close"
    buyer_amount: Decimal
    seller_amount: Decimal

    def execute_action(self, unit_of_work: UnitOfWork) -> None:
        """Split the disputed part between the buyer and the seller, and close its inquiry."""
        escrow, milestone = self._get_escrow_as_arbiter(unit_of_work), self.milestone
        disputed = [
            number for number, part in enumerate(escrow.parts, 1) if part.stage is Stage.DISPUTED
        ]
        if not disputed:
            raise ConflictError(f"escrow {escrow.id} is not in dispute")
        if milestone is None and escrow.has_milestones:
            # Past disputes count too, or a pending ruling could apply to a later one.
            if sum(part.inquiry is not None for part in escrow.parts) > 1:
                raise InvalidInputError(
                    "give milestone: more than one has been disputed", field="milestone"
                )
            milestone = disputed[0]
        (index,) = _select_part_indexes(escrow, Action.FORCE_CLOSE, milestone)
        unit, held_minor = get_unit(unit_of_work, escrow.asset), escrow.parts[index].amount_minor
        award_minor = unit.to_minor(self.seller_amount, "sellerAmount", zero=True)
        if award_minor + unit.to_minor(self.buyer_amount, "buyerAmount", zero=True) != held_minor:
            raise InvalidInputError(
                f"buyerAmount and sellerAmount must add up to {unit.describe(held_minor)}",
                field="buyerAmount",
                details={
                    "cause": "rulingSum",
                    "total": unit.to_major(held_minor),
                    "currency": unit.code,
                },
            )
        initiator = EscrowRole.ADMINISTRATOR
        transition_escrow(
            unit_of_work,
            escrow,
            Action.FORCE_CLOSE,
            [index],
            initiator,
            self.reason,
            award_minor=award_minor,
        )


class ReturnFunds(_Ruling, kw_only=True):
    action: ClassVar[str] = "escrow.return_funds"

    def execute_action(self, unit_of_work: UnitOfWork) -> None:
        escrow = self._get_escrow_as_arbiter(unit_of_work)
        indexes = _select_part_indexes(escrow, Action.RETURN_FUNDS, self.milestone)
        transition_escrow(
            unit_of_work,
            escrow,
            Action.RETURN_FUNDS,
            indexes,
            EscrowRole.ADMINISTRATOR,
            self.reason,
        )
