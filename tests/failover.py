"""A server with a limited role, on a primary whose synchronous standby is also its replica.

`make failover` runs these, in order: the last one kills the primary.
"""

import json
import time
from concurrent.futures import Future, ThreadPoolExecutor, wait
from contextlib import closing
from decimal import Decimal
from functools import partial
from http.client import HTTPConnection

import pytest
from psycopg.conninfo import make_conninfo

from tests.support.cluster import Cluster, execute_sql
from tests.support.harness import (
    LedgerServer,
    build_entries,
    get_response_data,
    make_unique_name,
    wait_until,
)

BATCH_SIZES = [1] * 60 + [50] * 4
"""The batch size of each concurrent client."""
WRITE_COUNT = 20_000
"""The number of writes before the failover, and again after it."""
HEAD_CHECKPOINT_QUERY = """
SELECT FROM counterfoil_checkpoint, counterfoil_log_head
WHERE split_part(note, chr(10), 2)::int = position
"""
SYNC_WAIT_CLAUSE = "FROM pg_stat_activity WHERE wait_event = 'SyncRep' AND query ~ 'append|COMMIT'"
STALLED_COMMIT_QUERY = f"SELECT {SYNC_WAIT_CLAUSE} AND query_start < now() - interval '0.5 seconds'"


@pytest.fixture(scope="module")
def cluster(tmp_path_factory):
    with Cluster(tmp_path_factory.mktemp("cluster")) as running:
        execute_sql(
            running.primary, "CREATE ROLE server LOGIN; CREATE ROLE owner LOGIN IN ROLE server"
        )
        execute_sql(running.primary, "ALTER DATABASE counterfoil OWNER TO owner")
        yield running


@pytest.fixture(scope="module")
def ledger(cluster, servers, tmp_path_factory):
    ledger = LedgerServer(
        tmp_path_factory.mktemp("ledger"),
        DATABASE_URL=cluster.url("owner"),
        COUNTERFOIL_REPLICA_URL=make_conninfo(cluster.standby, user="server"),
        REDIS_URL=servers.redis_url,
    )
    ledger.init().cli("migrate", "--grant", "server")
    ledger.env["DATABASE_URL"] = cluster.url("server")
    try:
        yield ledger.start(workers=2)
    finally:
        ledger.stop()


@pytest.fixture
def legs(ledger):
    """The legs of a 1.00 journal transaction between two new wallets."""
    return (ledger.service.wallet(type="ASSET"), "-1.00"), (ledger.service.wallet(), "1.00")


def test_server_role_can_rebuild_projections_and_erase_users(cluster, ledger):
    email = make_unique_name() + "@example.com"
    body = {"externalId": make_unique_name(), "email": email}
    user = get_response_data(ledger.service.post("/ledger/customers", json=body))["user"]["id"]
    private_part_query = "SELECT FROM counterfoil_private_parts WHERE position(%s IN part) > 0"
    assert execute_sql(cluster.primary, private_part_query, [email.encode()])
    ledger.cli("projections", "rebuild", "balances")
    ledger.cli("users", "erase", user, "--yes")
    wait_until(lambda: not execute_sql(cluster.primary, private_part_query, [email.encode()]))


def test_replica_serves_reads_only_while_caught_up(cluster, ledger, legs):
    service, wallet = ledger.service, legs[1][0]
    replica_read_query = (
        "SELECT FROM pg_stat_activity WHERE usename = 'server' AND query ~ 'LEFT JOIN.*balances'"
    )
    wait_until(
        lambda: (
            service.balance(wallet) == "0.00" and execute_sql(cluster.standby, replica_read_query)
        )
    )
    execute_sql(cluster.standby, "SELECT pg_wal_replay_pause()")
    try:
        get_response_data(service.journal(*legs))
        assert service.balance(wallet) == "1.00"
    finally:
        execute_sql(cluster.standby, "SELECT pg_wal_replay_resume()")


