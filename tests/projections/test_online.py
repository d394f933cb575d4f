"""Rebuilds and upgrades of read models under a running server."""

import subprocess
from copy import copy

import psycopg
import pytest
from click.testing import CliRunner
from msgspec.structs import replace

from counterfoil import bootstrap
from counterfoil.cli import migrate
from counterfoil.projections.balances import BALANCES
from counterfoil.projections.history import HISTORY
from tests.support.catalogs import FEATURES
from tests.support.harness import COUNTERFOIL, wait_until
from tests.support.load import run_deposit_load

SCHEMAS = "SELECT nspname FROM pg_namespace WHERE nspname ^@ 'counterfoil_'"
ERRORS = "SELECT error FROM counterfoil_tracking WHERE error IS NOT NULL"


@pytest.fixture(scope="module")
def ledger(new_module_ledger):
    return new_module_ledger().start("--demo", workers=1)


def get_schemas(ledger):
    return {name for (name,) in ledger.sql(SCHEMAS)}


def test_under_load_no_request_fails_and_the_result_equals_the_replay(ledger):
    corrupt_balances = f"UPDATE {BALANCES.schema}.balances SET credits = credits + 1 RETURNING id"
    wait_until(
        lambda: ledger.sql(corrupt_balances)
    )  # The projector may not have written a row yet.
    ledger.cli("audit", "verify", status=1)

    with run_deposit_load(ledger.service) as load:
        ledger.cli("projections", "rebuild")
        ledger.cli("projections", "rebuild")

    assert ledger.service.balance(load.wallet) == f"{len(load.positions)}.00"
    ledger.cli("audit", "verify")


def test_rebuild_killed_between_swaps_leaves_reads_correct(ledger):
    initial_schemas = get_schemas(ledger)
    wallet = ledger.service.wallet(balance="5.00")
    select_blocked = "SELECT 1 FROM pg_stat_activity WHERE %s = ANY (pg_blocking_pids(pid))"
    with psycopg.connect(ledger.env["DATABASE_URL"]) as blocker:
        blocker.execute(
            "SELECT FROM counterfoil_tracking WHERE application_name = %s FOR KEY SHARE",
            [HISTORY.schema],
        )
        command = [COUNTERFOIL, "projections", "rebuild"]
        with subprocess.Popen(command, env=ledger.env, cwd=ledger.folder) as process:
            try:
                wait_until(lambda: ledger.sql(select_blocked, [blocker.info.backend_pid]))
                assert "another rebuild" in ledger.cli("projections", "rebuild", status=1).stderr
            finally:
                process.kill()
    assert f"{HISTORY.schema}_next" in get_schemas(ledger)

    ledger.service.fund(wallet, "1.00")

    assert ledger.service.balance(wallet) == "6.00"
    ledger.cli("audit", "verify")
    ledger.cli("projections", "rebuild")
    assert get_schemas(ledger) == initial_schemas


def test_a_projector_s_error_clears_after_a_repair_with_no_write(ledger):
    [(mac,)] = ledger.sql("SELECT mac FROM counterfoil_log_head")
    ledger.sql("UPDATE counterfoil_log_head SET mac = 'damaged'")
    wait_until(lambda: len(ledger.sql(ERRORS)) == len(FEATURES.projections))

    ledger.sql("UPDATE counterfoil_log_head SET mac = %s", [mac])

    wait_until(lambda: not ledger.sql(ERRORS), timeout_s=20)


def test_old_version_is_pruned_only_when_unused(ledger, monkeypatch):
    newer = replace(BALANCES, version=BALANCES.version + 1)
    features = copy(FEATURES)
    features.projections = newer, HISTORY
    monkeypatch.setattr(bootstrap, "load_features", lambda _: features)
    monkeypatch.chdir(ledger.folder)

    def run_new_migrate(*arguments):
        result = CliRunner().invoke(migrate.migrate, arguments, env=ledger.env)
        assert result.exit_code == 0, result.output
        return result.output

    wallet = ledger.service.wallet(balance="5.00")
    with run_deposit_load(ledger.service):
        assert f"Kept {BALANCES.schema}" in run_new_migrate("--prune")
    balance = f"SELECT credits FROM {newer.schema}.balances WHERE id = %s"
    assert ledger.sql(balance, [wallet]) == [(5_00,)]
    initial_schemas = get_schemas(ledger)

    ledger.stop()

    assert "Dropped" not in run_new_migrate()
    assert f"Dropped {BALANCES.schema}" in run_new_migrate("--prune")
    assert get_schemas(ledger) == initial_schemas - {BALANCES.schema}
