"""Tests against a real PgBouncer, which must be installed. `make pooling` runs them."""

import os
import shutil
import subprocess
from contextlib import contextmanager

import pytest
from psycopg import pq
from psycopg.conninfo import conninfo_to_dict

from counterfoil.infra.embedded import accounts
from tests.support.cluster import get_socket_directory
from tests.support.harness import LedgerServer, find_free_port, wait_until
from tests.support.load import run_deposit_load


@contextmanager
def run_pgbouncer(database_url, directory, *options):
    """Run PgBouncer in front of `database_url` with config lines `options`. Yield its URL."""
    executable = shutil.which("pgbouncer", path=f"{os.environ['PATH']}:/usr/sbin")
    assert executable, "install PgBouncer"
    port, name = find_free_port(), conninfo_to_dict(database_url)["dbname"]
    lines = [
        "[databases]",
        f"ledger = host={get_socket_directory(database_url)} port=5432"
        f" user=counterfoil dbname={name}",
        "[pgbouncer]",
        *("listen_addr = 127.0.0.1", f"listen_port = {port}", "unix_socket_dir ="),
        *("auth_type = any", "default_pool_size = 60", *options),
    ]
    (directory / "pgbouncer.ini").write_text("\n".join(lines) + "\n")
    directory.chmod(0o755)
    url = f"postgresql://counterfoil@127.0.0.1:{port}/ledger"
    user_options = {"user": accounts.get_server_uid(), "group": accounts.get_server_uid()}
    user_options = user_options if accounts.is_root() else {}  # It refuses to run as root.
    with subprocess.Popen([executable, "pgbouncer.ini"], cwd=directory, **user_options) as process:
        try:
            wait_until(lambda: pq.PGconn.ping(url.encode()) == pq.Ping.OK, 10)
            yield url
        finally:
            process.kill()


def test_everything_works_in_session_mode(new_database, servers, tmp_path):
    with run_pgbouncer(new_database(), tmp_path, "pool_mode = session") as url:
        ledger = LedgerServer(
            tmp_path / "ledger", DATABASE_URL=url, REDIS_URL=servers.redis_url
        ).init()
        try:
            with run_deposit_load(ledger.start().service) as load:
                ledger.cli("projections", "rebuild")
            assert ledger.service.balance(load.wallet) == f"{len(load.positions)}.00"
            ledger.cli("audit", "verify")
            ledger.cli("status")
        finally:
            ledger.stop()


@pytest.mark.parametrize("round_robin", [0, 1])
@pytest.mark.parametrize("mode", ["transaction", "statement"])
def test_other_pool_modes_are_rejected_at_startup(new_database, tmp_path, mode, round_robin):
    options = f"pool_mode = {mode}", f"server_round_robin = {round_robin}", "min_pool_size = 2"
    with run_pgbouncer(new_database(), tmp_path, *options) as url:
        result = LedgerServer(tmp_path / "ledger", DATABASE_URL=url).cli("worker", status=2)
    assert "pool_mode to session" in result.stderr
