"""The terms on which the ledger exchanges assets, and the operator's table of rates."""

from datetime import datetime, timedelta
from enum import StrEnum
from typing import Any, ClassVar

from msgspec import Struct

from counterfoil.domain.errors import FxProviderUnavailableError, InvalidInputError
from counterfoil.domain.model import Aggregate, Event, Id, RecordedEvent, Time, derive_id
from counterfoil.features.fx.domain.rates import Rate, Rates

FX_DESK = derive_id("fx", "desk")
RATE_TABLE = derive_id("fx", "rates")


class Source(StrEnum):
    TABLE = "TABLE"
    ECB = "ECB"
    COINGECKO = "COINGECKO"


class FxPolicy(Struct, frozen=True, gc=False, rename="camel"):
    source: Source
    spread_basis_points: int
    max_rate_age_s: int
    wallets: dict[str, Id]
    """The liquidity wallet of each exchangeable asset, by asset code."""

    def get_wallet_id(self, code: str) -> Id:
        """Return the liquidity wallet id for the asset `code`. Raise if it has none."""
        if code not in self.wallets:
            raise InvalidInputError(
                f"{code} is not exchanged here, only {', '.join(sorted(self.wallets))}"
            )
        return self.wallets[code]

    def check_fresh(self, rates: Rates, now: datetime) -> None:
        """Raise if `rates` is dated after `now`, or is older than `max_rate_age_s`."""
        age = now - datetime.fromisoformat(rates.as_of)
        if not timedelta(0) <= age <= timedelta(seconds=self.max_rate_age_s):
            raise FxProviderUnavailableError(
                f"the {self.source} rates are dated {rates.as_of},"
                f" which is not within the last {self.max_rate_age_s} seconds"
            )


class FxDesk(Aggregate, frozen=True, kw_only=True):
    policy: FxPolicy | None


def require_fx_policy(desk: FxDesk | None) -> FxPolicy:
    """Return the policy of `desk`. Raise if FX is disabled."""
    if desk is None or desk.policy is None:
        raise FxProviderUnavailableError("FX is off until the operator turns it on")
    return desk.policy


class FxPolicySet(Event, frozen=True):
    """A `policy` of None disables FX."""

    topic: ClassVar[str] = "fx.policy_set"
    policy: FxPolicy | None

    def evolve(self, before: FxDesk | None, record: RecordedEvent[Any]) -> FxDesk:
        return FxDesk(id=record.stream, policy=self.policy)


class RateTable(Aggregate, frozen=True, kw_only=True):
    rates: Rates


class RatesSet(Event, frozen=True):
    """Replaces the whole table, so that no stale rate remains."""

    topic: ClassVar[str] = "fx.rates_set"
    base: str
    rates: dict[str, Rate]
    as_of: Time

    def evolve(self, before: RateTable | None, record: RecordedEvent[Any]) -> RateTable:
        return RateTable(id=record.stream, rates=Rates(self.base, self.rates, self.as_of))
