"""Runs the due occurrences of all schedules, in the order of their due times."""

import logging
from collections.abc import Collection, Iterator
from contextlib import suppress
from datetime import datetime
from functools import partial
from heapq import heapify, heappop, heappush

from counterfoil.extension import (
    OPERATOR_ACTOR,
    Actor,
    AggregateIndex,
    CacheMissError,
    Command,
    CommandBus,
    ConflictError,
    DomainError,
    Id,
    LedgerState,
    PostTransaction,
    Task,
    Time,
    UnitOfWork,
    convert_input,
    find_key_limits,
    try_apply,
)
from counterfoil.features.schedules.cron import compute_next_run
from counterfoil.features.schedules.domain import (
    OccurrenceFailed,
    OccurrencePosted,
    PauseReason,
    Schedule,
    ScheduleAdvanced,
    SchedulePaused,
    derive_occurrence_id,
)

MAX_OCCURRENCES = 100
"""The most in one command. The earliest 100 occurrences belong to the earliest 100 schedules."""

_SUBJECT = "due schedules"
"""The task's only subject, because one schedule may fund another that is due later."""

log = logging.getLogger(__name__)


class RunSchedules(Command):
    """Runs the earliest `MAX_OCCURRENCES` due occurrences of `schedule_ids`."""

    schedule_ids: list[Id]

    def get_prefetch_keys(self, ledger_state: LedgerState, actor: Actor) -> Iterator[str]:
        yield from self.schedule_ids
        for schedule_id in self.schedule_ids:
            with suppress(DomainError):
                transaction = _decode_transaction(ledger_state.get(Schedule, schedule_id))
                yield from transaction.get_prefetch_keys(ledger_state, actor)

    def decide(self, work: UnitOfWork) -> None:
        """Run up to `MAX_OCCURRENCES` due occurrences, earliest first. Raise if none is due."""
        queue = [
            (due_at, schedule_id)
            for schedule_id in set(self.schedule_ids)
            if (due_at := _get_past_due_time(work, schedule_id))
        ]
        if not queue:
            raise ConflictError(f"none of {len(self.schedule_ids)} schedules is due at {work.at}")
        heapify(queue)
        for _ in range(MAX_OCCURRENCES):
            due_at, schedule_id = heappop(queue)
            _run_occurrence(work, work.get(Schedule, schedule_id), due_at)
            if due_at := _get_past_due_time(work, schedule_id):
                heappush(queue, (due_at, schedule_id))
            if not queue:
                return


def _get_past_due_time(work: UnitOfWork, schedule_id: Id) -> Time | None:
    due_at = work.get(Schedule, schedule_id).due_at()
    return due_at if due_at and due_at <= work.at else None


def _decode_transaction(schedule: Schedule) -> PostTransaction:
    return convert_input(schedule.transaction_body, PostTransaction)


def _post_transaction(schedule: Schedule, work: UnitOfWork) -> None:
    _decode_transaction(schedule).decide(work)


def _run_occurrence(work: UnitOfWork, schedule: Schedule, due_at: Time) -> None:
    """Record the outcome at `due_at` and advance `schedule`.

    Pause it instead if its key is revoked, or if it raises an unexpected exception.
    """
    if schedule.key_id and find_key_limits(work, schedule.key_id) is None:
        work.record(schedule.id, SchedulePaused(PauseReason.KEY_REVOKED))
        return
    try:
        next_run_at = None
        if schedule.recurrence:
            next_run_at = compute_next_run(schedule.recurrence, datetime.fromisoformat(due_at))
        error = try_apply(work, partial(_post_transaction, schedule))
    except CacheMissError:
        raise
    except Exception:  # It would otherwise roll back every other schedule, on each retry.
        log.exception("the occurrence of schedule %s at %s failed", schedule.id, due_at)
        work.record(schedule.id, SchedulePaused(PauseReason.INTERNAL_ERROR))
        return
    outcome = (
        OccurrenceFailed(schedule.id, due_at, error.code)
        if error
        else OccurrencePosted(schedule.id, due_at, work.recorded_events[-1].stream)
    )
    work.start(outcome, stream=derive_occurrence_id(schedule.id, due_at))
    work.record(schedule.id, ScheduleAdvanced(next_run_at))


async def _find_subjects(
    excluded_subjects: Collection[str], limit: int, *, index: AggregateIndex
) -> list[str]:
    """Return the task's single subject if any schedule is due, else `[]`."""
    is_due = _SUBJECT not in excluded_subjects and await index.list_due_ids(Schedule, (), 1)
    return [_SUBJECT] if is_due else []


async def _run_due_schedules(subject: str, *, index: AggregateIndex, bus: CommandBus) -> None:
    if schedule_ids := await index.list_due_ids(Schedule, (), MAX_OCCURRENCES):
        await bus.execute(OPERATOR_ACTOR, RunSchedules(schedule_ids))


RUN_SCHEDULES = Task("run schedules", _find_subjects, _run_due_schedules, max_concurrency=1)
