"""Placing, increasing, voiding and expiring holds."""

from collections import Counter
from collections.abc import Iterable

from msgspec.structs import replace

from counterfoil.commands import fields
from counterfoil.commands.accounting import hold_plans
from counterfoil.commands.accounting.chart import get_or_open_wallet
from counterfoil.commands.accounting.entries import Entries, build_legs
from counterfoil.commands.accounting.programs import ParameterValues, Program, require_conditions
from counterfoil.commands.write_path.unit_of_work import Command, Input, UnitOfWork
from counterfoil.domain import hold
from counterfoil.domain.asset import get_unit
from counterfoil.domain.errors import (
    ConflictError,
    InvalidInputError,
    InvalidValueError,
    attribute_errors,
)
from counterfoil.domain.hold import Hold, HoldIncreased, HoldPlaced, HoldPlan, HoldStatus
from counterfoil.domain.model import Id, LedgerState
from counterfoil.domain.movement import WalletReference
from counterfoil.domain.splitting import Splitter, sum_net_debits
from counterfoil.domain.template import get_definition
from counterfoil.domain.time import format_timestamp
from counterfoil.domain.user import Actor
from counterfoil.domain.wallet import (
    Wallet,
    check_wallet_usable,
    get_wallet_key,
    normalize_wallet_reference,
)


class PlaceHold(Program):
    """Takes one of `walletId` with `amount`, `entries`, `movements`, and `template`.

    With no `expiresAt`, it lasts until it is captured or voided.
    """

    wallet_id: WalletReference | None = None
    amount: fields.Amount | None = None
    expires_at: fields.Moment | None = None
    reference: fields.Name | None = None
    entries: Entries | None = None
    metadata: fields.Metadata | None = None

    def __post_init__(self) -> None:
        has_wallet, has_entries = self.wallet_id is not None, self.entries is not None
        self.check_one_form(has_wallet, has_entries, other_names="walletId, entries")
        if has_wallet != (self.amount is not None):
            reason = "is required with walletId" if has_wallet else "goes with walletId"
            raise InvalidValueError.for_field("amount", reason)
        self.wallet_id = self.wallet_id and normalize_wallet_reference(self.wallet_id, "walletId")
        if self.metadata:
            fields.check_metadata(self.metadata)

    def get_prefetch_keys(self, ledger_state: LedgerState, actor: Actor) -> Iterable[str]:
        references = [self.wallet_id, *(entry.wallet_id for entry in self.entries or ())]
        yield from map(get_wallet_key, filter(None, references))
        yield from self.iterate_program_keys(ledger_state)

    def decide(self, unit_of_work: UnitOfWork) -> None:
        if self.expires_at and self.expires_at <= unit_of_work.now:
            raise InvalidInputError.for_field("expiresAt", "is in the past")
        if self.wallet_id:
            self._hold_wallet(unit_of_work, get_wallet_key(self.wallet_id))
        else:
            self._hold_plan(unit_of_work, self._build_plan(unit_of_work))
        require_conditions(unit_of_work, self.conditions or ())

    def _hold_wallet(self, unit_of_work: UnitOfWork, key: str) -> None:
        """Place a hold of `amount`, with no plan, on the wallet at `key`."""
        assert self.amount is not None
        with attribute_errors("walletId"):
            wallet = get_or_open_wallet(unit_of_work, key, None)
            hold.check_wallet_holdable(unit_of_work, wallet)
        amount_minor = get_unit(unit_of_work, wallet.asset).to_minor(self.amount)
        with attribute_errors("amount"):
            unit_of_work.start(self._build_event(wallet, amount_minor))

    def _build_plan(self, unit_of_work: UnitOfWork) -> HoldPlan:
        if self.template:
            return HoldPlan(template=self.bind_template(unit_of_work)[1])
        if self.movements:
            return HoldPlan(self.movements)
        legs = build_legs(unit_of_work, self.entries or ())
        hold_plans.check_one_currency(legs)
        return hold_plans.convert_legs_to_plan(legs, get_unit(unit_of_work, legs[0][0].asset))

    def _hold_plan(self, unit_of_work: UnitOfWork, plan: HoldPlan) -> None:
        """Place a hold on the net debits of `plan`, and check its template's conditions."""
        splitter = _split_usable_plan(unit_of_work, plan)
        sources_minor = sum_net_debits(splitter.legs)
        wallet = unit_of_work.get(Wallet, next(iter(sources_minor)))
        placed = replace(
            self._build_event(wallet, sum(sources_minor.values())),
            sources=hold.format_amounts(sources_minor),
            plan=plan,
            overdrafts=splitter.overdrafts or None,
        )
        _require_template_conditions(unit_of_work, unit_of_work.start(placed))

    def _build_event(self, wallet: Wallet, amount_minor: int) -> HoldPlaced:
        return HoldPlaced(
            wallet.id,
            str(amount_minor),
            wallet.asset,
            format_timestamp(self.expires_at) if self.expires_at else None,
            self.reference,
            metadata=self.metadata or None,
        )


