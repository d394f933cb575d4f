"""Reads a payroll from a CSV file."""

import re
from pathlib import Path

from msgspec import Struct

from counterfoil.commands import fields
from counterfoil.domain.errors import InvalidInputError
from counterfoil.domain.money import Unit
from counterfoil.features.payroll.commands.payroll import MAX_ITEMS
from counterfoil.infra.tabular import Cell, Column, ColumnReport, Content, Layout, Table
from counterfoil.infra.tabular.categories import check_category_columns, describe_unread_column
from counterfoil.infra.tabular.keywords import normalize_keyword

_NET_HEADERS = ("net pay", "net salary", "net amount", "net", "take home pay")
_STATUSES = {"pay": "pay", "active": "pay", "approved": "pay", "skip": "skip"}
"""`paid`, `pending` and `terminated` are absent: each is consistent with paying and skipping."""
_is_payable_header = re.compile(
    r"\b(net|paid|payable|payment|payout|due|check|cheque|transfer|reimburs|advance)"
).search
"""A column that could be the amount to pay, or could adjust it after net pay."""


class PayrollFile(Struct, frozen=True):
    emails: list[str]
    amounts_minor: list[int]
    columns: list[ColumnReport]
    skipped_row_count: int
    """Totals rows, and rows excluded by their status or by the option `skip`."""


def read_payroll(path: Path, layout: Layout, unit: Unit) -> PayrollFile:
    """Return the items to pay in `unit`. Raise `InvalidInputError` for any ambiguity."""
    columns = [
        Column("email", ("employee email", "email address", "work email"), required=True),
        Column("amount", ("pay", "salary"), Cell.AMOUNT, required=True, preferred=_NET_HEADERS),
        Column("currency", ("ccy", "currency code", "pay currency"), default=unit.code),
        Column("status", cell=Cell.KEYWORD, default="pay", keywords=_STATUSES),
    ]
    table = Table(path, layout, columns)
    for column in table.unread_columns:
        if column.content is Content.TEXT and normalize_keyword(column.header).endswith("category"):
            table.accept_column(column, str(column.content))
    check_category_columns(table, "status")
    if "amount" not in layout.get_templates():
        _check_payable_columns(table)
    emails, amounts_minor, skipped_row_count = [], [], 0
    for row, (email, amount, currency, status) in table:
        if status == "skip":
            skipped_row_count += 1
            continue
        if currency.upper() != unit.code:
            table.record_fault(row, "currency", f"this payroll is in {unit.code}")
        try:
            emails.append(fields.email(email, "it"))
        except ValueError as error:
            table.record_fault(row, "email", str(error))
        try:
            amounts_minor.append(unit.to_minor(amount, "it"))
        except InvalidInputError as error:
            table.record_fault(row, "amount", str(error))
        if len(emails) > MAX_ITEMS:
            raise InvalidInputError(
                f"the file is over the limit of {MAX_ITEMS:,} payroll items",
                details={"limit": MAX_ITEMS},
            )
    if not emails:
        raise InvalidInputError("the status of every row is skip")
    skipped_row_count += len(table.summary_rows)
    return PayrollFile(emails, amounts_minor, table.describe_columns(), skipped_row_count)


def _check_payable_columns(table: Table) -> None:
    """Raise `InvalidInputError` if an unread column could be the amount to pay."""
    for column in table.unread_columns:
        header = normalize_keyword(column.header)
        has_amounts = column.content is Content.AMOUNTS or (column.samples and "amount" in header)
        if has_amounts and _is_payable_header(header):
            raise InvalidInputError(describe_unread_column(column, "amount"))
