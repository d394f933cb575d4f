"""Fault types. Each method returns its injection time, after restoring what it broke."""

import time
from collections import defaultdict
from functools import partial
from random import Random

import psutil

from tests.faults.books import TIMEOUT_S, InvariantViolation
from tests.faults.clients import Client
from tests.faults.proxy import CommitPhase, ProxyConnection
from tests.faults.rig import find_descendant, have_exited, kill_processes
from tests.support.harness import wait_until

WEIGHTS = {
    "drop_before_commit": 150,
    "drop_after_commit": 150,
    "drop_every_connection": 50,
    "kill_api_worker": 160,
    "kill_after_commit": 160,
    "kill_projectors": 60,
    "kill_background_worker": 50,
    "kill_valkey": 100,
    "kill_postgres": 80,
    "freeze_lock_holder": 40,
}
"""Occurrences per 1,000 faults. Faults that take seconds to recover from are the rarest."""


def plan_faults(seed, count):
    """Return `count` fault names. Each 1,000 start with one of each, and match `WEIGHTS`."""
    random = Random(seed)
    remaining_names = [
        fault_name for fault_name, weight in WEIGHTS.items() for _ in range(weight - 1)
    ]
    fault_names = []
    while len(fault_names) < count:
        fault_names += random.sample(list(WEIGHTS), len(WEIGHTS)) + random.sample(
            remaining_names, len(remaining_names)
        )
    return fault_names[:count]


class FaultInjector:
    def __init__(self, environment, expected_state, seed):
        self._environment, self._random = environment, Random(seed)
        self._probes = [
            Client(expected_state, seed, [server]) for server in range(len(environment.ledgers))
        ]
        self._affected_probes, self._writer = self._probes, None
        self.recoveries_s = defaultdict(list)

    def inject(self, fault_name):
        """Inject `fault_name`, and record the time until each affected server writes and reads."""
        self._affected_probes = self._probes
        injected_at = getattr(self, fault_name)()
        for probe in self._affected_probes:
            probe.check_read_after_write()
        self.recoveries_s[fault_name].append(time.monotonic() - injected_at)

    def drop_before_commit(self):
        return self._inject_at(CommitPhase.BEFORE_COMMIT, ProxyConnection.disconnect)

    def drop_after_commit(self):
        return self._inject_at(CommitPhase.AFTER_COMMIT, ProxyConnection.disconnect)

    def drop_every_connection(self):
        injected_at = time.monotonic()
        self._environment.proxy.disconnect_all()
        return injected_at

    def kill_after_commit(self):
        """Kill the writer before it sees the result, so that only a client retry can get it."""

        def kill_and_disconnect(link):
            self._writer.kill()
            link.disconnect()

        return self._inject_at(CommitPhase.AFTER_COMMIT, kill_and_disconnect)

    def freeze_lock_holder(self):
        """Suspend the lock holder until the other server writes. It resumes with a stale head."""
        injected_at = self._inject_at(CommitPhase.LOCKED, lambda _: self._writer.suspend())
        try:
            (other,) = set(self._probes) - set(self._affected_probes)
            other.post_journal()
        finally:
            self._writer.resume()
        return injected_at

    def kill_api_worker(self):
        return self._kill_children(self._choose_servers(), "api")

    def kill_projectors(self):
        return self._kill_children(self._choose_servers(), "projectors")

    def kill_background_worker(self):
        injected_at = self._kill_children(self._choose_servers(), "workers")
        self._probes[0].await_payroll(self._probes[0].submit_payroll())
        return injected_at

    def kill_postgres(self):
        return self._restart_store("postgres")

    def kill_valkey(self):
        injected_at = self._restart_store("valkey")
        self._probes[0].post_user_transfer()
        return injected_at

    def _choose_servers(self):
        """Return one server process, to test failover, or both, to test restart."""
        chosen = self._random.sample(self._environment.ledgers, self._random.choice([1, 2]))
        return [ledger.process for ledger in chosen]

    def _inject_at(self, phase, inject_fault):
        """Call `inject_fault(link)` when a writer reaches `phase`. Return the injection time."""

        def inject_and_get_time(link):
            self._writer = psutil.Process(link.pid)
            self._affected_probes = [self._probes[self._environment.get_server_index(self._writer)]]
            inject_fault(link)
            return time.monotonic()

        future = self._environment.proxy.schedule_fault(phase, inject_and_get_time)
        try:
            return future.result(TIMEOUT_S)
        except TimeoutError:
            raise InvariantViolation(f"no service: no writer reached {phase.name}") from None

    def _kill_children(self, parents, title):
        """Kill the child named `title` of each of `parents`, and wait for its replacement."""
        targets = [wait_until(partial(find_descendant, parent, title)) for parent in parents]
        injected_at = time.monotonic()
        kill_processes(targets)
        wait_until(
            lambda: all(
                find_descendant(parent, title) not in (None, *targets) for parent in parents
            )
        )
        return injected_at

    def _restart_store(self, store):
        targets, injected_at = self._environment.list_store_processes(store), time.monotonic()
        kill_processes(targets)
        wait_until(lambda: have_exited(targets))
        self._environment.stores.restart_dead_servers()
        return injected_at
