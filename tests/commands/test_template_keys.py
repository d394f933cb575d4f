import pytest

from counterfoil.commands.accounting.wallets import OpenLedgerWallet
from counterfoil.domain.errors import ForbiddenError
from counterfoil.domain.model import OPERATOR
from counterfoil.domain.service import Limits
from counterfoil.domain.user import Actor, Role
from tests.support.direct import build_journal_command


def test_writer_refuses_other_commands_and_events(direct, monkeypatch):
    actor = Actor(OPERATOR, Role.SERVICE, templates=("tip",))
    journal = build_journal_command((direct.wallet(type="ASSET"), "-1"), (direct.wallet(), "1"))
    with pytest.raises(ForbiddenError):
        direct.run(direct.engine.bus.execute(actor, OpenLedgerWallet("a", "USD")))
    monkeypatch.setattr(type(journal), "find_template_name", lambda *_: "tip")
    with pytest.raises(ForbiddenError):
        direct.run(direct.engine.bus.execute(actor, journal))


def test_key_with_templates_does_not_entitle_its_service_to_webhooks():
    assert not Limits(templates=("tip",)).has_full_access
