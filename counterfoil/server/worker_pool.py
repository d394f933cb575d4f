"""Runs HTTP worker processes under gunicorn, which restarts, times out and reloads them."""

import logging
import os
import signal
import time
import traceback
from collections.abc import Callable
from contextlib import AbstractContextManager
from socket import socket
from types import FrameType
from typing import Any, NoReturn

from gunicorn.app.base import BaseApplication
from gunicorn.arbiter import Arbiter
from gunicorn.glogging import Logger
from gunicorn.workers.base import Worker
from setproctitle import setproctitle

from counterfoil.server.http_server import DRAIN_TIMEOUT_S, AppFactory, HttpServer

HEARTBEAT_TIMEOUT_S = 60
"""A worker whose event loop is blocked for this long logs its stack and is replaced."""
_GRACEFUL_TIMEOUT_S = DRAIN_TIMEOUT_S + 3
_FAILURE_BACKOFF_S = 1
_WORKER_SIGNALS = (signal.SIGTERM, signal.SIGHUP)

type WorkerContext = Callable[[], AbstractContextManager[AppFactory]]
"""Entered in each worker after the fork, and exited once that worker has drained."""

log = logging.getLogger(__name__)


def run_worker_pool(name: str, listener: socket, worker_count: int, context: WorkerContext) -> None:
    """Become the gunicorn master of `worker_count` processes titled `counterfoil {name}`."""
    options = {
        "bind": f"fd://{listener.detach()}",
        "workers": worker_count,
        "worker_class": _Worker,
        "logger_class": _Logger,
        "proc_name": "counterfoil",
        "timeout": HEARTBEAT_TIMEOUT_S,
        "graceful_timeout": _GRACEFUL_TIMEOUT_S,
        "control_socket_disable": True,
    }
    _Arbiter(_Application(name, context, options)).run()


class _Application(BaseApplication):
    def __init__(self, name: str, context: WorkerContext, options: dict[str, Any]) -> None:
        self.name, self._context, self._options = name, context, options
        super().__init__()

    def load_config(self) -> None:
        for option, value in self._options.items():
            self.cfg.set(option, value)

    def load(self) -> WorkerContext:
        return self._context


class _Logger(Logger):
    def setup(self, cfg: Any) -> None:
        """Send gunicorn's warnings and errors to the root logger, which writes JSON."""
        self.error_log.propagate = True
        self.error_log.setLevel(max(logging.WARNING, logging.getLogger().level))


class _Arbiter(Arbiter):
    def handle_hup(self) -> None:
        """Tell the workers that the SIGTERM which follows is for a reload."""
        for worker in self.WORKERS.values():
            worker.is_replaced = True
        self.kill_workers(signal.SIGHUP)
        super().handle_hup()

    def manage_workers(self) -> None:
        """Do not count a replaced worker that is still draining towards `num_workers`."""
        super().manage_workers()
        active_count = sum(not worker.is_replaced for worker in self.WORKERS.values())
        for _ in range(self.num_workers - active_count):
            self.spawn_worker()

    def spawn_worker(self) -> Any:
        """Block signals until the worker has its own handlers: the master's would drop them."""
        signal.pthread_sigmask(signal.SIG_BLOCK, _WORKER_SIGNALS)
        try:
            return super().spawn_worker()
        finally:
            signal.pthread_sigmask(signal.SIG_UNBLOCK, _WORKER_SIGNALS)


class _Worker(Worker):
    is_replaced = False

    def run(self) -> None:
        """Serve HTTP until stopped. On a failure, log it and exit with status 1 after a delay."""
        setproctitle(f"counterfoil {self.app.name}")
        try:
            with self.wsgi() as create_app:
                self._serve(HttpServer(create_app, self.notify))
        except Exception, SystemExit:
            # Exit with 1: uvicorn's status for a failed startup would halt the other workers too.
            log.exception("%s worker failed", self.app.name)
            time.sleep(_FAILURE_BACKOFF_S)
            raise SystemExit(1) from None

    def _serve(self, server: HttpServer) -> None:
        """Install the SIGHUP and SIGTERM handlers, unblock signals, and run `server`."""
        signal.signal(signal.SIGHUP, lambda *_: server.prepare_for_reload())
        signal.signal(signal.SIGTERM, server.handle_exit)
        signal.pthread_sigmask(signal.SIG_UNBLOCK, _WORKER_SIGNALS)
        server.run([listener.sock for listener in self.sockets])

    def handle_abort(self, sig: int, frame: FrameType | None) -> NoReturn:
        """Exit at once: the request that blocks the event loop would catch `SystemExit`."""
        stack = "".join(traceback.format_stack(frame))
        log.critical("event loop blocked for %d s at:\n%s", self.cfg.timeout, stack)
        os._exit(1)
