"""Per-connection timeouts and size limits, which uvicorn has no settings for.

Timeouts are checked in one periodic sweep over all connections, so a request needs no timer.
"""

from asyncio import Transport
from typing import Any

from counterfoil.server.protocol import HttpProtocol

MAX_HEAD_BYTES = 64 * 2**10
MAX_PIPELINED = 64
READ_TIMEOUT_S = 10
"""For a request's headers, and for a body that arrives slower than `MIN_BYTES_PER_S`."""
MIN_BYTES_PER_S = 8 * 2**10
WRITE_TIMEOUT_S = 60
IDLE_TIMEOUT_S = 75
"""Longer than the 60 s for which load balancers reuse a connection."""
SWEEP_INTERVAL_S = 0.5
_CHUNK_BYTES = 8 * 2**10


class Connection(HttpProtocol):
    max_connections: int

    def __init__(self, *args: Any, **kwargs: Any) -> None:
        super().__init__(*args, **kwargs)
        self._in_head = False
        self._new_bytes = self._unsent_bytes = 0
        self._head_bytes = 0
        """Bytes received since the last complete head or body chunk, which includes trailers."""
        self._read_wait_s = self._write_wait_s = 0.0

    def connection_made(self, transport: Transport) -> None:  # type: ignore[override]
        """Expose a disconnect check to the application. Respond 503 over `max_connections`."""
        super().connection_made(transport)
        self.app_state = {"client_gone": transport.is_closing}
        if len(self.connections) > self.max_connections:
            self._reject_request(503, "the server has too many connections", "Retry-After: 1\r\n")

    def data_received(self, data: bytes | memoryview) -> None:
        """Parse `data` in chunks, so that one large read cannot exceed a limit by much."""
        if self._is_discarding_input:
            return
        self._new_bytes += len(data)
        for start in range(0, len(data), _CHUNK_BYTES):
            chunk = data[start : start + _CHUNK_BYTES]
            self._head_bytes += len(chunk)
            self._parse_data(chunk)
            if self._head_bytes >= MAX_HEAD_BYTES:
                self._reject_request(431, f"the headers are over {MAX_HEAD_BYTES // 2**10} KiB")
            if len(self.pipeline) > MAX_PIPELINED:
                self.transport.abort()
            if self.transport.is_closing():
                return

    def on_message_begin(self) -> None:
        """Also reset the read timeout, which now applies to the request head."""
        HttpProtocol.on_message_begin(self)
        self._in_head, self._read_wait_s = True, 0

    def on_headers_complete(self) -> None:
        """Also reset the read timeout and the head size counter."""
        self._in_head, self._head_bytes, self._read_wait_s = False, 0, 0
        HttpProtocol.on_headers_complete(self)

    def on_body(self, body: bytes) -> None:
        """Also reset the head size counter."""
        self._head_bytes = 0
        HttpProtocol.on_body(self, body)

    def on_response_complete(self) -> None:
        """Like the base method, but start no keep-alive timer: the sweep closes idle sockets."""
        if self.pipeline:
            HttpProtocol.on_response_complete(self)
        elif self.flow.read_paused and not self.transport.is_closing():
            self.flow.resume_reading()

    def shutdown(self) -> None:
        """Allow one second for the headers of a first or partly received request."""
        if self.cycle is None or self._in_head:
            self.deadline, self._read_wait_s = 0, READ_TIMEOUT_S - 1
        else:
            super().shutdown()

    def enforce_timeouts(self) -> bool:
        """Close the connection on a timeout. Return whether a request is waiting for its body."""
        self._enforce_write_timeout()
        request, new_bytes, self._new_bytes = self.cycle, self._new_bytes, 0
        is_in_progress = request is not None and not request.response_complete
        if is_in_progress:
            if not request.more_body or self.flow.read_paused or request.waiting_for_100_continue:
                return False  # The client is waiting for the server.
            self._read_wait_s = max(self._read_wait_s - new_bytes / MIN_BYTES_PER_S, 0)
        self._read_wait_s += SWEEP_INTERVAL_S
        if is_in_progress or self._in_head or request is None:
            if self._read_wait_s > READ_TIMEOUT_S:
                self._reject_request(408, "the request was sent too slowly")
        elif self._read_wait_s > IDLE_TIMEOUT_S:
            self.transport.close()
        return is_in_progress

    def _enforce_write_timeout(self) -> None:
        """Abort the connection if its write buffer has not shrunk for `WRITE_TIMEOUT_S`."""
        previous_bytes, self._unsent_bytes = (
            self._unsent_bytes,
            self.transport.get_write_buffer_size(),
        )
        self._write_wait_s = (
            self._write_wait_s + SWEEP_INTERVAL_S if 0 < previous_bytes <= self._unsent_bytes else 0
        )
        if self._write_wait_s > WRITE_TIMEOUT_S:
            self.transport.abort()
