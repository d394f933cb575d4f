"""Reporting and repairing a failed read model."""

import pytest

from counterfoil.projections.balances import BALANCES
from counterfoil.projections.stats import STATS
from tests.support.harness import get_response_data, wait_until


@pytest.fixture(scope="module")
def ledger(new_module_ledger):
    return new_module_ledger().start("--demo", workers=1)


def test_failing_projector_reports_its_error_and_skips_no_event(ledger):
    service = ledger.service
    wallet = service.wallet(balance="5.00")
    initial_stats, stopped_at = get_response_data(service.get("/admin/stats")), ledger.head()
    ledger.sql(f"ALTER TABLE {STATS.schema}.figures ADD CONSTRAINT jam CHECK (false) NOT VALID")

    service.fund(wallet, "7.00")

    assert service.balance(wallet) == "12.00"
    wait_until(lambda: ledger.sql("SELECT 1 FROM counterfoil_tracking WHERE error IS NOT NULL"))
    report = ledger.report("projections", "status", status=1)
    rows = {row["name"]: row for row in report["projections"]}
    assert (rows["stats"]["position"], rows["stats"]["lag"]) == (stopped_at, 2)
    assert "jam" in rows["stats"]["error"]
    assert (rows["balances"]["lag"], rows["balances"]["error"]) == (0, None)
    assert "the stats projector has stopped" in ledger.log_path.read_text()

    ledger.sql(f"ALTER TABLE {STATS.schema}.figures DROP CONSTRAINT jam")

    wait_until(lambda: service.get("/admin/stats").is_success)
    assert (
        get_response_data(service.get("/admin/stats"))["transactions"]
        == initial_stats["transactions"] + 1
    )
    table = [line.split() for line in ledger.cli("projections", "status").stdout.splitlines()]
    assert ["stats", str(stopped_at + 2), "0"] in table


def test_a_rebuild_repairs_the_named_read_model_under_a_running_server(ledger):
    service = ledger.service
    wallet = service.wallet(balance="5.00")
    history, stats = service.all("/transactions/history", walletId=wallet), "/admin/stats"
    expected_stats = get_response_data(service.get(stats))
    assert service.balance(wallet) == "5.00"
    ledger.sql(f"DELETE FROM {BALANCES.schema}.balances; DELETE FROM {STATS.schema}.figures")
    assert service.balance(wallet) == "0.00"

    ledger.cli("projections", "rebuild", "balances")

    assert service.balance(wallet) == "5.00"
    assert get_response_data(service.get(stats))["transactions"] == 0

    ledger.cli("projections", "rebuild")

    assert get_response_data(service.get(stats)) == expected_stats
    assert service.all("/transactions/history", walletId=wallet) == history
    service.fund(wallet, "1.00")
    assert service.balance(wallet) == "6.00"
