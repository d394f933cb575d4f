"""Turning FX on and off, and setting the table of rates."""

from collections.abc import Mapping
from decimal import Decimal, InvalidOperation
from typing import Annotated, Any, ClassVar

from msgspec import Meta
from msgspec.structs import replace

from counterfoil.commands import fields
from counterfoil.commands.accounting.assets import get_or_register_asset
from counterfoil.commands.accounting.wallets import (
    Limit,
    convert_overdraft_limit,
    get_or_open_system_wallet,
    parse_limit,
)
from counterfoil.commands.privileged import Privileged
from counterfoil.commands.write_path.unit_of_work import Command, Input, UnitOfWork
from counterfoil.domain.asset import BASIS_POINTS
from counterfoil.domain.errors import (
    ConflictError,
    InvalidInputError,
    InvalidValueError,
    attribute_errors,
)
from counterfoil.domain.model import Id, Time
from counterfoil.domain.wallet import LimitSet, WalletType
from counterfoil.features.fx.domain.desk import (
    FX_DESK,
    RATE_TABLE,
    FxPolicy,
    FxPolicySet,
    RatesSet,
    RateTable,
    Source,
)
from counterfoil.features.fx.domain.rates import parse_exchange_rate

MAX_CURRENCIES = 500
MAX_RATE_AGE_S = 100 * 365 * 24 * 3600


# Parsed by `_parse_number`, because msgspec's own error would not name the invalid currency.
_Number = Annotated[Any, Meta(extra_json_schema={"type": ["string", "number"]})]


def _parse_number(raw_value: object, field: str) -> Decimal:
    try:
        return Decimal(str(raw_value))
    except InvalidOperation:
        raise InvalidValueError.for_field(field, "must be a number such as 0.92") from None


def _normalize_currency_keys[T](values: Mapping[str, T], field: str) -> dict[str, T]:
    with attribute_errors(field):
        normalized = {
            fields.currency(code, f"each key of {field}"): value for code, value in values.items()
        }
    if len(normalized) < len(values):
        raise InvalidValueError.for_field(field, "names a currency twice")
    return normalized


class FxTerms(Input):
    """`limits` names each currency on offer, and how far below zero its FX wallet may go."""

    source: Source
    spread_basis_points: Annotated[int, Meta(ge=0, lt=BASIS_POINTS)]
    max_rate_age_seconds: Annotated[int, Meta(ge=1, le=MAX_RATE_AGE_S)]
    limits: Annotated[dict[str, Limit], Meta(min_length=2, max_length=MAX_CURRENCIES)]

    def __post_init__(self) -> None:
        raw_limits = _normalize_currency_keys(self.limits, "limits")
        self.limits = {
            code: parse_limit(limit, f"limits.{code}") for code, limit in raw_limits.items()
        }


class EnableFx(Privileged):
    action: ClassVar[str] = "fx.enable"
    terms: FxTerms

    def execute_action(self, unit_of_work: UnitOfWork) -> None:
        terms = self.terms
        wallets = {code: self._configure_fx_wallet(unit_of_work, code) for code in terms.limits}
        policy = FxPolicy(
            terms.source, terms.spread_basis_points, terms.max_rate_age_seconds, wallets
        )
        unit_of_work.extend(FX_DESK, FxPolicySet(policy))

    def _configure_fx_wallet(self, unit_of_work: UnitOfWork, code: str) -> Id:
        """Get or open the FX wallet of `code`, set its overdraft limit, and return its id."""
        wallet = get_or_open_system_wallet(
            unit_of_work, f"equity:fx:{code.lower()}", code, WalletType.EQUITY
        )
        if wallet.kind is not WalletType.EQUITY or wallet.owner:
            raise ConflictError(f"FX needs {wallet.name} to be an EQUITY wallet with no owner")
        limit = convert_overdraft_limit(
            self.terms.limits[code],
            get_or_register_asset(unit_of_work, code).unit,
            f"limits.{code}",
        )
        unit_of_work.record(wallet.id, LimitSet(limit))
        return wallet.id


class DisableFx(Command):
    """Needs no second administrator, because it only stops money from moving."""

    def decide(self, unit_of_work: UnitOfWork) -> None:
        unit_of_work.extend(FX_DESK, FxPolicySet(None))


class TableTerms(Input):
    """`rates` says what one unit of `base` buys of each other currency."""

    base: fields.Currency
    rates: Annotated[dict[str, _Number], Meta(min_length=1, max_length=MAX_CURRENCIES)]

    def __post_init__(self) -> None:
        self.base = fields.currency(self.base, "base")
        raw_rates = _normalize_currency_keys(self.rates, "rates")
        self.rates = {
            code: _parse_number(rate, f"rates.{code}") for code, rate in raw_rates.items()
        }


class SetRates(Privileged):
    action: ClassVar[str] = "fx.set_rates"
    table: TableTerms
    as_of: Time | None = None
    """The request time, since the rates age while they await approval."""

    def decide(self, unit_of_work: UnitOfWork) -> None:
        """Set `as_of` to the request time, then execute or request approval."""
        Privileged.decide(replace(self, as_of=unit_of_work.at), unit_of_work)

    def execute_action(self, unit_of_work: UnitOfWork) -> None:
        """Register the assets and replace the table. Raise if newer rates are already set."""
        assert self.as_of
        base, raw_rates = self.table.base, self.table.rates
        if base in raw_rates:
            raise InvalidInputError.for_field("rates", f"must leave out the base, {base}")
        for code in (base, *raw_rates):
            with attribute_errors("base" if code == base else f"rates.{code}"):
                get_or_register_asset(unit_of_work, code)
        current = unit_of_work.find(RateTable, RATE_TABLE)
        if current and current.rates.as_of > self.as_of:
            raise ConflictError(f"newer rates were set at {current.rates.as_of}")
        rates = {
            code: parse_exchange_rate(rate, f"rates.{code}") for code, rate in raw_rates.items()
        }
        unit_of_work.extend(RATE_TABLE, RatesSet(base, rates, self.as_of))
