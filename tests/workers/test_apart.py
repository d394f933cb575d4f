"""An API server without background tasks, and a separate worker that relays to a mock Kafka."""

import json
import subprocess
from collections import defaultdict
from contextlib import contextmanager

import psycopg
import pytest
from confluent_kafka import OFFSET_BEGINNING, Consumer, Producer, TopicPartition

from counterfoil.features.kafka.tasks import RELAY
from tests.support.harness import (
    COUNTERFOIL,
    build_clock_offset_sql,
    get_response_data,
    get_response_error,
    wait_until,
)
from tests.support.listener import open_event_stream


@pytest.fixture(scope="module")
def brokers():
    """Yield the address of a mock cluster, which lives as long as the client that created it."""
    producer = Producer({"test.mock.num.brokers": 1, "log_level": 0})
    (broker,) = producer.list_topics(timeout=30).brokers.values()
    yield f"{broker.host}:{broker.port}"
    producer.flush()


@pytest.fixture(scope="module")
def ledger(new_module_ledger, brokers):
    ledger = new_module_ledger(COUNTERFOIL_KAFKA_BROKERS=brokers)
    return ledger.start("--demo", "--no-background", workers=1)


@contextmanager
def run_worker(ledger):
    with (
        ledger.log_path.open("ab") as log,
        subprocess.Popen(
            [COUNTERFOIL, "worker"], env=ledger.env, cwd=ledger.folder, stdout=log, stderr=log
        ) as process,
    ):
        try:
            yield process
        finally:
            process.terminate()


def consume_all_messages(brokers):
    options = {"group.id": "test", "enable.partition.eof": True, "fetch.wait.max.ms": 10}
    consumer = Consumer({"bootstrap.servers": brokers, **options})
    partitions = [
        TopicPartition(name, number, OFFSET_BEGINNING)
        for name, topic in consumer.list_topics(timeout=30).topics.items()
        for number in topic.partitions
    ]
    consumer.assign(partitions)
    messages, ended_partitions = [], set()
    while len(ended_partitions) < len(partitions):
        message = consumer.poll(30)
        if message.error():
            ended_partitions.add((message.topic(), message.partition()))
        else:
            messages.append(message)
    consumer.close()
    return messages


def get_position(message):
    return int(dict(message.headers())["position"])


def test_relay_resumes_after_kill_without_losing_records(ledger, brokers):
    service = ledger.service
    bank, wallet = service.wallet(type="ASSET"), service.wallet()

    def post_journals():
        for _ in range(5):
            get_response_data(
                service.journal((bank, "-1"), (wallet, "1"), description="a private word")
            )

    def is_caught_up():
        statement = "SELECT position FROM counterfoil_log_cursors WHERE name = 'kafka'"
        return ledger.sql(statement) == [(ledger.head(),)]

    status_report = ledger.report("status", status=1)
    assert (status_report["relay"]["lag"], status_report["paused"]) == (
        status_report["head"],
        False,
    )
    assert RELAY.name in status_report["unattended"]

    # The row lock blocks the relay after it publishes a page and before it advances the cursor.
    with run_worker(ledger) as process, psycopg.connect(ledger.env["DATABASE_URL"]) as holder:
        wait_until(is_caught_up)
        holder.execute("SELECT FROM counterfoil_log_cursors WHERE name = 'kafka' FOR UPDATE")
        post_journals()
        blocked_pids_sql = "SELECT pid FROM pg_stat_activity WHERE %s = ANY (pg_blocking_pids(pid))"
        ((pid,),) = wait_until(lambda: ledger.sql(blocked_pids_sql, [holder.info.backend_pid]))
        process.kill()
        process.wait()
        ledger.sql("SELECT pg_terminate_backend(%s, 30000)", [pid])
    post_journals()
    with run_worker(ledger) as process:
        wait_until(is_caught_up)
        assert "Nothing has stopped" in ledger.cli("status").stdout
    assert process.returncode == 0

    messages = consume_all_messages(brokers)
    log = dict(ledger.sql("SELECT notification_id, state FROM counterfoil_events"))
    assert {get_position(message): message.value() for message in messages} == log
    assert len(messages) > len(log)
    positions_by_partition = defaultdict(dict)
    for message in messages:
        record = json.loads(message.value())
        assert message.key().decode() == record["stream"]
        topic = record["topic"].replace("transfer.posted", "wallet.transfer.completed")
        assert message.topic() == topic
        assert b"a private word" not in message.value()
        positions_by_partition[topic, message.partition()].setdefault(get_position(message))
    assert all(
        list(positions) == sorted(positions) for positions in positions_by_partition.values()
    )


def test_failing_work_is_listed_and_retried(ledger):
    admin = ledger.admin()
    ledger.sql(
        "INSERT INTO counterfoil_failures"
        " SELECT 'expire holds', unnest('{a,b}'::text[]), 12, 'No luck', now() + interval '1 hour'"
    )

    def list_due_subjects():
        return ledger.sql("SELECT subject FROM counterfoil_failures WHERE retry_at <= now()")

    failures = get_response_data(admin.get("/admin/work"))
    assert [(failure["subject"], failure["attempts"]) for failure in failures] == [
        ("a", 12),
        ("b", 12),
    ]
    assert "No luck" in ledger.cli("status", status=1).stdout
    assert get_response_error(ledger.corporate().get("/admin/work")) == (403, "FORBIDDEN")
    assert get_response_error(admin.post("/admin/work/retry", json={"task": "x"})) == (
        404,
        "NOT_FOUND",
    )
    assert get_response_data(admin.post("/admin/work/retry", json={"subject": "a"}), 202) == {
        "retried": 1
    }
    assert list_due_subjects() == [("a",)]
    assert ledger.cli("retry", "expire holds").stdout.startswith("2 ")
    with run_worker(ledger):  # Neither is a hold that is due, so there is nothing left to do.
        wait_until(lambda: not get_response_data(admin.get("/admin/work")))


def test_shutdown_ends_streams_and_status_reports_relay_lag(ledger):
    with open_event_stream(ledger.service) as (_, received):
        ledger.stop()
        assert list(received) == []  # An aborted stream would raise.
    assert "Forcing close" not in ledger.log_path.read_text()

    ledger.cli("keys", "create", "--name", "late")
    ledger.sql(build_clock_offset_sql("1 hour"))
    assert "has waited since" in ledger.report("status", status=1)["relay"]["error"]
