"""Refuses unread CSV columns that could be a type or a status in any language."""

import re
from collections import Counter
from collections.abc import Collection

from counterfoil.domain.errors import InvalidInputError
from counterfoil.infra.tabular.content import Content, UnreadColumn
from counterfoil.infra.tabular.keywords import normalize_keyword
from counterfoil.infra.tabular.notation import quote_cell
from counterfoil.infra.tabular.table import Table

_is_descriptive_header = re.compile(
    r"(name|title|team|location|address|city|country|company|employee|employer|client|product"
    r"|item|frequency|month|period|comments|remarks?|\bid)$"
).search
"""An allowlist: a header that is missing from it causes a refusal, never a misread."""
_is_classification_header = re.compile(
    r"\b(type|kind|category|subcategory|class|tags?|labels?|channel|method|source|code|by|merchant"
    r"|vendor|supplier|branch|project|region|cent(er|re)|time ?zone)$"
).search
"""An allowlist of headers that are not a status, though they may be a direction."""
_MAX_STATUS_COUNT = 8


def check_category_columns(table: Table, *column_names: str) -> None:
    """Raise if an unread column holds a few short words under an unknown header.

    `column_names` are the declared columns that the message offers for it.
    """
    if columns := list(filter(_is_category_column, table.unread_columns)):
        raise InvalidInputError(
            "; ".join(describe_unread_column(column, *column_names) for column in columns)
        )


def check_status_columns(table: Table, verified_rows: Collection[int] = ()) -> None:
    """Raise if an unread column has the shape of a status, under an unknown header.

    A value that occurs in `verified_rows`, which a balance confirms, means settled.
    """
    messages = []
    for column in filter(_is_category_column, table.unread_columns):
        header = normalize_keyword(column.header)
        if column.content is not Content.TEXT or _is_classification_header(header):
            continue
        texts = table.read_column(column)
        counts = Counter(texts.values())
        if _has_status_shape(counts) and counts.keys() - {texts[row] for row in verified_rows}:
            messages.append(describe_unread_column(column, "status"))
    if messages:
        raise InvalidInputError("; ".join(messages))


def _has_status_shape(counts: Counter[str]) -> bool:
    """Two values, three that repeat, or a few of which one predominates. Empty is a value."""
    if len(counts) <= 3:
        return len(counts) == 2 or counts.total() > len(counts) == 3
    return len(counts) <= _MAX_STATUS_COUNT and 3 * max(counts.values()) >= 2 * counts.total()


def describe_unread_column(column: UnreadColumn, *column_names: str) -> str:
    """Return an error message with the options that account for `column`."""
    options = [f"column={name}={column.header}" for name in column_names]
    return (
        f"column {quote_cell(column.header)}"
        f" ({', '.join(map(quote_cell, column.samples[:3]))}) is not read"
        f" and could change the totals: give the option {' or '.join(options)}"
        f" or ignore={column.header}"
    )


def _is_category_column(column: UnreadColumn) -> bool:
    """Return True if `column` is categorical, and its header is not a known descriptive one."""
    return column.is_categorical and not _is_descriptive_header(normalize_keyword(column.header))
