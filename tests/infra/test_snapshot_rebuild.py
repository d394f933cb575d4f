import pytest

from counterfoil.domain.errors import InsufficientFundsError
from counterfoil.domain.wallet import WalletType
from counterfoil.infra.store import snapshot_rebuild, versions
from counterfoil.infra.store.inspection import verify_stored_log
from counterfoil.infra.store.snapshot_rebuild import rebuild_snapshots
from tests.support.direct import build_journal_command

INFLATE_BALANCE = (
    "UPDATE counterfoil_snapshots SET state = replace(state, ':1000', ':9000') WHERE key = %s"
)


def rebuild(direct):
    return rebuild_snapshots(direct.store.datastore, direct.store.tail, lambda _: None)


def verify(direct):
    verify_stored_log(direct.store.datastore, direct.store.tail, [], lambda _: None)


@pytest.fixture
def wallets(direct):
    """A bank wallet, and a customer's wallet that holds 10.00."""
    bank, customer = direct.wallet(type=WalletType.ASSET), direct.wallet()
    direct.execute(build_journal_command((bank, "-10.00"), (customer, "10.00")))
    return bank, customer


def test_wrong_missing_unreadable_and_extra_snapshots_are_replaced(direct, wallets):
    bank, customer = wallets
    assert rebuild(direct) == 0
    direct.sql("UPDATE counterfoil_snapshots SET state = 'x' WHERE key = %s", [direct.wallet()])
    direct.sql("DELETE FROM counterfoil_snapshots WHERE key = %s", [bank])
    direct.sql("""INSERT INTO counterfoil_snapshots VALUES ('x', '{"type":"Alias","target":""}')""")
    direct.sql(INFLATE_BALANCE, [customer])

    assert rebuild(direct) == 4

    assert (
        direct.fetch_snapshot_balance_minor(bank),
        direct.fetch_snapshot_balance_minor(customer),
    ) == (1000, 1000)
    verify(direct)


def test_a_writer_drops_the_state_that_it_cached_before_the_rebuild(direct, wallets):
    bank, customer = wallets
    direct.sql(INFLATE_BALANCE, [customer])
    direct.engine = direct.new_engine()
    direct.execute(build_journal_command((customer, "-1.00"), (bank, "1.00")))

    rebuild(direct)

    with pytest.raises(InsufficientFundsError):
        direct.execute(build_journal_command((customer, "-50.00"), (bank, "50.00")))
    assert direct.fetch_snapshot_balance_minor(customer) == 900


def test_a_write_during_the_rebuild_is_kept(direct, wallets, monkeypatch):
    bank, customer = wallets
    iterate_differing_keys = snapshot_rebuild.iterate_differing_keys

    def compare_then_write(*arguments):
        yield from iterate_differing_keys(*arguments)
        direct.execute(build_journal_command((customer, "-1.00"), (bank, "1.00")))

    monkeypatch.setattr(snapshot_rebuild, "iterate_differing_keys", compare_then_write)
    direct.sql("DELETE FROM counterfoil_snapshots WHERE key = %s", [customer])

    assert rebuild(direct) == 1

    assert direct.fetch_snapshot_balance_minor(customer) == 900
    verify(direct)


def test_snapshots_of_an_older_version_are_rebuilt_on_opening(new_ledger):
    ledger = new_ledger().init()
    expected_rows = set(ledger.sql("TABLE counterfoil_snapshots"))
    ledger.sql("UPDATE counterfoil_snapshots SET state = 'an older schema'")
    ledger.sql("UPDATE counterfoil_storage_version SET snapshot_version = 0")

    ledger.cli("keys", "list")

    assert set(ledger.sql("TABLE counterfoil_snapshots")) == expected_rows
    stored_versions = ledger.sql("SELECT snapshot_version FROM counterfoil_storage_version")
    assert stored_versions == [(versions.SNAPSHOT_VERSION,)]
    ledger.sql("DELETE FROM counterfoil_snapshots")
    assert f"Replaced: {len(expected_rows)}." in ledger.cli("snapshots", "rebuild").stdout
