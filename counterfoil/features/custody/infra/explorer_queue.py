"""Checks deposits at a chain's explorer in the background, each with its own retry schedule."""

import asyncio
import logging
from collections.abc import Coroutine, Iterable
from math import inf
from time import monotonic
from typing import Any

from msgspec import Struct

from counterfoil.domain.model import Id
from counterfoil.features.chains import (
    Backoff,
    Chain,
    ChainUnavailableError,
    IncomingTransfer,
    RateLimitedError,
)
from counterfoil.features.custody.infra.explorers import confirm_deposit

CONFIRMATION_TIMEOUT_S = 300.0
REQUEST_INTERVAL_S = 0.4
"""Etherscan's free plan allows 3 requests a second."""
INITIAL_RETRY_S, MAX_RETRY_S = 5.0, 60.0
_MAX_DRAIN_BACKOFF_S = 5.0

log = logging.getLogger(__name__)


class _Check(Struct):
    arrival: IncomingTransfer
    due_at: float
    """Infinite while its request is in flight, and once it has a result."""
    retry_s: float
    result: bool | None = None
    unconfirmed_s: float = 0
    """The time between consecutive negative responses. A failed request adds nothing."""
    last_negative_at: float | None = None


class ExplorerQueue:
    """It is held in memory: the listener's checkpoint must stay before every deposit in it."""

    def __init__(self, chain: Chain) -> None:
        self.error: str | None = None
        """Why the last request failed, if it did."""
        self._chain = chain
        self._checks: dict[Id, _Check] = {}
        self._backoff = Backoff()
        self._tasks: set[asyncio.Task[None]] = set()
        self._dispatcher: asyncio.Task[None] | None = None
        self._next_request_at = 0.0

    def request_check(self, deposit: Id, arrival: IncomingTransfer) -> bool | None:
        """Return True if confirmed, False after `CONFIRMATION_TIMEOUT_S`, or None while queued."""
        if self._chain.explorer_api is None:
            return True
        check = self._checks.setdefault(deposit, _Check(arrival, monotonic(), INITIAL_RETRY_S))
        return check.result

    def list_arrivals(self) -> list[IncomingTransfer]:
        """Return the transfer of every queued check, completed or not."""
        return [check.arrival for check in self._checks.values()]

    def list_completed(self) -> list[IncomingTransfer]:
        return [check.arrival for check in self._checks.values() if check.result is not None]

    def remove_checks(self, deposits: Iterable[Id]) -> None:
        for deposit in deposits:
            self._checks.pop(deposit, None)
        if not self._checks:
            self.error = None

    def clear_checks(self) -> None:
        for task in self._tasks:
            task.cancel()
        self._dispatcher = None
        self.remove_checks(list(self._checks))

    def start_due_checks(self) -> None:
        if self._checks and (self._dispatcher is None or self._dispatcher.done()):
            self._dispatcher = self._start_task(self._dispatch_checks(inf))

    async def run_checks_once(self) -> None:
        """Make one request for each deposit and wait for them all. A long backoff ends it."""
        await self._dispatch_checks(monotonic(), _MAX_DRAIN_BACKOFF_S)
        await asyncio.gather(*self._tasks)

    def _start_task(self, coroutine: Coroutine[Any, Any, None]) -> asyncio.Task[None]:
        task = asyncio.create_task(coroutine)
        self._tasks.add(task)
        task.add_done_callback(self._tasks.discard)
        return task

    async def _dispatch_checks(self, due_by: float, max_backoff_s: float = inf) -> None:
        """Start checks due by `due_by`, rate-limited. Stop at a backoff over `max_backoff_s`."""
        while check := min(self._checks.values(), key=lambda check: check.due_at, default=None):
            backoff_s = self._backoff.get_remaining_s()
            if check.due_at > min(due_by, monotonic()) or backoff_s > max_backoff_s:
                return
            if (delay_s := max(backoff_s, self._next_request_at - monotonic())) > 0:
                await asyncio.sleep(delay_s)
                continue
            check.due_at, self._next_request_at = inf, monotonic() + REQUEST_INTERVAL_S
            self._start_task(self._run_check(check))

    async def _run_check(self, check: _Check) -> None:
        """Query the explorer once, and set `check.result` or schedule a retry."""
        previous_negative_at, check.last_negative_at = check.last_negative_at, None
        try:
            is_confirmed = await confirm_deposit(self._chain, check.arrival)
        except ChainUnavailableError as error:
            if isinstance(error, RateLimitedError):
                self._backoff.record_rate_limit(error.retry_after_s)
            if str(error) != self.error:
                log.warning("%s", error)
            self.error = str(error)
        else:
            self._backoff.record_success()
            self.error, check.last_negative_at = None, monotonic()
            if previous_negative_at is not None:
                check.unconfirmed_s += check.last_negative_at - previous_negative_at
            if is_confirmed or check.unconfirmed_s >= CONFIRMATION_TIMEOUT_S:
                check.result = is_confirmed
        finally:
            if check.result is None:
                check.due_at = monotonic() + check.retry_s
                check.retry_s = min(check.retry_s * 2, MAX_RETRY_S)
