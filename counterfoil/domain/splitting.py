"""Computes the legs of movements, and checks conditions. The writer and the replay both use it."""

from collections import Counter
from collections.abc import Callable, Container, Iterator, Mapping, Sequence
from decimal import Decimal
from functools import lru_cache
from operator import eq, ge, le
from typing import Any

from msgspec import Struct

from counterfoil.domain.asset import get_unit
from counterfoil.domain.errors import (
    ConditionFailedError,
    CurrencyMismatchError,
    DomainError,
    InsufficientFundsError,
    InvalidInputError,
    NotFoundError,
)
from counterfoil.domain.model import Id, LedgerState
from counterfoil.domain.money import Digits, Unit
from counterfoil.domain.movement import (
    ALL,
    UNLIMITED,
    Condition,
    Movement,
    MovementSource,
    Target,
    make_placeholder_error,
    parse_share,
)
from counterfoil.domain.wallet import CREDIT_SIGN, Leg, Wallet, format_wallet_alias, get_wallet_key

type Parameters = Mapping[str, str] | None
"""A template's parameter values, or None for movements that were sent directly."""

type WalletResolver = Callable[[str, str], Wallet]
"""Returns the wallet for a state key and a currency. The writer's opens it on first use."""

_COMPARISONS = (("gte", ge, "at least"), ("lte", le, "at most"), ("eq", eq, "exactly"))


class Reserve(Struct, frozen=True, gc=False):
    """The funds of a hold, by wallet, that its own capture or increase can use."""

    guaranteed_minor: Mapping[Id, int]
    """What the hold had before the command. It is spendable even in an overdrawn wallet."""
    unreleased_minor: Mapping[Id, int]
    """The part of it that the wallets' `held_minor` still includes."""
    wallet_ids: Mapping[str, Id]
    """By state key, the wallets that the hold named, which may have been renamed since."""


def resolve_wallet_key(reference: str, parameters: Parameters) -> str:
    """Return the state key of `reference`. With a placeholder, it is a name and never an id."""
    if parameters is not None and "{" in reference:
        return format_wallet_alias(reference.format_map(parameters))
    return get_wallet_key(reference)


def iterate_movement_keys(movements: Sequence[Movement], parameters: Parameters) -> Iterator[str]:
    """Yield the state key of each source and target of `movements`."""
    for movement in movements:
        for part in movement.sources + movement.targets:
            yield resolve_wallet_key(part.wallet, parameters)


def resolve_currency(movement: Movement, parameters: Parameters) -> str:
    currency = movement.currency
    return parameters[currency[1:-1]].upper() if parameters and currency[0] == "{" else currency


def resolve_amount(quantity: Any, field: str, parameters: Parameters) -> Decimal:
    """Return `quantity` in major units, taking a placeholder's value from `parameters`."""
    if type(quantity) is Decimal:
        return quantity
    if parameters is None:
        raise make_placeholder_error(field)
    return Decimal(parameters[quantity[1:-1]])


@lru_cache(maxsize=4096)
def _convert_literal(unit: Unit, amount: Decimal, field: str) -> int:
    """Convert the non-negative `amount` to minor units of `unit`."""
    return unit.to_minor(amount, field, zero=True)


