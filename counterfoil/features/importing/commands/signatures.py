"""The keyed hashes that identify an imported transaction. They are stored: never change them."""

from collections.abc import Iterable, Iterator, Mapping
from decimal import Context
from functools import lru_cache
from struct import Struct
from typing import NamedTuple

import msgspec

from counterfoil.domain.wallet import Wallet, format_wallet_alias
from counterfoil.features.importing.commands.transaction import ImportTransaction
from counterfoil.infra.keyring import Keyring

KEY_BYTES = 16

_normalize = Context(prec=100, traps=[]).normalize
_encode = msgspec.json.Encoder().encode


class Signature(NamedTuple):
    """One 64-bit hash for each part of a transaction, or 0 if that part is absent."""

    legs: int
    wallets: int
    date: int
    reference: int
    number: int
    description: int


_SIGNATURE_FORMAT = Struct("<6q")
SIGNATURE_BYTES = _SIGNATURE_FORMAT.size
_ABSENT = bytes(8)


def unpack_signatures(packed: bytes | bytearray) -> Iterator[tuple[int, ...]]:
    """Yield plain tuples, in the field order of `Signature`."""
    return _SIGNATURE_FORMAT.iter_unpack(packed)


def format_original_alias(wallet: Wallet) -> str:
    """Return the key that stands for `wallet` in a signature."""
    return format_wallet_alias(wallet.original_name or wallet.name)


class TransactionHasher:
    def __init__(self, keyring: Keyring, label: str) -> None:
        self._digest = keyring.digest
        self._label = label
        self._hash_date = lru_cache(2**12)(self._hash_text)
        self.label_hash = int.from_bytes(self._hash_text(label), signed=True)

    def compute_key(self, transaction: ImportTransaction) -> bytes:
        """Return the idempotency key, which covers everything as the file spells it."""
        legs = sorted(
            [(line.wallet, line.credit, _normalize(line.amount)) for line in transaction.lines]
        )
        words = transaction.description and transaction.description.split()
        reference = transaction.reference or transaction.number
        return self._digest(
            _encode(("import", self._label, legs, transaction.effective_at, reference, words))
        )

    def compute_repeat_key(self, key: bytes, occurrence: int) -> bytes:
        """Return the key of the second or later of a file's identical transactions."""
        return self._digest(b"import repeat %d %s" % (occurrence, key))

    def pack_signatures(
        self, transactions: Iterable[ImportTransaction], original_aliases: Mapping[str, str]
    ) -> bytes:
        """`original_aliases` makes a wallet's id and all its names hash alike."""
        digest, hash_text, get_alias = self._digest, self._hash_text, original_aliases.get
        hashes: list[bytes] = []
        for transaction in transactions:
            legs = sorted(
                [
                    (get_alias(line.wallet, line.wallet), line.credit, _normalize(line.amount))
                    for line in transaction.lines
                ]
            )
            hashes += (
                digest(_encode(legs))[:8],
                digest(_encode([leg[:2] for leg in legs]))[:8],
                self._hash_date(transaction.effective_at),
                hash_text(transaction.reference),
                hash_text(transaction.number),
                hash_text(transaction.description),
            )
        return b"".join(hashes)

    def _hash_text(self, text: str | None) -> bytes:
        return self._digest(b"import text " + text.encode())[:8] if text else _ABSENT
