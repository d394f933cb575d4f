"""Admission control: per-process limits on concurrency and memory, enforced with 503."""

import asyncio
import logging
from collections.abc import Awaitable, Callable
from time import monotonic
from typing import Any

from msgspec.json import encode

from counterfoil.domain.errors import UnavailableError
from counterfoil.http.errors import FailureView, convert_exception
from counterfoil.http.metrics import count_request

MAX_REQUESTS = 512
MAX_STREAMS = 4096
SMALL_BODY_BYTES = 64 * 2**10
"""A body up to this size needs no `MemoryBudget`: `MAX_REQUESTS` bounds its memory."""
_RESERVED_PROBE_COUNT = 32
_PROBE_PATHS = ("/health", "/api/health", "/api/v1/health", "/metrics")
_WARNING_INTERVAL_S = 10

_BUSY_BODY = encode(
    FailureView(False, convert_exception(UnavailableError("the server is busy"))[1], None)
)
_BUSY_HEADERS = (
    (b"content-type", b"application/json"),
    (b"content-length", b"%d" % len(_BUSY_BODY)),
    (b"retry-after", b"1"),
    (b"cache-control", b"no-store"),
)

Send = Callable[[Any], Awaitable[None]]

log = logging.getLogger(__name__)


class Admission:
    """Wraps the application, so that a rejection costs far less than a request."""

    def __init__(self, app: Callable[[Any, Any, Send], Awaitable[None]]) -> None:
        self._app = app
        self._request_count = self._stream_count = 0
        self._last_warning_s = -float("inf")
        self.stalled_count = 0
        """Requests that are waiting for a slow client. They do not count towards the limit."""

    async def __call__(self, scope: dict[str, Any], receive: Any, send: Send) -> None:
        """Pass the request to the application, or respond 503 at the concurrency limit."""
        path = scope.get("path")
        if path is None:  # The lifespan.
            await self._app(scope, receive, send)
        elif path.endswith("/events/stream"):
            await self._serve_stream(scope, receive, send)
        elif (excess_count := self._request_count - self.stalled_count - MAX_REQUESTS) < 0 or (
            excess_count < _RESERVED_PROBE_COUNT and path.startswith(_PROBE_PATHS)
        ):
            self._request_count += 1
            try:
                await self._app(scope, receive, send)
            finally:
                self._request_count -= 1
        else:
            await self._reject_request(send)

    async def _serve_stream(self, scope: dict[str, Any], receive: Any, send: Send) -> None:
        """Serve an event stream, or respond 503 if `MAX_STREAMS` are open."""
        if self._stream_count >= MAX_STREAMS:
            return await self._reject_request(send)
        self._stream_count += 1
        try:
            await self._app(scope, receive, send)
        finally:
            self._stream_count -= 1

    async def _reject_request(self, send: Send) -> None:
        """Respond 503, and delay the end of the body by one second to slow down retries."""
        count_request("other", None, 503, 0)
        if monotonic() - self._last_warning_s >= _WARNING_INTERVAL_S:
            self._last_warning_s = monotonic()
            log.warning("this process is full, and is answering 503")
        await send({"type": "http.response.start", "status": 503, "headers": _BUSY_HEADERS})
        await send({"type": "http.response.body", "body": _BUSY_BODY, "more_body": True})
        # The connection's next request waits for this, as Retry-After asks. Immediate retries
        # would starve the requests that were admitted.
        await asyncio.sleep(1)
        await send({"type": "http.response.body"})


class MemoryBudget:
    """Limits the total size of the large request bodies of one type in a process."""

    def __init__(self, description: str, size_bytes: int) -> None:
        self._description = description
        self._free_bytes = size_bytes

    def take(self, size_bytes: int) -> None:
        """Reserve `size_bytes` until the current task ends, or raise `UnavailableError`."""
        if size_bytes <= SMALL_BODY_BYTES:
            return
        if size_bytes > self._free_bytes:
            raise UnavailableError(
                f"the server is busy with other large {self._description}: try again"
            )
        task = asyncio.current_task()
        assert task
        self._free_bytes -= size_bytes
        task.add_done_callback(lambda _: self._release_bytes(size_bytes))

    def _release_bytes(self, size_bytes: int) -> None:
        self._free_bytes += size_bytes
