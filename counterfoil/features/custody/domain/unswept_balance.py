"""Credited deposits that are still at the address which received them."""

from datetime import datetime, timedelta
from typing import Any, ClassVar

from msgspec.structs import replace

from counterfoil.domain.model import Aggregate, Event, Id, RecordedEvent, Time, derive_id
from counterfoil.domain.money import Digits
from counterfoil.domain.time import format_timestamp
from counterfoil.features.chains import Address

SWEEP_RETRY_DELAYS = tuple(timedelta(minutes=minutes) for minutes in (1, 4, 16, 60, 240, 960))
"""A balance below the credited amount is temporary on a lagging node, and permanent after a
restore, so the retries are limited."""


def derive_unswept_balance_id(asset: str, address: Address) -> Id:
    return derive_id("takings", f"{asset} {address}")


class UnsweptBalance(Aggregate, frozen=True, kw_only=True, tag="Takings"):
    asset: str
    address: Address
    unswept_minor: int
    grown_at: Time | None
    is_forced: bool = False
    """Whether the next sweep ignores `min_sweep`."""
    retry_count: int = 0
    """Sweeps rescheduled since the last deposit, because the balance was too low."""

    def get_retry_time(self, now: Time) -> Time | None:
        """Return None once `SWEEP_RETRY_DELAYS` is exhausted."""
        if self.retry_count >= len(SWEEP_RETRY_DELAYS):
            return None
        return format_timestamp(datetime.fromisoformat(now) + SWEEP_RETRY_DELAYS[self.retry_count])

    def due_at(self) -> Time | None:
        """Return when to plan the next sweep, or None if none is due."""
        return self.grown_at


class TakingsGrew(Event, frozen=True):
    topic: ClassVar[str] = "takings.grew"
    routine: ClassVar[bool] = True
    asset: str
    address: Address
    amount: Digits
    forced: bool = False

    def evolve(self, before: UnsweptBalance | None, record: RecordedEvent[Any]) -> UnsweptBalance:
        """Add `amount` to the balance, make a sweep due now, and reset `retry_count`."""
        return UnsweptBalance(
            id=record.stream,
            asset=self.asset,
            address=self.address,
            unswept_minor=(before.unswept_minor if before else 0) + int(self.amount),
            grown_at=record.at,
            is_forced=self.forced or bool(before and before.is_forced),
        )


class TakingsCollected(Event, frozen=True):
    """A sweep was planned, skipped or failed. The remainder waits for the next deposit."""

    topic: ClassVar[str] = "takings.collected"
    routine: ClassVar[bool] = True
    amount: Digits
    """Zero for too little to sweep, and negative for a sweep that failed."""
    retry_at: Time | None = None
    """When to plan another sweep, for the credited tokens that the balance did not cover."""

    def evolve(self, before: UnsweptBalance, record: RecordedEvent[Any]) -> UnsweptBalance:
        """Subtract `amount`. Reschedule for `retry_at`; else unschedule, unless `amount` < 0."""
        remaining_minor = before.unswept_minor - int(self.amount)
        if self.retry_at:
            retry_count = before.retry_count + 1
            return replace(
                before,
                unswept_minor=remaining_minor,
                grown_at=self.retry_at,
                retry_count=retry_count,
            )
        if int(self.amount) < 0:  # A sweep that has become due since must stay due.
            return replace(before, unswept_minor=remaining_minor)
        return replace(before, unswept_minor=remaining_minor, grown_at=None, is_forced=False)
