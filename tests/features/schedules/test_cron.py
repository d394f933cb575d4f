from datetime import UTC, datetime

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from counterfoil.domain.errors import InvalidInputError
from counterfoil.features.schedules.cron import compute_next_run, normalize_cron
from counterfoil.features.schedules.domain import Recurrence


def list_runs(cron, after, count, time_zone="Europe/Berlin"):
    """Return `count` due times in UTC, each computed from the previous one."""
    runs, timestamp = [], datetime.fromisoformat(f"2027-{after}Z")
    for _ in range(count):
        timestamp = datetime.fromisoformat(compute_next_run(Recurrence(cron, time_zone), timestamp))
        runs.append(f"{timestamp:%m-%d %H:%M}")
    return runs


# In 2027, Berlin changes from UTC+1 to UTC+2 on 03-28 and back on 10-31, both at 01:00 UTC.
@pytest.mark.parametrize(
    ("cron", "after", "expected"),
    [
        ("30 2 * * *", "03-27 00:00", ["03-27 01:30", "03-28 01:00", "03-29 00:30"]),
        ("0,30 2 * * *", "03-28 00:00", ["03-28 01:00", "03-29 00:00"]),
        ("30 2 * * *", "10-30 00:00", ["10-30 00:30", "10-31 00:30", "11-01 01:30"]),
        ("30 2 * * *", "10-31 01:10", ["11-01 01:30"]),
        ("30 * * * *", "03-28 00:00", ["03-28 00:30", "03-28 01:30"]),
        ("30 * * * *", "10-31 00:00", ["10-31 00:30", "10-31 01:30", "10-31 02:30"]),
        ("0 9 L * *", "02-01 00:00", ["02-28 08:00", "03-31 07:00"]),
    ],
)
def test_due_times_across_daylight_saving_changes(cron, after, expected):
    assert list_runs(cron, after, len(expected)) == expected


@pytest.mark.parametrize("time_zone", ["UTC", "Pacific/Kiritimati", "America/Adak"])
def test_no_due_time_follows_the_year_9999(time_zone):
    after = datetime(9999, 12, 31, 23, tzinfo=UTC)
    assert compute_next_run(Recurrence("0 20 * * *", time_zone), after) is None


TERMS = st.sampled_from(["*", "*", "1", "2", "*/7", "1-5", "L", "LW", "5L", "1#5", "31", "", "²"])


@settings(max_examples=150)
@given(
    st.lists(TERMS, min_size=5, max_size=5).map(" ".join),
    st.sampled_from(["America/Havana", "America/Santiago", "Australia/Lord_Howe"]),
    st.datetimes(datetime.fromisoformat("2027-01-01"), datetime.fromisoformat("2028-01-01")),
)
def test_an_expression_is_refused_or_gives_a_later_time(expression, time_zone, after):
    after = after.replace(tzinfo=UTC)
    try:
        run_at = compute_next_run(Recurrence(normalize_cron(expression), time_zone), after)
    except InvalidInputError as error:
        is_correct = error.field == "cron"
    else:
        is_correct = run_at is None or datetime.fromisoformat(run_at) > after
    assert is_correct
