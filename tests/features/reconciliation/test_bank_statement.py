import csv
import io
import random
from datetime import date
from pathlib import Path

import pytest

from counterfoil.domain.errors import InvalidInputError
from counterfoil.domain.money import Unit
from counterfoil.features.reconciliation.domain import Item, reconcile_statement
from counterfoil.features.reconciliation.infra import read_statement
from counterfoil.infra.tabular import Layout

SAMPLES = Path(__file__).parents[2] / "data" / "statements"
EUR = Unit("EUR", 2)
BOOKS = [
    Item(date(2026, 3, 13), 1250_00, "INV-1"),
    Item(date(2026, 3, 16), -84_20, "BILL-2"),
    Item(date(2026, 3, 20), -19_90, "BILL-3"),
]


@pytest.fixture
def read_text(tmp_path):
    def read(text, **options):
        path = tmp_path / "statement.csv"
        path.write_text(text, encoding="utf-8")
        return read_statement(path, Layout(**options), EUR)

    return read


def read_sample(name, *columns):
    return read_statement(SAMPLES / f"statement-{name}", Layout(column=list(columns)), EUR)


def get_amounts(statement):
    return [item.amount_minor for item in statement.items]


@pytest.mark.parametrize(
    ("name", "columns", "left_out"),
    [
        ("direction-af-bij", ["date=Datum", "amount=Bedrag (EUR)", "direction=Af Bij"], {}),
        ("direction-af-bij", ["date=Datum", "amount=Bedrag (EUR)"], {}),
        ("transaction-type-header", [], {}),
        (
            "direction-in-out",
            ["date=Finished on", "amount=Source amount (after fees)"],
            {4: "CANCELLED"},
        ),
        ("sum-is-the-balance", [], {}),
        (
            "opening-balance-row",
            [],
            {2: "BALANCE", 3: "TOTAL", 4: "TOTAL", 5: "BALANCE", 8: "BALANCE"},
        ),
        ("two-currencies", ["amount=Net"], {4: "OTHER_CURRENCY", 5: "OTHER_CURRENCY"}),
        ("two-currencies", [], {4: "OTHER_CURRENCY", 5: "OTHER_CURRENCY"}),
        ("two-currencies", ["amount=Gross"], {4: "OTHER_CURRENCY", 5: "OTHER_CURRENCY"}),
        ("cr-dr-after-amount", [], {}),
    ],
)
def test_sample_matches_the_books(name, columns, left_out):
    statement = read_sample(f"{name}.csv", *columns)
    result = reconcile_statement(statement.items, BOOKS, 3)
    assert len(result.matched) == 3
    assert (result.left.statement, result.left.ledger, result.ambiguous) == ([], [], [])
    assert statement.left_out == left_out


@pytest.mark.parametrize(
    ("name", "columns", "missing_from_ledger", "missing_from_statement"),
    [
        ("fee-column", ["date=Completed Date"], [(3, -1_50), (4, -9_99)], []),
        ("reverted-row", ["date=Started Date"], [], ["BILL-3"]),
        ("reverted-row", ["date=Completed Date"], [], ["BILL-3"]),
        ("refund-as-negative-debit", [], [(4, 19_90)], ["BILL-3"]),
    ],
)
def test_sample_differs_from_the_books(name, columns, missing_from_ledger, missing_from_statement):
    statement = read_sample(f"{name}.csv", *columns)
    unmatched = reconcile_statement(statement.items, BOOKS, 3).left
    assert [(item.row, item.amount_minor) for item in unmatched.statement] == missing_from_ledger
    assert [item.reference for item in unmatched.ledger] == missing_from_statement
    assert (statement.first_day, statement.last_day) == (date(2026, 3, 13), date(2026, 3, 20))


@pytest.mark.parametrize(
    ("name", "format_name"), [("camt053.xml", "CAMT"), ("mt940.sta", "MT940"), ("ofx.ofx", "OFX")]
)
def test_other_formats_are_refused_by_name(name, format_name):
    with pytest.raises(InvalidInputError, match=f"the {format_name} format is not read"):
        read_sample(name)


