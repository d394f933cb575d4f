"""Schedules and monitors on a database: racing writers, an embedded ledger and the HTTP API."""

from datetime import UTC, datetime
from decimal import Decimal

import counterfoil
from counterfoil.domain.errors import ConflictError
from counterfoil.extension import Movement, MovementSource, PostTransaction, Target
from counterfoil.features.monitors import CreateMonitor
from counterfoil.features.schedules import CreateSchedule, Schedule
from counterfoil.features.schedules.tasks import RunSchedules
from tests.support.direct import SERVICE
from tests.support.harness import (
    get_response_data,
    get_response_error,
    make_unique_name,
    wait_until,
)
from tests.support.memory import make_movement


def build_due_schedule(source, target):
    movement = Movement("USD", "5.00", [MovementSource(source)], [Target(target)])
    transaction = PostTransaction(movements=[movement], description="Rent")
    return CreateSchedule(transaction=transaction, run_at=datetime.now(UTC))


def test_racing_writers_post_an_occurrence_once(direct):
    source, target = direct.wallet(overdraft_limit="unlimited"), direct.wallet()
    command = RunSchedules([direct.execute(build_due_schedule(source, target)).state(Schedule).id])
    engines = [direct.new_engine() for _ in range(3)]
    results = direct.together(*(engine.bus.execute(SERVICE, command) for engine in engines * 2))
    assert sum(isinstance(result, ConflictError) for result in results) == 5
    assert direct.fetch_snapshot_balance_minor(target) == 500


def test_embedded_ledger_runs_schedules_and_monitors(new_database, tmp_path):
    location = {"database_url": new_database(), "data_directory": tmp_path}
    features = ["schedules", "monitors"]
    with counterfoil.open_ledger(**location, create=True, features=features) as ledger:
        ledger.open_wallet(name="bank", currency="USD", type="ASSET")
        ledger.open_wallet(name="shop", currency="USD")
        ledger.execute(CreateMonitor("shop", "balance", Decimal(5)))
        ledger.execute(build_due_schedule("bank", "shop"))
        (event,) = wait_until(lambda: list(ledger.list_events(topics=["monitor.crossed"])))
        assert (event.data["side"], event.data["value"]) == ("AT_OR_ABOVE", "5.00")
        ledger.verify()


def test_failed_occurrence_is_listed_and_in_the_feed(service):
    movement = make_movement("all", [service.wallet()], [service.wallet()], "USD")
    body = {"transaction": {"movements": [movement]}, "runAt": datetime.now(UTC).isoformat()}
    schedule_id = get_response_data(service.command("/ledger/schedules", body), 201)["id"]
    path = f"/ledger/schedules/{schedule_id}/occurrences"
    (occurrence,) = wait_until(lambda: get_response_data(service.get(f"{path}?status=FAILED")))
    assert occurrence["errorCode"] == "INSUFFICIENT_FUNDS"
    assert get_response_data(service.get(f"{path}?status=POSTED")) == []
    events, page = [], {"meta": {"nextCursor": 0, "hasNextPage": True}}
    while page["meta"]["hasNextPage"]:
        query = f"topics=schedule.occurrence_failed&after={page['meta']['nextCursor']}"
        page = service.get(f"/events?{query}").json()
        events += page["data"]
    assert {
        "scheduleId": schedule_id,
        "scheduledAt": occurrence["scheduledAt"],
        "errorCode": "INSUFFICIENT_FUNDS",
    } in [event["data"] for event in events]


def test_routes_manage_a_schedule(service, new_key):
    movement = make_movement("1.50", [service.wallet()], [service.wallet()], "USD")
    transaction = {"movements": [movement], "description": "Rent"}
    body = {"transaction": transaction, "cron": "0 9 * * *", "startAt": "2090-01-01T00:00:00Z"}
    key = make_unique_name()
    expiring_client = new_key(expiresAt="2091-01-01T00:00:00Z")
    refused = expiring_client.command("/ledger/schedules", body)
    assert get_response_error(refused) == (403, "FORBIDDEN")
    created = get_response_data(service.command("/ledger/schedules", body, key=key))
    retried = get_response_data(service.command("/ledger/schedules", body, key=key))
    path = f"/ledger/schedules/{created['id']}"
    assert created == retried == get_response_data(service.get(path))
    assert created["transaction"] == transaction
    assert created["nextRunAt"] == "2090-01-01T09:00:00.000000Z"
    for action, status in {"pause": "PAUSED", "resume": "ACTIVE", "cancel": "CANCELLED"}.items():
        schedule = get_response_data(service.post(f"{path}/{action}"))
        assert schedule["status"] == status
        assert schedule in get_response_data(service.get(f"/ledger/schedules?status={status}"))
