import shutil
import sys
from pathlib import Path
from urllib.parse import quote

from psycopg import pq

from counterfoil.infra import durable
from counterfoil.infra.embedded import accounts
from counterfoil.infra.embedded.server import Server

DATABASE = ROLE = "counterfoil"
PORT = 5432  # Only names the socket.

# Written once to postgresql.conf, where an operator can change them.
DEFAULT_SETTINGS = {
    "shared_buffers": "512MB",
    "max_wal_size": "4GB",
    "max_connections": "200",
    "jit": "off",
    "log_checkpoints": "off",
}
# Passed at every start, so that no configuration file can override them.
FORCED_SETTINGS = {
    "fsync": "on",
    "synchronous_commit": "on",
    "listen_addresses": "",
    "unix_socket_directories": ".",
    "port": str(PORT),
}


class Postgres(Server):
    name = program = "postgres"

    @property
    def url(self) -> str:
        return f"postgresql://{ROLE}@/{DATABASE}?host={quote(bytes(self.socket_dir))}&port={PORT}"

    def is_responding(self) -> bool:
        return pq.PGconn.ping(f"{self.url}&connect_timeout=5".encode()) == pq.Ping.OK

    def build_arguments(self) -> list[str]:
        # Every backend shows the cluster's name in its command line.
        settings = {**FORCED_SETTINGS, "cluster_name": self.tag}
        return [
            "-D",
            _get_cwd_path(self.data_directory),
            *(f"--{name}={value}" for name, value in settings.items()),
        ]

    def prepare_data_directory(self, lock_fd: int) -> None:
        """Create the cluster if it is absent, and delete stale pid and socket lock files."""
        if not self.data_directory.exists():
            self._create_cluster(lock_fd)
        # Postgres would mistake a zombie, or a process with a reused pid, for a running server.
        for stale_name in ("postmaster.pid", f".s.PGSQL.{PORT}.lock"):
            (self.data_directory / stale_name).unlink(missing_ok=True)

    def _create_cluster(self, lock_fd: int) -> None:
        """Create the cluster in a temporary directory, then rename it to `data` atomically."""
        temporary_directory = self.server_directory / "draft"
        shutil.rmtree(temporary_directory, ignore_errors=True)
        temporary_directory.mkdir(mode=0o700)
        uid = accounts.get_initdb_uid()
        accounts.chown_tree(temporary_directory, uid)

        def run_program(program: str, *arguments: str, script: str = "") -> None:
            child = self.spawn_program(
                program, arguments, cwd=temporary_directory, uid=uid, lock=lock_fd
            )
            child.communicate(script.encode())
            if child.returncode != 0:
                raise self.make_error("could not create its database")

        directory_arguments = ("-D", _get_cwd_path(temporary_directory))
        run_program(
            "initdb",
            *directory_arguments,
            *(f"--username={ROLE}", "--auth-local=trust", "--auth-host=reject"),
            *("--encoding=UTF8", "--locale=C", "--no-instructions"),
            *(f"--set={name}={value}" for name, value in DEFAULT_SETTINGS.items()),
        )
        run_program(
            "postgres",
            *("--single", *directory_arguments, "--exit_on_error=on", "template1"),
            script=f"CREATE DATABASE {DATABASE}\n",
        )
        temporary_directory.rename(self.data_directory)
        # If a power failure lost the rename, the next start would delete the ledger as temporary.
        durable.fsync_paths(self.server_directory, self.server_directory.parent)


def _get_cwd_path(directory: Path) -> str:
    """Return an absolute path to the server's cwd, usable even if its parents are inaccessible."""
    return "/proc/self/cwd" if accounts.is_root() and sys.platform == "linux" else str(directory)
