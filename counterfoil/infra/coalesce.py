"""Batches concurrent lookups into one round trip."""

import asyncio
from collections.abc import Awaitable, Callable, Mapping


class Coalescer[K, V]:
    """A lookup joins only a fetch that has not started, so its result is never stale."""

    def __init__(self, fetch: Callable[[set[K]], Awaitable[Mapping[K, V]]]) -> None:
        self._fetch = fetch
        self._pending: list[tuple[K, asyncio.Future[V | None]]] = []
        self._task: asyncio.Task[None] | None = None

    def get(self, key: K) -> Awaitable[V | None]:
        """Queue `key` for the next fetch, and return a future of its value, or of None."""
        future: asyncio.Future[V | None] = asyncio.Future()
        self._pending.append((key, future))
        if self._task is None:
            self._task = asyncio.create_task(self._fetch_batches())
        return future

    async def _fetch_batches(self) -> None:
        """Fetch pending keys until none remain, and set each future's result or exception."""
        try:
            while self._pending:
                batch, self._pending = self._pending, []
                try:
                    values = await self._fetch({key for key, _ in batch})
                except Exception as error:
                    for _, future in batch:
                        if not future.done():
                            future.set_exception(error)
                else:
                    for key, future in batch:
                        if not future.done():
                            future.set_result(values.get(key))
        finally:
            self._task = None
