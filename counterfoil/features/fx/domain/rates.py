"""Exchange rates. All rounding is against the customer, so no round trip gains."""

from collections.abc import Mapping
from decimal import ROUND_DOWN, Context, Decimal
from fractions import Fraction
from math import ceil, floor

from msgspec import Struct

from counterfoil.domain.asset import BASIS_POINTS
from counterfoil.domain.errors import FxProviderUnavailableError
from counterfoil.domain.model import Time
from counterfoil.domain.money import MAX_DECIMALS, Unit

RATE_DIGITS = 12

Rate = str
"""Major units of one asset for one of another, in plain decimal notation."""

_QUOTE_CONTEXT = Context(prec=RATE_DIGITS, rounding=ROUND_DOWN)
_RATE_UNIT = Unit("a rate", MAX_DECIMALS)


def parse_exchange_rate(raw_rate: Decimal, field: str) -> Rate:
    """Validate `raw_rate` like an amount, without rounding, and format it as a `Rate`."""
    return _RATE_UNIT.to_major(_RATE_UNIT.to_minor(raw_rate, field)).rstrip("0").removesuffix(".")


class Rates(Struct, frozen=True, gc=False, rename="camel"):
    """Units of each asset per unit of `base`. Cross rates are derived from these."""

    base: str
    rates: Mapping[str, Rate]
    as_of: Time

    def compute_quoted_rate(self, sold: str, bought: str, spread_basis_points: int) -> Rate:
        """Return the cross rate less the spread, rounded down to `RATE_DIGITS` digits."""
        spread_factor = Fraction(BASIS_POINTS - spread_basis_points, BASIS_POINTS)
        exact_rate = (
            self._get_units_per_base(bought) / self._get_units_per_base(sold) * spread_factor
        )
        rounded_rate = _QUOTE_CONTEXT.divide(exact_rate.numerator, exact_rate.denominator)
        return f"{_QUOTE_CONTEXT.normalize(rounded_rate):f}"

    def _get_units_per_base(self, code: str) -> Fraction:
        if code == self.base:
            return Fraction(1)
        if code not in self.rates:
            raise FxProviderUnavailableError(f"the rate source has no rate for {code}")
        return Fraction(self.rates[code])


class Prices(Rates, frozen=True, gc=False):
    """Units of `base` per unit of each asset. Their inverses have no exact decimal form."""

    def _get_units_per_base(self, code: str) -> Fraction:
        return 1 / super()._get_units_per_base(code)


def convert_amount(amount_minor: int, sold: Unit, bought: Unit, rate: Rate) -> int:
    """Convert `amount_minor` of `sold` at `rate` to minor units of `bought`, rounding down."""
    return floor(amount_minor * _compute_minor_rate(sold, bought, rate))


def compute_source_amount(target_minor: int, sold: Unit, bought: Unit, rate: Rate) -> int:
    """Return the fewest minor units of `sold` that convert to at least `target_minor`."""
    return ceil(target_minor / _compute_minor_rate(sold, bought, rate))


def _compute_minor_rate(sold: Unit, bought: Unit, rate: Rate) -> Fraction:
    return Fraction(rate) * Fraction(10) ** (bought.decimals - sold.decimals)
