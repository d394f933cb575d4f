"""Shares a data directory's servers: the first client starts them, and the last stops them."""

import fcntl
import logging
import os
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path

from counterfoil.infra.embedded import locks, shortcut
from counterfoil.infra.embedded.errors import EmbeddedError, translate_os_errors
from counterfoil.infra.embedded.postgres import Postgres
from counterfoil.infra.embedded.valkey import Valkey

log = logging.getLogger(__name__)

LIFECYCLE_LOCK_NAME = "gate.lock"  # Held by the one process that is starting or stopping a server.
CLIENTS_LOCK_NAME = "users.lock"  # Shared by every process inside `run_servers`.


class Servers:
    """The requested servers. The URL of a server that was not requested is None."""

    def __init__(self, data_dir: Path, *, postgres: bool, valkey: bool) -> None:
        self._data_dir = data_dir
        self._link = shortcut.acquire_short_path(data_dir)
        database, cache = Postgres(data_dir, self._link), Valkey(data_dir, self._link)
        self._all_servers = (cache, database)
        self._requested_servers = [
            server
            for server, is_requested in ((database, postgres), (cache, valkey))
            if is_requested
        ]
        self.database_url: str | None = database.url if postgres else None
        self.redis_url: str | None = cache.url if valkey else None

    def restart_dead_servers(self) -> None:
        """Restart any server that has exited. If none has, this only reads a few small files."""
        with translate_os_errors(f"cannot restart the servers in {self._data_dir}"):
            if not shortcut.ensure_link(self._link, self._data_dir):
                raise EmbeddedError(f"{self._link} no longer links to {self._data_dir}")
            for server in self._requested_servers:
                if server.find_main_process() is None and not server.is_responding():
                    log.warning("the embedded %s has died; restarting it", server.name)
                    with locks.lock_exclusive(self._data_dir / LIFECYCLE_LOCK_NAME):
                        server.start()

    def is_valkey_frozen(self) -> bool:
        """Return True if the embedded Valkey has a process, but does not respond."""
        valkey = Valkey(self._data_dir, self._link)
        return valkey.find_main_process() is not None and not valkey.is_responding()

    def _start_servers(self) -> None:
        for server in self._requested_servers:
            server.start()

    def _detach_client(self, clients_lock_fd: int) -> None:
        """Release this client's shared lock, and stop the servers if no other client holds it."""
        with (
            translate_os_errors(f"cannot stop the servers in {self._data_dir}"),
            locks.lock_exclusive(self._data_dir / LIFECYCLE_LOCK_NAME),
        ):
            if locks.try_lock_exclusive(clients_lock_fd):
                for server in self._all_servers:  # Including any that another client requested.
                    server.stop()
                shortcut.remove_link(self._link, self._data_dir)
            fcntl.flock(
                clients_lock_fd, fcntl.LOCK_UN
            )  # Under the lifecycle lock, to avoid a race.


@contextmanager
def run_servers(data_dir: Path, *, postgres: bool = True, valkey: bool = True) -> Iterator[Servers]:
    """Run the servers of `data_dir` during the block, starting or recovering them if necessary."""
    with ExitStack() as stack:
        with translate_os_errors(f"cannot run the servers in {data_dir}"):
            data_dir = _ensure_owned_directory(data_dir)
            clients_lock_fd = stack.enter_context(
                locks.open_lock_file(data_dir / CLIENTS_LOCK_NAME)
            )
            with locks.lock_exclusive(data_dir / LIFECYCLE_LOCK_NAME):
                fcntl.flock(clients_lock_fd, fcntl.LOCK_SH)
                servers = Servers(data_dir, postgres=postgres, valkey=valkey)
                stack.callback(servers._detach_client, clients_lock_fd)
                servers._start_servers()
        yield servers


def _ensure_owned_directory(path: Path) -> Path:
    """Create and resolve `path`. Raise `EmbeddedError` if another user owns it."""
    path.mkdir(mode=0o700, parents=True, exist_ok=True)
    if path.stat().st_uid != os.geteuid():
        raise EmbeddedError(
            f"{path} belongs to another user: run as that user, or choose a new data directory"
        )
    return path.resolve()
