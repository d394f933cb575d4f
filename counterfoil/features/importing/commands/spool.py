"""A file's transactions, parsed once and stored on disk under content-derived keys."""

from collections.abc import Callable, Iterable, Iterator
from typing import IO

import msgspec

from counterfoil.features.importing.commands.signatures import TransactionHasher
from counterfoil.features.importing.commands.transaction import ImportTransaction

Page = dict[str, ImportTransaction]
"""By idempotency key, in the file's order."""

_encode = msgspec.msgpack.Encoder().encode
_decode = msgspec.msgpack.Decoder(Page).decode


class Spool:
    """Neither keys nor fingerprint depend on how the file was saved, or how it was sorted."""

    def __init__(self, file: IO[bytes], hasher: TransactionHasher) -> None:
        self._file = file
        self._hasher = hasher
        self._page_sizes: list[int] = []
        self._hash_sum = 0
        self.count = 0

    @property
    def fingerprint(self) -> int:
        """Identifies the whole file. Stored with each key, it tells a rerun from an overlap."""
        return self._hash_sum % 2**63

    def fill(
        self,
        transactions: Iterable[ImportTransaction],
        page_lines: int,
        on_page: Callable[[], None],
    ) -> None:
        """Write `transactions` by idempotency key, in pages of about `page_lines` lines."""
        occurrence_counts: dict[int, int] = {}
        page: Page = {}
        line_count = 0
        for transaction in transactions:
            key = self._hasher.compute_key(transaction)
            content_hash = int.from_bytes(key)
            occurrence_counts[content_hash] = occurrence = (
                occurrence_counts.get(content_hash, 0) + 1
            )
            if occurrence > 1:  # Two identical rows are two transactions.
                key = self._hasher.compute_repeat_key(key, occurrence)
            page[key.hex()] = transaction
            self._hash_sum += content_hash
            self.count += 1
            if (line_count := line_count + len(transaction.lines)) >= page_lines:
                self._page_sizes.append(self._file.write(_encode(page)))
                page, line_count = {}, 0
                on_page()
        if page:
            self._page_sizes.append(self._file.write(_encode(page)))

    def __iter__(self) -> Iterator[Page]:
        self._file.seek(0)
        return (_decode(self._file.read(size)) for size in self._page_sizes)
