import os
import signal

import psutil
import psycopg
import pytest

from tests.support import forked
from tests.support.harness import wait_until

LOCK_APPENDS = "SELECT pg_advisory_lock('counterfoil_events'::regclass::oid::bigint)"
SELECT_WAITERS = "SELECT 1 FROM pg_locks WHERE locktype = 'advisory' AND NOT granted AND objid = "
SELECT_WAITERS += "'counterfoil_events'::regclass::oid"
IMPORT = ["import", "file.csv", "--open-wallets", "--overdraft-limit", "unlimited"]


@pytest.fixture(scope="module")
def ledger(new_module_ledger):
    return new_module_ledger(embedded=True).init()


def start_command(ledger, arguments):
    ledger.log_path.write_text("")
    paths = [os.devnull, ledger.log_path, ledger.log_path]
    return forked.Command(arguments, ledger.env, ledger.folder, paths)


def find_postgres(ledger):
    pid_path = ledger.folder / "data" / "postgres" / "data" / "postmaster.pid"
    first_line = pid_path.read_text().partition("\n")[0] if pid_path.exists() else ""
    return psutil.Process(abs(int(first_line))) if first_line else None


def test_sigterm_during_import_reports_the_commit_in_flight(new_ledger):
    ledger = new_ledger().init()
    (ledger.folder / "file.csv").write_text("from,to,amount,currency\na,b,1,EUR\na,b,2,EUR\n")
    with psycopg.connect(ledger.env["DATABASE_URL"], autocommit=True) as connection:
        connection.execute(LOCK_APPENDS)
        process = start_command(ledger, IMPORT)
        wait_until(lambda: connection.execute(SELECT_WAITERS).rowcount)
        process.terminate()

    assert process.wait(30) == 128 + signal.SIGTERM
    assert "after posting 2 transactions" in ledger.log_path.read_text()
    assert ledger.report(*IMPORT)["alreadyImported"] == 2


@pytest.mark.parametrize("signal_number", [signal.SIGTERM, signal.SIGHUP])
def test_signal_stops_the_embedded_postgres(ledger, signal_number):
    pipe_path = ledger.folder / f"pipe-{signal_number}"
    os.mkfifo(pipe_path)
    process = start_command(ledger, ["import", pipe_path.name])
    with pipe_path.open("w"):  # Open and empty, so the command cannot finish.
        wait_until(lambda: find_postgres(ledger))
        os.kill(process.pid, signal_number)
        assert process.wait(30) == 128 + signal_number

    assert find_postgres(ledger) is None
    assert ledger.log_path.read_text() == ""
