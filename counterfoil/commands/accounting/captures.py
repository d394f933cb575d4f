"""Capturing holds."""

from msgspec.structs import replace

from counterfoil.commands import fields
from counterfoil.commands.accounting import hold_plans
from counterfoil.commands.accounting.chart import get_or_open_wallet
from counterfoil.commands.accounting.entries import Entries, build_legs
from counterfoil.commands.accounting.holds import HoldCommand
from counterfoil.commands.accounting.programs import ParameterValues, require_conditions
from counterfoil.commands.accounting.transfers import build_description_data
from counterfoil.commands.accounting.wallets import require_currency
from counterfoil.commands.write_path.unit_of_work import Input, UnitOfWork
from counterfoil.domain.asset import get_unit
from counterfoil.domain.errors import (
    IdempotencyKeyRequiredError,
    InsufficientFundsError,
    InvalidInputError,
    InvalidValueError,
    attribute_errors,
)
from counterfoil.domain.hold import Hold, HoldPlan, HoldReleased, HoldStatus, format_amounts
from counterfoil.domain.model import Id, LedgerState
from counterfoil.domain.movement import WalletReference
from counterfoil.domain.template import get_definition
from counterfoil.domain.transfer import Kind, build_transfer
from counterfoil.domain.wallet import Leg, Wallet, get_wallet_key, normalize_wallet_reference


class CaptureTerms(Input):
    """Without `receiverWalletId` or `entries`, the capture posts what the hold was placed with.

    `entries` may leave out the debits of the hold's own wallets. Unless `final`, the rest of the
    hold stays held.
    """

    receiver_wallet_id: WalletReference | None = None
    amount: fields.Amount | None = None
    entries: Entries | None = None
    description: fields.Text | None = None
    parameters: ParameterValues | None = None
    final: bool = True

    def __post_init__(self) -> None:
        forms = self.receiver_wallet_id, self.entries, self.parameters
        if sum(form is not None for form in forms) > 1:
            raise ValueError("give only one of receiverWalletId, entries and parameters")
        if self.entries and self.amount is not None:
            raise InvalidValueError.for_field(
                "amount", "goes with receiverWalletId: entries have their own"
            )
        self.receiver_wallet_id = self.receiver_wallet_id and normalize_wallet_reference(
            self.receiver_wallet_id, "receiverWalletId"
        )

    def check_idempotency_key(self, key: str | None) -> None:
        """A capture that is not final can be applied more than once, so it requires `key`."""
        if not self.final and key is None:
            raise IdempotencyKeyRequiredError(
                "a capture that is not final needs an Idempotency-Key"
            )


