"""Reporting periods: months such as 2026-11 and ISO weeks such as 2026-W47, in a time zone."""

import re
from datetime import date, datetime, timedelta
from enum import StrEnum
from functools import cache
from zoneinfo import ZoneInfo, available_timezones

from counterfoil.domain.errors import InvalidInputError
from counterfoil.domain.model import Time
from counterfoil.domain.time import format_timestamp

_match_period = re.compile(r"([0-9]{4})-(W?)([0-9]{2})").fullmatch
_YEARS = range(1970, 9999)


class Cadence(StrEnum):
    WEEKLY = "weekly"
    MONTHLY = "monthly"


@cache
def _list_zone_names() -> frozenset[str]:
    """Return the IANA zone names, without `localtime`, which depends on the host."""
    return frozenset(available_timezones() - {"localtime", "Factory"})


def parse_time_zone(name: str) -> ZoneInfo:
    """Return the IANA time zone `name`. Raise `InvalidInputError` if it is unknown."""
    if name not in _list_zone_names():
        raise InvalidInputError.for_field(
            "reportingTimezone", "must be an IANA time zone, such as America/New_York"
        )
    return ZoneInfo(name)


def get_period_dates(period: str) -> tuple[date, date]:
    """Parse `period`. Return its first day and the first day of the next period."""
    if not (match := _match_period(period)) or int(match[1]) not in _YEARS:
        raise InvalidInputError.for_field(
            "period", "must be a month like 2026-11 or a week like 2026-W47, from 1970 on"
        )
    year, week_marker, number = int(match[1]), match[2], int(match[3])
    try:
        first_day = date.fromisocalendar(year, number, 1) if week_marker else date(year, number, 1)
    except ValueError:
        raise InvalidInputError(
            f"period {period} does not exist: {year} has no such week or month", field="period"
        ) from None
    return first_day, first_day + timedelta(7) if week_marker else (
        first_day + timedelta(31)
    ).replace(day=1)


def get_day_start(day: date, zone: str) -> Time:
    """Return the first instant of `day` in `zone`, even if midnight is repeated or skipped."""
    return format_timestamp(datetime(day.year, day.month, day.day, tzinfo=parse_time_zone(zone)))


def get_period_bounds(period: str, zone: str) -> tuple[Time, Time]:
    """Return the inclusive start and exclusive end timestamps of `period` in `zone`."""
    start_day, end_day = get_period_dates(period)
    return get_day_start(start_day, zone), get_day_start(end_day, zone)


def get_period_cadence(period: str) -> Cadence:
    return Cadence.WEEKLY if "W" in period else Cadence.MONTHLY


def get_next_period(period: str) -> str:
    return _format_period(get_period_dates(period)[1], get_period_cadence(period))


def get_previous_period(period: str) -> str:
    return _format_period(get_period_dates(period)[0] - timedelta(1), get_period_cadence(period))


def get_period_at(timestamp: Time, cadence: Cadence, zone: str) -> str:
    """Return the period of `cadence` that contains `timestamp` in `zone`."""
    period = _format_period(
        datetime.fromisoformat(timestamp).astimezone(parse_time_zone(zone)).date(), cadence
    )
    # A DST change across midnight repeats the previous date, but that date's period has ended.
    return period if timestamp < get_period_bounds(period, zone)[1] else get_next_period(period)


def _format_period(day: date, cadence: Cadence) -> str:
    return f"{day:%G-W%V}" if cadence is Cadence.WEEKLY else f"{day:%Y-%m}"