@pytest.mark.parametrize("interrupt_function", ["pg_cancel_backend", "pg_terminate_backend"])
def test_unreplicated_commit_is_not_acknowledged_visible_or_signed(
    cluster, ledger, legs, interrupt_function
):
    service, key = ledger.service, make_unique_name()
    latest_id_query = (
        "SELECT originator_id::text FROM counterfoil_events ORDER BY notification_id DESC"
    )
    before = execute_sql(cluster.primary, latest_id_query)[0]
    assert service.balance(legs[1][0]) == "0.00"
    with ThreadPoolExecutor() as pool:
        cluster.wait_for("absent")
        try:
            first = pool.submit(service.journal, *legs, key=key)
            wait_until(
                lambda: execute_sql(
                    cluster.primary, f"SELECT {interrupt_function}(pid) {SYNC_WAIT_CLAUSE}"
                )
            )
            wait_until(lambda: execute_sql(cluster.primary, latest_id_query)[0] != before)
            (transaction,) = execute_sql(cluster.primary, latest_id_query)[0]
            retry = pool.submit(service.journal, *legs, key=key)
            read = pool.submit(service.get, f"/transactions/{transaction}")
            completed, _ = wait([first, retry, read], timeout=0.3)
            assert not [future for future in completed if future.result().status_code != 503]
            assert not execute_sql(cluster.primary, HEAD_CHECKPOINT_QUERY)
        finally:
            cluster.wait_for("standby")
    assert get_response_data(service.journal(*legs, key=key)) == get_response_data(first.result())
    assert service.balance(legs[1][0]) == "1.00"


def request_with_retry(connection, token, path, body=None):
    """Send the request, retrying on 503, and return its data. httpx is too slow for this load."""
    method, text = ("POST", json.dumps(body)) if body else ("GET", None)
    headers = {"Authorization": f"Bearer {token}", "Idempotency-Key": make_unique_name()}
    deadline = time.monotonic() + 60
    while True:
        connection.request(method, f"/api/v1{path}", text, headers)
        response = connection.getresponse()
        payload = json.load(response)
        if response.status < 300:
            return payload["data"]
        assert response.status == 503, payload
        assert time.monotonic() < deadline, payload
        time.sleep(0.05)


def test_promoting_the_standby_under_load_loses_no_acknowledged_write(cluster, ledger, legs):
    service, wallet, acknowledged, running = ledger.service, legs[1][0], {}, True

    def post_batch(call, size):
        """Post `size` transactions, and return their log positions by reference."""
        items = [
            {"entries": build_entries(*legs), "reference": make_unique_name()} for _ in range(size)
        ]
        if size == 1:
            posted = [call("/ledger/transactions", items[0])]
        else:
            batch = {
                "transactions": [item | {"idempotencyKey": make_unique_name()} for item in items]
            }
            posted = [outcome["data"] for outcome in call("/ledger/transactions/batch", batch)]
        return {
            item["reference"]: result["position"]
            for item, result in zip(items, posted, strict=True)
        }

    def run_client(size):
        with closing(HTTPConnection("127.0.0.1", ledger.port, timeout=60)) as connection:
            call = partial(request_with_retry, connection, service.token)
            while running:
                for _ in range(10):
                    acknowledged.update(post_batch(call, size))
                min_balance = len(acknowledged)
                assert (
                    Decimal(call(f"/accounts/wallets/{wallet}/balance")["balance"]) >= min_balance
                )

    def wait_for_writes(count, should_stop=lambda: False):
        target_count = len(acknowledged) + count
        wait_until(
            lambda: (
                len(acknowledged) >= target_count or should_stop() or any(map(Future.done, clients))
            )
        )

    with ThreadPoolExecutor(len(BATCH_SIZES)) as pool:
        clients = [pool.submit(run_client, size) for size in BATCH_SIZES]
        try:
            wait_for_writes(WRITE_COUNT)
            # Otherwise the standby would have every write, even with asynchronous commits.
            cluster.stall_replication()
            wait_for_writes(
                WRITE_COUNT // 10,
                should_stop=lambda: execute_sql(cluster.primary, STALLED_COMMIT_QUERY),
            )
            cluster.fail_over()
            wait_for_writes(WRITE_COUNT)
        finally:
            running = False
    for future in clients:
        future.result()

    stored_positions_query = """
    SELECT convert_from(state, 'UTF8')::json #>> '{data,reference}', notification_id
    FROM counterfoil_events WHERE topic = 'transfer.posted' AND position(%s IN state) > 0
    """
    assert sorted(
        execute_sql(cluster.standby, stored_positions_query, [wallet.encode()])
    ) == sorted(acknowledged.items())
    assert Decimal(service.balance(wallet)) == len(acknowledged) >= 2 * WRITE_COUNT
    wait_until(lambda: execute_sql(cluster.standby, HEAD_CHECKPOINT_QUERY))
    ledger.cli("audit", "verify")
    assert '"critical"' not in ledger.log_path.read_text().lower()
    ledger.cli("status")  # Fails unless every task has a leader again.
