from pathlib import Path

import pytest

from counterfoil.domain.errors import BadFileError
from counterfoil.features.importing.commands.importer import Importer
from counterfoil.features.importing.commands.options import ImportOptions
from tests.features.importing.support import OPENING, collect_faults, get_balance_minor, get_wallet
from tests.support.direct import SERVICE

JOURNALS = Path(__file__).parents[2] / "data" / "journals"
HEADER = "date,from,to,amount,reference,description\n"
ROW = "2026-03-02,a,b,10.00,P-1,Rent\n"


def delete_signatures(direct):
    """Leave only what release 0.1.0 stored."""
    direct.sql("TRUNCATE counterfoil_import_signatures, counterfoil_import_backfill")


def get_rows(faults):
    assert all("--overlap" in fault for fault in faults)
    return [fault.partition(":")[0] for fault in faults]


@pytest.mark.parametrize("is_upgraded", [False, True])
def test_renumbered_journal_posts_only_its_new_entry(direct, import_csv, is_upgraded):
    columns = {"column": ["transaction=txnidx", "currency=commodity"]}
    original = (JOURNALS / "journal-mixed-account-types.csv").read_text()
    renumbered = (JOURNALS / "journal-renumbered.csv").read_text()
    import_csv(original, open_wallets=True, overdraft_limit="unlimited", **columns)
    names = ("h:assets:bank", "h:expenses:food", "h:income:pay")
    wallets = [get_wallet(direct, name) for name in names]
    assert [(wallet.kind, wallet.balance_minor) for wallet in wallets] == [
        ("ASSET", 887_50),
        ("EXPENSE", 12_50),
        ("INCOME", 900_00),
    ]
    if is_upgraded:
        delete_signatures(direct)

    faults = collect_faults(import_csv, renumbered, dry_run=True, **columns)
    report = import_csv(renumbered, overlap="skip", **columns)

    assert get_rows(faults) == ["row 4", "row 6"]
    assert (report.posted, report.totals) == (1, {"EUR": "3.00"})
    assert import_csv(renumbered, overlap="skip", **columns).posted == 0
    assert import_csv(original, **columns).posted == 0
    for edited in (original.replace("12.50", "13.50"), original.replace("03-04", "03-05")):
        assert get_rows(collect_faults(import_csv, edited, overlap="skip", **columns)) == ["row 4"]


@pytest.mark.parametrize("is_upgraded", [False, True])
def test_edited_rows_are_refused_until_overlap_decides(direct, import_csv, is_upgraded):
    import_csv(HEADER + ROW, **OPENING)
    if is_upgraded:
        delete_signatures(direct)
    wallet_id = get_wallet(direct, "a").id

    for old, new in [("Rent", "March rent"), (",a,", f",{wallet_id},")]:
        duplicate = HEADER + ROW.replace(old, new)
        assert get_rows(collect_faults(import_csv, duplicate)) == ["row 2"]
        assert import_csv(duplicate, overlap="skip").posted == 0
    for old, new in [("P-1", "P-7"), ("03-02", "03-03"), (",b,", ",c,"), ("10.00", "11.00")]:
        changed = HEADER + ROW.replace(old, new)
        for overlap in ("refuse", "skip"):
            assert get_rows(collect_faults(import_csv, changed, overlap=overlap)) == ["row 2"]
        report = import_csv(changed, overlap="skip-changed")
        assert (report.posted, report.changed) == (0, 1)

    assert get_balance_minor(direct, "b") == 10_00
    assert [import_csv(changed, overlap="post-changed").posted for _ in range(2)] == [1, 0]
    assert import_csv(HEADER + "2026-04-02,a,b,10.00,P-2,Rent\n").posted == 1


@pytest.mark.parametrize("is_upgraded", [False, True])
def test_identical_transactions_match_one_to_one(direct, import_csv, is_upgraded):
    assert import_csv(HEADER + ROW * 2, **OPENING).posted == 2
    if is_upgraded:
        delete_signatures(direct)
    reworded = ROW.replace("Rent", "Lease")

    assert import_csv(HEADER + reworded * 3, overlap="skip").posted == 1
    assert import_csv(HEADER + ROW * 3, overlap="skip").posted == 0
    assert get_balance_minor(direct, "b") == 30_00


def test_signatures_of_an_uncommitted_page_match_nothing(direct, import_csv, monkeypatch):
    def fail_commit(_):
        raise InterruptedError

    with monkeypatch.context() as patch:
        patch.setattr(direct.engine.writer, "submit", fail_commit)
        with pytest.raises(InterruptedError):
            import_csv(HEADER + ROW, **OPENING)

    assert import_csv(HEADER + ROW.replace("Rent", "Lease"), **OPENING).posted == 1


def test_concurrent_versions_of_a_file_post_once(direct, tmp_path):
    imports = []
    for description, engine in [("Rent", direct.engine), ("Lease", direct.new_engine())]:
        path = tmp_path / description
        path.write_text(HEADER + ROW.replace("Rent", description))
        imports.append(engine.get(Importer).run(SERVICE, path, ImportOptions(**OPENING)))

    results = direct.together(*imports)

    assert sum(isinstance(result, BadFileError) for result in results) == 1
    assert get_balance_minor(direct, "b") == 10_00


def test_idempotency_key_is_that_of_release_0_1_0(direct, import_csv):
    import_csv("journal,account,debit,credit,memo\nJ1,a,10,,One  two\nJ1,b,,10,Three\n", **OPENING)
    content = b'["import","",[["wallet:a",false,"1E+1"],["wallet:b",true,"1E+1"]],null,"J1",'
    key = direct.engine.keyring.digest(content + b'["One","two"]]').hex()

    ((position,),) = direct.sql("SELECT last FROM counterfoil_idempotency WHERE key = %s", [key])

    (fact,) = direct.run(direct.engine.log.fetch_events([position]))
    assert fact.private == {"description": "a: One  two; b: Three"}
