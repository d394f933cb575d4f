"""Runs an async context manager on an event loop in its own thread, for blocking callers."""

import asyncio
import atexit
import os
import threading
from collections.abc import Awaitable, Callable
from concurrent.futures import Future
from contextlib import AbstractAsyncContextManager

from counterfoil.library.runtime import make_closed_error


class EventLoopThread[V]:
    """The constructor returns once `context` is entered. `value` is what it yielded."""

    def __init__(self, context: AbstractAsyncContextManager[V]) -> None:
        """Start the thread, block until it has entered `context`, and close it at exit."""
        self._process_id = os.getpid()
        self._lock = threading.Lock()
        self._entered: Future[tuple[V, asyncio.AbstractEventLoop]] = Future()
        self._stop_requested: Future[None] = Future()
        self._exit_error: BaseException | None = None
        self._thread = threading.Thread(
            target=self._run_loop, args=(context,), name="counterfoil", daemon=True
        )
        self._thread.start()
        try:
            self.value, self._loop = self._entered.result()
        except BaseException:
            self.close()
            raise
        atexit.register(self.close)

    def call[T](self, function: Callable[[], Awaitable[T]]) -> T:
        """Await `function()` on the loop, and return its result in the calling thread."""

        async def await_result() -> T:
            return await function()

        if os.getpid() != self._process_id:
            raise RuntimeError("the ledger was opened before a fork: open one in each process")
        with self._lock:  # A call that is scheduled at all is scheduled before the loop stops.
            if self._stop_requested.done():
                raise make_closed_error()
            future = asyncio.run_coroutine_threadsafe(await_result(), self._loop)
        return future.result()

    def close(self) -> None:
        """Exit the context and join the thread. Does nothing in a forked child, or if repeated."""
        if os.getpid() != self._process_id:
            return
        with self._lock:
            if not self._stop_requested.done():
                self._stop_requested.set_result(None)
        self._thread.join()
        atexit.unregister(self.close)
        error, self._exit_error = self._exit_error, None
        if error:
            raise error

    def _run_loop(self, context: AbstractAsyncContextManager[V]) -> None:
        async def hold_context() -> None:
            async with context as value:
                self._entered.set_result((value, asyncio.get_running_loop()))
                await asyncio.wrap_future(self._stop_requested)

        try:
            asyncio.run(hold_context())
        except BaseException as error:
            if self._entered.done():
                self._exit_error = error
            else:
                self._entered.set_exception(error)
