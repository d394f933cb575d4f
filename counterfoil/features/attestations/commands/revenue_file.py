"""Reads revenue records from a CSV file, such as Stripe's export of payments or of a balance."""

from datetime import UTC, datetime, timedelta
from decimal import Decimal
from pathlib import Path

from msgspec import Struct

from counterfoil.domain.errors import InvalidInputError
from counterfoil.features.attestations.commands.revenue_columns import (
    is_balance_export,
    open_revenue_table,
)
from counterfoil.features.attestations.domain.calendar import get_period_bounds, parse_time_zone
from counterfoil.features.attestations.domain.revenue import Entry, check_record_count
from counterfoil.infra.tabular import ColumnReport, Layout, Table

_STRIPE_REFUND_ID_PREFIXES = ("re_", "pyr_")


class RevenueFile(Struct, frozen=True):
    entries: list[Entry]
    columns: list[ColumnReport]
    skipped_row_count: int
    """Data rows that produced no entry."""


def read_revenue(path: Path, layout: Layout, period: str, zone: str) -> RevenueFile:
    """Return the entries for `period`. Raise `InvalidInputError` for any ambiguity."""
    table = open_revenue_table(path, layout)
    parser = _RowParser(table, period, zone)
    entries: list[Entry] = []
    pending_entries: list[Entry] = []
    row_count, is_balance = 0, is_balance_export(table)
    for row, (record_id, date, amount, currency, kind, status, captured, mode, *refund) in table:
        row_count += 1
        is_balance |= status == "available"
        if kind == "skip" or status == "unpaid" or captured == "false" or mode == "test":
            continue
        entry = Entry(row, record_id or "", date, kind, (currency or "").upper(), amount)
        target = pending_entries if status == "pending" else entries
        target += parser.build_entries(entry, status, *refund)
        check_record_count(len(target))
    # A pending balance transaction is paid but not yet available. A pending payment is not paid.
    if is_balance:
        entries += pending_entries
        check_record_count(len(entries))
    if not entries:
        raise InvalidInputError(f"no row is a payment or a refund that went through in {period}")
    refunds = [entry for entry in entries if entry.type == "refund"]
    if len({entry.amount.is_signed() for entry in refunds}) > 1:
        raise InvalidInputError(
            "some refunds are negative and some are not, so one may undo another"
        )
    for entry in refunds:
        entry.amount = entry.amount.copy_abs()
    skipped_row_count = row_count - len({entry.row for entry in entries})
    return RevenueFile(entries, table.describe_columns(), skipped_row_count)


class _RowParser:
    """Dates a row's payment and its refund separately, and selects those of the period."""

    def __init__(self, table: Table, period: str, zone: str) -> None:
        self._table = table
        self._starts_at, self._ends_at = map(
            datetime.fromisoformat, get_period_bounds(period, zone)
        )
        self._zones = {
            name: UTC if "utc" in table.get_header(name).lower() else parse_time_zone(zone)
            for name in ("date", "refund_date")
        }

    def build_entries(
        self, entry: Entry, status: str, refunded: Decimal | None, refund_date: datetime | None
    ) -> list[Entry]:
        """Return the row's entries. Record a fault in the table if the row is inconsistent."""
        table, row = self._table, entry.row
        entry.date = self._add_zone(entry.date, "date")
        if entry.type == "refund":
            return [entry]
        if not table.has("type") and entry.id.startswith(_STRIPE_REFUND_ID_PREFIXES):
            table.record_fault(
                row, "id", "it is a Stripe refund's id: give the option set=type=refund"
            )
        # A refund in this period is on its payment's row, so such a file includes earlier periods.
        is_earlier = table.has("refund_date") and entry.date < self._starts_at
        entries = [] if is_earlier else [entry]
        if not refunded:
            if status == "refunded" or (refund_date and refunded is None):
                message = "the payment is refunded by an unknown amount"
                table.record_fault(row, None, f"{message}: give the option column=refunded=HEADER")
        elif not 0 < refunded <= entry.amount:
            table.record_fault(
                row, "refunded", f"{refunded} is not between 0 and amount {entry.amount}"
            )
        elif refund_date is None:
            message = (
                "the refund has no date, so its period is unknown: give the option"
                " column=refund_date=HEADER, or export balance transactions, which date each refund"
            )
            table.record_fault(row, "refunded", message)
        else:
            refund_date = self._add_zone(refund_date, "refund_date")
            if entry.date - refund_date >= timedelta(days=1):  # A date with no time is midnight.
                table.record_fault(row, "refund_date", "the refund is dated before its payment")
            elif self._starts_at <= refund_date < self._ends_at:
                refund_id = entry.id and f"{entry.id}:refund"
                entries.append(
                    Entry(row, refund_id, refund_date, "refund", entry.currency, refunded)
                )
        return entries

    def _add_zone(self, date: datetime, column_name: str) -> datetime:
        return date if date.tzinfo else date.replace(tzinfo=self._zones[column_name])
