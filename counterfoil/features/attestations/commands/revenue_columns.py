"""The columns of a revenue file, and which unread columns cannot change its totals."""

import re
from pathlib import Path

from counterfoil.domain.errors import InvalidInputError
from counterfoil.infra.tabular import Cell, Column, Content, Layout, Table
from counterfoil.infra.tabular.categories import check_category_columns, describe_unread_column
from counterfoil.infra.tabular.keywords import normalize_keyword


def _build_keywords(**words_by_meaning: str) -> dict[str, str]:
    return {word: meaning for meaning, words in words_by_meaning.items() for word in words.split()}


_TYPES = _build_keywords(
    payment="payment charge",
    refund="refund payment_refund",
    skip="payout payout_reversal payout_cancel payout_failure transfer transfer_reversal"
    " transfer_cancel transfer_failure transfer_refund topup topup_reversal fee stripe_fee",
)
_STATUSES = _build_keywords(
    paid="paid succeeded completed",
    available="available",
    pending="pending",
    refunded="refunded partially_refunded",
    unpaid="failed canceled cancelled blocked uncaptured incomplete processing expired"
    " requires_action requires_capture requires_confirmation requires_payment_method",
)
_FLAGS = _build_keywords(true="true yes 1", false="false no 0")
_MODES = _build_keywords(live="live", test="test")
_DATES = ("created", "created date", "created at", "created utc", "created date utc", "date utc")
_COLUMNS = (
    Column("id", ("transaction id", "balance transaction id", "payment id")),
    Column("date", _DATES, Cell.WALL_TIME, required=True),
    Column("amount", ("gross",), Cell.AMOUNT, required=True),
    Column("currency", ("ccy", "currency code")),
    Column(
        "type",
        (),
        Cell.KEYWORD,
        default="payment",
        preferred=("reporting category",),
        keywords=_TYPES,
    ),
    Column("status", (), Cell.KEYWORD, default="paid", keywords=_STATUSES),
    Column("captured", (), Cell.KEYWORD, default="true", keywords=_FLAGS),
    Column("mode", (), Cell.KEYWORD, default="live", keywords=_MODES),
    Column("refunded", ("amount refunded", "refunded amount"), Cell.AMOUNT),
    Column("refund_date", ("refunded date", "refunded date utc"), Cell.WALL_TIME),
)
_is_breakdown_header = re.compile(r"(fees?|net|tax|vat|taxes on fee)( amount)?").fullmatch
_is_stripe_detail_header = re.compile(
    r"(converted|customer facing|card|checkout|payment (method|source)|application fee) .*"
    r"|.* metadata|payment metadata .*|application fee|type"
).fullmatch
_is_balance_header = re.compile(r"balance transaction id|reporting category|available on").match


def open_revenue_table(path: Path, layout: Layout) -> Table:
    """Return the file as a `Table`, or raise if an unread column could change the totals."""
    table = Table(path, layout, _COLUMNS)
    # Neither is `required`: an abandoned payment has no id, and a header may name the currency.
    for name in ("id", "currency"):
        if not table.has(name):
            raise InvalidInputError(
                f"no header stands for {name}: give the option column={name}=HEADER",
                details={"cause": "missingColumn", "column": name},
            )
    is_stripe_export = is_balance_export(table) or all(
        map(table.has, ("status", "captured", "refunded"))
    )
    for column in table.unread_columns:
        header = normalize_keyword(column.header)
        if is_stripe_export and _is_stripe_detail_header(header):
            table.accept_column(column, "detail of a Stripe export")
        elif column.content is Content.AMOUNTS:
            if not _is_breakdown_header(header):
                raise InvalidInputError(describe_unread_column(column, "amount", "refunded"))
            table.accept_column(column, "revenue is the gross amount")
    if not is_stripe_export:
        check_category_columns(table, "type", "status")
    return table


def is_balance_export(table: Table) -> bool:
    """Return whether the headers are those of Stripe's balance transactions."""
    headers = (normalize_keyword(column.header) for column in table.describe_columns())
    return table.has("type") and any(map(_is_balance_header, headers))
