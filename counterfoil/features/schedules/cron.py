"""Evaluates cron expressions in a time zone."""

from datetime import UTC, datetime
from zoneinfo import ZoneInfo

from cronsim import CronSim, CronSimError

from counterfoil.extension import InvalidInputError, Time, format_timestamp
from counterfoil.features.schedules.domain import Recurrence


def normalize_cron(expression: str) -> str:
    """Return `expression` in upper case with single spaces, or raise an error for `cron`."""
    cron_fields = expression.upper().split()
    if len(cron_fields) != 5:  # With a sixth field, cronsim ignores daylight saving changes.
        raise InvalidInputError.for_field(
            "cron", "must have 5 fields: minute, hour, day of month, month and day of week"
        )
    try:
        CronSim(expression, datetime(2000, 1, 1, tzinfo=UTC))
    except CronSimError as error:
        raise InvalidInputError.for_field("cron", f"is not valid: {str(error).lower()}") from None
    return " ".join(cron_fields)


def compute_next_run(recurrence: Recurrence, after: datetime) -> Time | None:
    """Return the first due time that is later than `after` and not past `end_at`, or None."""
    try:
        for local_time in CronSim(
            recurrence.cron, after.astimezone(ZoneInfo(recurrence.time_zone))
        ):
            # From inside a repeated hour, cronsim can return that hour's first pass.
            if (run_at := format_timestamp(local_time)) > format_timestamp(after):
                return None if recurrence.end_at and run_at > recurrence.end_at else run_at
    except OverflowError, InvalidInputError:  # The search passed the year 9999.
        return None
    return None
