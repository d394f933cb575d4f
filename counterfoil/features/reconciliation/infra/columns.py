"""Accounts for a statement's unread columns of amounts and directions."""

from collections.abc import Sequence

from counterfoil.domain.errors import InvalidInputError
from counterfoil.domain.money import Unit
from counterfoil.features.reconciliation.infra.rows import Movement
from counterfoil.features.reconciliation.infra.signs import SignedAmounts
from counterfoil.infra.tabular import Content, Table, UnreadColumn
from counterfoil.infra.tabular.categories import check_status_columns
from counterfoil.infra.tabular.keywords import DIRECTIONS, normalize_keyword

_QUALIFIERS = frozenset(
    {"after", "before", "net", "incl", "including", "excl", "excluding", "with"}
)
"""A header such as `Amount after fees` is not a fee."""


def _split_header_words(column: UnreadColumn) -> set[str]:
    return set(normalize_keyword(column.header).split())


def _is_fee_column(column: UnreadColumn) -> bool:
    words = _split_header_words(column)
    is_fee = words & {"fee", "fees"} and not words & _QUALIFIERS
    return column.content is Content.AMOUNTS and bool(is_fee)


def bind_fee_column(table: Table) -> None:
    """Bind a header such as `Source fee amount`, if it is the only one that has fees."""
    candidates = list(filter(_is_fee_column, table.unread_columns))
    if len(candidates) == 1 and not table.has("fee"):
        table.bind_column("fee", candidates[0])


def account_for_columns(
    table: Table, movements: Sequence[Movement], signed: SignedAmounts, unit: Unit
) -> None:
    """Accept each unread column that cannot change `signed`, and raise for any other."""
    columns = {column.index: column for column in table.unread_columns}
    has_currency_column = any(report.read_as == "currency" for report in table.describe_columns())
    for column in columns.values():
        if column.content is Content.DIRECTIONS and _agrees_with_signs(table, column, signed):
            table.accept_column(column, "agrees with the signs")
        elif column.content is Content.CURRENCIES and has_currency_column:
            table.accept_column(column, "currency codes")
        elif column.content is Content.AMOUNTS:
            next_column = columns.get(column.index + 1)
            if next_column and _is_foreign_amount(table, column, next_column, movements, unit):
                table.accept_column(column, "amounts in another currency")
                table.accept_column(next_column, "currency codes")
            elif reason := _explain_amounts(table, column, movements, signed, unit):
                table.accept_column(column, reason)
    # A row with a balance of its own moved money, though the first has none before it to verify it.
    settled_rows = {m.row for m in movements if signed.verified_rows and m.balance is not None}
    settled_rows |= signed.verified_rows
    if not table.has("status") and len(settled_rows) < len(movements):
        check_status_columns(table, settled_rows)
    table.check_columns()


def _agrees_with_signs(table: Table, column: UnreadColumn, signed: SignedAmounts) -> bool:
    texts = table.read_column(column)
    has_signs = table.has("out") or table.has("direction") or min(signed.amounts.values()) < 0
    for row, amount in signed.amounts.items():
        direction = DIRECTIONS.get(normalize_keyword(texts[row]))
        # "Credit" or "Deposit" on a negative amount is a kind of payment, and the sign is explicit.
        is_doubtful = direction == "out" or not (direction or has_signs or signed.verified_rows)
        if amount > 0 and is_doubtful and row not in signed.verified_rows:
            return False
    return True


def _has_magnitude(table: Table, text: str, unit: Unit, *amounts_minor: int) -> bool:
    """Return whether `text` is one of `amounts_minor`, disregarding signs."""
    try:
        magnitude = unit.to_minor(table.parse_amount(text).copy_abs(), zero=True)
        return magnitude in map(abs, amounts_minor)
    except InvalidInputError:
        return False


def _is_foreign_amount(
    table: Table,
    column: UnreadColumn,
    currency_column: UnreadColumn,
    movements: Sequence[Movement],
    unit: Unit,
) -> bool:
    """Detect a pair such as `Original amount` and `Original currency`."""
    shared_words = _split_header_words(column) & _split_header_words(currency_column)
    if (
        currency_column.content is not Content.CURRENCIES
        or not shared_words
        or _is_fee_column(column)
    ):
        return False
    texts, codes = table.read_column(column), table.read_column(currency_column)
    return all(
        not texts[movement.row]
        or codes[movement.row].upper() not in ("", unit.code)
        or _has_magnitude(table, texts[movement.row], unit, movement.amount)
        for movement in movements
    )


def _explain_amounts(
    table: Table,
    column: UnreadColumn,
    movements: Sequence[Movement],
    signed: SignedAmounts,
    unit: Unit,
) -> str | None:
    """Return why the unread `column` of amounts can be ignored, or None if it cannot."""
    texts = table.read_column(column)
    nonzero = [movement for movement in movements if texts[movement.row].strip("-0.,")]
    if not nonzero:
        return "no amounts in the rows that are compared"
    if "rate" in _split_header_words(column):
        return "rates"
    if any(movement.row in signed.verified_rows for movement in nonzero):
        return "the balances agree without it"
    for movement in nonzero:
        net = signed.amounts[movement.row] + signed.fees[movement.row]
        # Where the fee was added to the amount this column is the net, and otherwise the gross.
        expected = (net,) if signed.fees[movement.row] else (net + movement.fee, net - movement.fee)
        if not (table.has("fee") and _has_magnitude(table, texts[movement.row], unit, *expected)):
            return None
    return "differs from the amount by the fee"
