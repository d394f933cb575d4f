"""Keeps the child processes of `serve` running, and ensures that none outlives it."""

import logging
import os
import queue
import signal
import time
from collections.abc import Callable, Mapping, Sequence
from contextlib import ExitStack, suppress
from dataclasses import dataclass
from typing import NoReturn

import psutil
from setproctitle import getproctitle, setproctitle

log = logging.getLogger(__name__)

TICK_INTERVAL_S = 0.5
STOP_TIMEOUT_S = 20
MAX_BACKOFF_S = 2  # Service must resume within seconds, however often a child has crashed.
BACKOFF_RESET_S = 30  # A child that ran for this long is not in a crash loop.
FATAL_STATUS = os.EX_CONFIG
"""A child that exits with this status is not restarted: the supervisor stops and exits 1."""
_HANDLED_SIGNALS = (signal.SIGTERM, signal.SIGINT, signal.SIGHUP)

getproctitle()  # It can locate the title's memory only before the environment is modified.


def supervise_children(
    targets: Mapping[str, Callable[[], object]],
    *,
    reload_name: str,
    keep_fds: Sequence[int],
    on_tick: Callable[[], None],
) -> None:
    """Run each of `targets` in its own process until SIGTERM or SIGINT, then stop them in order.

    SIGHUP is forwarded to the child named `reload_name`, if there is one.
    Children are forked, so they start quickly, and run this code even if it is upgraded on disk.
    Call this from the main thread, with no other thread that could hold a lock.
    """
    children = {name: _Child(name, target, keep_fds) for name, target in targets.items()}
    signals: queue.SimpleQueue[int] = queue.SimpleQueue()  # Unlike an Event, safe in a handler.
    with ExitStack() as stack:
        for signal_number in _HANDLED_SIGNALS:
            previous = signal.signal(signal_number, lambda received, _: signals.put(received))
            stack.callback(signal.signal, signal_number, previous)
        for child in reversed(children.values()):
            stack.callback(child.stop_process)
        while True:
            for child in children.values():
                child.ensure_running()
            try:
                on_tick()
            except Exception:
                log.exception("the supervisor's periodic check failed")
            try:
                received_signal = signal.Signals(signals.get(timeout=TICK_INTERVAL_S))
            except queue.Empty:
                continue
            if received_signal is not signal.SIGHUP:
                log.info("stopping on %s", received_signal.name)
                return
            if reload_name in children:
                log.info("reloading on SIGHUP")
                children[reload_name].send_signal(signal.SIGHUP)


@dataclass
class _Child:
    name: str
    target: Callable[[], object]
    keep_fds: Sequence[int]
    process: psutil.Process | None = None
    pipe_write_fd: int = -1
    start_at: float = 0
    backoff_s: float = 0

    def ensure_running(self) -> None:
        """Start or restart the process, with backoff. Raise `SystemExit` on `FATAL_STATUS`."""
        now = time.monotonic()
        if self.process is not None and (status := self._wait_for_exit(0)) is not None:
            self._kill_group(self.process)
            if status == FATAL_STATUS:
                raise SystemExit(1)
            if now - self.start_at >= BACKOFF_RESET_S:
                self.backoff_s = 0
            log.error(
                "%s exited with status %d; restarting it in %g s", self.name, status, self.backoff_s
            )
            self._schedule_restart(now)
        if self.process is None and now >= self.start_at:
            try:
                self._fork_process()
            except OSError as error:
                log.error("%s could not be started: %s", self.name, error)
                self._schedule_restart(now)

    def send_signal(self, signal_number: int) -> None:
        if self.process is not None:
            self.process.send_signal(signal_number)

    def stop_process(self) -> None:
        """Send SIGTERM, wait up to `STOP_TIMEOUT_S`, and then kill the process group."""
        if self.process is None:
            return
        self.process.terminate()
        if self._wait_for_exit(STOP_TIMEOUT_S) is None:
            log.warning("%s did not stop within %g s; killing it", self.name, STOP_TIMEOUT_S)
        self._kill_group(self.process)

    def _fork_process(self) -> None:
        pipe_read_fd, self.pipe_write_fd = os.pipe()
        signal.pthread_sigmask(signal.SIG_BLOCK, _HANDLED_SIGNALS)  # Until the child resets them.
        try:
            if (pid := os.fork()) == 0:
                self._run_target(pipe_read_fd)
            self.process = psutil.Process(pid)
        finally:
            signal.pthread_sigmask(signal.SIG_UNBLOCK, _HANDLED_SIGNALS)
            os.close(pipe_read_fd)

    def _run_target(self, pipe_read_fd: int) -> NoReturn:
        """Never return into the supervisor's stack, whose cleanup stops the embedded servers."""
        status = 1
        try:
            _detach_process(pipe_read_fd, self.keep_fds)
            setproctitle(f"counterfoil {self.name}")
            self.target()
        except SystemExit as system_exit:
            status = system_exit.code if isinstance(system_exit.code, int) else 0
        except BaseException:
            log.exception("%s has died", self.name)
        finally:
            os._exit(status)

    def _wait_for_exit(self, timeout_s: float) -> int | None:
        """Return the exit status, or None if the process still runs after `timeout_s`."""
        assert self.process
        try:
            return self.process.wait(timeout_s)
        except psutil.TimeoutExpired:
            return None

    def _schedule_restart(self, now: float) -> None:
        """Set `start_at` to `backoff_s` after `now`, and double the backoff up to its limit."""
        self.start_at = now + self.backoff_s
        self.backoff_s = min(max(2 * self.backoff_s, TICK_INTERVAL_S), MAX_BACKOFF_S)

    def _kill_group(self, process: psutil.Process) -> None:
        """Send SIGKILL to the group of `process`, reap it, and close its pipe."""
        with suppress(ProcessLookupError, PermissionError):  # macOS refuses a group of zombies.
            os.killpg(process.pid, signal.SIGKILL)
        process.wait()
        os.close(self.pipe_write_fd)
        self.process = None


def _detach_process(pipe_read_fd: int, keep_fds: Sequence[int]) -> None:
    """Drop the supervisor's files and handlers, and have this process group killed when it exits.

    Only the supervisor holds the pipe's write end, so `pipe_read_fd` reaches EOF when it exits.
    The reader is a process, because a thread would make later forks unsafe.
    """
    os.setsid()
    os.dup2(pipe_read_fd, 0)
    # Descriptors are replaced, not closed: an inherited object may still close its number.
    null_fd = os.open(os.devnull, os.O_RDONLY)
    for descriptor in {*map(int, os.listdir("/dev/fd"))} - {0, 1, 2, null_fd, *keep_fds}:  # noqa: PTH208
        os.dup2(null_fd, descriptor, inheritable=False)
    script = "trap '' HUP INT TERM; read -r line; kill -s KILL 0"
    os.posix_spawn("/bin/sh", ["sh", "-c", script], {})
    for signal_number in _HANDLED_SIGNALS:
        signal.signal(signal_number, signal.SIG_DFL)
    signal.pthread_sigmask(signal.SIG_UNBLOCK, _HANDLED_SIGNALS)