class Splitter:
    """Applies movements in order. Each sees the legs of those before it."""

    def __init__(
        self,
        ledger_state: LedgerState,
        resolve_wallet: WalletResolver,
        parameters: Parameters = None,
        reserve: Reserve | None = None,
    ) -> None:
        self.legs: list[Leg] = []
        self.overdrafts: dict[Id, Digits | None] = {}
        """The overdraft of each debited source that has one. None is unlimited."""
        self._ledger_state = ledger_state
        self._resolve_wallet = resolve_wallet
        self._parameters = parameters
        self._reserve = reserve
        self._net_minor: dict[Id, int] = {}

    def apply_movements(self, movements: Sequence[Movement]) -> None:
        """Add to `legs` and `overdrafts`. Raise if `movements` move nothing."""
        for index, movement in enumerate(movements):
            try:
                self._apply_movement(movement)
            except DomainError as error:
                if (error.field or "").startswith("parameters."):
                    raise
                raise error.prefix_path(f"movements[{index}]") from None
        if not self.legs:
            raise InvalidInputError.for_field("movements", "must move more than zero")

    def _apply_movement(self, movement: Movement) -> None:
        currency = resolve_currency(movement, self._parameters)
        sources = self._resolve_wallets(movement.sources, currency, "from")
        targets = self._resolve_wallets(movement.targets, currency, "to")
        unit = get_unit(self._ledger_state, currency)
        if movement.amount == ALL:
            amount_minor = self._sweep_sources(movement.sources, sources, unit)
        else:
            amount_minor = self._convert_quantity(movement.amount, "amount", unit)
            self._drain_sources(movement.sources, sources, amount_minor, unit)
        parts_minor = self._split_amount(movement.targets, amount_minor, unit)
        for index, wallet in enumerate(targets):
            self._add_leg(wallet, parts_minor[index])

    def _resolve_wallets(
        self, parts: Sequence[MovementSource | Target], currency: str, side: str
    ) -> list[Wallet]:
        wallets: list[Wallet] = []
        for part in parts:
            key = resolve_wallet_key(part.wallet, self._parameters)
            if self._reserve:
                key = self._reserve.wallet_ids.get(key, key)
            try:
                wallet = self._resolve_wallet(key, currency)
                if wallet.asset != currency:
                    raise CurrencyMismatchError(
                        f"wallet {wallet.name} does not hold {currency}",
                        details={"walletId": wallet.id, "currency": currency},
                    )
            except DomainError as error:
                raise error.with_field(error.field or f"{side}[{len(wallets)}].wallet") from None
            wallets.append(wallet)
        return wallets

    def _convert_quantity(self, quantity: Any, field: str, unit: Unit) -> int:
        """Return the literal or placeholder `quantity` in minor units of `unit`."""
        if type(quantity) is Decimal:
            return _convert_literal(unit, quantity, field)
        amount = resolve_amount(quantity, field, self._parameters)
        return unit.to_minor(amount, f"parameters.{quantity[1:-1]}", zero=True)

    def _add_leg(self, wallet: Wallet, amount_minor: int) -> None:
        if amount_minor:
            self.legs.append((wallet, amount_minor))
            self._net_minor[wallet.id] = self._net_minor.get(wallet.id, 0) + amount_minor

    def _compute_funds(self, wallet: Wallet, overdraft_minor: int) -> int:
        """Return the most that the credit-normal `wallet` can still be debited."""
        funds_minor = wallet.balance_minor - wallet.held_minor + overdraft_minor
        if (reserve := self._reserve) and wallet.id in reserve.guaranteed_minor:
            funds_minor += reserve.unreleased_minor.get(wallet.id, 0)
            funds_minor = max(funds_minor, reserve.guaranteed_minor[wallet.id])
        return max(funds_minor + self._net_minor.get(wallet.id, 0), 0)

    def _drain_sources(
        self,
        sources: Sequence[MovementSource],
        wallets: Sequence[Wallet],
        amount_minor: int,
        unit: Unit,
    ) -> None:
        """Debit `amount_minor` from `wallets` in order. Raise if their funds are short."""
        for index, source in enumerate(sources):
            wallet, part_minor = wallets[index], amount_minor
            if source.max is not None:
                max_minor = self._convert_quantity(source.max, f"from[{index}].max", unit)
                part_minor = min(part_minor, max_minor)
            overdraft_minor: int | None = 0
            if source.overdraft == UNLIMITED:
                overdraft_minor = None
            elif source.overdraft is not None:
                field = f"from[{index}].overdraft"
                overdraft_minor = self._convert_quantity(source.overdraft, field, unit)
            limit_minor = wallet.overdraft_minor
            is_credit_normal = CREDIT_SIGN[wallet.kind] > 0
            if is_credit_normal and overdraft_minor is not None and limit_minor is not None:
                funds_minor = self._compute_funds(wallet, max(overdraft_minor, limit_minor))
                part_minor = min(part_minor, funds_minor)
            if part_minor and overdraft_minor != 0:
                self._authorize_overdraft(wallet.id, overdraft_minor)
            self._add_leg(wallet, -part_minor)
            amount_minor -= part_minor
        if amount_minor:
            details = {"currency": unit.code, "shortfall": unit.to_major(amount_minor)}
            raise InsufficientFundsError(
                f"the sources are {unit.describe(amount_minor)} short",
                field="amount",
                details=details | ({"walletId": wallets[0].id} if len(wallets) == 1 else {}),
            )

    def _authorize_overdraft(self, wallet_id: Id, overdraft_minor: int | None) -> None:
        """Increase the wallet's entry in `overdrafts` to `overdraft_minor` (None: no limit)."""
        previous_overdraft = self.overdrafts.get(wallet_id, "0")
        self.overdrafts[wallet_id] = (
            None
            if previous_overdraft is None or overdraft_minor is None
            else str(max(int(previous_overdraft), overdraft_minor))
        )

    def _sweep_sources(
        self, sources: Sequence[MovementSource], wallets: Sequence[Wallet], unit: Unit
    ) -> int:
        """Debit what `wallets` have available, without any overdraft, and return the total."""
        total_minor = 0
        for index, (source, wallet) in enumerate(zip(sources, wallets, strict=True)):
            field = f"from[{index}].max"
            bounds_minor = [self._compute_funds(wallet, 0)] if CREDIT_SIGN[wallet.kind] > 0 else []
            if source.max is not None:
                bounds_minor.append(self._convert_quantity(source.max, field, unit))
            if not bounds_minor:
                reason = f"is required to sweep an {wallet.kind} wallet, whose debits have no limit"
                raise InvalidInputError.for_field(field, reason)
            self._add_leg(wallet, -min(bounds_minor))
            total_minor += min(bounds_minor)
        if not total_minor:
            raise InsufficientFundsError(
                "the sources have nothing available to sweep",
                field="amount",
                details={"currency": unit.code},
            )
        return total_minor

    def _split_amount(self, targets: Sequence[Target], amount_minor: int, unit: Unit) -> list[int]:
        """Return each target's part: fixed amounts, then shares of the rest, then the remainder."""
        parts_minor, shares, remainder_index = [0] * len(targets), {}, None
        for index, target in enumerate(targets):
            if target.share:
                shares[index] = parse_share(target.share)
            elif target.fixed is None:
                remainder_index = index
            else:
                field = f"to[{index}].fixed"
                parts_minor[index] = self._convert_quantity(target.fixed, field, unit)
        rest_minor = leftover_minor = amount_minor - sum(parts_minor)
        for index, (numerator, denominator) in shares.items():
            parts_minor[index] = part_minor = rest_minor * numerator // denominator
            leftover_minor -= part_minor
        if rest_minor < 0 or (rest_minor and remainder_index is None and not shares):
            # The message omits `amount_minor`, which in a sweep is a balance.
            raise InvalidInputError.for_field(
                "to",
                f"has fixed amounts of {unit.describe(amount_minor - rest_minor)},"
                f" which is {'more' if rest_minor < 0 else 'less'} than the amount",
            )
        if remainder_index is not None:
            parts_minor[remainder_index] = leftover_minor
        else:
            for index in list(shares)[:leftover_minor]:
                parts_minor[index] += 1
        return parts_minor


