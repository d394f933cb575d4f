"""Reads payroll jobs and their items."""

from collections.abc import AsyncIterator
from dataclasses import dataclass
from typing import Any

from counterfoil.domain.model import RecordedEvent
from counterfoil.features.payroll.domain.payroll import (
    JobStatus,
    Payroll,
    Settlement,
    derive_relisting_id,
)
from counterfoil.features.payroll.views import ItemStatus, ItemView, JobView, make_job_view
from counterfoil.infra.store.log import EventLogReader
from counterfoil.infra.store.snapshots import SnapshotRepository


async def fetch_chunk_emails(
    log: EventLogReader, listing_event: RecordedEvent[Any]
) -> list[str | None]:
    """Return the chunk's emails, with None for an erased user, or for all if the employer is."""
    latest_event = listing_event
    while latest_event.private is None:
        if not (relisting_events := await log.fetch_stream(derive_relisting_id(latest_event), 1)):
            return [None] * len(listing_event.event.amounts)
        (latest_event,) = relisting_events
    return list(latest_event.private["emails"])


@dataclass(frozen=True)
class PayrollQueries:
    snapshots: SnapshotRepository
    log: EventLogReader

    async def fetch_job_view(self, job: Payroll) -> JobView:
        return make_job_view(job, await self.snapshots.fetch_unit(job.asset))

    async def iterate_item_chunks(
        self, job: Payroll, start: int = 0, status: ItemStatus | None = None
    ) -> AsyncIterator[list[ItemView]]:
        """Yield chunks of the items from index `start`, as of this version of `job`."""
        unprocessed: ItemStatus = "CANCELLED" if job.status is JobStatus.CANCELLED else "PENDING"
        counts: dict[ItemStatus, int] = {"COMPLETED": job.paid_items, "FAILED": job.failed_items}
        if status and not (counts | {unprocessed: job.items - job.processed}).get(status):
            return
        for first in range(start - start % job.sheet_items, job.items, job.sheet_items):
            items = await self._fetch_chunk_items(job, first, unprocessed)
            yield [item for item in items if item.index >= start and status in (None, item.status)]

    async def _fetch_chunk_items(
        self, job: Payroll, first_index: int, unprocessed_status: ItemStatus
    ) -> list[ItemView]:
        to_major = (await self.snapshots.fetch_unit(job.asset)).to_major
        listing: Any = await self.log.fetch_version(job.id, job.get_listing_version(first_index))
        emails = await fetch_chunk_emails(self.log, listing)
        settlements = [Settlement(None)] * len(emails)
        if first_index < job.processed:
            settled: Any = await self.log.fetch_version(
                job.id, job.get_settlement_version(first_index)
            )
            settlements = settled.event.items
        rows = zip(emails, map(int, listing.event.amounts), settlements, strict=True)
        items = []
        for index, (email, amount_minor, settlement) in enumerate(rows, first_index):
            reason, transaction = settlement.reason, settlement.transaction
            status = "COMPLETED" if transaction else "FAILED" if reason else unprocessed_status
            items.append(
                ItemView(index, email, to_major(amount_minor), status, reason, transaction)
            )
        return items
