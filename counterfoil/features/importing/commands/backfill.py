"""Computes, once, the signatures of the imports that were posted before signatures were stored.

An event came from an import if the idempotency key recomputed from its content is in use. A label,
or ids mixed with names in one transaction, cannot be recomputed: only identical rows match those.
"""

from collections import Counter
from collections.abc import Callable
from decimal import Decimal

from msgspec.structs import replace

from counterfoil.domain.transfer import Kind, TransferPosted
from counterfoil.domain.wallet import Wallet
from counterfoil.features.importing.commands.history import ImportHistory
from counterfoil.features.importing.commands.signatures import (
    TransactionHasher,
    format_original_alias,
)
from counterfoil.features.importing.commands.transaction import ImportTransaction, Line
from counterfoil.infra.keyring import Keyring
from counterfoil.infra.store.log import EventLogReader
from counterfoil.infra.store.postgres import Database
from counterfoil.infra.store.snapshots import SnapshotRepository

_PAGE_RECORDS = 2_000
_SELECT_COMPLETE = "SELECT 1 FROM counterfoil_import_backfill"
_MARK_COMPLETE = "INSERT INTO counterfoil_import_backfill VALUES (%s) RETURNING 1"


class SignatureBackfill:
    def __init__(
        self,
        database: Database,
        snapshots: SnapshotRepository,
        history: ImportHistory,
        keyring: Keyring,
    ) -> None:
        self._database = database
        self._log = EventLogReader(database, snapshots.catalog)
        self._snapshots = snapshots
        self._history = history
        self._hasher = TransactionHasher(keyring, "")

    async def ensure_complete(self, on_page: Callable[[], None]) -> None:
        """Backfill signatures unless already done. An interrupted run restarts at position 0."""
        if await self._database.fetch_rows(_SELECT_COMPLETE):
            return
        position, head_position = 0, await self._log.fetch_head_position()
        repeat_counts: Counter[str] = Counter()
        while position < head_position:
            positions, position = await self._log.list_positions(
                position, head_position, [TransferPosted.topic], _PAGE_RECORDS
            )
            await self._backfill_page(positions, repeat_counts)
            on_page()
        await self._database.fetch_rows(_MARK_COMPLETE, [head_position])

    async def _backfill_page(self, positions: list[int], repeat_counts: Counter[str]) -> None:
        transfers = [
            (recorded, recorded.event)
            for recorded in await self._log.fetch_events(positions)
            if isinstance(recorded.event, TransferPosted)
            and recorded.event.kind in (Kind.TRANSFER, Kind.JOURNAL)
        ]
        wallet_ids = {posting.wallet for _, event in transfers for posting in event.postings}
        wallets = await self._snapshots.get_many(Wallet, wallet_ids)
        aliases_by_id = {wallet.id: format_original_alias(wallet) for wallet in wallets.values()}
        candidates: list[tuple[str, int, ImportTransaction]] = []
        for recorded, event in transfers:
            by_id = await self._rebuild_transaction(
                event, (recorded.private or {}).get("description")
            )
            lines = [replace(line, wallet=aliases_by_id[line.wallet]) for line in by_id.lines]
            for transaction in (by_id, replace(by_id, lines=lines)):
                key = self._hasher.compute_key(transaction).hex()
                candidates.append((key, recorded.position, transaction))
        used_keys = await self._history.fetch_used_keys({key for key, _, _ in candidates})
        entries: list[tuple[str, ImportTransaction]] = []
        for key, position, transaction in candidates:
            if key not in used_keys or position < used_keys[key][1]:
                continue
            if position > used_keys[key][1]:
                repeat_counts[key] += 1
                occurrence = repeat_counts[key] + 1
                key = self._hasher.compute_repeat_key(bytes.fromhex(key), occurrence).hex()
            entries.append((key, transaction))
            if transaction.kind is Kind.JOURNAL:  # Its reference may be a transaction number.
                numbered = replace(transaction, reference=None, number=transaction.reference)
                entries.append((key, numbered))
        if entries:
            keys, transactions = zip(*entries, strict=True)
            signatures = self._hasher.pack_signatures(transactions, aliases_by_id)
            await self._history.save_page(self._hasher.label_hash, keys, signatures)

    async def _rebuild_transaction(
        self, event: TransferPosted, description: str | None
    ) -> ImportTransaction:
        lines = []
        for posting in event.postings:
            unit, amount_minor = (
                await self._snapshots.fetch_unit(posting.asset),
                int(posting.amount),
            )
            amount = Decimal(unit.to_major(abs(amount_minor)))
            lines.append(Line(0, posting.wallet, amount_minor > 0, amount, None))
        return ImportTransaction(
            event.kind, lines, event.effective_at, event.reference, None, description, None
        )
