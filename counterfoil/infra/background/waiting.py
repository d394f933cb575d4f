"""Lets requests wake a background worker, and wait for it with a timeout."""

import asyncio
import contextlib
from collections.abc import AsyncIterator

import psycopg

from counterfoil.infra.coalesce import Coalescer
from counterfoil.infra.store.arrays import texts
from counterfoil.infra.store.postgres import Database

WAIT_S = 5
RECHECK_S = 0.1
"""The polling interval, in case a notification is lost with its connection."""


class Waiter:
    """The worker listens on `request_channel`, and notifies `progress_channel`."""

    def __init__(self, database: Database, request_channel: str, progress_channel: str) -> None:
        self._database = database
        self._request_channel = request_channel
        self._progress_channel = progress_channel
        self._notifier = Coalescer(self._notify_channels)
        self.advanced = asyncio.Event()
        self._listener: asyncio.Task[None] | None = None

    def iterate_attempts(self, wait_s: float = WAIT_S) -> AsyncIterator[None]:
        """Yield immediately, then whenever the worker may have advanced, for up to `wait_s`."""
        return _AttemptIterator(self, asyncio.get_running_loop().time() + wait_s)

    async def wake_worker_and_wait(self, advanced: asyncio.Event) -> None:
        """Notify the worker, then wait up to `RECHECK_S` for the event `advanced`."""
        self._listener = self._listener or asyncio.create_task(self._listen_for_progress())
        await self._notifier.get(self._request_channel)
        with contextlib.suppress(TimeoutError):
            async with asyncio.timeout(RECHECK_S):
                await advanced.wait()

    async def close(self) -> None:
        if self._listener is not None:
            self._listener.cancel()
            await asyncio.wait([self._listener])

    async def _notify_channels(self, channels: set[str]) -> dict[str, None]:
        await self._database.fetch_rows(
            "SELECT pg_notify(unnest(%s::text[]), '')", [texts(channels)]
        )
        return {}

    async def _listen_for_progress(self) -> None:
        """Signal progress on each notification until cancelled, reconnecting after outages."""
        while True:
            with contextlib.suppress(psycopg.OperationalError):
                async with await psycopg.AsyncConnection.connect(
                    self._database.conninfo, autocommit=True
                ) as connection:
                    await connection.execute(f"LISTEN {self._progress_channel}")
                    self._signal_progress()  # Covers notifications sent before LISTEN.
                    async for _ in connection.notifies():
                        self._signal_progress()
            await asyncio.sleep(RECHECK_S)

    def _signal_progress(self) -> None:
        """Wake the tasks that wait on `advanced`, and replace it with an unset event."""
        self.advanced.set()
        self.advanced = asyncio.Event()


class _AttemptIterator(AsyncIterator[None]):
    """Not a generator: closing one early, as nearly every read would, costs an extra task."""

    def __init__(self, waiter: Waiter, deadline: float) -> None:
        self._waiter = waiter
        self._deadline = deadline
        self._advanced: asyncio.Event | None = None

    async def __anext__(self) -> None:
        """Except on the first call, wake the worker and wait, or stop if past the deadline."""
        if self._advanced is not None:
            if asyncio.get_running_loop().time() > self._deadline:
                raise StopAsyncIteration
            await self._waiter.wake_worker_and_wait(self._advanced)
        self._advanced = self._waiter.advanced  # Before the caller reads, to miss no wakeup.
