import csv
import io
import random
from collections import Counter
from datetime import UTC, datetime
from decimal import Decimal

import pytest

from counterfoil.domain.errors import InvalidInputError
from counterfoil.features.importing.commands.columns import SHAPES
from counterfoil.features.importing.commands.options import ImportOptions
from counterfoil.features.importing.commands.reading import Reader
from counterfoil.features.importing.commands.wallet_types import infer_wallet_type
from counterfoil.infra.tabular import Table

SIGNED = "transaction,wallet,amount\n1,a,5.00\n1,b,-5.00\n1,c,0\n2,a,0.00\n"


@pytest.fixture
def read_lines(tmp_path):
    def read_text(text, **option_values):
        path, options = tmp_path / "file.csv", ImportOptions(**option_values)
        path.write_text(text)
        reader = Reader(Table(path, options, *SHAPES), datetime(2026, 12, 1, tzinfo=UTC), options)
        return [line for transaction in reader for line in transaction.lines]

    return read_text


def sum_credits(lines):
    totals = Counter()
    for line in lines:
        totals[line.wallet.removeprefix("wallet:")] += line.amount if line.credit else -line.amount
    return totals


@pytest.mark.parametrize(
    ("text", "options"),
    [
        (SIGNED, {"positive": "debit"}),
        ("transaction,wallet,amount,type\n1,a,-5,D\n1,b,5,C\n", {"positive": "credit"}),
        ("transaction,wallet,debit,credit\n1,a,,-5\n1,b,-5,\n1,c,0,0\n", {}),
        ("transaction,wallet,amount,S/H\n1,a,5,S\n1,b,5,H\n", {}),
        ("transaction,wallet,debit,credit,memo\n1,a,5,,Opening balance\n1,b,,5,Total\n", {}),
        ("from,to,amount,State\na,b,5,Completed\na,b,7,Failed\na,b,0,Completed\n", {}),
        ("from,to,amount,status\na,b,5,pending\n", {"value": "status:pending=post"}),
        ("from,to,amount,balance\na,b,2,98\na,b,1,\na,b,2,95\nTotal,,5,\n", {}),
        ("from,to,amount,balance\na,b,3,105\na,b,2,102\n", {}),
        ("from,to,amount,Category,Department\na,b,2,Rent,IT\na,b,3,Food,Sales\n", {}),
        ("from,to,amount,fee\na,b,5,0.10\n", {"ignore": "fee"}),
    ],
)
def test_file_debits_a_and_credits_b(read_lines, text, options):
    lines = read_lines(text, **options)
    assert sum_credits(lines) == {"a": -5, "b": 5}
    assert all(line.amount > 0 for line in lines)


@pytest.mark.parametrize(
    ("text", "options", "message"),
    [
        (SIGNED, {}, "positive=debit"),
        ("transaction,wallet,amount,type\n1,a,-5,D\n1,b,5,C\n", {}, "row 2.*positive="),
        ("transaction,wallet,amount,type\n1,a,-5,D\n", {"positive": "debit"}, "contradicts"),
        ("transaction,wallet,amount,debit,credit\n1,a,6,5,\n", {}, "row 2.*ignore=amount"),
        ("transaction,wallet,debit,credit,status\n1,a,5,,void\n1,b,,5,paid\n", {}, "one status"),
        ("transaction,wallet,debit,credit,account type\n1,a,5,,Bank\n", {}, "row 2.*ASSET"),
        ("from,to,amount\na,b,-5\n", {}, "row 2.*negative"),
        ("from,to,amount,status\na,b,5,pending\n", {}, "row 2.*value=status:pending"),
        ("from,to,amount,status\na,b,5,paid\na,b,6,\n", {}, "row 3.*ignore=status"),
        ("from,to,amount,Tila\na,b,5,Valmis\na,b,6,Peruttu\n", {}, "column=status=Tila"),
        ("from,to,Amount (USD),Valuutta\na,b,5,EUR\n", {}, "column=currency=Valuutta"),
        ("from,to,amount,currency\na,b,5,USD\n", {"set": "currency=EUR"}, "ignore=currency"),
        (
            "from,to,Amount (USD)\na,b,5\n",
            {"set": "currency=EUR", "column": "amount=Amount (USD)"},
            "holds USD, but a row's currency is 'EUR'",
        ),
        ("from,to,Amount €\na,b,5\n", {}, "holds €: give the option set=currency"),
        ("from,to,amount,Cancelled at\na,b,5,\na,b,6,2026-03-01\n", {}, "ignore=Cancelled at"),
        ("from,to,amount,Reversed\na,b,5,yes\n", {}, "ignore=Reversed"),
        ("from,to,amount,Gebühr\na,b,5,0.10\n", {}, "ignore=Gebühr"),
        ("from,to,Brutto,Gebühr\na,b,5,0.10\n", {"column": "amount=Brutto"}, "ignore=Gebühr"),
        ("from,to,amount,balance\na,b,2,98\na,b,3,90\n", {}, "row 3.*ignore=balance"),
        ("from,to,amount\na,b,2\nTotal,,3\n", {}, "row 3.*total"),
    ],
)
def test_ambiguous_or_inconsistent_file_is_refused(read_lines, text, options, message):
    with pytest.raises(InvalidInputError, match=message):
        read_lines(text, **options)


