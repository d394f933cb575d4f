"""Matches a header row to the declared columns."""

import re
from collections.abc import Callable, Mapping, Sequence
from functools import cache
from operator import itemgetter

from counterfoil.domain.errors import InvalidInputError
from counterfoil.infra.tabular.layout import Cell, Column
from counterfoil.infra.tabular.notation import quote_cell

Source = Callable[[list[str]], str]
"""Returns a column's text from a row's cells."""

_IN_BRACES = re.compile(r"\{(.+?)\}")
_CURRENCY_SUFFIX = re.compile(r"(.+?) ?[(\[]([A-Z]{3})[)\]]")
_SHOWN_HEADERS = 20


def _normalize_header(header: str) -> str:
    """Return `header` without case or punctuation. `%` stays: a percentage is no amount."""
    return "".join(
        character for character in header.casefold() if character.isalnum() or character == "%"
    )


@cache
def _normalize_headers(headers: tuple[str, ...]) -> frozenset[str]:
    return frozenset(map(_normalize_header, headers))


class Header:
    """A candidate header row. `errors` lists the reasons why it is unusable."""

    def __init__(
        self,
        cells: list[str],
        columns: Sequence[Column],
        templates: Mapping[str, str],
        ignored_headers: Sequence[str],
    ) -> None:
        """Bind `columns` to `cells`: by `templates` first, then by header. Collect `errors`."""
        self.columns = columns
        self.width = len(cells)
        self.sources: dict[str, Source] = {}
        self.labels: dict[str, str] = {}
        self.errors: list[str] = []
        self._cells = [cell.strip() for cell in cells]
        self._normalized_cells = [_normalize_header(cell) for cell in cells]
        self._stems = [
            _normalize_header(match[1]) if (match := _CURRENCY_SUFFIX.fullmatch(cell)) else None
            for cell in self._cells
        ]
        """Each header without its currency code, if it has one."""
        self._used_indexes: set[int] = set()
        self._missing_count = 0
        self.indexes: dict[str, list[int]] = {}
        self.chosen_names = set(templates)
        """The columns that were mapped by an option or matched a preferred header."""
        self.ignored_indexes: set[int] = set()
        for header in ignored_headers:
            indexes = [
                index
                for index in range(self.width)
                if _normalize_header(self.get_label(index)) == _normalize_header(header)
            ]
            self.ignored_indexes.update(indexes)
            if not indexes:
                self.errors.append(f"no column has the header {quote_cell(header)} to ignore")
        for name, template in templates.items():
            self._bind_template(name, template)
        # The currency is first: without that column, an amount's header may hold the code.
        for column in sorted(columns, key=lambda column: column.name != "currency"):
            if column.name not in templates:
                self._match_column(column)
        self._bind_header_currency()

    @property
    def match_score(self) -> tuple[bool, int, int]:
        """The sort key for choosing the best candidate: higher is better."""
        return not self._missing_count, len(self._used_indexes), -self._missing_count

    def list_ignored_headers(self) -> list[str]:
        """Return the non-empty headers that no declared column reads."""
        return [
            cell
            for index, cell in enumerate(self._cells)
            if cell and index not in self._used_indexes
        ]

    def get_label(self, index: int) -> str:
        """Return the header at `index`, or `column N` (1-based) if it is empty."""
        return self._cells[index] or f"column {index + 1}"

    def get_unread_indexes(self) -> list[int]:
        excluded = self._used_indexes | self.ignored_indexes
        return [index for index in range(self.width) if index not in excluded]

    def bind_column(self, name: str, index: int) -> None:
        """Read the declared column `name` from the cell at `index`, and mark that index as used."""
        self._used_indexes.add(index)
        self.indexes[name] = [index]
        self.sources[name], self.labels[name] = itemgetter(index), self.get_label(index)

    def check(self) -> None:
        """Raise `InvalidInputError` if there are any `errors`."""
        if self.errors:
            headers = ", ".join(quote_cell(cell) for cell in self._cells[:_SHOWN_HEADERS] if cell)
            raise InvalidInputError(f"{'; '.join(self.errors)}. The headers are {headers}")

    def _bind_template(self, name: str, template: str) -> None:
        """Bind the column `name` to `template`, in which `{HEADER}` is replaced by that cell."""
        if name not in (names := [column.name for column in self.columns]):
            self._record_missing_column(
                f"there is no column {quote_cell(name)} to map, only {', '.join(names)}"
            )
        parts = _IN_BRACES.split(template)
        indexes = []
        for header in parts[1::2]:
            matching_indexes = [
                index
                for index, normalized in enumerate(self._normalized_cells)
                if normalized == _normalize_header(header)
            ]
            if len(matching_indexes) != 1:
                self._record_missing_column(
                    f"{len(matching_indexes) or 'no'} columns have the header {quote_cell(header)}"
                )
                return
            indexes += matching_indexes
        self._used_indexes.update(indexes)
        self.indexes[name] = indexes
        self.labels[name] = ", ".join(self._cells[index] for index in indexes) or name
        pattern = "%s".join(part.replace("%", "%%") for part in parts[::2])

        def render_template(cells: list[str]) -> str:
            texts = tuple(cells[index].strip() for index in indexes)
            return pattern % texts if all(texts) else ""  # Never a prefix with nothing after it.

        self.sources[name] = render_template

    def _match_column(self, column: Column) -> None:
        """Bind `column` by its preferred headers, or else by its name, or else by a synonym."""
        name = column.name
        if indexes := self._find_unused(column, column.preferred):
            self.chosen_names.add(name)
        else:
            indexes = self._find_unused(column, (name,)) or self._find_unused(
                column, column.synonyms
            )
        if len(indexes) > 1:
            candidates = " and ".join(quote_cell(self._cells[index]) for index in indexes)
            self.errors.append(
                f"{candidates} could each be {name}: choose with column={name}=HEADER"
            )
        if indexes:
            self.bind_column(name, indexes[0])
        elif column.required:
            self._record_missing_column(
                f"no header stands for {name}: give the option column={name}=HEADER"
            )

    def _find_unused(self, column: Column, headers: tuple[str, ...]) -> list[int]:
        """Return the unread indexes whose header is in `headers`, allowing an amount's `(EUR)`."""
        expected = _normalize_headers(headers)
        if expected.isdisjoint(self._normalized_cells) and expected.isdisjoint(self._stems):
            return []
        allows_suffix = column.cell is Cell.BALANCE or (
            column.cell is Cell.AMOUNT and "currency" not in self.sources
        )
        return [
            index
            for index in self.get_unread_indexes()
            if self._normalized_cells[index] in expected
            or (allows_suffix and self._stems[index] in expected)
        ]

    def _bind_header_currency(self) -> None:
        """If `currency` is unbound, take it from an amount header such as `Amount (EUR)`."""
        if "currency" in self.sources:
            return
        codes = {
            match[2]
            for column in self.columns
            if column.cell is Cell.AMOUNT
            and (match := _CURRENCY_SUFFIX.fullmatch(self.labels.get(column.name, "")))
        }
        if len(codes) > 1:
            self.errors.append(f"the amount headers name {' and '.join(sorted(codes))}")
        elif codes:
            code = codes.pop()
            self.sources["currency"] = lambda _: code

    def _record_missing_column(self, message: str) -> None:
        self._missing_count += 1
        self.errors.append(message)
