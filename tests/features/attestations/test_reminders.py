from datetime import UTC, datetime, timedelta

from hypothesis import given
from hypothesis import strategies as st

from counterfoil.commands.write_path.unit_of_work import IdGenerator, UnitOfWork
from counterfoil.domain.errors import ConflictError
from counterfoil.domain.model import CompleteStates
from counterfoil.domain.time import format_timestamp
from counterfoil.domain.user import Actor, Role, User, format_email_alias
from counterfoil.features.attestations.commands.businesses import (
    ChangeBusiness,
    CreateBusiness,
    Remind,
    SetSuspension,
)
from counterfoil.features.attestations.domain.business import (
    Business,
    BusinessCreated,
    PeriodEnded,
    Reminder,
)
from counterfoil.features.attestations.domain.calendar import (
    Cadence,
    get_next_period,
    get_period_bounds,
)
from counterfoil.workers.catalog import list_tasks
from tests.support.catalogs import FEATURES
from tests.support.harness import build_clock_sql

TASK = next(task for task in list_tasks(FEATURES) if task.name == "remind businesses")
OWNER = Actor("11111111-1111-4111-8111-111111111111", Role.CUSTOMER)
ZONES = st.sampled_from(["Pacific/Kiritimati", "Pacific/Pago_Pago", "Asia/Kolkata", "UTC"])
HOURS = st.integers(1, 30) | st.integers(1, 24 * 100)


def simulate_reminders(steps):
    """Apply `(elapsed hours, command)` steps to a business. Return the periods reminded of."""
    now, states, reminded_periods = datetime(2026, 11, 30, tzinfo=UTC), CompleteStates(), []
    ids = IdGenerator(now)
    first = Reminder.for_period("2026-11", "UTC")
    unit_of_work = UnitOfWork(states, 0, now, format_timestamp(now), ids, OWNER, FEATURES.catalog)
    business = unit_of_work.start(
        BusinessCreated(OWNER.id, Cadence.MONTHLY, "UTC", first), {"name": "B"}
    )
    for hours, command in steps:
        now += timedelta(hours=hours)
        unit_of_work = UnitOfWork(
            states, 0, now, format_timestamp(now), ids, OWNER, FEATURES.catalog
        )
        if command:
            command.decide(unit_of_work)
        if states[business].due_at() <= unit_of_work.at:
            Remind(business).decide(unit_of_work)
            reminded_periods.append(unit_of_work.recorded_events[-1].event.period)
            assert (
                get_period_bounds(reminded_periods[-1], states[business].timezone)[1]
                <= unit_of_work.at
            )
        assert states[business].due_at() > unit_of_work.at
    return reminded_periods


@given(st.lists(st.tuples(HOURS, st.none() | st.sampled_from(Cadence), ZONES), max_size=30))
def test_calendar_change_never_repeats_or_advances_reminder(steps):
    reminded_periods = simulate_reminders(
        [(hours, ChangeBusiness(None, *calendar)) for hours, *calendar in steps]
    )
    assert len(reminded_periods) == len(set(reminded_periods))


@given(st.lists(st.tuples(st.integers(1, 24 * 20), ZONES), min_size=5, max_size=30))
def test_timezone_change_never_skips_reminder(steps):
    reminded_periods = simulate_reminders(
        [(hours, ChangeBusiness(reporting_timezone=zone)) for hours, zone in steps]
    )
    assert (
        reminded_periods
        == ["2026-11", *map(get_next_period, reminded_periods)][: len(reminded_periods)]
    )


def test_period_reopened_by_cadence_change_is_reminded_once():
    to_weekly = ChangeBusiness(None, Cadence.WEEKLY, "Pacific/Pago_Pago")
    to_monthly = ChangeBusiness(None, Cadence.MONTHLY)
    assert simulate_reminders([(24, None), (1, to_weekly), (1, to_monthly), (24, None)]) == [
        "2026-11"
    ]


def test_reminders_are_sent_once_across_workers_restarts_outage_and_suspension(direct):
    def set_clock(timestamp):
        direct.sql(build_clock_sql(f"timestamptz '{timestamp}'"))

    def get_reminders_at(timestamp):
        set_clock(timestamp)
        direct.project()
        due = direct.run(direct.engine.inject(TASK.find)([], 10))
        workers = direct.engine, direct.new_engine()
        results = direct.together(*(engine.inject(TASK.do)(business) for engine in workers))
        assert [result for result in results if not isinstance(result, ConflictError)] == [
            None
        ] * len(due)
        events = direct.run(direct.engine.log.fetch_stream(business, 1_000))
        return [recorded.event.period for recorded in events if type(recorded.event) is PeriodEnded]

    set_clock("2100-02-10T00:00Z")
    root = direct.run(direct.engine.snapshots.find(User, format_email_alias("root@example.com")))
    create = CreateBusiness("Bakery", Cadence.MONTHLY, "America/New_York")
    created = direct.run(direct.engine.bus.execute(Actor(root.id, root.role), create))
    business = created.state(Business).id

    assert get_reminders_at("2100-03-01T04:59:59.999999Z") == []
    assert get_reminders_at("2100-03-01T05:00Z") == ["2100-02"]
    assert get_reminders_at("2100-04-01T03:59:59Z") == ["2100-02"]
    assert get_reminders_at("2100-04-01T04:00Z") == ["2100-02", "2100-03"]
    assert get_reminders_at("2101-01-15T00:00Z")[2:] == ["2100-12"]
    direct.execute(SetSuspension(business, True))
    assert get_reminders_at("2101-03-15T00:00Z")[3:] == []
    direct.execute(SetSuspension(business, False))
    assert get_reminders_at("2101-03-15T00:00Z")[3:] == ["2101-02"]
