"""A CSV file as typed rows."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from decimal import Decimal
from functools import cached_property, partial
from pathlib import Path
from typing import Any

from counterfoil.domain.errors import BadFileError, Fault, InvalidInputError
from counterfoil.infra.tabular import cells as parse
from counterfoil.infra.tabular.content import Content, UnreadColumn
from counterfoil.infra.tabular.keywords import normalize_keyword
from counterfoil.infra.tabular.layout import Cell, Column, ColumnReport, Layout
from counterfoil.infra.tabular.notation import AmountNotation, Notation, quote_cell
from counterfoil.infra.tabular.records import RecordReader
from counterfoil.infra.tabular.summary import (
    SummaryKind,
    SummaryRow,
    check_totals,
    classify_label,
    is_total_label,
)
from counterfoil.infra.tabular.unread import (
    build_refusal,
    check_header_currency,
    explain_column,
    survey_columns,
)

MAX_FAULTS = 100
_NUMERIC = (Cell.AMOUNT, Cell.BALANCE)

type _CellReader = Callable[[str, list[str]], object]
type _Field = tuple[int, Column, Callable[[list[str]], str], _CellReader | None]


class Table:
    """Reads a file by whichever of `shapes` matches its header, and sets `columns` to that one.

    Iteration yields each valid data row's number, and its values in the order of `columns`, with
    None for an empty cell. At the end it raises `BadFileError` if there was any fault.
    """

    def __init__(self, path: Path, layout: Layout, *shapes: Sequence[Column]) -> None:
        self._layout = layout
        self._faults: list[Fault] = []
        self._records = RecordReader(path, layout, shapes)
        self._header = self._records.header
        self._header.check()
        self.columns = self._header.columns
        self.summary_rows: list[SummaryRow] = []
        self._keywords = layout.get_keywords(self.columns)
        self._skipped_rows = layout.get_skipped_rows()
        self._has_balance = any(column.cell is Cell.BALANCE for column in self.columns)
        self._key_sources = [
            self._header.sources[column.name]
            for column in self.columns
            if column.required and column.cell not in _NUMERIC and column.name != "currency"
        ]
        self._reasons = dict.fromkeys(self._header.ignored_indexes, "option ignore")
        self._amounts = AmountNotation(layout.decimal, partial(self._read_cells, *_NUMERIC))
        self._bind_keyword_columns()

    @property
    def ignored(self) -> list[str]:
        """The headers of the columns that are not read."""
        return self._header.list_ignored_headers()

    @property
    def unread_columns(self) -> list[UnreadColumn]:
        """The columns that are not read, ignored or accepted."""
        indexes = set(self._header.get_unread_indexes()) - self._reasons.keys()
        return [column for column in self._surveyed_columns if column.index in indexes]

    def has(self, column: str) -> bool:
        """Return True if the file supplies the declared column named `column`."""
        return column in self._header.sources

    def get_header(self, column: str) -> str:
        """Return the header that the declared `column` has in this file."""
        return self._header.labels.get(column, column)

    def bind_column(self, name: str, column: UnreadColumn) -> None:
        """Read `column` as the declared column `name`."""
        self._header.bind_column(name, column.index)

    def accept_column(self, column: UnreadColumn, reason: str) -> None:
        """Record `reason` why `column` cannot change the result."""
        self._reasons[column.index] = reason

    def read_column(self, column: UnreadColumn) -> dict[int, str]:
        """Return the text of `column` in each data row, by row number."""
        return {
            row: cells[column.index].strip()
            for row, cells in self._records.read_body()
            if not self._classify_row(row, cells)
        }

    def parse_amount(self, text: str) -> Decimal:
        """Parse `text` with the file's decimal mark, or raise `InvalidInputError`."""
        return self._amounts.read(text)

    def check_columns(self) -> None:
        """Accept each unread column that cannot change the result, and raise if any remains."""
        check_header_currency(self._header, self._read_data_cells)
        for column in self.unread_columns:
            if reason := explain_column(column, self._header, self._read_data_cells):
                self.accept_column(column, reason)
        if unexplained := self.unread_columns:
            raise build_refusal(unexplained, self._header, self._keywords)

    def describe_columns(self) -> list[ColumnReport]:
        """Return how each column was read. The reasons are complete once iteration has begun."""
        reports = []
        for index in range(self._header.width):
            names = [name for name, indexes in self._header.indexes.items() if index in indexes]
            reason = None if names else self._reasons.get(index)
            label = self._header.get_label(index)
            reports.append(ColumnReport(label, ", ".join(names) or None, reason))
        return reports

    def record_fault(self, row: int, column: str | None, message: str) -> None:
        """Record a fault under the file's header for `column`. Raise at `MAX_FAULTS` faults."""
        self._faults.append(Fault(row, column and self.get_header(column), message))
        if len(self._faults) >= MAX_FAULTS:
            self.check()

    def check(self) -> None:
        """Raise `BadFileError` if any fault was recorded."""
        if self._faults:
            raise BadFileError(self._faults)

    def __iter__(self) -> Iterator[tuple[int, list[Any]]]:
        self.check_columns()
        return self.read_rows()

    def read_rows(self) -> Iterator[tuple[int, list[Any]]]:
        """Iterate without `check_columns`, for a caller that needs the rows to explain a column."""
        for row in self._records.find_data_above_header():
            self.record_fault(
                row, None, f"it has data above the header: move it, or give skip={row}"
            )
        row_count = 0
        for record in self._parse_rows():
            row_count += 1
            yield record
        self.check()
        if not row_count:
            raise InvalidInputError("the file has a header, but no rows")
        totals = [summary for summary in self.summary_rows if summary.kind is SummaryKind.TOTAL]
        if totals and not self._has_balance:
            for fault in check_totals(self.columns, self._parse_rows(), totals):
                self.record_fault(fault.row, fault.column, fault.message)
            self.check()

    @cached_property
    def _surveyed_columns(self) -> list[UnreadColumn]:
        return survey_columns(self._header, self._read_data_cells)

    @cached_property
    def _credit_marked_names(self) -> set[str]:
        """The columns in which `Cr` marks positive amounts, so an unmarked one may be a debit."""
        sources = self._header.sources
        return {
            column.name
            for column in self.columns
            if column.cell is Cell.AMOUNT and column.debit_sign == -1 and column.name in sources
            for cells in self._read_data_cells()
            if parse.split_marker(sources[column.name](cells).strip())[1] is False
        }

    def _bind_keyword_columns(self) -> None:
        """Bind each unbound keyword column to the only unread column that holds its keywords."""
        for name, keywords in self._keywords.items():
            candidates = [
                column
                for column in self.unread_columns
                if column.content in (Content.DIRECTIONS, Content.STATUSES)
                and all(normalize_keyword(text) in keywords for text in column.samples)
            ]
            if len(candidates) == 1 and not self.has(name):
                self.bind_column(name, candidates[0])

    def _parse_rows(self) -> Iterator[tuple[int, list[Any]]]:
        """Yield the valid data rows. Record the faults, and reset and refill `summary_rows`."""
        sources, readers = self._header.sources, self._build_readers()
        fields: list[_Field] = [
            (index, column, sources[column.name], readers.get(column.name))
            for index, column in enumerate(self.columns)
            if column.name in sources
        ]
        summary_fields = [
            field
            for field in fields
            if field[1].cell in (*_NUMERIC, Cell.DATE) or field[1].name == "currency"
        ]
        defaults = [column.default for column in self.columns]
        self.summary_rows = list(self._read_title_summaries()) if self._has_balance else []
        for row, cells in self._records.read_body(self.record_fault):
            kind = self._classify_row(row, cells)
            values: list[Any] = defaults.copy()
            fault_count = len(self._faults)
            row_fields = [] if kind is SummaryKind.SKIPPED else summary_fields if kind else fields
            for index, column, source, read in row_fields:
                if not (text := source(cells).strip()):
                    if column.required and not (kind or column.allow_empty):
                        self.record_fault(row, column.name, "it is empty")
                elif read is None:
                    values[index] = text
                else:
                    try:
                        values[index] = read(text, cells)
                    except InvalidInputError as error:
                        if not (kind and column.cell is Cell.DATE):  # It may hold the label.
                            self.record_fault(row, column.name, str(error))
            if kind:
                self.summary_rows.append(SummaryRow(row, kind, values))
            elif len(self._faults) == fault_count:
                yield row, values

    def _read_title_summaries(self) -> Iterator[SummaryRow]:
        """Yield the title rows that are a label and an amount, as values of the column `amount`."""
        for row, cells in self._records.read_title_rows():
            *labels, text = filter(None, map(str.strip, cells))
            kind = classify_label(labels)
            if kind is None or text.isdecimal() or row in self._skipped_rows:
                continue
            with suppress(
                InvalidInputError
            ):  # A title row is free text, so it need not hold an amount.
                values = [
                    self._read_amount(column, text, [""] * self._header.width)
                    if column.name == "amount"
                    else column.default
                    for column in self.columns
                ]
                yield SummaryRow(row, kind, values)

    def _classify_row(self, row: int, cells: list[str]) -> SummaryKind | None:
        """Return the kind of summary that the row is, or None for a data row."""
        if row in self._skipped_rows:
            return SummaryKind.SKIPPED
        if self._has_balance and (kind := classify_label(cells)) not in (None, SummaryKind.TOTAL):
            return kind
        for source in self._key_sources:
            if (text := source(cells).strip()) and not is_total_label(text):
                return None
        if self._key_sources and classify_label(cells) is SummaryKind.TOTAL:
            return SummaryKind.TOTAL
        return None

    def _build_readers(self) -> dict[str, _CellReader]:
        """Return the cell parser of each non-text column, by column name."""
        orders = [self._layout.dates] if self._layout.dates else ["dmy", "mdy", "ymd"]
        dates, wall_times = (
            Notation("a date", "dates", orders, read, partial(self._read_cells, kind))
            for kind, read in (
                (Cell.DATE, parse.parse_timestamp),
                (Cell.WALL_TIME, parse.parse_wall_time),
            )
        )
        readers: dict[str, _CellReader] = {}
        for column in self.columns:
            if column.cell in _NUMERIC:
                readers[column.name] = partial(self._read_amount, column)
            elif column.cell is Cell.KEYWORD:
                readers[column.name] = partial(self._read_keyword, column.name)
            elif column.cell is Cell.DATE:
                readers[column.name] = lambda text, _: dates.read(text)
            elif column.cell is Cell.WALL_TIME:
                readers[column.name] = lambda text, _: (
                    parse.parse_iso_time(text) or wall_times.read(text)
                )
        return readers

    def _read_keyword(self, name: str, text: str, _cells: list[str]) -> str:
        """Return the meaning of `text` in the column `name`, or raise `InvalidInputError`."""
        keywords = self._keywords[name]
        if (meaning := keywords.get(normalize_keyword(text))) is None:
            raise InvalidInputError(
                f"{quote_cell(text)} is not a known {name}: give the option"
                f" value={name}:{text[:40]}"
                f"=MEANING, where MEANING is {' or '.join(sorted(set(keywords.values())))}"
            )
        return meaning

    def _read_amount(self, column: Column, text: str, cells: list[str]) -> Decimal:
        """Parse `text`, signed by any Dr or Cr. Check its currency symbol against `cells`."""
        if sign := parse.CURRENCY_SIGN.search(text):
            self._check_currency_sign(text, sign[0], cells)
        if column.debit_sign is None:
            return self._amounts.read(text)
        number, is_debit = parse.split_marker(text)
        amount = self._amounts.read(number)
        if is_debit is None:
            is_ambiguous = amount > 0 and column.name in self._credit_marked_names
            if is_ambiguous and not self._classify_row(0, cells):
                raise InvalidInputError(
                    f"{quote_cell(text)} needs Dr or Cr, as other cells of its column have Cr"
                )
            return amount
        if amount < 0:
            raise InvalidInputError(f"{quote_cell(text)} has both a minus sign and Dr or Cr")
        return amount.copy_negate() if is_debit == (column.debit_sign < 0) else amount

    def _check_currency_sign(self, text: str, sign: str, cells: list[str]) -> None:
        """Raise unless `sign` matches the row's currency code. A sign alone is ambiguous."""
        source = self._header.sources.get("currency")
        default = next(
            (column.default for column in self.columns if column.name == "currency"), None
        )
        if not (code := (source and source(cells).strip()) or default):
            raise InvalidInputError(
                f"{quote_cell(text)} needs its currency's code: give set=currency=CODE"
            )
        if sign != parse.get_currency_symbol(code.upper()):
            raise InvalidInputError(f"{quote_cell(text)} is not an amount of {quote_cell(code)}")

    def _read_data_cells(self) -> Iterator[list[str]]:
        """Yield the cells of each body row that is neither a summary nor skipped."""
        body = self._records.read_body()
        return (cells for row, cells in body if not self._classify_row(row, cells))

    def _read_cells(self, *kinds: Cell) -> Iterator[str]:
        """Yield the text, without Dr or Cr, of each unskipped cell in the columns of `kinds`."""
        sources = self._header.sources
        selected = [
            sources[column.name]
            for column in self.columns
            if column.cell in kinds and column.name in sources
        ]
        for row, cells in self._records.read_body():
            if row not in self._skipped_rows:
                yield from (parse.split_marker(source(cells).strip())[0] for source in selected)
