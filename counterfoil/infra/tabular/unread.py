"""Finds the columns that are not read, and refuses those that could change the result."""

from collections.abc import Callable, Iterable, Mapping
from itertools import chain

from counterfoil.domain.errors import InvalidInputError
from counterfoil.infra.tabular.cells import CURRENCY_SIGN, get_currency_symbol
from counterfoil.infra.tabular.content import (
    CURRENCY_CODE,
    MAX_SAMPLE_SIZE,
    Content,
    UnreadColumn,
    classify_column,
)
from counterfoil.infra.tabular.header import Header
from counterfoil.infra.tabular.keywords import normalize_keyword
from counterfoil.infra.tabular.layout import Cell
from counterfoil.infra.tabular.notation import quote_cell

type ReadRows = Callable[[], Iterable[list[str]]]

_UNSIGNED = str.maketrans("", "", "+-\u2212() ")


def _get_amount_names(header: Header) -> list[str]:
    """Return the names of the declared amount columns that the file supplies."""
    columns = header.columns
    return [c.name for c in columns if c.cell is Cell.AMOUNT and c.name in header.sources]


def survey_columns(header: Header, read_rows: ReadRows) -> list[UnreadColumn]:
    """Sample the cells of each unread column, and classify its content."""
    samples: dict[int, dict[str, None]] = {index: {} for index in header.get_unread_indexes()}
    sources = [header.sources[name] for name in _get_amount_names(header)]
    open_indexes, has_integer_amounts = set(samples), False
    for cells in read_rows():
        if not open_indexes:
            break
        for source in sources:
            has_integer_amounts |= source(cells).strip(" -0").isdecimal()
        for index in tuple(open_indexes):
            if text := cells[index].strip():
                samples[index][text] = None
                if len(samples[index]) == MAX_SAMPLE_SIZE:
                    open_indexes.remove(index)
    return [
        UnreadColumn(index, label, classify_column(label, texts, has_integer_amounts), tuple(texts))
        for index, texts in samples.items()
        for label in [header.get_label(index)]
    ]


def explain_column(column: UnreadColumn, header: Header, read_rows: ReadRows) -> str | None:
    """Return why `column` cannot change the result, or None if it can."""
    if column.content in (Content.EMPTY, Content.TEXT):
        return str(column.content)
    if column.content is Content.CURRENCIES:
        is_redundant = all(
            _agrees_with_currency(cells[column.index].strip(), _get_currency(header, cells))
            for cells in read_rows()
        )
        return str(column.content) if is_redundant else None
    if column.content is not Content.AMOUNTS:
        return None
    names = _get_amount_names(header)
    # A caller with a balance column must account for fees too, whichever amount was chosen.
    is_statement = any(declared.cell is Cell.BALANCE for declared in header.columns)
    if not is_statement and (chosen := [name for name in names if name in header.chosen_names]):
        return f"{chosen[0]} is {header.labels[chosen[0]]}"
    for name in names:
        source = header.sources[name]
        if all(_is_copy(cells[column.index], source(cells)) for cells in read_rows()):
            return f"same as {header.labels[name]}"
    return None


def _get_currency(header: Header, cells: list[str]) -> str | None:
    """Return the currency code of the row `cells`, or else the column's default, or None."""
    source = header.sources.get("currency")
    default = next((column.default for column in header.columns if column.name == "currency"), None)
    return (source and source(cells).strip().upper()) or default


def _agrees_with_currency(text: str, currency: str | None) -> bool:
    """Return True if `text` is empty, or is the code or symbol of `currency`."""
    return not text or (
        currency is not None and text.upper() in (currency, get_currency_symbol(currency))
    )


def check_header_currency(header: Header, read_rows: ReadRows) -> None:
    """Raise if the currency in an amount's header contradicts a row's currency."""
    for name in _get_amount_names(header):
        label = header.labels[name]
        codes = filter(CURRENCY_CODE.fullmatch, normalize_keyword(label).upper().split())
        if not (stated := next(chain(codes, CURRENCY_SIGN.findall(label)), None)):
            continue
        for cells in read_rows():
            currency = _get_currency(header, cells)
            if _agrees_with_currency(stated, currency):
                continue
            message = f"column {quote_cell(label)} holds {stated}"
            if currency is None:
                raise InvalidInputError(f"{message}: give the option set=currency=CODE")
            hint = "correct the header or the currency"
            if header.indexes.get("currency"):
                hint = f"give the option ignore={header.labels['currency']}"
            raise InvalidInputError(
                f"{message}, but a row's currency is {quote_cell(currency)}: {hint}"
            )


def _is_copy(text: str, amount_text: str) -> bool:
    """Return True if `text` equals `amount_text`, or `amount_text` without its sign."""
    return text.strip() in (amount_text.strip(), amount_text.translate(_UNSIGNED))


def build_refusal(
    columns: Iterable[UnreadColumn], header: Header, keywords: Mapping[str, object]
) -> InvalidInputError:
    """Return an error that names each unread column, and the options that read or ignore it."""
    messages = []
    for column in columns:
        message = f"column {quote_cell(column.header)} holds {column.content}"
        message += f" ({', '.join(map(quote_cell, column.samples[:3]))}) and is not read"
        if column.content is Content.AMOUNTS:
            names = _get_amount_names(header)
            message += "".join(
                f", while {quote_cell(header.labels[n])} is read as {n}" for n in names
            )
            names = [c.name for c in header.columns if c.cell in (Cell.AMOUNT, Cell.BALANCE)]
        elif column.content is Content.CURRENCIES:
            names = ["currency"]
        else:
            roles = ("status",) if column.content is Content.STATUSES else ("direction", "type")
            names = [c.name for c in header.columns if c.name in roles] or list(keywords)
        options = [f"column={name}={column.header}" for name in names]
        messages.append(
            f"{message}: give the option {' or '.join([*options, f'ignore={column.header}'])}"
        )
    return InvalidInputError("; ".join(messages))
