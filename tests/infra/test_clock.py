"""A forward jump of the database's clock is never stored."""

from datetime import UTC, datetime, timedelta

import pytest

from counterfoil.infra.store import clock
from counterfoil.infra.store.clock import ClockJumpError
from tests.support.harness import build_clock_sql, get_response_data, get_response_error, wait_until

REAL_CLOCK = build_clock_sql("clock_timestamp()", accept=False)


def build_jump_sql(interval):
    return build_clock_sql(f"clock_timestamp() + interval '{interval}'", accept=False)


def describe_fault(direct):
    return direct.run(direct.engine.clock.describe_fault())


def test_a_jump_stops_writes_and_timers_until_the_clock_is_corrected(new_ledger):
    ledger = new_ledger().init().start(workers=1)
    service = ledger.service
    sender, receiver = service.wallet(balance="10.00"), service.wallet()
    expires_at = (datetime.now(UTC) + timedelta(days=1)).isoformat()
    hold_body = {"walletId": sender, "amount": "4.00", "expiresAt": expires_at}
    hold = get_response_data(service.command("/ledger/holds", hold_body))
    head_position = ledger.head()

    ledger.sql(build_jump_sql("1 year"))

    response = service.transfer(sender, receiver, "1.00")
    assert get_response_error(response) == (503, "UNAVAILABLE")
    assert "counterfoil clock accept" in response.text
    wait_until(lambda: "expire holds is stopped" in ledger.log_path.read_text())
    assert "Writes and timers are stopped" in ledger.report("status", status=1)["clockError"]
    assert ledger.head() == head_position

    ledger.sql(REAL_CLOCK)

    assert (
        get_response_data(service.transfer(sender, receiver, "1.00"))["createdAt"]
        < hold["expiresAt"]
    )
    assert service.balance(sender, "available") == "5.00"
    assert ledger.sql("TABLE counterfoil_failures") == []

    ledger.sql(build_jump_sql("1 year"))
    ledger.cli("clock", "accept", stdin="n\n", status=1)
    assert get_response_error(service.transfer(sender, receiver, "1.00"))[0] == 503
    ledger.cli("clock", "accept", stdin="y\n")
    wait_until(lambda: service.balance(sender, "available") == "9.00")


def test_a_writer_that_skips_the_lock_detects_the_jump(direct):
    for _ in range(8):
        direct.wallet()
    direct.sql(build_jump_sql("1 hour"))

    for _ in range(2):
        with pytest.raises(ClockJumpError):
            direct.wallet()


def test_a_new_process_detects_a_jump_that_its_wall_clock_shares(direct):
    direct.sql(build_jump_sql("1 year"))
    direct.sql("UPDATE counterfoil_clock_skew SET skew = '1 year'")
    direct.engine = direct.new_engine()

    with pytest.raises(ClockJumpError):
        direct.wallet()


def test_a_new_host_compares_with_its_wall_clock(direct, monkeypatch):
    direct.sql(build_jump_sql("1 year"))
    monkeypatch.setattr(clock, "_get_boot_id", lambda: "another boot")
    direct.engine = direct.new_engine()

    with pytest.raises(ClockJumpError):
        direct.wallet()
    direct.sql(REAL_CLOCK)
    assert direct.wallet()


def test_an_idle_period_is_no_jump(direct, monkeypatch):
    get_uptime = clock._get_uptime
    monkeypatch.setattr(clock, "_get_uptime", lambda: get_uptime() + timedelta(days=400))
    direct.sql(build_jump_sql("400 days"))

    assert direct.wallet()
    assert describe_fault(direct) is None


def test_repeated_small_jumps_do_not_add_up(direct):
    direct.sql(build_jump_sql("14 minutes"))
    assert direct.wallet()

    direct.sql(build_jump_sql("28 minutes"))
    with pytest.raises(ClockJumpError):
        direct.wallet()


def test_accepting_a_corrected_clock_restores_the_check(direct):
    direct.sql(build_clock_sql("clock_timestamp() + interval '1 year'"))
    assert describe_fault(direct) is None
    direct.sql(build_clock_sql("clock_timestamp()"))
    assert describe_fault(direct) is None

    direct.sql(build_jump_sql("1 year"))

    assert "Writes and timers are stopped" in describe_fault(direct)


def test_a_retry_time_from_a_jumped_clock_is_ignored(direct):
    failures = direct.engine.failures
    direct.sql(build_jump_sql("1 year"))
    direct.run(failures.record("task", "subject", TimeoutError()))
    direct.sql(REAL_CLOCK)

    assert direct.run(failures.fetch_backoff_states("task")) == {"subject": False}


def test_a_log_that_is_ahead_of_the_clock_is_reported(direct):
    direct.sql(build_clock_sql("clock_timestamp() + interval '1 year'"))
    direct.wallet()
    assert describe_fault(direct) is None

    direct.sql(REAL_CLOCK)

    assert "ahead of the database's clock" in describe_fault(direct)
