"""`serve` itself is killed or stopped under load. Faults in its parts are in tests/faults."""

import json
import os
import signal
import threading
from concurrent.futures import ThreadPoolExecutor

import httpx
import psutil
import pytest

from tests.faults.rig import find_descendant, have_exited, kill_processes
from tests.support.harness import get_response_data, make_unique_name, wait_until

CLIENT_COUNT = 8


@pytest.fixture(scope="module")
def crash_test_ledger(new_module_ledger):
    return new_module_ledger(embedded=True).init()


@pytest.fixture
def ledger(crash_test_ledger):
    running = crash_test_ledger.process and crash_test_ledger.process.poll() is None
    return crash_test_ledger if running else crash_test_ledger.start()


def list_process_tree(pid):
    root_process = psutil.Process(pid)
    return [root_process, *root_process.children(recursive=True)]


def list_embedded_processes(ledger, name):
    return list_process_tree(int((ledger.folder / "data" / name / "pid").read_text()))


class Load:
    """Clients that each transfer 1.00 repeatedly, until their first failed request."""

    def __init__(self, ledger):
        self.ledger = ledger
        self.sender = ledger.service.wallet(balance="1000000.00")
        self.receiver = ledger.service.wallet()
        self.acknowledged = {}
        self.unanswered = []
        self._stop = threading.Event()
        self._pool = ThreadPoolExecutor(CLIENT_COUNT)

    def __enter__(self):
        self._clients = [self._pool.submit(self._run) for _ in range(CLIENT_COUNT)]
        return self

    def __exit__(self, *_):
        self._stop.set()
        self._pool.shutdown()
        for client in self._clients:
            client.result()

    def wait_for_progress(self):
        target = len(self.acknowledged) + 100
        wait_until(lambda: len(self.acknowledged) >= target)

    def wait_for_disconnect(self):
        wait_until(lambda: all(client.done() for client in self._clients))

    def _send(self, key):
        return self.ledger.service.transfer(self.sender, self.receiver, "1.00", key=key)

    def _run(self):
        while not self._stop.is_set():
            key = make_unique_name()
            try:
                response = self._send(key)
            except httpx.TransportError:
                return self.unanswered.append(key)
            if response.status_code == 503:
                return self.unanswered.append(key)
            self.acknowledged[key] = get_response_data(response, 201)["id"]
        return None

    def _fetch_stored_ids(self):
        rows = self.ledger.service.all("/transactions/history", walletId=self.receiver, limit=1000)
        return sorted(row["id"] for row in rows)

    def verify_ledger(self):
        service = self.ledger.service
        assert set(self.acknowledged.values()) <= set(self._fetch_stored_ids())

        retried = [get_response_data(self._send(key), 201)["id"] for key in self.unanswered]
        for key, transaction_id in list(self.acknowledged.items())[-2 * CLIENT_COUNT :]:
            assert get_response_data(self._send(key), 201)["id"] == transaction_id

        transfer_count = len(self.acknowledged) + len(self.unanswered)
        assert self._fetch_stored_ids() == sorted([*self.acknowledged.values(), *retried])
        assert service.balance(self.receiver) == f"{transfer_count}.00"
        assert service.balance(self.sender) == f"{1_000_000 - transfer_count}.00"
        # The writer's cached balances agree, to the cent.
        assert (
            service.transfer(self.receiver, self.sender, f"{transfer_count}.01").status_code == 422
        )
        get_response_data(service.transfer(self.receiver, self.sender, transfer_count))
        self.ledger.cli("audit", "verify")


def test_after_kill_9_the_next_start_has_every_transfer_once(ledger):
    child_processes = list_process_tree(
        find_descendant(ledger.process, "api").pid
    ) + list_process_tree(find_descendant(ledger.process, "projectors").pid)
    postgres = list_embedded_processes(ledger, "postgres")

    with Load(ledger) as load:
        load.wait_for_progress()
        kill_processes([psutil.Process(ledger.process.pid), *postgres])
        load.wait_for_disconnect()
    ledger.process.wait()
    wait_until(lambda: have_exited(child_processes))
    ledger.start()

    assert len(load.unanswered) == CLIENT_COUNT
    load.verify_ledger()


def test_a_killed_postgres_is_restarted_under_load(ledger):
    with Load(ledger) as load:
        load.wait_for_progress()
        kill_processes(list_embedded_processes(ledger, "postgres"))
        wait_until(lambda: "the embedded postgres has died" in ledger.log_path.read_text())
        wait_until(ledger.is_ready)

    load.verify_ledger()


def test_sighup_replaces_api_processes_and_fails_no_transfer(ledger):
    old_worker = find_descendant(ledger.process, "counterfoil api")

    with Load(ledger) as load:
        load.wait_for_progress()
        os.kill(ledger.process.pid, signal.SIGHUP)
        wait_until(lambda: have_exited([old_worker]))
        load.wait_for_progress()

    assert load.unanswered == []
    load.verify_ledger()


def test_sigterm_drains_and_stops_everything_that_serve_started(ledger):
    all_processes = list_process_tree(ledger.process.pid)
    all_processes += list_embedded_processes(ledger, "postgres") + list_embedded_processes(
        ledger, "valkey"
    )

    with Load(ledger) as load:
        load.wait_for_progress()
        log_offset = ledger.log_path.stat().st_size
        ledger.stop()
        load.wait_for_disconnect()

    wait_until(lambda: have_exited(all_processes), timeout_s=5)
    lines = ledger.log_path.read_bytes()[log_offset:].splitlines()
    assert [line for line in lines if json.loads(line)["level"] != "info"] == []
    ledger.start()
    assert load.ledger.service.balance(load.receiver) == f"{len(load.acknowledged)}.00"
    load.verify_ledger()