READABLE = {
    "newest first, with a spare delimiter and two type columns": (
        """Details,Posting Date,Description,Amount,Type,Balance,Check or Slip #
        CHECK,03/20/2026,CHECK 1001,-19.90,CHECK_PAID,1145.90,1001,
        DEBIT,03/16/2026,PRINT SHOP,-84.20,DEBIT_CARD,1165.80,,
        CREDIT,03/13/2026,CUSTOMER,1250.00,ACH_CREDIT,1250.00,,""",
        [-19_90, -84_20, 1250_00],
    ),
    "original amounts in another currency": (
        """Booking Date,Partner Name,Type,Amount (EUR),Original Amount,Original Currency,Rate
        2026-03-13,Customer,Credit Transfer,1250.00,,,
        2026-03-16,Printer,Presentment,-84.20,90.00,USD,0.9355""",
        [1250_00, -84_20],
    ),
    "fees that the amount includes": (
        """Date,Amount,Currency,Running Balance,Total fees
        2026-03-16,-84.20,EUR,1165.80,0.70
        2026-03-13,1250.00,EUR,1250.00,0.00""",
        [-84_20, 1250_00],
    ),
    "gross, fee and net with no balance": (
        """id,Type,Amount,Fee,Net,Currency,Date
        txn_1,charge,100.00,3.20,96.80,eur,2026-03-13
        txn_2,refund,-40.00,0.00,-40.00,eur,2026-03-14""",
        [96_80, -40_00],
    ),
    "a fee with no balance": ("Date,Amount,Fee\n2026-03-13,-5.00,0.25", [-5_00, -25]),
    "signs from the balance": (
        """Date,Text,Amount,Saldo
        2026-03-01,Opening balance,,100.00
        2026-03-13,A,30.00,70.00
        2026-03-14,B,5.00,75.00""",
        [-30_00, 5_00],
    ),
    "unknown directions that the balance explains": (
        """Date,Rodzaj,Amount,Balance
        2026-03-13,Obciążenie,30.00,70.00
        2026-03-14,Uznanie,5.00,75.00
        2026-03-15,Obciążenie,1.00,74.00""",
        [-30_00, 5_00, -1_00],
    ),
    "days newest first, each day oldest first": (
        """Date,Amount,Balance
        2026-03-14,-1.00,104.00
        2026-03-14,-2.00,102.00
        2026-03-13,5.00,105.00""",
        [-1_00, -2_00, 5_00],
    ),
    "merchants named like summary rows": (
        "Date,Description,Amount\n2026-03-13,New Balance,-80.00\n2026-03-14,Total,-50.00",
        [-80_00, -50_00],
    ),
    "a category, and a column of unknown words that the balances confirm": (
        """Date,Amount,Laji,Category,Balance
        2026-03-13,5.00,Pano,Sales,5.00
        2026-03-14,-1.00,Kortti,Office,4.00""",
        [5_00, -1_00],
    ),
    "a category and a department with no balance": (
        "Date,Amount,Category,Department\n2026-03-13,5.00,Sales,North\n2026-03-14,-1.00,Office,IT",
        [5_00, -1_00],
    ),
    "a dated total": (
        "Date,Memo,Amount\n2026-03-13,A,-8.00\n2026-03-14,B,3.00\n2026-03-31,Total,-5.00",
        [-8_00, 3_00],
    ),
    "only money in, with harmless columns": (
        "Date,Amount,Name,Invoice No,Department\n2026-03-13,8,Ann,17,Sales\n2026-03-14,3,Ben,18,IT",
        [8_00, 3_00],
    ),
}


@pytest.mark.parametrize(("text", "expected"), READABLE.values(), ids=READABLE)
def test_export_is_read_with_no_option(read_text, text, expected):
    assert get_amounts(read_text(text)) == expected