def _split_usable_plan(
    unit_of_work: UnitOfWork, plan: HoldPlan, stored_hold: Hold | None = None
) -> Splitter:
    """Apply `plan`. Raise if one of its wallets, and so its capture, would be refused."""
    splitter = hold_plans.split_plan(unit_of_work, plan, stored_hold)
    for wallet, _ in splitter.legs:
        check_wallet_usable(unit_of_work, wallet)
    return splitter


def _require_template_conditions(unit_of_work: UnitOfWork, hold_id: Id) -> None:
    stored_hold = unit_of_work.get(Hold, hold_id)
    if stored_hold.plan and (use := stored_hold.plan.template):
        conditions = get_definition(unit_of_work, use).conditions
        require_conditions(unit_of_work, conditions, use, wallet_ids=stored_hold.wallet_ids)


class HoldCommand(Command):
    hold: Id

    def get_prefetch_keys(self, ledger_state: LedgerState, actor: Actor) -> Iterable[str]:
        return (self.hold,)

    def find_template_name(self, ledger_state: LedgerState) -> str | None:
        return ledger_state.get(Hold, self.hold).template_name

    def get_pending_hold(self, unit_of_work: UnitOfWork) -> Hold:
        stored_hold = unit_of_work.get(Hold, self.hold)
        hold.check_hold_pending(stored_hold, unit_of_work.at)
        return stored_hold


class IncreaseTerms(Input):
    """`amount` is added to the hold. `parameters` replace its own, and must make it larger."""

    amount: fields.Amount | None = None
    parameters: ParameterValues | None = None

    def __post_init__(self) -> None:
        if (self.amount is None) == (self.parameters is None):
            raise ValueError("give either amount or parameters")


class IncreaseHold(HoldCommand):
    terms: IncreaseTerms

    def decide(self, unit_of_work: UnitOfWork) -> None:
        stored_hold = self.get_pending_hold(unit_of_work)
        plan, unit = stored_hold.plan, get_unit(unit_of_work, stored_hold.asset)
        if self.terms.amount is None:
            plan = hold_plans.replace_parameters(unit_of_work, plan, self.terms.parameters or {})
        elif plan:
            plan_amount = hold_plans.require_plan_amount(unit_of_work, plan)
            total_minor = unit.to_minor(plan_amount, zero=True) + unit.to_minor(self.terms.amount)
            plan = hold_plans.replace_amount(unit_of_work, plan, unit.to_major(total_minor))
        else:
            check_wallet_usable(unit_of_work, unit_of_work.get(Wallet, stored_hold.wallet))
            increased = HoldIncreased(stored_hold.wallet, str(unit.to_minor(self.terms.amount)))
            with attribute_errors("amount"):
                unit_of_work.record(stored_hold.id, increased)
            return
        unit_of_work.record(stored_hold.id, self._build_event(unit_of_work, stored_hold, plan))
        _require_template_conditions(unit_of_work, stored_hold.id)

    def _build_event(
        self, unit_of_work: UnitOfWork, stored_hold: Hold, plan: HoldPlan
    ) -> HoldIncreased:
        """Return the increase to what `plan` reserves. Raise unless the hold grows."""
        splitter = _split_usable_plan(unit_of_work, plan, stored_hold)
        changes_minor = Counter(sum_net_debits(splitter.legs))
        changes_minor.subtract(stored_hold.reserved_minor)
        if changes_minor.total() <= 0:
            field = "parameters" if self.terms.amount is None else "amount"
            raise InvalidInputError.for_field(field, "must make the hold larger")
        return HoldIncreased(
            stored_hold.wallet,
            str(changes_minor.total()),
            sources=hold.format_amounts(changes_minor),
            plan=plan,
            overdrafts=splitter.overdrafts or None,
        )


class VoidHold(HoldCommand):
    def decide(self, unit_of_work: UnitOfWork) -> None:
        stored_hold = self.get_pending_hold(unit_of_work)
        unit_of_work.record(stored_hold.id, hold.release_hold(stored_hold, HoldStatus.VOIDED))


class ExpireHold(HoldCommand):
    def decide(self, unit_of_work: UnitOfWork) -> None:
        stored_hold = unit_of_work.get(Hold, self.hold)
        if stored_hold.status is not HoldStatus.PENDING or not stored_hold.has_expired(
            unit_of_work.at
        ):
            raise ConflictError(f"hold {stored_hold.id} is not due to expire")
        unit_of_work.record(stored_hold.id, hold.release_hold(stored_hold, HoldStatus.EXPIRED))
