"""Serves an ASGI application with uvicorn, on a socket that other processes share."""

import asyncio
import logging
import resource
import socket
from collections.abc import Callable

import uvicorn

from counterfoil.http.admission import Admission
from counterfoil.server.connections import SWEEP_INTERVAL_S, Connection

MAX_CONNECTIONS = 10_000
DRAIN_TIMEOUT_S = 15
RELOAD_DRAIN_TIMEOUT_S = 3600
RELOAD_OVERLAP_S = 2
_RESERVED_FILE_COUNT = 256
_LISTENER_COUNT = 8
"""uvloop accepts one connection per socket per loop iteration, which is too few under load."""

type AppFactory = Callable[[Callable[[], bool]], Admission]
"""Takes `is_stopping`. ASGI itself reports a shutdown only after every response has ended."""


class HttpServer(uvicorn.Server):
    def __init__(self, create_app: AppFactory, send_heartbeat: Callable[[], None]) -> None:
        """`send_heartbeat` is called from the event loop every `SWEEP_INTERVAL_S`."""
        self._app = create_app(lambda: self.should_exit)
        self._send_heartbeat = send_heartbeat
        file_limit = raise_open_file_limit(MAX_CONNECTIONS + _RESERVED_FILE_COUNT)
        Connection.max_connections = file_limit - _RESERVED_FILE_COUNT
        config = uvicorn.Config(
            self._app,
            loop="uvloop",
            http=Connection,
            ws="none",
            lifespan="on",
            log_config=None,
            log_level=logging.ERROR,  # It warns about malformed requests, which anyone can send.
            access_log=False,
            proxy_headers=False,
            server_header=False,
            timeout_graceful_shutdown=DRAIN_TIMEOUT_S,
        )
        super().__init__(config)

    def prepare_for_reload(self) -> None:
        """Make the coming shutdown hand over to a replacement process.

        Serve with `Connection: close` for `RELOAD_OVERLAP_S`, so that active clients reconnect
        instead of racing with a close, and let long requests finish.
        """
        self.config.timeout_lame_duck = RELOAD_OVERLAP_S
        self.config.timeout_graceful_shutdown = RELOAD_DRAIN_TIMEOUT_S

    async def startup(self, sockets: list[socket.socket] | None = None) -> None:
        """Listen on duplicates of `sockets`, and start the periodic connection sweep."""
        duplicates = [copy for listener in sockets or () for copy in duplicate_listener(listener)]
        await super().startup(duplicates)
        self._sweep_connections()

    def _sweep_connections(self) -> None:
        """Send a heartbeat, enforce timeouts, update `stalled_count`, and reschedule itself."""
        asyncio.get_running_loop().call_later(SWEEP_INTERVAL_S, self._sweep_connections)
        self._send_heartbeat()
        self._app.stalled_count = sum(
            isinstance(connection, Connection) and connection.enforce_timeouts()
            for connection in list(self.server_state.connections)
        )


def duplicate_listener(listener: socket.socket) -> list[socket.socket]:
    """Duplicating a blocking socket would make `accept` block in every process that shares it."""
    listener.setblocking(False)
    return [listener.dup() for _ in range(_LISTENER_COUNT)]


def raise_open_file_limit(requested_limit: int) -> int:
    """Raise the soft limit to `requested_limit`, capped by the hard limit. Return that value."""
    soft_limit, hard_limit = resource.getrlimit(resource.RLIMIT_NOFILE)
    is_unlimited = hard_limit == resource.RLIM_INFINITY
    file_limit = requested_limit if is_unlimited else min(requested_limit, hard_limit)
    if 0 <= soft_limit < file_limit:
        resource.setrlimit(resource.RLIMIT_NOFILE, (file_limit, hard_limit))
    return file_limit
