import random
from pathlib import Path

import pytest

from counterfoil.domain.errors import BadFileError, InvalidInputError
from counterfoil.domain.money import Unit
from counterfoil.features.payroll.commands.payroll_file import read_payroll
from counterfoil.infra.tabular import Layout
from tests.commands.generated_csv import write_generated_csv

DATA_DIRECTORY = Path(__file__).parents[2] / "data" / "payrolls"
USD = Unit("USD", 2)


@pytest.fixture
def read_text(tmp_path):
    def read_file(text, **options):
        (path := tmp_path / "payroll.csv").write_text(text)
        return read_payroll(path, Layout(**options), USD)

    return read_file


@pytest.mark.parametrize(
    ("name", "amount_header"),
    [
        ("salary-beside-net-pay-usd", "Net Pay (USD)"),
        ("amount-beside-net-pay", "Net Pay"),
        ("totals-row", "Net Pay"),
    ],
)
def test_net_pay_is_paid(name, amount_header):
    file = read_payroll(DATA_DIRECTORY / f"payroll-{name}.csv", Layout(), USD)
    assert file.amounts_minor == [240_000, 160_000]
    assert [column.header for column in file.columns if column.read_as == "amount"] == [
        amount_header
    ]


def test_one_decimal_comma_does_not_change_other_rows():
    with pytest.raises(BadFileError) as error:
        read_payroll(DATA_DIRECTORY / "payroll-one-decimal-comma.csv", Layout(), USD)
    assert {fault.column for fault in error.value.faults} == {"Amount"}


@pytest.mark.parametrize(
    ("headers", "cells", "message"),
    [
        ("Net Pay (€)", "100.00", "holds €, but a row's currency is 'USD'"),
        ("Salary,Period Net", "3000,2400", "column=amount=Period Net"),
        ("Salary,Netto", "3000.50,2400", "column=amount=Netto"),
    ],
)
def test_uncertain_amount_column_is_refused(read_text, headers, cells, message):
    with pytest.raises(InvalidInputError, match=message):
        read_text(f"Email,{headers}\nann@example.com,{cells}")


def test_department_and_category_need_no_option(read_text):
    text = "Email,Pay,Department,Category\na@example.com,5,IT,Staff\nb@example.com,7,HR,Contractor"
    assert read_text(text).amounts_minor == [500, 700]


def test_a_percentage_column_is_not_the_amount(read_text):
    with pytest.raises(InvalidInputError, match="amount"):
        read_text("email,Amount %\nalice@example.com,50\n")


def test_wrong_total_is_refused(read_text):
    text = (DATA_DIRECTORY / "payroll-totals-row.csv").read_text()
    with pytest.raises(BadFileError, match=r"row 7, column Net Pay: the total is 4100\.00"):
        read_text(text.replace("4000.00", "4100.00"))


@pytest.mark.parametrize(
    ("headers", "cells", "hint", "options", "expected_amounts"),
    [
        (
            "Salary,Netto",
            ("5,4", "7,6"),
            "column=amount=Netto",
            {"column": "amount=Netto"},
            [400, 600],
        ),
        (
            "Net Pay,Check Amount",
            ("5,6", "7,7"),
            "ignore=Check Amount",
            {"ignore": "Check Amount"},
            [500, 700],
        ),
        (
            "Amount,Status",
            ("5,Active", "7,Paid"),
            "value=status:Paid",
            {"value": "status:Paid=skip"},
            [500],
        ),
        (
            "Amount,Zustand",
            ("5,", "7,Storniert"),
            "column=status=Zustand",
            {"column": "status=Zustand", "value": "status:Storniert=skip"},
            [500],
        ),
        ("Amount,Devise", ("5,USD", "7,EUR"), "column=currency=Devise", {"skip": 3}, [500]),
    ],
)
def test_refusal_names_an_option(read_text, headers, cells, hint, options, expected_amounts):
    text = f"Email,{headers}\na@example.com,{cells[0]}\nb@example.com,{cells[1]}\n"
    with pytest.raises(InvalidInputError, match=hint):
        read_text(text)
    assert read_text(text, **options).amounts_minor == expected_amounts


def test_generated_file_gives_the_true_payments_or_a_refusal(tmp_path):
    accepted_count = 0
    for seed in range(400):
        generator = random.Random(seed)
        choose, row_count = generator.choice, generator.randint(1, 6)
        emails = [f"employee{index}@example.com" for index in range(row_count)]
        net = [generator.randrange(100, 500_000, choose([1, 100])) for _ in emails]
        taxes = [generator.randrange(100, 90_000, 100) for _ in emails]
        columns = {
            choose(["Email", "Work Email", "E-Mail"]): emails,
            choose(["Net Pay", "Net Pay (USD)", "NET", "Netto", "Take-home pay", "Betrag"]): net,
        }
        optional_columns = {
            choose(["Gross", "Amount", "Salary", "Brutto"]): list(
                map(sum, zip(net, taxes, strict=True))
            ),
            choose(["Tax", "Steuer"]): taxes,
            choose(["Name", "Department"]): [choose(["Lee", "Sales"]) for _ in emails],
        }
        columns |= {key: cells for key, cells in optional_columns.items() if choose([True, False])}
        is_payable = [True] * row_count
        if generator.random() < 0.3:
            is_payable = [generator.random() < 0.7 for _ in emails]
            header, payable_word, excluded_word = choose(
                [
                    ("Status", "Active", "Terminated"),
                    ("State", "Approved", "Cancelled"),
                    ("Zustand", "Aktiv", "Storniert"),
                    ("Type", "Salaire", "Retenue"),
                    ("Hold", "", "x"),
                    ("Paid", "no", "yes"),
                    ("Währung", "USD", "EUR"),
                ]
            )
            columns[header] = [payable_word if flag else excluded_word for flag in is_payable]
        write_generated_csv(path := tmp_path / "payroll.csv", columns, generator)
        try:
            file = read_payroll(path, Layout(), USD)
        except InvalidInputError:
            continue
        accepted_count += 1
        expected = [item for *item, flag in zip(emails, net, is_payable, strict=True) if flag]
        assert list(map(list, zip(file.emails, file.amounts_minor, strict=True))) == expected, seed
    assert accepted_count > 100
