"""Businesses: their owners, reporting calendars and reminders.

Events store the end timestamps of periods, so that replay is independent of changes to
time zone rules.
"""

from typing import Any, ClassVar, Literal, Self

from msgspec import Struct
from msgspec.structs import replace

from counterfoil.domain.errors import (
    BusinessNotFoundError,
    BusinessSuspendedError,
    ConflictError,
    NotFoundError,
)
from counterfoil.domain.model import Aggregate, Event, Id, RecordedEvent, Time
from counterfoil.features.attestations.domain.calendar import (
    Cadence,
    get_next_period,
    get_period_at,
    get_period_bounds,
    get_period_cadence,
    get_previous_period,
)

Status = Literal["ACTIVE", "SUSPENDED", "CLOSED"]


def format_business_alias(owner: Id) -> str:
    return f"business:{owner}"


class Reminder(Struct, frozen=True):
    period: str
    at: Time
    """When the period ends."""

    @classmethod
    def for_period(cls, period: str, zone: str) -> Self:
        """Build the reminder for the end of `period` in the time zone `zone`."""
        return cls(period, get_period_bounds(period, zone)[1])


class Business(Aggregate, frozen=True, kw_only=True):
    owner: Id
    name: str
    period: Cadence
    timezone: str
    created_at: Time
    reminder: Reminder
    """The next reminder."""
    reminded: tuple[str, ...] = ()
    """The last reminded period of each cadence, most recent first."""
    reminded_at: Time | None = None
    suspended: bool = False
    closed: bool = False

    @property
    def status(self) -> Status:
        return "CLOSED" if self.closed else "SUSPENDED" if self.suspended else "ACTIVE"

    def aliases(self) -> tuple[str, ...]:
        return (format_business_alias(self.owner),)

    def tags(self) -> tuple[str, ...]:
        return self.owner, self.status

    def due_at(self) -> Time | None:
        return None if self.suspended or self.closed else self.reminder.at

    def erase_private_data(self) -> Self:
        return replace(self, name="") if self.closed else self


class BusinessCreated(Event, frozen=True):
    """The private part is the name."""

    topic: ClassVar[str] = "business.created"

    owner: Id
    period: Cadence
    timezone: str
    reminder: Reminder

    def parties(self, record: RecordedEvent[Any]) -> tuple[Id, ...]:
        return (self.owner,)

    def evolve(self, before: None, record: RecordedEvent[Any]) -> Business:
        return Business(
            id=record.stream,
            owner=self.owner,
            name=(record.private or {}).get("name", ""),
            period=self.period,
            timezone=self.timezone,
            created_at=record.at,
            reminder=self.reminder,
        )


class BusinessChanged(Event, frozen=True):
    """The private part is the name."""

    topic: ClassVar[str] = "business.changed"

    period: Cadence
    timezone: str
    reminder: Reminder

    def evolve(self, before: Business, record: RecordedEvent[Any]) -> Business:
        name = (record.private or {}).get("name", "")
        return replace(
            before, name=name, period=self.period, timezone=self.timezone, reminder=self.reminder
        )


class SuspensionSet(Event, frozen=True):
    """The private part is the reason."""

    topic: ClassVar[str] = "business.suspension_set"
    announced: ClassVar[bool] = True

    suspended: bool

    def evolve(self, before: Business, record: RecordedEvent[Any]) -> Business:
        return replace(before, suspended=self.suspended)


class PeriodEnded(Event, frozen=True):
    topic: ClassVar[str] = "business.period_ended"
    announced: ClassVar[bool] = True
    routine: ClassVar[bool] = True

    period: str
    reminder: Reminder

    def evolve(self, before: Business, record: RecordedEvent[Any]) -> Business:
        other_periods = [
            period
            for period in before.reminded
            if get_period_cadence(period) != get_period_cadence(self.period)
        ]
        return replace(
            before,
            reminder=self.reminder,
            reminded=(self.period, *other_periods),
            reminded_at=record.at,
        )


class BusinessClosed(Event, frozen=True):
    """Its owner is being erased."""

    topic: ClassVar[str] = "business.closed"

    def evolve(self, before: Business, record: RecordedEvent[Any]) -> Business:
        return replace(before, closed=True)


def require_business(business: Business | None) -> Business:
    """Return the caller's `business`. Raise if it is None."""
    if business is None:
        raise NotFoundError("you have no business: create one with POST /businesses")
    return business


def require_owned_business(business: Business | None, user_id: Id) -> Business:
    """Return `business` if active and owned by `user_id`. Disclose its status only to the owner."""
    if business is None or business.closed or business.owner != user_id:
        raise BusinessNotFoundError("the business does not exist, or is not yours")
    if business.suspended:
        raise BusinessSuspendedError("the business is suspended")
    return business


def reschedule_reminder(business: Business, cadence: Cadence, zone: str, now: Time) -> Reminder:
    """Return the next reminder after a change to `cadence` and `zone`.

    A westward zone change can reopen an ended period, and an eastward one can end a period
    immediately. In both cases the period gets exactly one reminder.
    """
    if cadence is business.period:
        return Reminder.for_period(business.reminder.period, zone)
    unreminded_periods = [
        get_next_period(period)
        for period in business.reminded
        if get_period_cadence(period) is cadence
    ]
    return Reminder.for_period(max([get_period_at(now, cadence, zone), *unreminded_periods]), zone)


def end_period(business: Business, now: Time) -> PeriodEnded:
    """Build the due reminder event. If several periods have ended, it is for the latest."""
    if (due_at := business.due_at()) is None or now < due_at:
        raise ConflictError(f"business {business.id} has no reminder due at {now}")
    latest_period = get_previous_period(get_period_at(now, business.period, business.timezone))
    ended_period = max(latest_period, business.reminder.period)
    return PeriodEnded(
        ended_period, Reminder.for_period(get_next_period(ended_period), business.timezone)
    )
