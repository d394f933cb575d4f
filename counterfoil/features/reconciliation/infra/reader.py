"""Builds a `Statement` from a CSV file."""

import re
from collections.abc import Iterator
from contextlib import suppress
from datetime import date
from decimal import Decimal
from pathlib import Path

from msgspec import Struct
from msgspec.structs import replace

from counterfoil.domain.errors import InvalidInputError
from counterfoil.domain.money import Unit
from counterfoil.features.reconciliation.domain import ExclusionReason, Item
from counterfoil.features.reconciliation.infra.columns import account_for_columns, bind_fee_column
from counterfoil.features.reconciliation.infra.rows import Cells, StatementRows, build_columns
from counterfoil.features.reconciliation.infra.signs import SignedAmounts, resolve_signs
from counterfoil.infra.tabular import ColumnReport, Content, Layout, Table
from counterfoil.infra.tabular.cells import parse_iso_time
from counterfoil.infra.tabular.summary import check_totals

_SIGNATURE_BYTES = 2048
_UNSUPPORTED_FORMATS = {
    "OFX": re.compile(rb"OFXHEADER|<OFX>"),
    "CAMT": re.compile(rb"<[^<>]*xsd:camt\.|<(\w+:)?BkToCstmr"),
    "MT940": re.compile(rb"(?m):20:.*\s+(:21:.*\s+)?:25:"),
}
_MAX_BALANCE_CANDIDATES = 4
_MIN_VERIFIED_ROWS = 2
"""A column is taken as the running balance only if it agrees with this many rows."""


class Statement(Struct, frozen=True):
    """Every row of the file is in `items` or in `left_out`."""

    items: list[Item]
    left_out: dict[int, ExclusionReason]
    first_day: date
    last_day: date
    columns: list[ColumnReport]
    verified_row_count: int
    """The number of rows that the file's balances confirm."""

    @property
    def balance_checked(self) -> bool:
        return self.verified_row_count > 0


def read_statement(path: Path, layout: Layout, unit: Unit) -> Statement:
    """Return the rows of `path` that move `unit`, or raise `InvalidInputError`."""
    _check_format(path)
    table = Table(path, layout, build_columns(unit))
    for candidate in _list_balance_layouts(table, layout):
        with suppress(InvalidInputError):
            statement = _read_table(Table(path, candidate, build_columns(unit)), unit)
            if statement.verified_row_count >= _MIN_VERIFIED_ROWS:
                return statement
    return _read_table(table, unit)


def _check_format(path: Path) -> None:
    """Raise `InvalidInputError` if `path` is an OFX, CAMT or MT940 file."""
    with path.open("rb") as file:
        start = file.read(_SIGNATURE_BYTES)
    for name, signature in _UNSUPPORTED_FORMATS.items():
        if signature.search(start):
            raise InvalidInputError(f"the {name} format is not read: export the statement as CSV")


def _list_balance_layouts(table: Table, layout: Layout) -> Iterator[Layout]:
    """Yield layouts in which an unread column, or the supposed amount, is the running balance."""
    if table.has("balance"):
        return
    options = [layout.column] if isinstance(layout.column, str) else layout.column
    candidates = [column for column in table.unread_columns if column.content is Content.AMOUNTS]
    for column in candidates[-_MAX_BALANCE_CANDIDATES:]:
        yield replace(layout, column=[*options, f"balance={column.header}"])
        if table.has("amount") and "amount" not in layout.get_templates():
            swapped = [f"amount={column.header}", f"balance={table.get_header('amount')}"]
            yield replace(layout, column=[*options, *swapped])


def _read_table(table: Table, unit: Unit) -> Statement:
    if table.has("in") != table.has("out") and table.has("amount"):
        header = table.get_header("in" if table.has("in") else "out")
        raise InvalidInputError(
            f"{table.get_header('amount')!r} and {header!r} both hold amounts: give the options"
            f" column=in=HEADER and column=out=HEADER, or ignore={header}"
        )
    if not table.has("amount") and not (table.has("in") and table.has("out")):
        raise InvalidInputError(
            "no header stands for amount, or for in and out: give column=amount=HEADER"
        )
    bind_fee_column(table)
    rows = StatementRows(table, unit)
    if not rows.movements:
        raise InvalidInputError(f"the statement has no settled row that moves {unit.code}")
    signed = resolve_signs(table, rows, unit)
    days = [*rows.days.values(), *_find_missing_days(table, rows)]
    account_for_columns(table, rows.movements, signed, unit)
    _check_totals(table, rows, signed, unit)
    items = []
    for movement in rows.movements:
        row, day, cells = movement.row, movement.day, movement.cells
        if amount := signed.amounts[row]:
            items.append(Item(day, amount, cells.reference, cells.description, row))
        if fee := signed.fees[row]:
            items.append(Item(day, fee, None, cells.description, row, is_fee=True))
        if not amount and not fee:
            rows.left_out[row] = ExclusionReason.ZERO_AMOUNT
    columns = table.describe_columns()
    return Statement(items, rows.left_out, min(days), max(days), columns, len(signed.verified_rows))


def _find_missing_days(table: Table, rows: StatementRows) -> Iterator[date]:
    """Yield the dates in unread columns of undated rows, which the period must cover."""
    undated_rows = [row for row, _ in rows.records if row not in rows.days]
    for column in table.unread_columns if undated_rows else ():
        if any(map(parse_iso_time, column.samples)):
            texts = table.read_column(column)
            timestamps = filter(None, (parse_iso_time(texts[row]) for row in undated_rows))
            yield from (timestamp.date() for timestamp in timestamps)


def _check_totals(table: Table, rows: StatementRows, signed: SignedAmounts, unit: Unit) -> None:
    """Raise unless each totals row equals the inflow, outflow, net or its column's sum."""
    inflow = sum(amount for amount in signed.amounts.values() if amount > 0)
    outflow = inflow - sum(signed.amounts.values())
    fees = sum(signed.fees.values())

    def drop_if_in(stated: Decimal | None, *amounts_minor: int) -> Decimal | None:
        return None if stated in [Decimal(unit.to_major(n)) for n in amounts_minor] else stated

    totals = []
    for total in sorted(rows.totals, key=lambda total: total.row):
        cells = Cells(*total.values)
        net = inflow - outflow
        unconfirmed = cells._replace(
            amount=drop_if_in(cells.amount, net, net + fees, inflow, outflow, -outflow),
            inflow=drop_if_in(cells.inflow, inflow),
            outflow=drop_if_in(cells.outflow, outflow, -outflow),
        )
        totals.append(replace(total, values=list(unconfirmed)))
    for fault in check_totals(table.columns, rows.records, totals) if totals else ():
        table.record_fault(fault.row, fault.column, fault.message)
    table.check()
