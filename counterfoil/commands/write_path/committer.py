"""Single commit attempts, and the state that a writer keeps between them: log head and cache."""

import asyncio
import logging
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, suppress
from datetime import UTC, datetime, timedelta

from msgspec import Struct

from counterfoil.audit.record import Head, LogIntegrityError
from counterfoil.commands.write_path.batch import Batch, SubmissionResult
from counterfoil.commands.write_path.commit_queue import (
    CommitGroup,
    CommitQueue,
    PendingSubmission,
    list_idempotency_keys,
)
from counterfoil.commands.write_path.unit_of_work import Cache, CacheMissError
from counterfoil.domain.model import LedgerState
from counterfoil.infra.keyring import Keyring
from counterfoil.infra.store.appender import Appender, UsedKey
from counterfoil.infra.store.clock import ClockGuard
from counterfoil.infra.store.log import verify_head
from counterfoil.infra.telemetry import metrics

MAX_CACHED_STATES = 100_000
OPTIMISTIC_AFTER_COMMITS = 4
"""Consecutive commits with no other writer and no retry before committing optimistically."""
CLOCK_MAX_AGE_S = 1
MAX_LINGER_S = 0.02
_TIMER_RESOLUTION_S = 0.001
SPECULATION_DELAY_S = 0.005
"""The delay that lets a commit's rows be sent first, since deciding blocks the event loop."""

log = logging.getLogger(__name__)


class _CachedHead(Struct, frozen=True):
    """The log head, with the MAC and last record that show whether it has changed."""

    head: Head
    mac: bytes
    line: bytes | None


