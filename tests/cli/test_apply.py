import re
from decimal import Decimal
from io import BytesIO
from pathlib import Path

import pytest

from counterfoil.cli.apply import apply_configuration
from counterfoil.cli.configuration_file import MAX_FILE_BYTES, parse_configuration
from counterfoil.cli.configuration_warnings import list_warnings
from counterfoil.commands.accounting.configuration import ApplyConfiguration
from counterfoil.domain.errors import ConflictError, DomainError
from counterfoil.domain.wallet import Wallet
from tests.support.harness import get_response_data, make_unique_name

GUIDE = Path(__file__).parents[2] / "docs/programmable-transactions.md"
EXAMPLE = re.findall(r"(?s)```toml\n(.*?)```", GUIDE.read_text())[0]
TIP = """
[[templates.tip.movements]]
currency = "USD"
amount = 1.10
from = [{ wallet = "a" }]
to = [{ wallet = "b" }]
"""


def parse_text(text):
    return parse_configuration(BytesIO(text.encode()))


def apply_text(direct, text, dry_run=False):
    return direct.run(apply_configuration(*parse_text(text), direct.engine, dry_run=dry_run))


def test_file_is_applied_atomically_and_once(direct):
    direct.wallet()
    head = direct.head()
    with pytest.raises(DomainError) as raised:
        apply_text(direct, EXAMPLE + TIP.replace("1.10", "1.101"))
    assert raised.value.field == "templates.tip.movements[0].amount"
    preview = apply_text(direct, EXAMPLE, dry_run=True)
    assert direct.head() == head

    assert apply_text(direct, EXAMPLE) == preview
    assert preview[:2] == ["Chart, version 1", '+ {"pattern": "assets:psp", "type": "ASSET"}']
    assert apply_text(direct, TIP)[:2] == ["Template tip, version 1", "+ movements[0]: 1.10 USD"]
    head = direct.head()
    assert apply_text(direct, EXAMPLE + TIP) == apply_text(direct, TIP, dry_run=True) == []
    assert direct.head() == head

    assert apply_text(direct, EXAMPLE.replace("15%", "20%")) == [
        "Template order, version 2",
        '- movements[0].to[0]: {"wallet": "income:commission", "share": "15%"}',
        '+ movements[0].to[0]: {"wallet": "income:commission", "share": "20%"}',
    ]
    with pytest.raises(ConflictError, match="another client"):
        direct.execute(ApplyConfiguration(*parse_text(EXAMPLE), expected_versions={}))


def test_wallet_names_that_cannot_be_opened_get_a_warning(direct):
    def list_paths(text):
        warnings = direct.run(list_warnings(*parse_text(text), direct.engine.snapshots))
        return [warning.partition(":")[0].removeprefix("templates.") for warning in warnings]

    assert list_paths(TIP) == []  # There is no chart.
    assert list_paths(EXAMPLE.replace("sellers:{seller}", "{seller}:commission")) == []
    misspelt = EXAMPLE.replace("sellers:{seller}", "seller:{seller}")
    assert list_paths(misspelt) == ["order.movements[0].to[1].wallet"]

    open_name = direct.run(direct.engine.snapshots.find(Wallet, direct.wallet())).name
    apply_text(direct, EXAMPLE)
    assert list_paths(TIP.replace('"a"', f'"{open_name}"')) == ["tip.movements[0].to[0].wallet"]


def test_floats_are_exact():
    _, (template,) = parse_text(TIP.replace("1.10", "12_345_678_901_234_567.89"))
    assert template.definition.movements[0].amount == Decimal("12345678901234567.89")


def test_bom_and_crlf_are_accepted():
    assert parse_text("\ufeff" + EXAMPLE.replace("\n", "\r\n")) == parse_text(EXAMPLE)


@pytest.mark.parametrize(
    ("content", "expected_message"),
    [
        (TIP.encode("utf-16"), "line 1 is not UTF-8"),
        ("\n# café".encode("cp1252"), "line 2 is not UTF-8"),
        (b"#" * (MAX_FILE_BYTES + 1), "over the limit of 8 MiB"),
        (TIP.replace("1.10", "1,10").encode(), "line 4, column 11"),
        (b"", "has no"),
        (b"a = " + b"[" * 100_000, "nested too deeply"),
        (b"a = 1e99999999999999999999", "too large"),
        (b"[[account]]", "unknown field `account`"),
        (
            b"[[accounts]]\npattern = 'a'\ntype = 'CASH'",
            "accounts[0].type: Invalid enum value 'CASH', expected one of ASSET, ",
        ),
        (EXAMPLE.replace('"day"', '"daily"').encode(), "expected one of day, month, week"),
        (EXAMPLE.replace('"segment"', '"text"').encode(), "expected one of amount, segment"),
        (EXAMPLE.replace("15%", "115%").encode(), "share must be over 0% and at most 100%"),
        (b"[templates.'a b']", "templates.'a b'"),
        (TIP.replace("1.10", "nan").encode(), "templates.tip: movements[0]: amount"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_invalid_file_is_refused_by_line_or_field(content, expected_message):
    with pytest.raises(DomainError, match=re.escape(expected_message)):
        parse_configuration(BytesIO(content))


def test_command_prints_the_difference(demo, tmp_path):
    name, path = make_unique_name("tip"), tmp_path / "ledger.toml"
    path.write_text(TIP.replace("tip", name))
    output = demo.cli("apply", path).stdout
    assert output.startswith(f"Template {name}, version 1\n")
    assert get_response_data(demo.service.get(f"/ledger/templates/{name}"))["version"] == 1
    assert demo.cli("apply", path).stdout == "No changes.\n"
