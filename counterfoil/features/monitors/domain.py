"""Monitors and their crossings."""

from enum import StrEnum
from typing import Any, ClassVar, Literal

from msgspec import Struct
from msgspec.structs import replace

from counterfoil.extension import (
    Aggregate,
    ConflictError,
    Digits,
    Event,
    Id,
    RecordedEvent,
    Time,
    WalletType,
)

MonitoredField = Literal["balance", "available"]


class MonitorStatus(StrEnum):
    ACTIVE = "ACTIVE"
    DELETED = "DELETED"


class Side(StrEnum):
    BELOW = "BELOW"
    AT_OR_ABOVE = "AT_OR_ABOVE"


def get_side(value_minor: int, threshold_minor: int) -> Side:
    return Side.BELOW if value_minor < threshold_minor else Side.AT_OR_ABOVE


class Crossing(Struct, frozen=True, gc=False):
    """A crossing that the projection detected."""

    number: int
    """Counts from 1 for each monitor."""
    value_minor: int
    position: int
    """The position of the record that caused it."""
    crossed_at: Time


class Monitor(Aggregate, frozen=True, kw_only=True):
    wallet_id: Id
    currency: str
    field: MonitoredField
    threshold_minor: int
    side: Side
    """As of its latest `MonitorCrossed`, or else of its creation."""
    created_at: Time
    crossing_count: int = 0
    status: MonitorStatus = MonitorStatus.ACTIVE

    def tags(self) -> tuple[str, ...]:
        return self.status, self.wallet_id


class MonitorCreated(Event, frozen=True):
    topic: ClassVar[str] = "monitor.created"
    wallet_id: Id
    wallet_type: WalletType
    currency: str
    field: MonitoredField
    threshold_minor: Digits
    value_minor: Digits
    """The value of `field` at this record."""

    def evolve(self, before: None, record: RecordedEvent[Any]) -> Monitor:
        return Monitor(
            id=record.stream,
            wallet_id=self.wallet_id,
            currency=self.currency,
            field=self.field,
            threshold_minor=int(self.threshold_minor),
            side=get_side(int(self.value_minor), int(self.threshold_minor)),
            created_at=record.at,
        )


class MonitorCrossed(Event, frozen=True):
    """The feed shows these fields unchanged, so `threshold` and `value` are in major units."""

    topic: ClassVar[str] = "monitor.crossed"
    routine: ClassVar[bool] = True
    number: int
    wallet_id: Id
    currency: str
    field: MonitoredField
    threshold: str
    value: str
    side: Side
    cause_position: int
    crossed_at: Time

    def evolve(self, before: Monitor, record: RecordedEvent[Any]) -> Monitor:
        """Set `side` and the count. Raise unless it is the next crossing and changes side."""
        if self.number != before.crossing_count + 1 or self.side is before.side:
            raise ConflictError(
                f"crossing {self.number} to {self.side} cannot follow"
                f" crossing {before.crossing_count} to {before.side} of monitor {before.id}"
            )
        return replace(before, side=self.side, crossing_count=self.number)


class MonitorDeleted(Event, frozen=True):
    topic: ClassVar[str] = "monitor.deleted"

    def evolve(self, before: Monitor, record: RecordedEvent[Any]) -> Monitor:
        if before.status is MonitorStatus.DELETED:
            raise ConflictError(
                f"monitor {before.id} is already {before.status}",
                details={"resource": "monitor", "status": before.status},
            )
        return replace(before, status=MonitorStatus.DELETED)