@pytest.mark.parametrize(
    ("text", "message", "options", "expected"),
    [
        (
            "Date,Amount,Direction\n2026-03-13,5.00,Uit",
            "row 2, column Direction: .*value=direction:Uit=MEANING",
            {"value": "direction:Uit=out"},
            [-5_00],
        ),
        (
            "Date,Amount,Rodzaj\n2026-03-13,5.00,Obciążenie",
            "row 2, column Rodzaj: .*column=direction=Rodzaj",
            {"column": "direction=Rodzaj", "value": "direction:Obciążenie=out"},
            [-5_00],
        ),
        (
            "Date,Amount,Status\n2026-03-13,5.00,Booked\n2026-03-14,-1.00,Storniert",
            "row 3, column Status: .*value=status:Storniert=MEANING",
            {"value": "status:Storniert=cancelled"},
            [5_00],
        ),
        (
            "Date,Amount,Tila\n2026-03-13,5.00,Valmis\n2026-03-14,-1.00,Peruttu",
            "'Tila' .*column=status=Tila",
            {
                "column": "status=Tila",
                "value": ["status:Valmis=settled", "status:Peruttu=cancelled"],
            },
            [5_00],
        ),
        (
            "Date,Amount,Durum\n2026-03-13,5.00,\n2026-03-14,-1.00,İptal\n2026-03-15,-2.00,",
            "'Durum' .*column=status=Durum",
            {"column": "status=Durum", "value": "status:İptal=cancelled"},
            [5_00, -2_00],
        ),
        (
            "Date,Amount (EUR),Valuutta\n2026-03-13,-5.00,USD\n2026-03-14,-1.00,EUR",
            "'Valuutta' holds currency codes.*ignore=Valuutta",
            {"ignore": "Valuutta"},
            [-5_00, -1_00],
        ),
        (
            "Date,Amount,Gebühr\n2026-03-13,-5.00,0.30",
            "'Gebühr' holds amounts.*column=fee=Gebühr",
            {"column": "fee=Gebühr"},
            [-5_00, -30],
        ),
        (
            "Date,Amount,Währung\n2026-03-13,-5.00,USD\n2026-03-14,-1.00,EUR",
            "column=currency=Währung",
            {"column": "currency=Währung"},
            [-1_00],
        ),
        (
            "Date,Amount,Balance\n2026-03-13,5.00,5.00\n2026-03-14,-1.00,2.00",
            "row 3, column Balance: the balance is 2.00, but .* give 4.00.*ignore=Balance",
            {"ignore": "Balance"},
            [5_00, -1_00],
        ),
        (
            "Date,Amount\nOpening balance,1.00\n2026-03-13,-5.00\nClosing balance,9.00",
            "row 4: the balance is 9.00, but .* give -4.00.*skip=4",
            {"skip": 4},
            [-5_00],
        ),
        (
            "Date,Amount\n2026-03-13,5.00\n2026-03-14,-1.00\nTotal,7.00",
            "row 4, column Amount: the total is 7.00, but the rows add up to 4.00",
            {"skip": 4},
            [5_00, -1_00],
        ),
    ],
)
def test_refusal_names_an_option_that_resolves_it(read_text, text, message, options, expected):
    with pytest.raises(InvalidInputError, match=message):
        read_text(text)
    assert get_amounts(read_text(text, **options)) == expected


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("Date,Amount,Balance\n2026-03-13,9.00,50.00\n2026-03-14,1.00,49.00", "row 2.*no sign"),
        ("Date,In,Out\n2026-03-13,,-9.00\n2026-03-14,,-1.00\n2026-03-15,,2.00", "row 4.*refund"),
        ("Date,Amount,Direction\n2026-03-13,9.00,out\n2026-03-14,1.00,", "row 3.*it is empty"),
        ("Date,Amount,Type\n2026-03-13,9.00,debit\n2026-03-14,1.00,check", "column=direction=Type"),
        ("Date,Amount\n2026-03-13,9.00 CR\n2026-03-14,1.00", "row 3.*needs Dr or Cr"),
        ("Date,Amount,Fee\n2026-03-13,9.00,0.10\n2026-03-14,-1.00,-0.20", "fees have both signs"),
        ("Date,Amount $\n2026-03-13,-9.00", r"holds \$, but a row's currency is 'EUR'"),
        ("Date,Amount,Valuutta\n2026-03-13,-9.00,$", "column=currency=Valuutta"),
        ("Date,Amount,Laji\n2026-03-13,9.00,710 Pano\n2026-03-14,1.00,720 Otto", "direction=Laji"),
        ("Date,Amount (USD)\n2026-03-13,9.00", "no settled row that moves EUR"),
    ],
)
def test_uncertain_amount_is_refused(read_text, text, message):
    with pytest.raises(InvalidInputError, match=message):
        read_text(text)


def test_amount_header_contradicting_the_currency_column_is_refused(read_text):
    text = "Date,Amount (EUR),Currency\n2026-03-13,-5.00,USD\n2026-03-14,-1.00,EUR"
    with pytest.raises(
        InvalidInputError, match=r"holds EUR, but .* 'USD': give the option ignore=Currency"
    ):
        read_text(text, column="amount=Amount (EUR)")
    assert get_amounts(read_text(text, ignore="Currency")) == [-5_00, -1_00]


