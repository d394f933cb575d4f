"""Two servers that share one Postgres and one Valkey. Only processes started here are signalled."""

import socket
import subprocess
import sys
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path
from secrets import token_urlsafe
from tempfile import TemporaryDirectory

import psutil
from psycopg.conninfo import conninfo_to_dict, make_conninfo

from counterfoil.features.custody.infra.keepers import KeyFile
from counterfoil.infra import embedded
from tests.faults.proxy import Proxy
from tests.support.harness import COUNTERFOIL, LedgerServer, wait_until

TOKEN = "USDC.ETHEREUM"
_ROOT = Path(__file__).parents[2]
_CHAINS = """
[[chains]]
name = "ethereum"
rpc = ["http://127.0.0.1:%d"]
[[chains.tokens]]
symbol = "USDC"
contract = "0x2222222222222222222222222222222222222222"
decimals = 2
"""


@dataclass
class FaultEnvironment:
    directory: Path
    stores: embedded.Servers
    proxy: Proxy
    ledgers: list[LedgerServer]

    def list_store_processes(self, name):
        """Return every process of the store `name`: "postgres" or "valkey"."""
        leader = psutil.Process(int((self.directory / "stores" / name / "pid").read_text()))
        return [leader, *leader.children(recursive=True)]

    def get_server_index(self, process):
        """Return the index of the server that owns `process`. Raise ValueError if none does."""
        servers = [ledger.process.pid for ledger in self.ledgers]
        (owner,) = {parent.pid for parent in process.parents()}.intersection(servers)
        return servers.index(owner)


def find_descendant(parent, title):
    """Return the live descendant of `parent` whose command line contains `title`, or None."""
    for process in psutil.Process(parent.pid).children(recursive=True):
        with suppress(psutil.NoSuchProcess):
            if title in " ".join(process.cmdline()):
                return process
    return None


def kill_processes(processes):
    for process in processes:
        with suppress(psutil.NoSuchProcess):
            process.kill()


def have_exited(processes):
    """Return whether all of `processes` have exited. A zombie counts as exited."""
    for process in processes:
        with suppress(psutil.NoSuchProcess):
            if process.is_running() and process.status() != psutil.STATUS_ZOMBIE:
                return False
    return True


@contextmanager
def run_fault_environment(directory, *, plantable=False):
    """Yield a `FaultEnvironment`. If `plantable`, server 2 has a bug that can be enabled."""
    with ExitStack() as stack:
        stores = stack.enter_context(embedded.run_servers(directory / "stores"))
        socket_directory = stack.enter_context(
            TemporaryDirectory()
        )  # A socket's path must be short.
        connection_params = conninfo_to_dict(stores.database_url)
        proxy = Proxy(
            Path(socket_directory),
            Path(connection_params["host"], f".s.PGSQL.{connection_params['port']}"),
        )
        stack.callback(proxy.close)
        unused_rpc_socket = stack.enter_context(socket.socket())
        unused_rpc_socket.bind(
            ("127.0.0.1", 0)
        )  # Reserve the port without listening, so that connections are refused.
        KeyFile(directory / "custody-key").create()
        shared_settings = {
            "COUNTERFOIL_CHAINS": _CHAINS % unused_rpc_socket.getsockname()[1],
            "COUNTERFOIL_CUSTODY_KEY_FILE": str(directory / "custody-key"),
            "DATABASE_URL": stores.database_url,
            "REDIS_URL": stores.redis_url,
            "COUNTERFOIL_SECRET": token_urlsafe(32),
            "COUNTERFOIL_LOG_LEVEL": "warning",
            "PYTHONPATH": str(_ROOT),
        }
        ledgers = [
            LedgerServer(directory / name, **shared_settings) for name in ("first", "second")
        ]
        (directory / "files").mkdir()
        for ledger in ledgers:
            (ledger.folder / "data").mkdir()
            (ledger.folder / "data/files").symlink_to(directory / "files")
        second_program = (
            [sys.executable, "-m", "tests.faults.planted"] if plantable else [COUNTERFOIL]
        )
        stack.callback(_stop_servers, ledgers)
        for ledger, program in zip(ledgers, ([COUNTERFOIL], second_program), strict=True):
            with ledger.log_path.open("ab") as log:
                ledger.process = subprocess.Popen(
                    [*program, "serve", "--demo", "--workers", "1"],
                    env=ledger.env
                    | {
                        "DATABASE_URL": make_conninfo(
                            **connection_params | {"host": socket_directory}
                        )
                    },
                    cwd=ledger.folder,
                    stdout=log,
                    stderr=log,
                    start_new_session=True,  # The final check needs the servers after Ctrl-C.
                )
        for ledger in ledgers:
            wait_until(ledger.is_ready)
        yield FaultEnvironment(directory, stores, proxy, ledgers)


def _stop_servers(ledgers):
    started = [ledger.process for ledger in ledgers if ledger.process]
    for process in started:
        process.terminate()
    for process in started:
        process.wait()
