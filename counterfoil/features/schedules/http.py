"""The routes of schedules."""

from counterfoil.extension import (
    OPERATORS,
    SERVICES,
    Command,
    Id,
    KeyPolicy,
    ListPage,
    ListQuery,
    RequestContext,
    Routes,
)
from counterfoil.features.schedules.commands import (
    CancelSchedule,
    CreateSchedule,
    PauseSchedule,
    ResumeSchedule,
)
from counterfoil.features.schedules.domain import (
    Occurrence,
    OccurrenceStatus,
    Schedule,
    ScheduleStatus,
)
from counterfoil.features.schedules.views import (
    OccurrenceView,
    ScheduleView,
    make_occurrence_view,
    make_schedule_view,
)

routes = Routes("Schedules")


class SchedulesQuery(ListQuery):
    status: ScheduleStatus | None = None


class OccurrencesQuery(ListQuery):
    status: OccurrenceStatus | None = None


async def _execute_on_schedule(call: RequestContext, command: Command) -> ScheduleView:
    return make_schedule_view((await call.execute(command)).state(Schedule))


@routes("POST /ledger/schedules", SERVICES, status=201, key=KeyPolicy.REQUIRED)
async def create_schedule(call: RequestContext, body: CreateSchedule) -> ScheduleView:
    """Schedule a transaction. The key must have no restriction other than its scopes."""
    return await _execute_on_schedule(call, body)


@routes("GET /ledger/schedules", OPERATORS)
async def list_schedules(call: RequestContext, query: SchedulesQuery) -> ListPage[ScheduleView]:
    """List schedules."""
    states = await call.list_aggregates(query, Schedule, query.status)
    return query.page({position: make_schedule_view(state) for position, state in states.items()})


@routes("GET /ledger/schedules/{schedule_id}", OPERATORS)
async def get_schedule(call: RequestContext, schedule_id: Id) -> ScheduleView:
    """Show a schedule."""
    return make_schedule_view(await call.get_aggregate(Schedule, schedule_id))


@routes("GET /ledger/schedules/{schedule_id}/occurrences", OPERATORS)
async def list_occurrences(
    call: RequestContext, schedule_id: Id, query: OccurrencesQuery
) -> ListPage[OccurrenceView]:
    """List the occurrences of a schedule that have been posted or have failed."""
    schedule = await call.get_aggregate(Schedule, schedule_id)
    states = await call.list_aggregates(query, Occurrence, schedule.id, query.status)
    return query.page({position: make_occurrence_view(state) for position, state in states.items()})


@routes("POST /ledger/schedules/{schedule_id}/pause", SERVICES)
async def pause_schedule(call: RequestContext, schedule_id: Id) -> ScheduleView:
    """Stop a schedule until it is resumed."""
    return await _execute_on_schedule(call, PauseSchedule(schedule_id))


@routes("POST /ledger/schedules/{schedule_id}/resume", SERVICES)
async def resume_schedule(call: RequestContext, schedule_id: Id) -> ScheduleView:
    """Run a schedule under the caller's key. A paused recurring one skips its past due times."""
    return await _execute_on_schedule(call, ResumeSchedule(schedule_id))


@routes("POST /ledger/schedules/{schedule_id}/cancel", SERVICES)
async def cancel_schedule(call: RequestContext, schedule_id: Id) -> ScheduleView:
    """End a schedule permanently."""
    return await _execute_on_schedule(call, CancelSchedule(schedule_id))