def test_closing_balance_date_extends_the_period(read_text):
    statement = read_text("Date,Memo,Amount\n2026-03-13,A,5.00\n2026-03-31,Closing balance,5.00")
    assert statement.last_day == date(2026, 3, 31)


def format_cents(cents):
    return f"{'-' * (cents < 0)}{abs(cents) // 100}.{abs(cents) % 100:02}"


def generate_statement(rng):
    """Return the text of a statement, and its true money in and money out in cents."""
    style = rng.choice(["signed", "direction", "pair", "marker", "balance"])
    word_in, word_out = rng.choice(
        [("Credit", "Debit"), ("Bij", "Af"), ("Uznanie", "Obciążenie"), ("入金", "出金")]
    )
    settled, cancelled = rng.choice([("Completed", "Reverted"), ("Posted", "Storniert")])
    direction_header = rng.choice(["Direction", "Type", "Art"])
    status_header = rng.choice([None, "Status", "State", "Tila"])
    fee_header = rng.choice([None, None, "Fee", "Kosten"])
    balance_header = rng.choice(["Balance", "Saldo", *[None] * 2 * (style != "balance")])
    extra_headers = rng.sample(["Name", "Id", "Value Date"], rng.randrange(4))
    opening = balance = rng.randrange(-10_000, 1_000_000)
    rows, changes = [], []
    for index in range(rng.randrange(2, 8)):
        amount = rng.randrange(1, 500_000) * rng.choice([1, -1])
        fee = rng.choice([0, rng.randrange(1, 500)]) if fee_header else 0
        # A balance gives no sign to the first row, so that style needs a later row of money out.
        is_cancelled = status_header and index > 1 and rng.random() < 0.3
        amount = -abs(amount) if style == "balance" and index == 1 else amount
        if not is_cancelled:
            balance += amount - fee
            changes += [amount, -fee]
        day, magnitude = f"2026-03-{10 + index // 2}", format_cents(abs(amount))
        row = {"Date": day, "Memo": f"Item {index}"} | {
            "signed": {"Amount": format_cents(amount)},
            "direction": {
                "Amount": magnitude,
                direction_header: word_in if amount > 0 else word_out,
            },
            "pair": {"Credit": magnitude * (amount > 0), "Debit": magnitude * (amount < 0)},
            "marker": {"Amount": f"{magnitude} {'Cr' if amount > 0 else 'Dr'}"},
            "balance": {"Amount": magnitude},
        }[style]
        extras = {"Name": rng.choice(["Ann", "Ben"]), "Id": str(700 + index), "Value Date": day}
        row |= {header: extras[header] for header in extra_headers}
        row[status_header] = cancelled if is_cancelled else settled
        row[fee_header] = format_cents(fee)
        row[balance_header] = "" if is_cancelled else format_cents(balance)
        row.pop(None, None)
        rows.append(row)
    headers = rng.sample(list(rows[0]), len(rows[0]))
    if (column := balance_header or ("Amount" in headers and "Amount")) and rng.random() < 0.5:
        rows.insert(0, {"Memo": "Opening balance", column: format_cents(opening)})
        rows.append({"Memo": "Closing balance", column: format_cents(balance)})
    if rng.random() < 0.5:
        rows.reverse()
    if "Amount" in headers and rng.random() < 0.3:
        rows.append({"Date": "Total", "Amount": format_cents(sum(changes[::2]))})
    text = io.StringIO()
    writer = csv.DictWriter(text, headers, delimiter=rng.choice(",;\t"))
    writer.writeheader()
    writer.writerows(rows)
    return text.getvalue(), sum_by_sign(changes)


def sum_by_sign(amounts):
    return sum(max(amount, 0) for amount in amounts), sum(min(amount, 0) for amount in amounts)


def test_generated_statement_gives_true_totals_or_a_refusal(read_text):
    read_count = 0
    for seed in range(300):
        text, expected = generate_statement(random.Random(seed))
        try:
            statement = read_text(text)
        except InvalidInputError:
            continue
        read_count += 1
        assert sum_by_sign(get_amounts(statement)) == expected, f"seed {seed}:\n{text}"
    assert read_count > 150