class Committer:
    def __init__(
        self, appender: Appender, keyring: Keyring, clock_guard: ClockGuard, queue: CommitQueue
    ) -> None:
        self._clock_guard = clock_guard
        self._appender = appender
        self._keyring = keyring
        self._queue = queue
        self._cache = Cache()
        self._cached_head: _CachedHead | None = None
        self._next_batch: Batch | None = None
        """The next group's batch, decided speculatively on top of the commit in progress."""
        self._durable_position = 0
        """A failover may lose a head that was only read, but not one that was acknowledged."""
        self._uncontended_commits = 0
        self._lock_wait_s = self._linger_until_s = 0.0
        """After a lock wait, delay the next commit equally long to accumulate commands. Other
        writers hold the lock meanwhile, and every commit is larger."""
        self._clock, self._clock_read_s = datetime.now(UTC), 0.0

    async def commit(self, group: CommitGroup) -> list[SubmissionResult]:
        """Commit `group`, the first in the queue, and return one result for each submission.

        Try optimistically first, to save round trips: the commit verifies the assumptions.
        """
        batch, self._next_batch = self._next_batch, None
        if batch := batch or self._start_optimistic_batch(self._cached_head):
            self._queue.close_group(group)
            if await self._write_batch(batch, group, list_idempotency_keys(group.pending)):
                return batch.results
        while True:
            if (delay_s := self._linger_until_s - time.monotonic()) > _TIMER_RESOLUTION_S:
                await asyncio.sleep(delay_s)
            checked_count = len(group.pending)
            batch = await self._start_locked_batch(group.pending)
            self._queue.close_group(group)  # Submissions may have been added during the lock wait.
            if await self._write_batch(
                batch, group, unchecked_keys := list_idempotency_keys(group.pending[checked_count:])
            ):
                self._linger_until_s = time.monotonic() + min(self._lock_wait_s, MAX_LINGER_S)
                return batch.results
            if not unchecked_keys:
                reason = "the event log was appended to without the write lock"
                raise LogIntegrityError(batch.commit.after, reason)

    async def close(self) -> None:
        """Release the lock and clear the cached state. The next commit reconnects."""
        self._clear_cached_state()
        await self._appender.close()

    def _clear_cached_state(self) -> None:
        self._cache.clear()
        self._cached_head = self._next_batch = None
        self._uncontended_commits = 0

    def _start_optimistic_batch(self, cached_head: _CachedHead | None) -> Batch | None:
        """Start a batch on `cached_head` without the lock. Return None if contention is likely."""
        elapsed_s = time.monotonic() - self._clock_read_s
        if (
            not cached_head
            or self._uncontended_commits < OPTIMISTIC_AFTER_COMMITS
            or elapsed_s > CLOCK_MAX_AGE_S
        ):
            return None
        now = self._clock + timedelta(seconds=elapsed_s)
        return (
            self._create_batch(cached_head, now, {}) if self._clock_guard.is_expected(now) else None
        )

    async def _start_locked_batch(self, pending: Sequence[PendingSubmission]) -> Batch:
        """Acquire the write lock, verify the log head and start a batch on it.

        Under contention the cache is probably stale, so fetch states in the same round trip.
        """
        prefetch_keys = (
            self._collect_prefetch_keys(pending)[0] if self._uncontended_commits <= 1 else set()
        )
        prefetch_keys |= {
            key
            for cached_key in prefetch_keys
            if (state := self._cache.get(cached_key))
            for key in state.get_related_keys()
        }
        start_s = time.monotonic()
        locked, states = await self._appender.lock(list_idempotency_keys(pending), prefetch_keys)
        metrics.LOCK_WAIT.observe(waited_s := time.monotonic() - start_s)
        await self._clock_guard.check(locked.now)
        self._lock_wait_s = 0.0
        mac, line, cached_head = locked.head_mac, locked.last_line, self._cached_head
        if not cached_head or (cached_head.mac, cached_head.line) != (mac, line):
            self._clear_cached_state()
            self._lock_wait_s = waited_s
            if locked.position < self._durable_position:
                raise LogIntegrityError(
                    locked.position + 1,
                    f"event log truncated: head position {locked.position} "
                    f"is below durable position {self._durable_position}",
                )
            head = verify_head(self._keyring, locked.position, line, mac)
            self._cached_head = cached_head = _CachedHead(head, mac, line)
        self._uncontended_commits = 0 if locked.used_keys else self._uncontended_commits + 1
        batch = self._create_batch(cached_head, locked.now, locked.used_keys)
        await self._cache.load(self._cache.take(prefetch_keys, states), self._appender.load)
        return batch

    def _create_batch(
        self, cached_head: _CachedHead, now: datetime, used_keys: dict[str, UsedKey]
    ) -> Batch:
        """Return a batch on `cached_head`. Clear the cache if over `MAX_CACHED_STATES`."""
        if len(self._cache) > MAX_CACHED_STATES:
            self._cache.clear()
        return Batch(
            self._cache, cached_head.head, cached_head.mac, now, used_keys, self._appender.catalog
        )

    async def _write_batch(
        self, batch: Batch, group: CommitGroup, assumed_unused: Sequence[str]
    ) -> bool:
        """Decide and store `batch`. Return False if the head moved or an assumed key was used."""
        await self._decide_batch(batch, group.pending)
        head, lines, cached_head = batch.head, batch.commit.lines, self._cached_head
        mac = self._keyring.compute_head_mac(head.position, head.hash)
        if lines:
            cached_head = _CachedHead(head, mac, lines[-1].text)
        with _call_periodically(SPECULATION_DELAY_S, lambda: self._decide_next_group(cached_head)):
            clock = await self._appender.commit(batch.commit, mac, assumed_unused)
        if clock is None:
            self._clear_cached_state()
            return False
        self._clock, self._clock_read_s = clock, time.monotonic()
        self._cached_head, self._durable_position = cached_head, head.position
        return True

    def _decide_next_group(self, cached_head: _CachedHead | None) -> None:
        """While Postgres stores one group, decide as much of the next as the cache allows."""
        if len(self._queue) > 1:
            self._next_batch = self._next_batch or self._start_optimistic_batch(cached_head)
            with suppress(Exception):  # The error recurs when that group is committed.
                if self._next_batch:
                    self._next_batch.decide([item.submission for item in self._queue[1].pending])

    async def _decide_batch(self, batch: Batch, pending: Sequence[PendingSubmission]) -> None:
        """Decide `pending` in `batch`, loading state after each cache miss."""
        submissions, has_prefetched = [item.submission for item in pending], False
        while True:
            try:
                return batch.decide(submissions)
            except CacheMissError as miss:
                await self._prefetch_states(
                    miss.key, [] if has_prefetched else pending[len(batch.results) :]
                )
                has_prefetched = True

    async def _prefetch_states(self, missed_key: str, pending: Sequence[PendingSubmission]) -> None:
        is_complete = False
        while not is_complete:
            keys, is_complete = self._collect_prefetch_keys(pending)
            await self._cache.load(keys | {missed_key}, self._appender.load)

    def _collect_prefetch_keys(self, pending: Sequence[PendingSubmission]) -> tuple[set[str], bool]:
        """Return the keys that `pending` will read, and whether that set is complete.

        A command may need some states loaded before it can name the rest.
        """
        ledger_state, is_complete = LedgerState(self._cache, self._appender.catalog), True
        keys = {item.submission.actor.id for item in pending}
        for item in pending:
            for envelope in item.envelopes:
                try:
                    keys.update(
                        envelope.command.get_prefetch_keys(ledger_state, item.submission.actor)
                    )
                except CacheMissError as miss:
                    keys.add(miss.key)
                    is_complete = False
                except Exception:  # It recurs in `decide`, where it fails only that command.
                    log.exception("listing the prefetch keys of a command failed")
        return keys, is_complete


@contextmanager
def _call_periodically(interval_s: float, callback: Callable[[], None]) -> Iterator[None]:
    """Call `callback` every `interval_s` seconds while the context is active."""
    call_later = asyncio.get_running_loop().call_later
    timer: asyncio.TimerHandle

    def run_and_reschedule() -> None:
        nonlocal timer
        callback()
        timer = call_later(interval_s, run_and_reschedule)

    timer = call_later(interval_s, run_and_reschedule)
    try:
        yield
    finally:
        timer.cancel()
