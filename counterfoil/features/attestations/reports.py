"""A business's revenue, derived from its wallets in the ledger."""

from dataclasses import dataclass
from datetime import datetime, timedelta
from decimal import Decimal

from counterfoil.domain.time import format_timestamp
from counterfoil.domain.transfer import Kind, TransferPosted
from counterfoil.features.attestations.domain.business import Business
from counterfoil.features.attestations.domain.calendar import get_period_bounds
from counterfoil.features.attestations.domain.revenue import (
    Entry,
    check_record_count,
    extract_revenue,
)
from counterfoil.infra.store.log import EventLogReader
from counterfoil.infra.store.snapshots import SnapshotRepository
from counterfoil.projections.balances import Balances
from counterfoil.projections.history import History

_PAGE_RECORDS = 1_000
"""Small, so that decoding a page does not block other requests for long."""


@dataclass(frozen=True)
class LedgerRevenue:
    snapshots: SnapshotRepository
    log: EventLogReader
    balances: Balances
    history: History

    async def fetch_entries(self, business: Business, period: str) -> list[Entry]:
        """Return the revenue in `period`. The balance and history projections must be current."""
        start, end = get_period_bounds(period, business.timezone)
        last_instant = format_timestamp(datetime.fromisoformat(end) - timedelta.resolution)
        span = await self.history.fetch_span(start, last_instant)
        wallet_ids = await self.balances.fetch_owned_wallet_ids(business.owner)
        entries: list[Entry] = []
        before = span.until + 1
        while positions := await self.history.list_positions(
            wallet_ids, before, _PAGE_RECORDS, span
        ):
            for recorded in await self.log.fetch_events(positions):
                assert isinstance(recorded.event, TransferPosted)
                date = datetime.fromisoformat(recorded.event.effective_at or recorded.at)
                original = await self._fetch_refunded_capture(recorded.event)
                for kind, asset, amount_minor in extract_revenue(
                    recorded.event, wallet_ids, original
                ):
                    amount = Decimal(
                        (await self.snapshots.fetch_unit(asset)).to_major(amount_minor)
                    )
                    row = len(entries) + 1
                    entries.append(Entry(row, recorded.stream, date, kind, asset, amount))
            check_record_count(len(entries))
            before = positions[-1]
        return entries

    async def _fetch_refunded_capture(self, transfer: TransferPosted) -> TransferPosted | None:
        """Return the capture that `transfer` refunds, or None. Only those are refunded pro rata."""
        if transfer.of is not Kind.CAPTURE or transfer.link is None:
            return None
        (recorded,) = await self.log.fetch_stream(transfer.link, until_version=1)
        assert isinstance(recorded.event, TransferPosted)
        return recorded.event
