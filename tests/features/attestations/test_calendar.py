from datetime import UTC, datetime, timedelta
from zoneinfo import ZoneInfo, available_timezones

import pytest
from hypothesis import example, given
from hypothesis import strategies as st

from counterfoil.domain.errors import InvalidInputError
from counterfoil.domain.time import format_timestamp
from counterfoil.features.attestations.domain.calendar import (
    Cadence,
    get_next_period,
    get_period_at,
    get_period_bounds,
    get_period_dates,
    get_previous_period,
)

ZONES = st.sampled_from(sorted(zone for zone in available_timezones() if "/" in zone))
TIMESTAMPS = st.integers(10**8, 2**32).map(lambda seconds: datetime.fromtimestamp(seconds, UTC))


@pytest.mark.parametrize(
    ("period", "zone", "start", "end"),
    [
        ("2027-03", "America/New_York", "2027-03-01T05:00", "2027-04-01T04:00"),
        ("2026-11", "America/New_York", "2026-11-01T04:00", "2026-12-01T05:00"),
        ("2028-02", "UTC", "2028-02-01T00:00", "2028-03-01T00:00"),
        ("2026-12", "Asia/Kolkata", "2026-11-30T18:30", "2026-12-31T18:30"),
        ("2026-W47", "Asia/Kathmandu", "2026-11-15T18:15", "2026-11-22T18:15"),
        ("2026-10", "Australia/Lord_Howe", "2026-09-30T13:30", "2026-10-31T13:00"),
        # The clocks went from 00:00 to 01:00 on the first day.
        ("2023-10", "America/Asuncion", "2023-10-01T04:00", "2023-11-01T03:00"),
        ("2021-W12", "Asia/Tehran", "2021-03-21T20:30", "2021-03-28T19:30"),
        # The clocks went from 01:00 back to 00:00.
        ("2020-11", "America/Havana", "2020-11-01T04:00", "2020-12-01T05:00"),
        ("2026-W53", "UTC", "2026-12-28T00:00", "2027-01-04T00:00"),
        ("2026-W01", "UTC", "2025-12-29T00:00", "2026-01-05T00:00"),
    ],
)
def test_period_bounds_follow_the_timezone(period, zone, start, end):
    assert get_period_bounds(period, zone) == (f"{start}:00.000000Z", f"{end}:00.000000Z")


def test_week_53_lies_between_two_years():
    assert get_next_period("2026-W52") == get_previous_period("2027-W01") == "2026-W53"
    assert get_next_period("2027-W52") == "2028-W01"


@pytest.mark.parametrize(
    "period",
    ["2027-W53", "2026-W00", "2026-13", "2026-00", "2026-1", "2026-11\n", "9999-12", "0000-01", ""],
)
def test_invalid_period_is_rejected(period):
    with pytest.raises(InvalidInputError, match="period"):
        get_period_bounds(period, "UTC")


@pytest.mark.parametrize("zone", ["", "America", "Mars/Olympus", "../UTC", "localtime", "+05:30"])
def test_invalid_timezone_is_rejected(zone):
    with pytest.raises(InvalidInputError, match="reportingTimezone"):
        get_period_bounds("2026-11", zone)


@given(TIMESTAMPS, st.sampled_from(Cadence), ZONES)
@example(datetime(2009, 11, 1, 2, 45, tzinfo=UTC), Cadence.MONTHLY, "America/St_Johns")
def test_periods_are_contiguous_and_start_at_a_local_date_change(timestamp, cadence, zone):
    period = get_period_at(format_timestamp(timestamp), cadence, zone)
    start, end = get_period_bounds(period, zone)
    assert start <= format_timestamp(timestamp) < end
    assert get_period_bounds(get_next_period(period), zone)[0] == end
    assert get_previous_period(get_next_period(period)) == period
    start_time = datetime.fromisoformat(start)
    previous_day, day = (
        t.astimezone(ZoneInfo(zone)).date() for t in (start_time - timedelta.resolution, start_time)
    )
    assert previous_day < day == get_period_dates(period)[0]
