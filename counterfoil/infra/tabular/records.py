"""Splits a CSV file into its header and its rows of cells."""

import csv
from collections.abc import Callable, Iterator, Sequence
from itertools import islice
from pathlib import Path
from unicodedata import normalize

from counterfoil.domain.errors import InvalidInputError
from counterfoil.infra.tabular.cells import parse_wall_time
from counterfoil.infra.tabular.content import is_number
from counterfoil.infra.tabular.header import Header
from counterfoil.infra.tabular.layout import DELIMITERS, Cell, Column, Layout
from counterfoil.infra.tabular.notation import quote_cell
from counterfoil.infra.tabular.summary import classify_label

MAX_TITLE_ROWS = 50
MAX_COLUMNS = 1_000
MAX_LINE_LENGTH = 2**20


def _is_date(text: str) -> bool:
    return any(parse_wall_time(text, order) for order in ("dmy", "mdy", "ymd"))


class RecordReader:
    def __init__(self, path: Path, layout: Layout, shapes: Sequence[Sequence[Column]]) -> None:
        self._path = path
        self._layout = layout
        self.header, self._header_row, self._delimiter = self._find_header(shapes)

    def read_title_rows(self) -> list[tuple[int, list[str]]]:
        """Return the number and cells of each non-blank row above the header."""
        return [
            record
            for record in self._read_top_rows(self._delimiter)
            if record[0] < self._header_row
        ]

    def find_data_above_header(self) -> Iterator[int]:
        """Yield each title row that has the header's width, an amount and the required cells."""
        sources = self.header.sources
        for row, cells in self.read_title_rows():
            if len(cells) != self.header.width or row in self._layout.get_skipped_rows():
                continue
            texts = [
                (column, sources[column.name](cells).strip())
                for column in self.header.columns
                if column.name in sources
            ]
            has_amount = any(
                column.cell is Cell.AMOUNT and is_number(text) for column, text in texts
            )
            has_required_cells = all(
                _is_date(text) if column.cell in (Cell.DATE, Cell.WALL_TIME) else text
                for column, text in texts
                if column.required
            )
            if has_amount and has_required_cells and not classify_label(cells):
                yield row

    def read_body(
        self, fault: Callable[[int, None, str], None] = lambda *_: None
    ) -> Iterator[tuple[int, list[str]]]:
        """Yield the number and cells of each non-blank row below the header."""
        skipped_rows = self._layout.get_skipped_rows()
        width, has_trailing_delimiter, row = self.header.width, None, self._header_row
        try:
            records = islice(self._read_records(self._delimiter, strict=True), row, None)
            for row, cells in enumerate(records, self._header_row + 1):
                if not "".join(cells).strip():
                    continue
                if row in skipped_rows:
                    yield row, [""] * width
                    continue
                # Every row may end in a spare delimiter. If only some do, a cell has been split.
                extra_count = len(cells) - width
                has_trailing_delimiter = (
                    extra_count > 0 if has_trailing_delimiter is None else has_trailing_delimiter
                )
                if (extra_count > 0) != has_trailing_delimiter or (
                    has_trailing_delimiter and "".join(cells[width:]).strip()
                ):
                    hint = f"put quotes around a cell that holds {self._delimiter!r}"
                    fault(row, None, f"the rows differ from the header's {width} cells: {hint}")
                else:
                    yield row, cells if extra_count >= 0 else cells + [""] * -extra_count
        except csv.Error as error:
            fault(row + 1, None, f"a quote is misplaced or never closed: {error}")

    def _find_header(self, shapes: Sequence[Sequence[Column]]) -> tuple[Header, int, str]:
        """Return the top row that best matches one of `shapes`, its number and its delimiter."""
        delimiter_name, templates = self._layout.delimiter, self._layout.get_templates()
        ignored = self._layout.get_ignored_headers()
        delimiters = [DELIMITERS[delimiter_name]] if delimiter_name else DELIMITERS.values()
        candidates = (
            (Header(cells, columns, templates, ignored), row, delimiter)
            for delimiter in delimiters
            for row, cells in self._read_top_rows(delimiter)
            for columns in shapes
        )
        best = max(
            candidates,
            key=lambda candidate: (candidate[0].match_score, -candidate[1], candidate[0].width),
            default=None,
        )
        if best is None:
            raise InvalidInputError("the file is empty, or is not CSV")
        return best

    def _read_top_rows(self, delimiter: str) -> Iterator[tuple[int, list[str]]]:
        """Yield the number and cells of each non-blank row that could be the header."""
        try:
            for row, cells in enumerate(
                islice(self._read_records(delimiter), MAX_TITLE_ROWS + 1), 1
            ):
                if "".join(cells).strip():
                    yield row, cells[:MAX_COLUMNS]
        except csv.Error:
            return  # It may be another delimiter's file.

    def _read_records(self, delimiter: str, *, strict: bool = False) -> Iterator[list[str]]:
        return csv.reader(
            self._read_lines(), delimiter=delimiter, skipinitialspace=True, strict=strict
        )

    def _read_lines(self) -> Iterator[str]:
        """Yield the file's lines in NFC. Raise for a wrong encoding or an overlong line."""
        encoding = self._layout.encoding
        try:
            with self._path.open(encoding=encoding, newline="") as file:
                while line := file.readline(MAX_LINE_LENGTH):
                    if len(line) == MAX_LINE_LENGTH:
                        raise InvalidInputError(
                            f"a line is over the limit of {MAX_LINE_LENGTH:,} characters"
                        )
                    line.encode()  # UTF-7 and the like can spell half of a character.
                    yield normalize("NFC", line)  # Some systems save é as e and an accent.
        except UnicodeError:
            raise InvalidInputError(
                f"the file is not text in {encoding.removesuffix('-sig')}: save it as CSV in"
                " UTF-8, or give an option such as encoding=cp1252 or encoding=utf-16"
            ) from None
        except LookupError, ValueError:
            raise InvalidInputError(
                f"{quote_cell(encoding)} is not the name of an encoding"
            ) from None
