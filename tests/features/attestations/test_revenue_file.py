import random
from pathlib import Path

import pytest

from counterfoil.domain.errors import InvalidInputError
from counterfoil.domain.money import Unit
from counterfoil.domain.time import LATEST
from counterfoil.features.attestations.commands.revenue_file import read_revenue
from counterfoil.features.attestations.domain.revenue import compute_totals, normalise_entries
from counterfoil.infra.tabular import Layout
from tests.commands.generated_csv import write_generated_csv

DATA_DIRECTORY = Path(__file__).parents[2] / "data" / "revenue"
UNITS = {code: Unit(code, 2) for code in ("USD", "EUR")}
STRIPE_PAYMENTS = """\
id,Created date (UTC),Amount,Amount Refunded,Currency,Captured,Converted Amount,\
Converted Amount Refunded,Converted Currency,Fee,Refunded date (UTC),Status,Card Funding,\
Seller Message
ch_1,2026-02-10 10:00:00,70.00,0.00,usd,true,63.00,0.00,eur,2.00,,Paid,debit,Payment complete.
ch_2,2026-02-11 10:00:00,50.00,20.00,usd,true,45.00,18.00,eur,1.50,2026-03-02 09:00:00,Paid,credit,
ch_3,2026-03-12 10:00:00,30.00,30.00,usd,true,27.00,27.00,eur,1.00,2026-04-01 02:00:00,Refunded,,
"""


def read_totals(path, period="2026-03", zone="UTC", **options):
    """Return `{currency: (payments_minor, refunds_minor)}` and the skipped row count."""
    file = read_revenue(path, Layout(**options), period, zone)
    totals = compute_totals(normalise_entries(file.entries, UNITS, period, zone, LATEST), UNITS)
    amounts = {total.currency: (int(total.payments), int(total.refunds)) for total in totals}
    return amounts, file.skipped_row_count


@pytest.fixture
def read_text(tmp_path):
    def read_file(text, **options):
        (path := tmp_path / "revenue.csv").write_text(text)
        return read_totals(path, **options)

    return read_file


@pytest.mark.parametrize(
    ("name", "expected"),
    [
        ("transaction-type-header", ({"USD": (10_000, 4_000)}, 0)),
        ("balance-not-yet-available", ({"USD": (35_000, 0)}, 0)),
        ("payout-reversal", ({"EUR": (11_900, 1_900)}, 4)),
    ],
)
def test_sample_file_totals(name, expected):
    assert read_totals(DATA_DIRECTORY / f"revenue-{name}.csv") == expected


def test_file_without_rows_is_refused():
    with pytest.raises(InvalidInputError, match="no rows"):
        read_totals(DATA_DIRECTORY / "revenue-header-only.csv")


def test_refund_belongs_to_the_period_of_its_own_date(read_text):
    assert read_text(STRIPE_PAYMENTS) == ({"USD": (3_000, 2_000)}, 1)
    assert read_text(STRIPE_PAYMENTS, period="2026-04") == ({"USD": (0, 3_000)}, 2)
    assert read_text(STRIPE_PAYMENTS, zone="America/New_York") == ({"USD": (3_000, 5_000)}, 1)


def test_pending_payment_is_not_revenue(read_text):
    text = "id,date,Amount (USD),status\na,2026-03-02,5,paid\nb,2026-03-02,7,pending\n"
    assert read_text(text) == ({"USD": (500, 0)}, 1)


@pytest.mark.parametrize(
    ("headers", "row", "message"),
    [
        ("Amount Refunded", "a,2026-03-02,5,USD,2", "row 2, column Amount Refunded: .* no date"),
        ("refunded,refund_date", "a,2026-03-09,5,USD,2,2026-03-02", "before its payment"),
        ("refunded", "a,2026-03-02,5,USD,6", "6 is not between 0 and amount 5"),
        ("status", "a,2026-03-02,5,USD,Refunded", "column=refunded=HEADER"),
        ("Erstattet", "a,2026-03-02,5.00,USD,2.00", "column=refunded=Erstattet"),
        ("Devise", "a,2026-03-02,5,USD,EUR", "column=currency=Devise"),
        ("Art", "a,2026-03-02,5,USD,Erstattung", "column=type=Art"),
        ("type", "a,2026-03-02,5,USD,dispute", "value=type:dispute=MEANING"),
        ("Name", "re_1,2026-03-02,5,USD,Lee", "set=type=refund"),
        ("Name", "a,2026-03-02,5,USD,Lee\nTotal,,6,,", "the total is 6"),
    ],
)
def test_ambiguous_file_is_refused(read_text, headers, row, message):
    with pytest.raises(InvalidInputError, match=message):
        read_text(f"id,date,amount,currency,{headers}\n{row}\n")


def test_generated_file_gives_the_true_totals_or_a_refusal(tmp_path):
    accepted_count = 0
    for seed in range(500):
        generator = random.Random(seed)
        choose, indexes = generator.choice, range(generator.randint(1, 6))
        amounts = [generator.randrange(200, 500_000, choose([1, 100])) for _ in indexes]
        currencies = [choose(list(UNITS)) for _ in indexes]
        is_refund, is_failed = ([generator.random() < 0.25 for _ in indexes] for _ in range(2))
        refund_sign = choose([1, -1])
        signed_amounts = [amounts[i] * (refund_sign if is_refund[i] else 1) for i in indexes]
        columns = {
            "id": [f"inv-{index}" for index in indexes],
            choose(["Date", "Created (UTC)"]): [f"2026-03-{index + 10}" for index in indexes],
            choose(["Amount", "Gross", "AMOUNT", "Brutto"]): signed_amounts,
            choose(["Currency", "Ccy", "currency code", "Währung"]): currencies,
        }
        if any(is_refund):
            words = choose([("Payment", "Refund"), ("charge", "refund"), ("Zahlung", "Erstattung")])
            columns[choose(["Type", "Transaction Type", "Art"])] = [words[n] for n in is_refund]
        if any(is_failed):
            words = choose([("Paid", "Failed"), ("succeeded", "canceled"), ("Payé", "Échoué")])
            columns[choose(["Status", "Outcome", "État"])] = [words[n] for n in is_failed]
        optional_columns = {
            choose(["Fee", "Fees", "Gebühr"]): [100] * len(amounts),
            choose(["Net", "Net amount", "Amount paid out"]): [n - 100 for n in signed_amounts],
            "Customer": [choose(["Lee", "Ode"]) for _ in indexes],
        }
        columns |= {key: cells for key, cells in optional_columns.items() if choose([True, False])}
        write_generated_csv(path := tmp_path / "revenue.csv", columns, generator)
        try:
            totals, _ = read_totals(path)
        except InvalidInputError:
            continue
        accepted_count += 1
        expected = {}
        for index in indexes:
            if not is_failed[index]:
                expected.setdefault(currencies[index], [0, 0])[is_refund[index]] += amounts[index]
        assert totals == {code: tuple(sums) for code, sums in expected.items()}, seed
    assert accepted_count > 60
