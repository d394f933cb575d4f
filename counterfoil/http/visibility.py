"""Which wallets and transactions the caller of a request may read."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from msgspec import field

from counterfoil.commands import fields
from counterfoil.domain.model import Id, RecordedEvent, make_not_found_error
from counterfoil.domain.movement import WalletReference
from counterfoil.domain.transfer import Kind
from counterfoil.domain.wallet import Wallet
from counterfoil.http.call import RequestContext
from counterfoil.http.paging import Listing, Page, Read
from counterfoil.http.wallet_paths import resolve_wallet_id
from counterfoil.infra.store.snapshots import SnapshotRepository
from counterfoil.projections.balances import BALANCES, Balances
from counterfoil.projections.history import HISTORY
from counterfoil.queries.transactions import TransactionQueries, make_transaction_not_found_error
from counterfoil.views.transactions import TransactionView


class HistoryQuery(Listing):
    wallet_id: WalletReference | None = None
    type: Kind | None = None
    start: str | None = field(name="from", default=None)
    end: str | None = field(name="to", default=None)
    reference: fields.Name | None = None
    linked_id: fields.Uuid | None = None
    metadata: fields.Metadata = field(default_factory=dict)


async def fetch_visible_wallet(call: RequestContext, wallet_id: Id, balances: Balances) -> Wallet:
    """Return a wallet, or raise `NotFoundError` if it is absent or the caller may not see it."""
    wallet = await balances.wallet(wallet_id)
    if wallet is None or not call.may_see(wallet):
        raise make_not_found_error(Wallet, wallet_id)
    return wallet


@dataclass(frozen=True)
class VisibleTransactions:
    """Restricts transactions to the wallets that a user owns, or that have a key's prefix."""

    snapshots: SnapshotRepository
    balances: Balances
    transactions: TransactionQueries

    async def fetch_page(
        self, call: RequestContext, query: HistoryQuery, owner_id: Id | None
    ) -> Page[TransactionView]:
        """Search the wallet that `query` names, or else those of `owner_id`, or else all."""
        await call.catch_up(query, BALANCES, HISTORY)
        own_ids, wallet_ids = await self._fetch_owned_ids(call.viewer), None
        if query.wallet_id:
            wallet_id = await resolve_wallet_id(call, query.wallet_id)
            wallet = await fetch_visible_wallet(call, wallet_id, self.balances)
            wallet_ids = {wallet.id}
        elif owner_id:
            wallet_ids = await self._fetch_owned_ids(owner_id) if own_ids is None else own_ids
        records = await self.transactions.search_records(
            query.before,
            query.fetch,
            wallet_ids=wallet_ids,
            transaction_type=query.type,
            reference=query.reference,
            metadata=query.metadata,
            linked_id=query.linked_id,
            start=query.start,
            end=query.end,
        )
        fetch_views = self.transactions.fetch_current_views
        if not call.prefix:
            return query.page(await fetch_views(records, own_ids))
        own_ids = await self._fetch_ids_in_prefix(call, records)
        internal_records = [record for record in records if _get_wallet_ids(record) <= own_ids]
        return query.page(await fetch_views(records, own_ids) | await fetch_views(internal_records))

    async def fetch_record(
        self, call: RequestContext, transaction_id: Id, query: Read
    ) -> tuple[RecordedEvent[Any], set[Id] | None]:
        """Return the record, and the caller's wallet ids, or None if it may see every entry."""
        record = await self.transactions.fetch_record(transaction_id)
        if call.viewer:
            await call.catch_up(query, BALANCES)
        own_ids = await (
            self._fetch_ids_in_prefix(call, [record])
            if call.prefix
            else self._fetch_owned_ids(call.viewer)
        )
        if own_ids is None or (call.prefix and _get_wallet_ids(record) <= own_ids):
            return record, None
        if _get_wallet_ids(record) & own_ids:
            return record, own_ids
        raise make_transaction_not_found_error(transaction_id)

    async def _fetch_owned_ids(self, owner_id: Id | None) -> set[Id] | None:
        """Return the ids of the wallets of `owner_id`, or None if there is no owner filter."""
        return await self.balances.fetch_owned_wallet_ids(owner_id) if owner_id else None

    async def _fetch_ids_in_prefix(
        self, call: RequestContext, records: Sequence[RecordedEvent[Any]]
    ) -> set[Id]:
        """Return the ids of the wallets in `records` that the caller's key may see."""
        wallet_ids = {wallet_id for record in records for wallet_id in _get_wallet_ids(record)}
        wallets = await self.snapshots.get_many(Wallet, wallet_ids)
        return {wallet.id for wallet in wallets.values() if call.may_see(wallet)}


def _get_wallet_ids(record: RecordedEvent[Any]) -> set[Id]:
    return {posting.wallet for posting in record.event.postings}
