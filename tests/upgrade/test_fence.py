"""A process that is older than the stored data stops, and loses nothing."""

import subprocess
from concurrent.futures import ThreadPoolExecutor
from threading import Event

import psycopg
import pytest
from psycopg.conninfo import make_conninfo

from counterfoil.infra.store.versions import STORAGE_RELEASE, STORAGE_VERSION, UpgradeRequiredError
from tests.support.harness import (
    ROOT_EMAIL,
    ROOT_PASSWORD,
    get_response_data,
    get_response_error,
    make_unique_name,
    wait_until,
)
from tests.support.receiver import Receiver
from tests.upgrade.releases import RELEASED_COMMITS, install_release

RAISE_VERSION = (
    f"UPDATE counterfoil_storage_version SET version = {STORAGE_VERSION + 1}, release = '9.9.9'"
)
EXPECTED_MESSAGE = "this ledger needs Counterfoil 9.9.9 or later"


def run_release(program, ledger, *arguments, stdin=None):
    command = [program, *arguments]
    options = {"env": ledger.env, "cwd": ledger.folder, "capture_output": True, "text": True}
    return subprocess.run(command, input=stdin, check=True, **options).stdout.strip()


def test_the_first_release_beside_this_one_loses_nothing(new_ledger):
    program = install_release(RELEASED_COMMITS[0])
    settings = {
        "COUNTERFOIL_SECRET": make_unique_name() * 3,
        "COUNTERFOIL_WEBHOOK_NETWORKS": "127.0.0.1",
    }
    old = new_ledger(**settings)
    new = new_ledger(DATABASE_URL=old.env["DATABASE_URL"], **settings)
    init_arguments = "init", "--email", ROOT_EMAIL, "--password-stdin"
    run_release(program, old, *init_arguments, stdin=ROOT_PASSWORD)
    key = run_release(program, old, "keys", "create", "--name", "backend")
    old_client, new_client = old.start(workers=1, program=program).client(key), new.client(key)
    sender, receiver = old_client.wallet(balance="100000.00"), old_client.wallet()
    acknowledged_ids, failed_keys, stopping = [], [], Event()

    def send_through_old_server():
        while not stopping.is_set():
            response = old_client.transfer(
                sender, receiver, "1.00", key=(request_key := make_unique_name())
            )
            if response.status_code == 503:
                failed_keys.append(request_key)
                return
            acknowledged_ids.append(get_response_data(response, 201)["id"])

    with Receiver().listen() as endpoint, ThreadPoolExecutor(2) as pool:
        get_response_data(old_client.post("/webhooks", json={"url": endpoint.url}))
        senders = [pool.submit(send_through_old_server) for _ in range(2)]
        try:
            new.cli("migrate")
            count_before = len(acknowledged_ids)
            wait_until(lambda: len(acknowledged_ids) > count_before + 5)
            new.start(workers=1)
            assert new_client.balance(receiver) != "0.00"
            acknowledged_ids.append(
                get_response_data(new_client.transfer(sender, receiver, "1.00"))["id"]
            )
            for future in senders:
                future.result(60)
        finally:
            stopping.set()
        for request_key in failed_keys:
            retry = new_client.transfer(sender, receiver, "1.00", key=request_key)
            acknowledged_ids.append(get_response_data(retry)["id"])
        wait_until(lambda: all(each in str(endpoint.accepted) for each in acknowledged_ids))

    assert len(failed_keys) == 2
    assert new_client.balance(receiver) == f"{len(acknowledged_ids)}.00"
    assert get_response_error(old_client.get(f"/accounts/wallets/{receiver}/balance")) == (
        503,
        "UNAVAILABLE",
    )
    assert f"needs Counterfoil {STORAGE_RELEASE} or later" in old.log_path.read_text()
    new.cli("audit", "verify")


@pytest.mark.parametrize(
    "statement",
    [
        "SELECT position FROM counterfoil_head",
        "SELECT position FROM counterfoil_pause",
        "INSERT INTO counterfoil_cursors VALUES ('mail', 9)"
        " ON CONFLICT (name) DO UPDATE SET position = 9",
        "UPDATE counterfoil_webhook_cursors SET position = 9",
    ],
)
def test_the_first_release_cannot_project_or_deliver(direct, statement):
    with pytest.raises(psycopg.OperationalError, match=f"needs Counterfoil {STORAGE_RELEASE}"):
        direct.sql(statement)


def test_a_server_role_of_the_first_release_keeps_its_rights(new_ledger, servers):
    program, ledger, role = (
        install_release(RELEASED_COMMITS[0]),
        new_ledger(),
        make_unique_name("server_"),
    )
    init_arguments = "init", "--email", ROOT_EMAIL, "--password-stdin"
    run_release(program, ledger, *init_arguments, stdin=ROOT_PASSWORD)
    ledger.sql(f"CREATE ROLE {role} LOGIN")
    run_release(program, ledger, "migrate", "--grant", role)

    ledger.cli("migrate")

    with psycopg.connect(make_conninfo(ledger.env["DATABASE_URL"], user=role)) as connection:
        rows = connection.execute("SELECT position FROM counterfoil_head").fetchall()
    assert rows == [(ledger.head(),)]


def test_a_server_exits_once_a_newer_release_has_written(new_ledger):
    ledger = new_ledger().init().start(workers=1)

    ledger.sql(RAISE_VERSION)

    assert ledger.process.wait(60) == 1
    assert EXPECTED_MESSAGE in ledger.log_path.read_text()
    assert EXPECTED_MESSAGE in ledger.cli("status", status=1).stderr


def test_nothing_advances_once_a_newer_release_has_written(direct):
    engine, head_position = direct.engine, direct.head()
    direct.sql(RAISE_VERSION)

    with pytest.raises(UpgradeRequiredError, match=EXPECTED_MESSAGE):
        direct.wallet()
    with pytest.raises(UpgradeRequiredError, match=EXPECTED_MESSAGE):
        direct.project()
    for query in (
        engine.effects.is_paused,
        engine.log.fetch_head_position,
        lambda: engine.cursors.advance("x", 1),
    ):
        with pytest.raises(psycopg.OperationalError, match=EXPECTED_MESSAGE):
            direct.run(query())
    assert len(direct.chain()) == head_position