def sum_net_debits(legs: Sequence[Leg]) -> dict[Id, int]:
    """Return the net debit of each credit-normal wallet that has one. Only those can hold funds."""
    debits_minor = Counter[Id]()
    for wallet, amount_minor in legs:
        if CREDIT_SIGN[wallet.kind] > 0:
            debits_minor[wallet.id] -= amount_minor
    if not (net_debits_minor := +debits_minor):
        raise InvalidInputError("a hold must debit a LIABILITY, EQUITY or INCOME wallet")
    return dict(net_debits_minor)


def check_conditions(
    ledger_state: LedgerState,
    find_wallet: Callable[[str], Wallet | None],
    conditions: Sequence[Condition],
    parameters: Parameters = None,
    covered_ids: Container[Id] = (),
    wallet_ids: Mapping[str, Id] | None = None,
) -> None:
    """Raise `ConditionFailedError` for the first false condition.

    `find_wallet` returns None for a wallet of the chart that is not open yet, and so has nothing.
    A capture does not lower the available funds of `covered_ids`, so those are not checked again.
    `wallet_ids` has, by state key, the wallets that a hold named, which may have been renamed.
    """
    for index, condition in enumerate(conditions):
        path, key = f"conditions[{index}]", resolve_wallet_key(condition.wallet, parameters)
        try:
            wallet = find_wallet(wallet_ids.get(key, key) if wallet_ids else key)
        except NotFoundError as error:
            raise error.with_field(f"{path}.wallet") from None
        value = "0"
        if wallet:
            is_balance = condition.field == "balance"
            if not is_balance and wallet.id in covered_ids:
                continue
            value_minor = wallet.balance_minor if is_balance else wallet.available_minor
            value = get_unit(ledger_state, wallet.asset).to_major(value_minor)
        for name, compare, description in _COMPARISONS:
            if (quantity := getattr(condition, name)) is None:
                continue
            bound = resolve_amount(quantity, f"{path}.{name}", parameters)
            if not compare(Decimal(value), bound):
                wallet_name = wallet.name if wallet else key.partition(":")[2]
                raise ConditionFailedError(
                    f"{condition.field} of wallet {wallet_name} would be {value},"
                    f" expected {description} {bound:f}",
                    field=path,
                    details={"wallet": wallet_name, condition.field: value, name: f"{bound:f}"},
                )
