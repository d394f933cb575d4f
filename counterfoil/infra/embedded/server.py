"""Starts, finds and stops a server that may outlive the process that started it.

A pid may be reused or belong to a zombie. So a server's processes have a tag in their command
lines, and all inherit one lock: while it is held, no second server starts.
"""

import os
import signal
import subprocess
import threading
import time
from abc import ABC, abstractmethod
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path

import psutil

from counterfoil.infra.embedded import accounts, locks
from counterfoil.infra.embedded.errors import EmbeddedError
from counterfoil.infra.embedded.programs import ensure_bin_directory

START_TIMEOUT_S = 600  # Replaying a full write-ahead log after a crash can take minutes.
STOP_TIMEOUT_S = 120
KILL_TIMEOUT_S = 30


class Server(ABC):
    """Callers of `start` and `stop` must hold the data directory's lifecycle lock."""

    name: str
    program: str

    def __init__(self, data_dir: Path, short_path: Path) -> None:
        self.server_directory = data_dir / self.name
        self.data_directory = self.server_directory / "data"
        self.socket_dir = short_path / self.name / "data"
        stat_result = data_dir.stat()  # Unlike a path, it follows a move and differs in a copy.
        self.tag = f"counterfoil-{stat_result.st_dev:x}-{stat_result.st_ino:x}-{self.name}"

    @abstractmethod
    def prepare_data_directory(self, lock_fd: int) -> None:
        """Prepare `data_directory` for startup. No process of this server is running."""

    @abstractmethod
    def build_arguments(self) -> list[str]:
        """Return the program's arguments, which must include `tag`."""

    @abstractmethod
    def is_responding(self) -> bool: ...

    def start(self) -> None:
        """Start the server unless it is running, and wait until it responds."""
        child = None
        for _ in _poll_until_timeout(START_TIMEOUT_S):
            if self.is_responding():
                return
            if child is None and self.find_main_process() is None:
                child = self._launch_server()
            elif child is not None and child.poll() is not None:
                raise self.make_error("could not start")
        raise self.make_error(f"did not respond within {START_TIMEOUT_S} s")

    def stop(self) -> None:
        """Send SIGINT, wait up to `STOP_TIMEOUT_S`, then kill any remaining processes."""
        if not self.server_directory.exists():
            return
        if main_process := self.find_main_process():
            with suppress(psutil.NoSuchProcess):
                main_process.send_signal(
                    signal.SIGINT
                )  # On SIGTERM, Postgres waits for its clients.
            for _ in _poll_until_timeout(STOP_TIMEOUT_S):
                if not self._is_server_process(main_process):
                    break
        with self._kill_and_lock():
            (self.server_directory / "pid").unlink(missing_ok=True)

    def find_main_process(self) -> psutil.Process | None:
        """Return the server's main process, or None if it is not running."""
        try:
            process = psutil.Process(int((self.server_directory / "pid").read_text()))
        except FileNotFoundError, ValueError, psutil.Error:
            return None
        return process if self._is_server_process(process) else None

    def spawn_program(
        self, program: str, arguments: Sequence[str], *, cwd: Path, uid: int, lock: int
    ) -> subprocess.Popen[bytes]:
        """Start `program` in a new session that inherits `lock`, as `uid` if running as root."""
        is_root = accounts.is_root()
        with (self.server_directory / "log").open("ab") as output:
            return subprocess.Popen(
                [ensure_bin_directory() / program, *arguments],
                cwd=cwd,  # Entered before privileges drop, so its parents can stay private.
                env={"PATH": os.defpath, "LC_ALL": "C", "TZ": "UTC"},
                stdin=subprocess.PIPE,
                stdout=output,
                stderr=output,
                pass_fds=[lock],
                start_new_session=True,
                umask=0o077,
                user=uid if is_root else None,
                group=accounts.UNPRIVILEGED_ID if is_root else None,
                extra_groups=[] if is_root else None,
            )

    def make_error(self, description: str) -> EmbeddedError:
        """Return an error with `description` and the last lines of the server's log."""
        path = self.server_directory / "log"
        log_tail = "\n".join(path.read_text(errors="replace").splitlines()[-8:])
        return EmbeddedError(f"the embedded {self.name} {description}. {path} ends:\n{log_tail}")

    def _launch_server(self) -> subprocess.Popen[bytes]:
        """Kill stale processes, prepare the data directory, spawn the server and save its pid."""
        self.server_directory.mkdir(mode=0o700, exist_ok=True)
        with self._kill_and_lock() as lock:
            self.prepare_data_directory(lock)
            uid = accounts.get_server_uid()
            accounts.chown_tree(self.data_directory, uid)
            child = self.spawn_program(
                self.program, self.build_arguments(), cwd=self.data_directory, uid=uid, lock=lock
            )
        (self.server_directory / "pid").write_text(str(child.pid))
        threading.Thread(target=child.communicate, daemon=True).start()  # Leaves no zombie.
        return child

    @contextmanager
    def _kill_and_lock(self) -> Iterator[int]:
        """Kill the server's remaining processes, then acquire its lock and yield the descriptor."""
        with locks.open_lock_file(self.server_directory / "lock") as lock:
            for _ in _poll_until_timeout(KILL_TIMEOUT_S):
                if locks.try_lock_exclusive(lock):
                    yield lock
                    return
                psutil.process_iter.cache_clear()  # A cached process may have lost its pid.
                for process in filter(self._is_server_process, psutil.process_iter()):
                    with suppress(psutil.NoSuchProcess):
                        process.kill()
        raise EmbeddedError(
            f"{self.server_directory} is in use by a process that cannot be stopped from here"
        )

    def _is_server_process(self, process: psutil.Process) -> bool:
        try:
            return (
                process.name().startswith(self.program)
                and process.uids().real == accounts.get_server_uid()
                and self.tag in " ".join(process.cmdline())
            )
        except psutil.Error:
            return False


def _poll_until_timeout(timeout_s: float) -> Iterator[None]:
    """Yield repeatedly, with exponential backoff, until `timeout_s` has elapsed."""
    deadline = time.monotonic() + timeout_s
    delay_s = 0.005
    while time.monotonic() < deadline:
        yield
        time.sleep(delay_s)
        delay_s = min(delay_s * 1.2, 0.25)
