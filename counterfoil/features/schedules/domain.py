"""Schedules and their occurrences. Records hold each due time, so a replay evaluates no cron."""

from enum import StrEnum
from typing import Any, ClassVar, Self

from msgspec import Struct
from msgspec.structs import replace

from counterfoil.extension import (
    Aggregate,
    ConflictError,
    Event,
    Id,
    RecordedEvent,
    Time,
    derive_id,
)


class ScheduleStatus(StrEnum):
    ACTIVE = "ACTIVE"
    PAUSED = "PAUSED"
    COMPLETED = "COMPLETED"
    CANCELLED = "CANCELLED"


class PauseReason(StrEnum):
    REQUESTED = "REQUESTED"
    KEY_REVOKED = "KEY_REVOKED"
    INTERNAL_ERROR = "INTERNAL_ERROR"


class OccurrenceStatus(StrEnum):
    POSTED = "POSTED"
    FAILED = "FAILED"


class Recurrence(Struct, frozen=True, gc=False, omit_defaults=True, rename="camel"):
    cron: str
    time_zone: str
    start_at: Time | None = None
    end_at: Time | None = None


class Schedule(Aggregate, frozen=True, kw_only=True):
    transaction: dict[str, Any]
    """The JSON body of `POST /ledger/transactions`, without its description."""
    created_at: Time
    next_run_at: Time | None
    run_at: Time | None = None
    recurrence: Recurrence | None = None
    description: str | None = None
    key_id: Id | None = None
    """The service key under whose authority it runs. None if the Python API authorized it."""
    status: ScheduleStatus = ScheduleStatus.ACTIVE
    pause_reason: PauseReason | None = None
    occurrence_count: int = 0

    @property
    def transaction_body(self) -> dict[str, Any]:
        """`transaction` with its description."""
        return self.transaction | ({"description": self.description} if self.description else {})

    def tags(self) -> tuple[str, ...]:
        return (self.status,)

    def due_at(self) -> Time | None:
        return self.next_run_at if self.status is ScheduleStatus.ACTIVE else None

    def erase_private_data(self) -> Self:
        return replace(self, description=None)

    def check_status(self, *expected_statuses: ScheduleStatus) -> None:
        if self.status not in expected_statuses:
            raise ConflictError(
                f"schedule {self.id} is {self.status}, expected {' or '.join(expected_statuses)}",
                details={"resource": "schedule", "status": self.status},
            )

    def set_next_run(self, next_run_at: Time | None) -> Self:
        """Return an ACTIVE copy that is due at `next_run_at`, or a COMPLETED one for None."""
        status = ScheduleStatus.ACTIVE if next_run_at else ScheduleStatus.COMPLETED
        return replace(self, next_run_at=next_run_at, status=status, pause_reason=None)


class ScheduleCreated(Event, frozen=True):
    """The private part is the transaction's description."""

    topic: ClassVar[str] = "schedule.created"
    transaction: dict[str, Any]
    next_run_at: Time
    recurrence: Recurrence | None = None
    key_id: Id | None = None

    def evolve(self, before: None, record: RecordedEvent[Any]) -> Schedule:
        return Schedule(
            id=record.stream,
            transaction=self.transaction,
            created_at=record.at,
            next_run_at=self.next_run_at,
            run_at=None if self.recurrence else self.next_run_at,
            recurrence=self.recurrence,
            description=(record.private or {}).get("description"),
            key_id=self.key_id,
        )


class ScheduleAdvanced(Event, frozen=True):
    """Follows each occurrence, in its commit. `next_run_at` is None after the last."""

    topic: ClassVar[str] = "schedule.advanced"
    routine: ClassVar[bool] = True
    next_run_at: Time | None

    def evolve(self, before: Schedule, record: RecordedEvent[Any]) -> Schedule:
        """Count one occurrence and move to `next_run_at`. Raise unless the schedule was due."""
        due_at = before.due_at()
        if due_at is None or due_at > record.at:
            raise ConflictError(f"schedule {before.id} is not due at {record.at}")
        if self.next_run_at and self.next_run_at <= due_at:
            raise ConflictError(f"nextRunAt of schedule {before.id} must be after {due_at}")
        after = before.set_next_run(self.next_run_at)
        return replace(after, occurrence_count=before.occurrence_count + 1)


class SchedulePaused(Event, frozen=True):
    topic: ClassVar[str] = "schedule.paused"
    reason: PauseReason

    def evolve(self, before: Schedule, record: RecordedEvent[Any]) -> Schedule:
        before.check_status(ScheduleStatus.ACTIVE)
        return replace(before, status=ScheduleStatus.PAUSED, pause_reason=self.reason)


class ScheduleResumed(Event, frozen=True):
    topic: ClassVar[str] = "schedule.resumed"
    next_run_at: Time | None
    key_id: Id | None = None

    def evolve(self, before: Schedule, record: RecordedEvent[Any]) -> Schedule:
        before.check_status(ScheduleStatus.ACTIVE, ScheduleStatus.PAUSED)
        return replace(before.set_next_run(self.next_run_at), key_id=self.key_id)


class ScheduleCancelled(Event, frozen=True):
    topic: ClassVar[str] = "schedule.cancelled"

    def evolve(self, before: Schedule, record: RecordedEvent[Any]) -> Schedule:
        before.check_status(ScheduleStatus.ACTIVE, ScheduleStatus.PAUSED)
        return replace(before, status=ScheduleStatus.CANCELLED, next_run_at=None, pause_reason=None)


def derive_occurrence_id(schedule_id: Id, scheduled_at: Time) -> Id:
    """A stream starts only once, so the log cannot hold two occurrences of one due time."""
    return derive_id("occurrence", f"{schedule_id} {scheduled_at}")


class Occurrence(Aggregate, frozen=True, kw_only=True):
    schedule_id: Id
    scheduled_at: Time
    executed_at: Time
    transaction_id: Id | None = None
    error_code: str | None = None

    @property
    def status(self) -> OccurrenceStatus:
        return OccurrenceStatus.FAILED if self.error_code else OccurrenceStatus.POSTED

    def tags(self) -> tuple[str, ...]:
        return self.schedule_id, self.status


class _OccurrenceEvent(Event, frozen=True):
    routine: ClassVar[bool] = True
    schedule_id: Id
    scheduled_at: Time

    def build_occurrence(self, record: RecordedEvent[Any]) -> Occurrence:
        return Occurrence(
            id=record.stream,
            schedule_id=self.schedule_id,
            scheduled_at=self.scheduled_at,
            executed_at=record.at,
        )


class OccurrencePosted(_OccurrenceEvent, frozen=True):
    topic: ClassVar[str] = "schedule.occurrence_posted"
    transaction_id: Id

    def evolve(self, before: None, record: RecordedEvent[Any]) -> Occurrence:
        return replace(self.build_occurrence(record), transaction_id=self.transaction_id)


class OccurrenceFailed(_OccurrenceEvent, frozen=True):
    topic: ClassVar[str] = "schedule.occurrence_failed"
    error_code: str

    def evolve(self, before: None, record: RecordedEvent[Any]) -> Occurrence:
        return replace(self.build_occurrence(record), error_code=self.error_code)


EVENTS = (
    OccurrenceFailed,
    OccurrencePosted,
    ScheduleAdvanced,
    ScheduleCancelled,
    ScheduleCreated,
    SchedulePaused,
    ScheduleResumed,
)
