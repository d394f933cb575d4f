"""Column declarations, and the user's options that describe a file's layout."""

from collections.abc import Mapping, Sequence
from enum import Enum
from typing import Annotated, Literal

from msgspec import UNSET, Meta, Struct, UnsetType

from counterfoil.domain.errors import InvalidInputError
from counterfoil.infra.tabular.keywords import normalize_keyword

DELIMITERS = {"comma": ",", "semicolon": ";", "tab": "\t", "pipe": "|"}


class Cell(Enum):
    TEXT = "a `str`, without outer spaces"
    AMOUNT = "a signed `Decimal`"
    BALANCE = "a signed `Decimal` that is a running balance"
    KEYWORD = "the `str` that `Column.keywords` maps the cell to"
    DATE = "a `datetime`, in UTC unless it names a zone, and at midnight unless it has a time"
    WALL_TIME = "the same, but with no zone unless it names one"


class Column(Struct, frozen=True):
    """Headers match the name or a synonym in any letter case, spacing and punctuation."""

    name: str
    synonyms: tuple[str, ...] = ()
    cell: Cell = Cell.TEXT
    required: bool = False
    default: str | None = None
    """The value of an empty cell."""
    allow_empty: bool = False
    """Whether a `required` column may have empty cells."""
    preferred: tuple[str, ...] = ()
    """Headers that outrank the name and synonyms, and account for other columns of amounts."""
    keywords: Mapping[str, str] = {}
    """The meaning of each keyword of a `Cell.KEYWORD` column."""
    debit_sign: Literal[-1, 1] | None = None
    """The sign of an amount that ends in `Dr`. `Cr` has the opposite sign. None refuses both."""


class ColumnReport(Struct, frozen=True, rename="camel"):
    """How one column of a file was read."""

    header: str
    read_as: str | None
    reason: str | None = None
    """Why the column was not read."""

    def __str__(self) -> str:
        usage = f"read as {self.read_as}" if self.read_as else f"not read ({self.reason})"
        return f"{self.header}: {usage}"


class Layout(Struct, kw_only=True, rename="camel", forbid_unknown_fields=True):
    """How a file is written. What is left out is taken from the file, where that is certain."""

    column: Annotated[
        list[str] | str, Meta(description="`NAME=HEADER` reads a column under another header.")
    ] = []
    set: Annotated[
        list[str] | str,
        Meta(description="`NAME=TEXT` fills a column. `{HEADER}` in it stands for that cell."),
    ] = []
    # UNSET is not encoded, so these fields do not change the fingerprint of a request without them.
    ignore: Annotated[
        list[str] | str | UnsetType,
        Meta(description="`HEADER` of a column that does not affect the result."),
    ] = UNSET
    value: Annotated[
        list[str] | str | UnsetType,
        Meta(description="`NAME:TEXT=MEANING` maps a keyword, such as `direction:Uit=out`."),
    ] = UNSET
    skip: Annotated[
        list[int] | int | UnsetType, Meta(description="The number of a row to leave out.")
    ] = UNSET
    delimiter: Literal["comma", "semicolon", "tab", "pipe"] | None = None
    decimal: Literal["point", "comma"] | None = None
    dates: Literal["dmy", "mdy", "ymd"] | None = None
    encoding: str = "utf-8-sig"

    def get_templates(self) -> dict[str, str]:
        """Return the template of each mapped column, with headers in braces."""
        pairs = [(name, f"{{{header}}}") for name, header in _parse_pairs("column", self.column)]
        pairs += _parse_pairs("set", self.set)
        if len(templates_by_name := dict(pairs)) < len(pairs):
            raise InvalidInputError("the options column and set may name each column only once")
        return templates_by_name

    def get_ignored_headers(self) -> list[str]:
        return [self.ignore] if isinstance(self.ignore, str) else self.ignore or []

    def get_skipped_rows(self) -> frozenset[int]:
        return frozenset([self.skip] if isinstance(self.skip, int) else self.skip or [])

    def get_keywords(self, columns: Sequence[Column]) -> dict[str, dict[str, str]]:
        """Return the keywords of each `Cell.KEYWORD` column, with those of the option `value`."""
        keywords = {
            column.name: {normalize_keyword(word): value for word, value in column.keywords.items()}
            for column in columns
            if column.cell is Cell.KEYWORD
        }
        meanings = {name: sorted({*words.values()}) for name, words in keywords.items()}
        for key, meaning in _parse_pairs("value", self.value or []):
            name, separator, text = key.partition(":")
            if not separator or name not in keywords:
                names = ", ".join(keywords) or "no column of this file"
                raise InvalidInputError(
                    f"the option value must be NAME:TEXT=MEANING, and applies to {names}"
                )
            if meaning.lower() not in meanings[name]:
                raise InvalidInputError(
                    f"the meaning of a {name} must be {' or '.join(meanings[name])}"
                )
            keywords[name][normalize_keyword(text)] = meaning.lower()
        return keywords


def _parse_pairs(option: str, raw_items: list[str] | str) -> list[tuple[str, str]]:
    """Parse the NAME=VALUE items of `option`, or raise `InvalidInputError`."""
    parts = [
        item.partition("=") for item in ([raw_items] if isinstance(raw_items, str) else raw_items)
    ]
    if not all(value.strip() for _, _, value in parts):
        raise InvalidInputError(f"the option {option} must be like NAME=VALUE")
    return [(name.strip().lower(), value.strip()) for name, _, value in parts]
