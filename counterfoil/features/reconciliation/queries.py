"""Compares the movements of a wallet with a bank statement."""

import asyncio
from datetime import date
from pathlib import Path
from typing import Annotated

from msgspec import Meta, field

from counterfoil.domain.errors import TooLargeError
from counterfoil.domain.time import parse_iso_timestamp
from counterfoil.domain.wallet import Wallet
from counterfoil.features.reconciliation.domain import Item, reconcile_statement
from counterfoil.features.reconciliation.infra import MAX_ROWS, read_statement
from counterfoil.features.reconciliation.views import (
    ReconciliationView,
    StatementColumn,
    build_reconciliation_view,
)
from counterfoil.infra.store.snapshots import SnapshotRepository
from counterfoil.infra.tabular import Layout
from counterfoil.projections.reporting import Reporting

MAX_MOVEMENTS = 2 * MAX_ROWS


class ReconcileOptions(Layout, kw_only=True):
    days: Annotated[int, Meta(ge=0, le=366)] = 3
    first: date | None = field(default=None, name="from")
    last: date | None = field(default=None, name="to")


class Reconciler:
    def __init__(self, snapshots: SnapshotRepository, reporting: Reporting) -> None:
        self._snapshots = snapshots
        self._reporting = reporting

    async def reconcile_wallet(
        self, wallet: Wallet, path: Path, options: ReconcileOptions
    ) -> ReconciliationView:
        """Reconcile the movements of `wallet` with the CSV bank statement at `path`."""
        unit = await self._snapshots.fetch_unit(wallet.asset)
        statement = await asyncio.to_thread(read_statement, path, options, unit)
        first_day = min(options.first or date.max, statement.first_day)
        last_day = max(options.last or date.min, statement.last_day)
        since = parse_iso_timestamp(
            _add_days_clamped(first_day, -options.days), "from", start_of_day=True
        )
        until = parse_iso_timestamp(_add_days_clamped(last_day, options.days), "to")
        ledger_items: list[Item] = []
        async for movement in self._reporting.iterate_movements(wallet, since, until):
            if movement.amount_minor:
                day = date.fromisoformat(movement.effective_at[:10])
                ledger_items.append(
                    Item(
                        day,
                        movement.amount_minor,
                        movement.reference,
                        movement.description,
                        None,
                        movement.transaction,
                    )
                )
            if len(ledger_items) > MAX_MOVEMENTS:
                raise TooLargeError(
                    f"the period is over the limit of {MAX_MOVEMENTS:,} transactions",
                    details={"limit": MAX_MOVEMENTS},
                )
        return await asyncio.to_thread(
            lambda: build_reconciliation_view(
                reconcile_statement(statement.items, ledger_items, options.days),
                unit,
                first_day,
                last_day,
                left_out=statement.left_out,
                columns=[
                    StatementColumn(column.header, column.read_as, column.reason)
                    for column in statement.columns
                ],
                balance_checked=statement.balance_checked,
            )
        )


def _add_days_clamped(day: date, days: int) -> str:
    """Return `day` + `days` as an ISO date, clamped to the range of `date`."""
    return str(date.fromordinal(min(max(day.toordinal() + days, 1), date.max.toordinal())))