class CaptureHold(HoldCommand):
    terms: CaptureTerms

    def find_template_name(self, ledger_state: LedgerState) -> str | None:
        """Return the hold's template, or None if the terms give a receiver or entries."""
        if self.terms.receiver_wallet_id or self.terms.entries:
            return None
        return super().find_template_name(ledger_state)

    def decide(self, unit_of_work: UnitOfWork) -> None:
        """Release the hold, or part of it, post the capture, and check template conditions."""
        stored_hold, terms = self.get_pending_hold(unit_of_work), self.terms
        plan, overdrafts = None, None
        if terms.receiver_wallet_id or terms.entries:
            legs = self._build_legs(unit_of_work, stored_hold)
        else:
            plan = self._build_plan(unit_of_work, stored_hold)
            splitter = hold_plans.split_plan(unit_of_work, plan, stored_hold)
            legs, overdrafts = splitter.legs, splitter.overdrafts
        transaction_id = unit_of_work.new_id()
        released = self._build_release(stored_hold, legs, transaction_id)
        if released.status is HoldStatus.PENDING and stored_hold.plan:
            rest = _subtract_capture(unit_of_work, stored_hold, plan, int(released.captured))
            unit = get_unit(unit_of_work, stored_hold.asset)
            rest = rest and hold_plans.subtract_legs(stored_hold, rest, legs, unit)
            released = replace(released, plan=rest)
        unit_of_work.record(stored_hold.id, released)
        posted = build_transfer(
            unit_of_work,
            Kind.CAPTURE,
            legs,
            stored_hold.reference,
            stored_hold.metadata,
            link=stored_hold.id,
            overdrafts=overdrafts,
            template=plan.template if plan else None,
        )
        if posted.template:  # A record that a replay would refuse must never be written.
            posted.check_template(unit_of_work, transaction_id)
        with attribute_errors("entries" if terms.entries else "amount", InsufficientFundsError):
            unit_of_work.start(posted, build_description_data(terms.description), transaction_id)
        if use := posted.template:
            conditions = get_definition(unit_of_work, use).conditions
            covered_ids = posted.list_covered_ids(unit_of_work)
            require_conditions(unit_of_work, conditions, use, covered_ids, stored_hold.wallet_ids)

    def _build_plan(self, unit_of_work: UnitOfWork, stored_hold: Hold) -> HoldPlan:
        """Return the hold's plan, with the amount and parameters of the terms."""
        terms, plan = self.terms, stored_hold.plan
        if terms.parameters is not None:
            plan = hold_plans.replace_parameters(unit_of_work, plan, terms.parameters)
        if plan is None:
            raise InvalidInputError("give either receiverWalletId or entries")
        if terms.amount is not None:
            unit = get_unit(unit_of_work, stored_hold.asset)
            amount = unit.to_major(unit.to_minor(terms.amount))
            return hold_plans.replace_amount(unit_of_work, plan, amount)
        is_rest_known = hold_plans.is_rest_computable(unit_of_work, plan)
        if stored_hold.captured_minor and not (is_rest_known or terms.parameters):
            raise InvalidInputError("this hold is partly captured: give parameters or entries")
        return plan

    def _build_legs(self, unit_of_work: UnitOfWork, stored_hold: Hold) -> list[Leg]:
        """Return the legs for the receiver or entries, adding the hold's debits if omitted."""
        terms, currency = self.terms, stored_hold.asset
        if terms.receiver_wallet_id:
            unit = get_unit(unit_of_work, currency)
            amount_minor = (
                stored_hold.remaining_minor if terms.amount is None else unit.to_minor(terms.amount)
            )
            with attribute_errors("receiverWalletId"):
                key = get_wallet_key(terms.receiver_wallet_id)
                receiver = get_or_open_wallet(unit_of_work, key, currency)
                legs = [(require_currency(receiver, currency), amount_minor)]
        else:
            legs = build_legs(unit_of_work, terms.entries or (), currency)
            for index, (wallet, _) in enumerate(legs):
                require_currency(wallet, currency, f"entries[{index}].walletId")
        if any(wallet.id in stored_hold.reserved_minor for wallet, _ in legs):
            return legs
        total_minor = sum(amount_minor for _, amount_minor in legs)
        return [*_debit_hold_wallets(unit_of_work, stored_hold, total_minor), *legs]

    def _build_release(self, hold: Hold, legs: list[Leg], transaction_id: Id) -> HoldReleased:
        """Release what `legs` take from the wallets of `hold`, and if it is final, the rest."""
        captured_minor = dict.fromkeys(hold.reserved_minor, 0)
        for wallet, amount_minor in legs:
            if wallet.id in captured_minor:
                captured_minor[wallet.id] -= amount_minor
        captured_minor = {wallet_id: max(net, 0) for wallet_id, net in captured_minor.items()}
        if not any(captured_minor.values()):
            raise InvalidInputError("a capture must pay from the hold's wallet to another")
        released_minor = {
            wallet_id: held_minor
            if self.terms.final
            else min(held_minor, captured_minor[wallet_id])
            for wallet_id, held_minor in hold.reserved_minor.items()
        }
        total_minor = sum(released_minor.values())
        return HoldReleased(
            hold.wallet,
            str(total_minor),
            HoldStatus.CAPTURED if total_minor == hold.remaining_minor else HoldStatus.PENDING,
            str(sum(captured_minor.values())),
            transaction_id,
            format_amounts(captured_minor) if hold.plan else None,
            sources=format_amounts(released_minor) if hold.plan else None,
        )


def _debit_hold_wallets(unit_of_work: UnitOfWork, hold: Hold, total_minor: int) -> list[Leg]:
    """Take `total_minor` from the wallets of `hold` in order, and any excess from the last."""
    legs, last_id = [], next(reversed(hold.reserved_minor))
    for wallet_id, held_minor in hold.reserved_minor.items():
        if part_minor := total_minor if wallet_id == last_id else min(held_minor, total_minor):
            legs.append((unit_of_work.get(Wallet, wallet_id), -part_minor))
            total_minor -= part_minor
    return legs


def _subtract_capture(
    unit_of_work: UnitOfWork, hold: Hold, captured_plan: HoldPlan | None, captured_minor: int
) -> HoldPlan | None:
    """Return the plan for the rest of `hold`, or None if its plan has no single amount."""
    assert hold.plan
    if (amount := hold_plans.find_plan_amount(unit_of_work, hold.plan)) is None:
        return None
    unit = get_unit(unit_of_work, hold.asset)
    if captured_plan:
        captured_minor = unit.to_minor(hold_plans.require_plan_amount(unit_of_work, captured_plan))
    rest_minor = max(unit.to_minor(amount, zero=True) - captured_minor, 0)
    return hold_plans.replace_amount(unit_of_work, hold.plan, unit.to_major(rest_minor))
