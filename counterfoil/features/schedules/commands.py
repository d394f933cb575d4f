"""Creating, pausing, resuming and cancelling schedules."""

from datetime import datetime, timedelta
from typing import Annotated, Any

import msgspec
from msgspec import Meta

from counterfoil.extension import (
    Command,
    DomainError,
    Id,
    InvalidInputError,
    PostTransaction,
    Time,
    UnitOfWork,
    check_feasibility,
    fields,
    format_timestamp,
    list_time_zones,
    require_unrestricted_write_key,
)
from counterfoil.features.schedules.cron import compute_next_run, normalize_cron
from counterfoil.features.schedules.domain import (
    PauseReason,
    Recurrence,
    Schedule,
    ScheduleCancelled,
    ScheduleCreated,
    SchedulePaused,
    ScheduleResumed,
)

MAX_PAST_MINUTES = 5


class CreateSchedule(Command, kw_only=True):
    """Takes `runAt`, or `cron` with an optional `timeZone`, `startAt` and `endAt`."""

    transaction: PostTransaction
    run_at: fields.Moment | None = None
    cron: Annotated[str, Meta(max_length=255, examples=["0 9 * * MON"])] | None = None
    time_zone: Annotated[str, Meta(max_length=64, examples=["Europe/Berlin"])] | None = None
    start_at: fields.Moment | None = None
    end_at: fields.Moment | None = None

    def decide(self, work: UnitOfWork) -> None:
        """Validate and start a one-time or cron schedule that runs under the actor's key."""
        require_unrestricted_write_key(work, work.actor)
        if self.cron is None:
            recurrence, first_run_at = None, self._validate_run_at(work.now)
        else:
            recurrence = self._build_recurrence(self.cron)
            first_run_at = self._compute_first_run(recurrence, work.now)
        body = self._encode_transaction(work)
        description = body.pop("description", None)
        created = ScheduleCreated(body, first_run_at, recurrence, work.actor.key)
        work.start(created, {"description": description} if description else None)

    def _validate_run_at(self, now: datetime) -> Time:
        if self.run_at is None:
            raise InvalidInputError.for_field("runAt", "is required, unless cron is given")
        cron_options = {"timeZone": self.time_zone, "startAt": self.start_at, "endAt": self.end_at}
        for name, value in cron_options.items():
            if value is not None:
                raise InvalidInputError.for_field(name, "requires cron")
        if self.run_at < now - timedelta(minutes=MAX_PAST_MINUTES):
            raise InvalidInputError.for_field(
                "runAt", f"is more than {MAX_PAST_MINUTES} minutes in the past"
            )
        return format_timestamp(self.run_at)

    def _build_recurrence(self, cron: str) -> Recurrence:
        if self.run_at:
            raise InvalidInputError.for_field("runAt", "cannot be combined with cron")
        time_zone = "UTC" if self.time_zone is None else self.time_zone
        if time_zone not in list_time_zones():
            raise InvalidInputError.for_field(
                "timeZone", "must be an IANA time zone, such as Europe/Berlin"
            )
        return Recurrence(
            normalize_cron(cron),
            time_zone,
            format_timestamp(self.start_at) if self.start_at else None,
            format_timestamp(self.end_at) if self.end_at else None,
        )

    def _compute_first_run(self, recurrence: Recurrence, now: datetime) -> Time:
        after = now
        if self.start_at and self.start_at > now:  # `start_at` is inclusive.
            after = self.start_at - timedelta(microseconds=1)
        if first_run_at := compute_next_run(recurrence, after):
            return first_run_at
        if compute_next_run(Recurrence(recurrence.cron, recurrence.time_zone), after):
            raise InvalidInputError.for_field("endAt", "is before the first occurrence")
        raise InvalidInputError.for_field("cron", "matches no future time")

    def _encode_transaction(self, work: UnitOfWork) -> dict[str, Any]:
        """Return `transaction` as JSON values. Raise if it can never be posted."""
        try:
            if self.transaction.effective_at:
                raise InvalidInputError.for_field("effectiveAt", "cannot be scheduled")
            check_feasibility(work, self.transaction)
        except DomainError as error:
            raise error.prefix_path("transaction") from None
        body: dict[str, Any] = msgspec.to_builtins(self.transaction)
        if self.transaction.template:  # As text, because some JSON parsers round large numbers.
            body["parameters"] = self.transaction.bind_template(work)[1].parameters
        return body


class _ScheduleCommand(Command):
    schedule_id: Id

    def get_schedule(self, work: UnitOfWork) -> Schedule:
        return work.get(Schedule, self.schedule_id.lower())


class PauseSchedule(_ScheduleCommand):
    def decide(self, work: UnitOfWork) -> None:
        work.record(self.get_schedule(work).id, SchedulePaused(PauseReason.REQUESTED))


class ResumeSchedule(_ScheduleCommand):
    """Runs the schedule under the caller's key. A paused recurring one skips its past due times.

    After an `INTERNAL_ERROR` it skips none.
    """

    def decide(self, work: UnitOfWork) -> None:
        """Resume under the actor's key. Skip cron runs missed in a pause, except INTERNAL_ERROR."""
        require_unrestricted_write_key(work, work.actor)
        schedule = self.get_schedule(work)
        next_run_at = schedule.next_run_at
        is_overdue = next_run_at is not None and next_run_at < work.at
        skips_past_runs = schedule.pause_reason not in (None, PauseReason.INTERNAL_ERROR)
        if skips_past_runs and schedule.recurrence and is_overdue:
            next_run_at = compute_next_run(schedule.recurrence, work.now)
        work.record(schedule.id, ScheduleResumed(next_run_at, work.actor.key))


class CancelSchedule(_ScheduleCommand):
    def decide(self, work: UnitOfWork) -> None:
        work.record(self.get_schedule(work).id, ScheduleCancelled())
