"""CSV output, escaped against formula injection in spreadsheets."""

import csv
import io
import re
from collections.abc import AsyncIterable, AsyncIterator, Iterable, Sequence

MEDIA_TYPE = "text/csv; charset=utf-8"

Cells = Sequence[object]

_FORMULA_PREFIXES = ("=", "+", "-", "@", "\t", "\r")
_is_negative_amount = re.compile(r"-[0-9]+(\.[0-9]+)?").fullmatch


def encode_csv_rows(rows: Iterable[Cells]) -> bytes:
    """Encode `rows` as UTF-8 CSV. None becomes an empty cell."""
    text = io.StringIO()
    csv.writer(text).writerows(map(_escape_formula, row) for row in rows)
    return text.getvalue().encode()


async def stream_csv(header: Cells, pages: AsyncIterable[Iterable[Cells]]) -> AsyncIterator[bytes]:
    """Yield `header`, then one chunk of CSV per page of rows."""
    yield encode_csv_rows([header])
    async for rows in pages:
        yield encode_csv_rows(rows)


def _escape_formula(cell: object) -> object:
    """Prefix `'` to a string that starts like a formula, unless it is a negative amount."""
    if (
        isinstance(cell, str)
        and cell.startswith(_FORMULA_PREFIXES)
        and not _is_negative_amount(cell)
    ):
        return f"'{cell}"
    return cell
