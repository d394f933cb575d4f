"""Parses a statement's rows, and separates those that move money from those that do not."""

import re
from collections.abc import Sequence
from datetime import date, datetime
from decimal import Decimal
from typing import Any, NamedTuple

from msgspec import Struct

from counterfoil.domain.errors import InvalidInputError, TooLargeError
from counterfoil.domain.money import Unit
from counterfoil.features.reconciliation.domain import ExclusionReason
from counterfoil.infra.tabular import Cell, Column, SummaryKind, SummaryRow, Table
from counterfoil.infra.tabular.keywords import DIRECTIONS, STATUSES
from counterfoil.infra.tabular.notation import quote_cell
from counterfoil.infra.tabular.summary import is_total_label

MAX_ROWS = 100_000

_DATES = ("booking date", "transaction date", "posting date", "posted date", "booked")
_is_currency_code = re.compile(r"[A-Z][A-Z0-9]{2,}").fullmatch


def build_columns(unit: Unit) -> tuple[Column, ...]:
    """Return the columns in the order of the fields of `Cells`."""
    return (
        Column("date", _DATES, Cell.DATE, required=True, allow_empty=True),
        Column(
            "amount",
            ("transaction amount", "sum", "value", "gross"),
            Cell.AMOUNT,
            preferred=("net",),
            debit_sign=-1,
        ),
        Column("in", ("credit", "credit amount", "paid in", "money in", "deposits"), Cell.AMOUNT),
        Column(
            "out", ("debit", "debit amount", "paid out", "money out", "withdrawals"), Cell.AMOUNT
        ),
        Column("fee", ("fees",), Cell.AMOUNT),
        Column("balance", ("running balance", "running bal"), Cell.BALANCE, debit_sign=-1),
        Column(
            "direction",
            ("dr cr", "debit credit", "credit debit"),
            Cell.KEYWORD,
            keywords=DIRECTIONS,
        ),
        Column("status", (), Cell.KEYWORD, keywords=STATUSES, default="settled"),
        Column("currency", ("ccy", "currency code"), default=unit.code),
        Column("reference", ("ref", "payment reference", "reference number", "end to end id")),
        Column("description", ("details", "memo", "narrative")),
    )


class Cells(NamedTuple):
    timestamp: datetime | None
    amount: Decimal | None
    inflow: Decimal | None
    outflow: Decimal | None
    fee: Decimal | None
    balance: Decimal | None
    direction: str | None
    status: str
    currency: str
    reference: str | None
    description: str | None


class Movement(Struct, frozen=True):
    """A row that moves money. Amounts are in minor units, with the signs that the file has."""

    row: int
    day: date
    cells: Cells
    amount: int
    inflow: int
    outflow: int
    fee: int
    balance: int | None


class BalanceRow(Struct, frozen=True):
    row: int
    kind: SummaryKind
    balance: int


class StatementRows:
    def __init__(self, table: Table, unit: Unit) -> None:
        self._table = table
        self._unit = unit
        self.movements: list[Movement] = []
        self.balances: list[BalanceRow] = []
        self.totals: list[SummaryRow] = []
        self.left_out: dict[int, ExclusionReason] = {}
        self.days: dict[int, date] = {}
        """The dates that the statement covers, by row."""
        self.records: list[tuple[int, list[Any]]] = []
        for record in table.read_rows():
            self.records.append(record)
            if len(self.records) > MAX_ROWS:
                raise TooLargeError(f"the statement is over the limit of {MAX_ROWS:,} rows")
        summaries = list(table.summary_rows)
        if _ends_with_dated_total(self.records):
            row, values = self.records.pop()
            summaries.append(SummaryRow(row, SummaryKind.TOTAL, values))
        for row, values in self.records:
            self._add_data_row(row, Cells(*values))
        for summary in summaries:
            self._add_summary_row(summary)
        table.check()

    def _add_data_row(self, row: int, cells: Cells) -> None:
        if cells.timestamp:
            self.days[row] = cells.timestamp.date()
        amounts = {"amount": cells.amount, "in": cells.inflow, "out": cells.outflow}
        amounts["fee"] = cells.fee
        is_other_currency = cells.currency.upper() != self._unit.code
        if is_other_currency and not _is_currency_code(cells.currency.upper()):
            self._table.record_fault(
                row, "currency", f"{quote_cell(cells.currency)} is not a currency code"
            )
        elif is_other_currency:
            self.left_out[row] = ExclusionReason.OTHER_CURRENCY
        elif cells.status != "settled":
            self.left_out[row] = ExclusionReason[cells.status.upper()]
        elif cells.balance is not None and not any(amounts.values()):
            self._add_balance(row, SummaryKind.BALANCE, cells.balance)
        elif self._table.has("amount") and all(value is None for value in amounts.values()):
            self._table.record_fault(
                row, "amount", f"it is empty: fill it, or give the option skip={row}"
            )
        elif not any(amounts.values()):
            self.left_out[row] = ExclusionReason.ZERO_AMOUNT
        elif cells.timestamp is None:
            self._table.record_fault(
                row, "date", f"it is empty: fill it, or give the option skip={row}"
            )
        else:
            amount, inflow, outflow, fee = (
                self._to_minor(row, name, value) for name, value in amounts.items()
            )
            balance = (
                None if cells.balance is None else self._to_minor(row, "balance", cells.balance)
            )
            self.movements.append(
                Movement(row, self.days[row], cells, amount, inflow, outflow, fee, balance)
            )

    def _add_summary_row(self, summary: SummaryRow) -> None:
        row, cells = summary.row, Cells(*summary.values)
        if summary.kind is SummaryKind.SKIPPED:
            self.left_out[row] = ExclusionReason.SKIPPED
        elif cells.currency.upper() != self._unit.code:
            self.left_out[row] = ExclusionReason.OTHER_CURRENCY
        elif summary.kind is SummaryKind.TOTAL:
            self.left_out[row] = ExclusionReason.TOTAL
            self.totals.append(summary)
        else:
            self.left_out[row] = ExclusionReason.BALANCE
            overdraft = cells.outflow and cells.outflow.copy_abs().copy_negate()
            stated = (cells.balance, cells.amount, cells.inflow or overdraft)
            if (
                balance := next((value for value in stated if value is not None), None)
            ) is not None:
                self._add_balance(row, summary.kind, balance)
            if cells.timestamp:
                # An opening balance may be dated on the last day of the previous statement.
                ordinal = cells.timestamp.toordinal()
                ordinal += summary.kind is SummaryKind.OPENING_BALANCE
                self.days[row] = date.fromordinal(min(ordinal, date.max.toordinal()))

    def _add_balance(self, row: int, kind: SummaryKind, balance: Decimal) -> None:
        self.left_out[row] = ExclusionReason.BALANCE
        self.balances.append(BalanceRow(row, kind, self._to_minor(row, "balance", balance)))

    def _to_minor(self, row: int, column: str, amount: Decimal | None) -> int:
        """Return signed minor units. Return 0 for None, or after recording a fault."""
        if not amount:
            return 0
        try:
            return self._unit.to_minor(amount.copy_abs()) * (-1 if amount < 0 else 1)
        except InvalidInputError as error:
            self._table.record_fault(row, column, str(error))
            return 0


def _ends_with_dated_total(records: Sequence[tuple[int, list[Any]]]) -> bool:
    """Return whether the last record has a total's label and the sums of the others."""
    *rows, last = (Cells(*values) for _, values in records)
    return bool(rows and is_total_label(last.description or "")) and all(
        (getattr(last, name) or 0) == sum(getattr(row, name) or 0 for row in rows)
        for name in ("amount", "inflow", "outflow")
    )
