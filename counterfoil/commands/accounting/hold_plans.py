"""A hold's plan: the movements that say what it reserves, and what its capture posts."""

from collections import Counter
from collections.abc import Mapping, Sequence
from decimal import Decimal
from typing import Any

from msgspec.structs import replace

from counterfoil.commands.accounting.programs import split_movements
from counterfoil.commands.write_path.unit_of_work import UnitOfWork
from counterfoil.domain.errors import InvalidInputError, UnbalancedError
from counterfoil.domain.hold import Hold, HoldPlan
from counterfoil.domain.model import Id, LedgerState
from counterfoil.domain.money import Unit
from counterfoil.domain.movement import ALL, Movement, MovementSource, Target
from counterfoil.domain.splitting import Splitter, resolve_amount
from counterfoil.domain.template import get_definition
from counterfoil.domain.wallet import Leg, get_wallet_key


def split_plan(unit_of_work: UnitOfWork, plan: HoldPlan, hold: Hold | None = None) -> Splitter:
    """Apply the movements of `plan`, which may use what `hold` reserves."""
    movements = plan.get_movements(unit_of_work)
    if any(movement.amount == ALL for movement in movements):
        raise InvalidInputError(f'a hold needs an amount, and cannot take "{ALL}"')
    reserve = hold.reserve if hold else None
    splitter = split_movements(unit_of_work, movements, plan.template, reserve)
    check_one_currency(splitter.legs, hold.asset if hold else None)
    return splitter


def check_one_currency(legs: Sequence[Leg], currency: str | None = None) -> None:
    if len({wallet.asset for wallet, _ in legs} | {currency or legs[0][0].asset}) > 1:
        raise InvalidInputError("a hold and its captures must be in one currency")


def convert_legs_to_plan(legs: Sequence[Leg], unit: Unit) -> HoldPlan:
    """Return the movement that posts `legs`. Another amount is split over the credits pro rata."""
    debits = [(wallet, -amount_minor) for wallet, amount_minor in legs if amount_minor < 0]
    total_minor = sum(amount_minor for _, amount_minor in debits)
    if sum(amount_minor for _, amount_minor in legs):
        raise UnbalancedError("the debits and the credits must be equal", field="entries")
    sources = [
        MovementSource(wallet.id, unit.to_major(amount_minor) if len(debits) > 1 else None)
        for wallet, amount_minor in debits
    ]
    targets = [
        Target(wallet.id, share=f"{amount_minor}/{total_minor}")
        for wallet, amount_minor in legs
        if amount_minor > 0
    ]
    return HoldPlan([Movement(unit.code, unit.to_major(total_minor), sources, targets)])


def find_plan_amount(ledger_state: LedgerState, plan: HoldPlan) -> Decimal | None:
    """Return the amount of `plan`, if it is one movement whose amount a caller can choose."""
    movement, *other_movements = plan.get_movements(ledger_state)
    if other_movements or (plan.template and isinstance(movement.amount, Decimal)):
        return None
    parameters = plan.template.parameters if plan.template else None
    return resolve_amount(movement.amount, "amount", parameters)


def require_plan_amount(ledger_state: LedgerState, plan: HoldPlan) -> Decimal:
    if (amount := find_plan_amount(ledger_state, plan)) is None:
        raise InvalidInputError.for_field(
            "amount", "needs a hold of one movement with a variable amount: give parameters instead"
        )
    return amount


def replace_amount(ledger_state: LedgerState, plan: HoldPlan, amount: str) -> HoldPlan:
    """Return `plan` with `amount`, in major units, as that of its one movement."""
    require_plan_amount(ledger_state, plan)
    (movement,) = plan.get_movements(ledger_state)
    if plan.template:
        return replace_parameters(ledger_state, plan, {movement.amount[1:-1]: amount})
    return HoldPlan([replace(movement, amount=Decimal(amount))])


def replace_parameters(
    ledger_state: LedgerState, plan: HoldPlan | None, raw_values: Mapping[str, Any]
) -> HoldPlan:
    """Return `plan` with `raw_values` in place of the parameters of the same names."""
    if not (use := plan and plan.template):
        raise InvalidInputError.for_field("parameters", "are only for a hold from a template")
    parameters = get_definition(ledger_state, use).bind_parameters({**use.parameters, **raw_values})
    return HoldPlan(template=replace(use, parameters=parameters))


def is_rest_computable(ledger_state: LedgerState, plan: HoldPlan) -> bool:
    """Return whether `subtract_legs` can reduce `plan` by a capture without repeating any part."""
    if find_plan_amount(ledger_state, plan) is None:
        return False
    (movement,) = plan.get_movements(ledger_state)
    return not plan.template or (
        all(source.max is None for source in movement.sources)
        and all(target.fixed is None for target in movement.targets)
    )


def subtract_legs(hold: Hold, plan: HoldPlan, legs: Sequence[Leg], unit: Unit) -> HoldPlan:
    """Return `plan` with each `max` and `fixed` reduced by `legs`. A template's cannot change."""
    if not plan.movements:
        return plan
    moved_minor = Counter[tuple[Id, bool]]()
    for wallet, amount_minor in legs:
        moved_minor[wallet.id, amount_minor > 0] += abs(amount_minor)

    def reduce_bound(reference: str, bound: Decimal | None, *, is_credit: bool) -> Decimal | None:
        if bound is None:
            return None
        wallet_id = hold.wallet_ids[get_wallet_key(reference)]
        bound_minor = unit.to_minor(bound, zero=True)
        used_minor = min(bound_minor, moved_minor[wallet_id, is_credit])
        moved_minor[wallet_id, is_credit] -= used_minor
        return Decimal(unit.to_major(bound_minor - used_minor))

    (movement,) = plan.movements
    sources = [
        replace(source, max=reduce_bound(source.wallet, source.max, is_credit=False))
        for source in movement.sources
    ]
    targets = [
        replace(target, fixed=reduce_bound(target.wallet, target.fixed, is_credit=True))
        for target in movement.targets
    ]
    return HoldPlan([replace(movement, sources=sources, targets=targets)])
