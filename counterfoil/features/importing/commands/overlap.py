"""Matches a file's transactions, one to one, with those that earlier imports posted."""

from collections import Counter
from collections.abc import Callable, Iterator
from enum import IntEnum
from operator import itemgetter

from counterfoil.commands.write_path.unit_of_work import Cache
from counterfoil.domain.model import LedgerState
from counterfoil.domain.wallet import Wallet
from counterfoil.features.importing.commands.history import ImportHistory
from counterfoil.features.importing.commands.signatures import (
    KEY_BYTES,
    SIGNATURE_BYTES,
    Signature,
    TransactionHasher,
    format_original_alias,
    unpack_signatures,
)
from counterfoil.features.importing.commands.spool import Page, Spool
from counterfoil.infra.store.snapshots import SnapshotRepository


class Status(IntEnum):
    NEW = 0
    RERUN = 1
    """Posted by an earlier run of this same file."""
    DUPLICATE = 2
    """Another file posted the same legs, date and reference."""
    CHANGED = 3
    """Another file posted what may be an earlier version of it."""


class _Rule:
    """Two transactions match if they agree in `required_fields`, present, and `other_fields`."""

    def __init__(self, status: Status, required_fields: str, other_fields: str = "") -> None:
        self.status = status
        self._required = [Signature._fields.index(name) for name in required_fields.split()]
        other = [Signature._fields.index(name) for name in other_fields.split()]
        self._select_fields = itemgetter(*self._required, *other)

    def iterate_match_keys(self, signatures: bytes | bytearray) -> Iterator[int]:
        return map(hash, map(self._select_fields, unpack_signatures(signatures)))

    def iterate_applicable(self, signatures: bytes | bytearray) -> Iterator[bool]:
        """Yield, for each packed signature, whether it has `legs` and every required field."""
        select_required = itemgetter(0, *self._required)
        return map(all, map(select_required, unpack_signatures(signatures)))


# Closest first, so that a weaker rule cannot take the counterpart of a better match.
_RULES = (
    _Rule(Status.DUPLICATE, "legs", "date reference description"),
    _Rule(Status.DUPLICATE, "legs", "date reference"),
    _Rule(Status.CHANGED, "legs reference"),
    _Rule(Status.CHANGED, "legs", "date"),
    _Rule(Status.CHANGED, "reference wallets"),
    _Rule(Status.CHANGED, "reference date"),
    _Rule(Status.CHANGED, "date wallets description"),
    _Rule(Status.CHANGED, "number date wallets"),
    _Rule(Status.CHANGED, "number date description"),
    _Rule(Status.CHANGED, "number wallets description", "date"),
)
# Between unrelated files these would match recurring payments, so they need a DUPLICATE first.
_OVERLAPPING_FILE_RULES = (
    _Rule(Status.CHANGED, "legs number"),
    _Rule(Status.CHANGED, "legs", "description"),
    _Rule(Status.CHANGED, "date wallets"),
    _Rule(Status.CHANGED, "date description"),
    _Rule(Status.CHANGED, "wallets", "date description"),
)


