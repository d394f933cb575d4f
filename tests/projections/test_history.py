import pytest

from counterfoil.domain.wallet import WalletType
from counterfoil.projections import history
from counterfoil.projections.history import HISTORY, Span
from tests.support.direct import build_journal_command


def test_running_balances_survive_a_failed_page_and_another_projector(direct, monkeypatch):
    alice = direct.wallet()
    deposit = build_journal_command((direct.wallet(type=WalletType.ASSET), "-1"), (alice, "1"))

    def deposit_and_project():
        direct.execute(deposit)
        direct.project()

    deposit_and_project()
    direct.sql(f"ALTER TABLE {HISTORY.schema}.instants ADD CONSTRAINT jam CHECK (false) NOT VALID")
    with pytest.raises(Exception, match="jam"):
        deposit_and_project()
    direct.sql(f"ALTER TABLE {HISTORY.schema}.instants DROP CONSTRAINT jam")
    deposit_and_project()
    with monkeypatch.context() as another_process:
        another_process.setattr(history, "_cached_nets", {})
        deposit_and_project()
    deposit_and_project()
    deposit_and_project()

    assert direct.run(direct.engine.history.fetch_closing_nets([alice], Span())) == [6_00]
