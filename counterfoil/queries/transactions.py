"""Reading one transaction from the log, and searching the history."""

from collections.abc import Collection, Container, Sequence
from dataclasses import dataclass
from typing import Any

from counterfoil.domain.errors import InvalidInputError, NotFoundError
from counterfoil.domain.model import Id, RecordedEvent
from counterfoil.domain.refund import OriginalTransaction, Refunds, derive_refunds_id
from counterfoil.domain.transfer import Kind, TransferPosted
from counterfoil.infra.store.log import EventLogReader
from counterfoil.infra.store.snapshots import SnapshotRepository
from counterfoil.projections.history import History, make_label_key, make_label_keys
from counterfoil.reports.formats import parse_period
from counterfoil.views.transactions import (
    CostView,
    TransactionView,
    make_cost_view,
    make_transaction_view,
)


def make_transaction_not_found_error(transaction_id: Id) -> NotFoundError:
    return NotFoundError(f"transaction {transaction_id} does not exist")


def _make_original(record: RecordedEvent[Any]) -> OriginalTransaction:
    return OriginalTransaction(record.stream, record.event.kind, record.event.postings)


@dataclass(frozen=True)
class TransactionQueries:
    """Finds transactions, and fetches what their views need."""

    snapshots: SnapshotRepository
    log: EventLogReader
    history: History

    async def fetch_record(self, transaction_id: Id) -> RecordedEvent[Any]:
        """Return the `TransferPosted` record of `transaction_id`, or raise `NotFoundError`."""
        for record in await self.log.fetch_stream(transaction_id, until_version=1):
            if isinstance(record.event, TransferPosted):
                return record
        raise make_transaction_not_found_error(transaction_id)

    async def find_record_by_key(self, key_hash: str) -> RecordedEvent[Any] | None:
        """Return the transaction that was posted under the idempotency key with `key_hash`."""
        records = await self.log.fetch_by_key(key_hash)
        transfers = [record for record in records if isinstance(record.event, TransferPosted)]
        if len(transfers) > 1:
            raise InvalidInputError.for_field(
                "idempotencyKey", "posted several transactions: give the key of one batch item"
            )
        return transfers[0] if transfers else None

    async def fetch_original(self, transaction_id: Id) -> OriginalTransaction:
        """Return what a reversal of `transaction_id` needs to know about it."""
        return _make_original(await self.fetch_record(transaction_id))

    async def search_records(
        self,
        before_position: int,
        limit: int,
        *,
        wallet_ids: Collection[Id] | None,
        transaction_type: Kind | None,
        reference: str | None,
        metadata: dict[str, str] | None,
        linked_id: Id | None,
        start: str | None,
        end: str | None,
    ) -> list[RecordedEvent[Any]]:
        """Return the newest `limit` matching records. `HISTORY` must be current."""
        filters: list[Collection[str]] = [{key} for key in make_label_keys(reference, metadata)]
        if transaction_type:
            filters.append({make_label_key("kind", transaction_type)})
        if linked_id:
            filters.append({make_label_key("link", linked_id.lower())})
        if wallet_ids is not None:
            filters.append(wallet_ids)
        span = None
        if start is not None or end is not None:
            span = await self.history.fetch_span(*parse_period(start, end))
        filters = filters or [{make_label_key("kind", kind) for kind in Kind}]
        positions = await self.history.search_positions(filters, before_position, limit, span)
        return await self.log.fetch_events(positions)

    async def fetch_view(
        self, record: RecordedEvent[Any], own_wallets: Container[Id] | None = None
    ) -> TransactionView:
        """Return the transaction as it was posted, as the owner of `own_wallets` may see it."""
        units = {
            leg.asset: await self.snapshots.fetch_unit(leg.asset) for leg in record.event.postings
        }
        return make_transaction_view(record, units, own_wallets)

    async def fetch_current_views(
        self, records: Sequence[RecordedEvent[Any]], own_wallets: Container[Id] | None = None
    ) -> dict[int, TransactionView]:
        """Return views by position, each with the status that later refunds have given it."""
        refunds_ids = [derive_refunds_id(record.stream) for record in records]
        refunds_by_id = await self.snapshots.get_many(Refunds, refunds_ids)
        views = {}
        for record, refunds_id in zip(records, refunds_ids, strict=True):
            view = views[record.position] = await self.fetch_view(record, own_wallets)
            if refunds := refunds_by_id.get(refunds_id):
                view.status = "REVERSED" if refunds.complete else "PARTIALLY_REVERSED"
                refunded_minor = _make_original(record).compute_refunded(refunds)
                # The total would reveal the entries that `own_wallets` hides.
                if refunded_minor is not None and len(view.entries) == len(record.event.postings):
                    unit = await self.snapshots.fetch_unit(record.event.postings[0].asset)
                    view.refunded_amount = unit.to_major(refunded_minor)
        return views

    async def fetch_cost(self, record: RecordedEvent[Any]) -> CostView:
        """Return what the sender of the transfer `record` pays, with and without the fee."""
        return make_cost_view(
            record.event, await self.snapshots.fetch_unit(record.event.postings[0].asset)
        )
