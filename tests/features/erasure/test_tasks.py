"""Erasure interrupted at each SQL statement."""

from itertools import count

from counterfoil.commands.principals.users import AddCustomer
from counterfoil.domain.user import User
from counterfoil.domain.wallet import WalletType
from counterfoil.features.compliance.commands.sanctions import ReviewHit
from counterfoil.features.compliance.domain.sanctions import Entry, HitStatus
from counterfoil.features.compliance.tasks import load_sanctions_list, screen_all_names
from counterfoil.features.erasure.commands import EraseUser
from counterfoil.features.erasure.domain import Erasure
from counterfoil.features.erasure.tasks import erase_user
from counterfoil.infra.store.inspection import verify_stored_log
from tests.support.direct import build_journal_command

COUNT_PRIVATE_PARTS_SQL = (
    "SELECT count(*) FROM counterfoil_private_parts WHERE encode(part, 'escape') ~* 'ximena'"
)


def test_interrupted_erasure_keeps_ledger_valid_and_resumes(direct, monkeypatch):
    engine = direct.engine
    add = AddCustomer("one", "ximena@example.com", first_name="Ximena", last_name="Quintaro")
    user = direct.execute(add).state(User).id
    direct.run(
        engine.inject(load_sanctions_list)(
            [Entry(2, "individual", "TEST", ["QUINTARO, Ximena"], [])]
        )
    )
    direct.run(engine.inject(screen_all_names)())
    direct.execute(ReviewHit(user, HitStatus.CLEARED, 1, reason="Another Ximena"))
    entry = build_journal_command(
        (direct.wallet(type=WalletType.ASSET), "-1.00"), (direct.wallet(), "1.00")
    )
    entry.description = "Asked for by ximena@example.com"
    direct.execute(entry)
    erasure = direct.execute(EraseUser(user, [])).state(Erasure).id
    assert direct.sql(COUNT_PRIVATE_PARTS_SQL) == [(4,)]
    rows, remaining_statements = engine.database.fetch_rows, 0

    async def query_or_fail(*arguments, **options):
        nonlocal remaining_statements
        if (remaining_statements := remaining_statements - 1) < 0:
            raise ConnectionError
        return await rows(*arguments, **options)

    monkeypatch.setattr(engine.database, "fetch_rows", query_or_fail)
    for statement_limit in count():
        remaining_statements = statement_limit
        (error,) = direct.together(engine.inject(erase_user)(erasure))
        verify_stored_log(direct.store.datastore, direct.store.tail, (), lambda _: None)
        if error is None:
            break
        assert isinstance(error, ConnectionError)

    assert statement_limit > 3
    assert direct.sql(COUNT_PRIVATE_PARTS_SQL) == [(0,)]
    assert direct.chain()[-1].topic == "erasure.finished"
    assert not direct.sql("SELECT FROM counterfoil_snapshots WHERE state ~* 'ximena'")