def test_wallet_type_precedence(read_lines):
    rows = ["x:bank:fees,Equity", "x:bank:fees,", "x:bank,", "Assets:cash,", "users:1:income,"]
    text = "wallet,account type,transaction,debit,credit\n" + ",1,5,\n".join([*rows, ""])
    rules = ["x:bank=asset", "fees=expense"]

    def read_types(wallet_type):
        lines = read_lines(text, wallet_type=wallet_type)
        return " ".join(
            line.wallet_type or infer_wallet_type(line.wallet.removeprefix("wallet:"))
            for line in lines
        )

    assert read_types(rules) == "EQUITY EXPENSE ASSET ASSET LIABILITY"
    assert read_types([*rules, "INCOME"]) == "EQUITY EXPENSE ASSET INCOME INCOME"


def generate_file(generator):
    """Return CSV text, and the true net credit of each wallet."""
    choose, expected, rows = generator.choice, Counter(), []
    shape = choose(["transfers", "debit and credit", "type"])
    debit_word, credit_word = choose([("DEBIT", "CREDIT"), ("Soll", "Haben"), ("Wn", "Ma")])
    amount_header = choose(["Amount", "Amount", "SUM", "Betrag"])
    type_header = choose(["Type", "Dr/Cr", "Kierunek"])
    status_header = choose([None, None, "Status", "State"])
    has_fee, has_note, total = generator.random() < 0.2, generator.random() < 0.5, 0
    for number in range(generator.randint(1, 6)):
        sender, receiver = generator.sample("abcd", 2)
        amount = Decimal(generator.randint(1, 500_000)).scaleb(-2)
        text = choose([str(amount), f"{amount:,}"])
        if shape == "transfers":
            new_rows = [{"Payer": sender, "To": receiver, amount_header: text}]
        elif shape == "type":
            new_rows = [
                {"Txn": number, "Account": wallet, amount_header: text, type_header: word}
                for wallet, word in ((sender, debit_word), (receiver, credit_word))
            ]
        else:
            new_rows = [
                {"Txn": number, "Account": sender, "Debit": text, "Credit": ""},
                {"Txn": number, "Account": receiver, "Debit": "", "Credit": text},
            ]
        extra = {"Branch": choose(["North", "South"])} if has_note else {}
        if status_header:
            extra[status_header] = choose(["Completed", "Completed", "Cancelled"])
        if has_fee:
            extra["Opłata"] = "0.25"
        if extra.get(status_header) != "Cancelled":
            expected.subtract({sender: amount + Decimal("0.25") * has_fee, receiver: -amount})
        total += amount
        rows += [row | extra for row in new_rows]
    headers = list(rows[0])
    if generator.random() < 0.4:
        amounts = {amount_header: total * len(new_rows), "Debit": total, "Credit": total}
        rows.append({headers[0]: choose(["Total", "Gesamt", "Razem"]), **amounts})
    generator.shuffle(headers)
    output = io.StringIO()
    writer = csv.DictWriter(output, headers, extrasaction="ignore", delimiter=choose(",;\t"))
    writer.writeheader()
    writer.writerows(rows)
    return output.getvalue(), expected


def test_generated_file_gives_true_totals_or_a_refusal(read_lines):
    accepted_count = 0
    for seed in range(100):
        text, expected = generate_file(random.Random(seed))
        try:
            lines = read_lines(text)
        except InvalidInputError:
            continue
        assert sum_credits(lines) == expected, text
        accepted_count += 1
    assert accepted_count > 30
