"""The API's representation of schedules and occurrences."""

from typing import Any

from msgspec.structs import asdict

from counterfoil.extension import Id, Time, View
from counterfoil.features.schedules.domain import (
    Occurrence,
    OccurrenceStatus,
    PauseReason,
    Schedule,
    ScheduleStatus,
)


class ScheduleView(View):
    id: Id
    status: ScheduleStatus
    transaction: dict[str, Any]
    next_run_at: Time | None
    """Null unless the status is ACTIVE."""
    occurrence_count: int
    created_at: Time
    run_at: Time | None = None
    cron: str | None = None
    time_zone: str | None = None
    start_at: Time | None = None
    end_at: Time | None = None
    pause_reason: PauseReason | None = None
    key_id: Id | None = None


class OccurrenceView(View):
    id: Id
    schedule_id: Id
    status: OccurrenceStatus
    scheduled_at: Time
    executed_at: Time
    transaction_id: Id | None = None
    error_code: str | None = None


def make_schedule_view(schedule: Schedule) -> ScheduleView:
    return ScheduleView(
        id=schedule.id,
        status=schedule.status,
        transaction=schedule.transaction_body,
        next_run_at=schedule.due_at(),
        occurrence_count=schedule.occurrence_count,
        created_at=schedule.created_at,
        run_at=schedule.run_at,
        pause_reason=schedule.pause_reason,
        key_id=schedule.key_id,
        **(asdict(schedule.recurrence) if schedule.recurrence else {}),
    )


def make_occurrence_view(occurrence: Occurrence) -> OccurrenceView:
    return OccurrenceView(
        id=occurrence.id,
        schedule_id=occurrence.schedule_id,
        status=occurrence.status,
        scheduled_at=occurrence.scheduled_at,
        executed_at=occurrence.executed_at,
        transaction_id=occurrence.transaction_id,
        error_code=occurrence.error_code,
    )