class OverlapMatcher:
    """Holds one status and one signature for each transaction of the file, in its order."""

    def __init__(
        self, history: ImportHistory, snapshots: SnapshotRepository, hasher: TransactionHasher
    ) -> None:
        self._history = history
        self._snapshots = snapshots
        self._hasher = hasher
        self._signatures = bytearray()
        self._original_aliases: dict[str, str] = {}
        # The idempotency keys of earlier transactions that have a counterpart in the file.
        self._matched_keys: set[int] = set()
        self.statuses = bytearray()

    async def match_file(self, spool: Spool, on_page: Callable[[], None]) -> None:
        """Fill `statuses`: first by idempotency key, and then by each rule."""
        for page in spool:
            await self._add_page(page, spool.fingerprint)
            on_page()
        for rule in (*_RULES, *_OVERLAPPING_FILE_RULES):
            if rule in _OVERLAPPING_FILE_RULES and Status.DUPLICATE not in self.statuses:
                return
            if Status.NEW not in self.statuses or not await self._apply_rule(rule, on_page):
                return

    def mark_changed_as_new(self) -> None:
        self.statuses = self.statuses.replace(bytes([Status.CHANGED]), bytes([Status.NEW]))

    async def save_signatures(self, page: Page, indexes: list[int]) -> None:
        """Store the signatures of `page`, whose transactions are at `indexes` in the file."""
        offsets = (index * SIGNATURE_BYTES for index in indexes)
        packed = b"".join(
            [self._signatures[offset : offset + SIGNATURE_BYTES] for offset in offsets]
        )
        await self._history.save_page(self._hasher.label_hash, page, packed)

    async def _add_page(self, page: Page, file_fingerprint: int) -> None:
        """Append each transaction's signature, and the status that its idempotency key implies."""
        used_keys = await self._history.fetch_used_keys(page)
        statuses_by_key = {
            key: Status.RERUN if fingerprint == file_fingerprint else Status.DUPLICATE
            for key, (fingerprint, _) in used_keys.items()
        }
        self.statuses.extend([statuses_by_key.get(key, Status.NEW) for key in page])
        self._matched_keys.update(int(key, 16) for key in used_keys)
        if len(used_keys) == len(page):  # No signature of this page will be read.
            self._signatures += bytes(SIGNATURE_BYTES * len(page))
            return
        wallet_keys = {line.wallet for transaction in page.values() for line in transaction.lines}
        await self._load_original_aliases(wallet_keys - self._original_aliases.keys())
        self._signatures += self._hasher.pack_signatures(page.values(), self._original_aliases)

    async def _load_original_aliases(self, wallet_keys: set[str]) -> None:
        """Map each key to the alias of its wallet's first name, which a rename does not change."""
        cache = Cache()
        await cache.load(wallet_keys, self._snapshots.fetch)
        ledger_state = LedgerState(cache)
        for key in wallet_keys:
            wallet = ledger_state.find(Wallet, key)
            self._original_aliases[key] = format_original_alias(wallet) if wallet else key

    async def _apply_rule(self, rule: _Rule, on_page: Callable[[], None]) -> bool:
        """Set the status of NEW transactions that match by `rule`. Return False if no history."""
        open_counts: Counter[int] | None = None
        match_counts: Counter[int] = Counter()
        async for keys, signatures in self._history.iterate_pages(self._hasher.label_hash):
            if open_counts is None:
                open_counts = Counter(key for _, key in self._iterate_unmatched(rule))
            if not open_counts:
                break
            on_page()
            if open_counts.keys().isdisjoint(rule.iterate_match_keys(signatures)):
                continue
            candidates = [
                (keys[index * KEY_BYTES : (index + 1) * KEY_BYTES].hex(), match_key)
                for index, match_key in enumerate(rule.iterate_match_keys(signatures))
                if match_key in open_counts
            ]
            used_keys = await self._history.fetch_used_keys([key for key, _ in candidates])
            for key, match_key in candidates:
                is_available = key in used_keys and int(key, 16) not in self._matched_keys
                if is_available and open_counts[match_key]:
                    self._matched_keys.add(int(key, 16))
                    open_counts[match_key] -= 1
                    match_counts[match_key] += 1
        if match_counts:
            for index, match_key in self._iterate_unmatched(rule):
                if match_counts[match_key]:
                    match_counts[match_key] -= 1
                    self.statuses[index] = rule.status
        return open_counts is not None

    def _iterate_unmatched(self, rule: _Rule) -> Iterator[tuple[int, int]]:
        columns = zip(
            self.statuses,
            rule.iterate_applicable(self._signatures),
            rule.iterate_match_keys(self._signatures),
            strict=True,
        )
        for index, (status, is_applicable, match_key) in enumerate(columns):
            if is_applicable and not status:
                yield index, match_key
