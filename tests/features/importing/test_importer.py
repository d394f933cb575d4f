from decimal import Decimal

import pytest

from counterfoil.commands.accounting.periods import ClosePeriod
from counterfoil.domain.errors import ConflictError
from tests.features.importing.support import OPENING, collect_faults, get_balance_minor
from tests.support.direct import SERVICE, build_journal_command


def test_a_file_posts_once_however_it_is_saved(direct, import_csv):
    text = "from,to,amount,date\na,b,1200.50,2026-01-31\na,b,1200.50,2026-01-31\nb,c,1,\n"
    head = direct.head()
    assert import_csv(text, dry_run=True, **OPENING).totals == {"USD": "2402.00"}
    assert direct.head() == head
    assert import_csv(text, **OPENING).posted == 3
    sorted_anew = "Title\n\nSUM;Date;To;From\n1,00;;c;b\n" + "1.200,5;31.1.2026;b;a\n" * 2
    assert import_csv(sorted_anew).already_imported == 3
    assert get_balance_minor(direct, "b") == 240_000


def test_rows_from_another_file_need_a_decision(direct, import_csv):
    import_csv("from,to,amount\na,b,1\n", **OPENING)
    longer = "from,to,amount\na,b,1\na,b,2\n"
    assert "overlap=skip" in collect_faults(import_csv, longer)[0]
    assert import_csv(longer, overlap="skip").posted == 1
    assert [import_csv(longer, label="May").posted for _ in range(2)] == [2, 0]
    assert get_balance_minor(direct, "b") == 600


def test_what_only_the_books_reveal_stops_the_whole_file(direct, import_csv):
    import_csv("from,to,amount\nbank,x,1\n", **OPENING)
    import_csv("from,to,amount\nbank,a,10\n", open_wallets=True, set="currency=USD")
    direct.execute(ClosePeriod("2025-12-31"))
    head = direct.head()
    rows = ["a,x,6,", "a,x,6,", "a,nobody,1,", "a,x,0.001,", "a,x,1,2025-12-31"]
    found = collect_faults(import_csv, "Payer,Payee,Sum,Date\n" + "\n".join([*rows, "a,a,1,"]))
    assert found[0] == "row 3, column Sum: wallet a is 2.00 USD short"
    assert [each.partition(":")[0] for each in found[1:]] == [
        "row 4, column Payee",
        "row 5, column Sum",
        "row 6, column Date",
        "row 7, column Payer",
    ]
    assert direct.head() == head


def test_journal_lines_are_grouped_and_must_balance(direct, import_csv):
    text = "journal,account,debit,credit\nJ1,a,10,\nJ1,b,,7\nJ1,c,0,3\nJ2,a,1,\nJ2,b,,{}\n"
    assert collect_faults(import_csv, text.format(2), **OPENING) == [
        "row 5, column debit: the credits exceed the debits by 1.00 USD"
    ]
    assert import_csv(text.format(1), **OPENING).posted == 2
    typed = "transaction,wallet,type,amount\nJ3,b,Debit,2\nJ3,c,CR,2\n"
    assert import_csv(typed).posted == 1
    assert [get_balance_minor(direct, name) for name in "abc"] == [-1100, 600, 500]


def test_an_import_that_broke_off_goes_on_where_it_stopped(direct, import_csv):
    import_csv("from,to,amount\nbank,x,1\n", **OPENING)
    text = "from,to,amount\nbank,a,5\n" + "a,b,1\n" * 5

    def crash(part):
        if part > 0.5:
            raise InterruptedError

    with pytest.raises(InterruptedError):
        import_csv(text, crash, 4, open_wallets=True, set="currency=USD")
    assert get_balance_minor(direct, "b") == 100
    report = import_csv(text)
    assert (report.posted, report.already_imported) == (4, 2)
    assert (get_balance_minor(direct, "a"), get_balance_minor(direct, "b")) == (0, 500)


def test_books_that_change_after_the_rehearsal_stop_it(direct, import_csv, monkeypatch):
    bank, a, b = direct.wallet(overdraft_limit="unlimited"), direct.wallet(), direct.wallet()
    direct.execute(build_journal_command((bank, "-5"), (a, "5")))
    submit = direct.engine.writer.submit
    other = direct.new_engine()

    async def after_a_rival(submission):
        await other.bus.execute(SERVICE, build_journal_command((a, "-1"), (bank, "1")))
        return await submit(submission)

    monkeypatch.setattr(direct.engine.writer, "submit", after_a_rival)
    with pytest.raises(ConflictError, match="now rejects row 2"):
        import_csv(f"from,to,amount\n{a},{b},5\n")
    assert direct.fetch_snapshot_balance_minor(b) == 0


def test_real_orders_import_as_they_are(direct, import_csv, public_data):
    text = (public_data / "berka" / "order.asc").read_text()
    mapping = ["from=payers:{account_id}", "to=banks:{bank_to}", "currency=CZK"]
    options = OPENING | {"set": mapping, "column": "reference=order_id"}
    report = import_csv(text, **options)
    assert (report.posted, report.wallets_opened) == (6471, 3758 + 13)
    assert report.ignored_columns == ["account_to", "k_symbol"]
    assert Decimal(report.totals["CZK"]) == Decimal("21228993.60")
    assert get_balance_minor(direct, "banks:AB") == 1_707_389_50
    assert import_csv(text.replace(".", ","), **options).posted == 0
