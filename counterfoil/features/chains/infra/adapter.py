"""The interface that the listener and the payout sender require of a chain."""

from collections.abc import Mapping, Sequence
from enum import Enum
from typing import Any, Protocol, runtime_checkable

from msgspec import Struct

from counterfoil.domain.errors import UnavailableError
from counterfoil.features.chains.domain import (
    Address,
    IncomingTransfer,
    Payment,
    SignedTransaction,
)


class ChainUnavailableError(UnavailableError):
    """No endpoint returned a valid response. The message omits URLs, which contain API keys."""


class RangeTooWideError(ChainUnavailableError):
    """The provider rejected a block range; a narrower one may succeed."""


class Heads(Struct, frozen=True):
    latest: int
    final: int
    """The newest block that has the chain's confirmations."""


class AddressFilter(Protocol):
    """The deposit addresses of a family."""

    async def filter_watched(self, addresses: set[Address]) -> set[Address]: ...


async def filter_watched_transfers(
    transfers: Sequence[IncomingTransfer], watched: AddressFilter
) -> list[IncomingTransfer]:
    """Return the `transfers` whose receiver is a watched address."""
    watched_addresses = (
        await watched.filter_watched({transfer.receiver for transfer in transfers})
        if transfers
        else set()
    )
    return [transfer for transfer in transfers if transfer.receiver in watched_addresses]


class UnsignedTransaction(Struct, frozen=True):
    content: Any
    most_fee_minor: int
    """The maximum fee, in the chain's native coin."""


class Status(Enum):
    UNSEEN = "none is in a block, and one may still execute: broadcast again, or replace it"
    MINED = "one is in a block that is not final"
    SUCCEEDED = "one made the payment, in a final block"
    FAILED = "one is in a final block, where it paid its fee and nothing else"
    DEAD = "the final chain shows that none executed, and that none ever can"


class TransactionOutcome(Struct, frozen=True):
    status: Status
    transaction: str | None = None
    fee_minor: int = 0
    block: int | None = None


class Adapter(Protocol):
    """Each `async` method queries a node, with a timeout, and may raise `ChainUnavailableError`.

    A result that needs several calls takes them all from one endpoint that is known to have
    reached the relevant blocks: a lagging node must never make data look absent.
    """

    def normalize_address(self, raw_address: str) -> Address:
        """Normalize `raw_address`. Raise `InvalidInputError` if it cannot safely receive tokens."""

    def derive_address(self, secret: bytes) -> Address:
        """Derive the address of `secret`, which is 32 random bytes in every family."""

    async def fetch_heads(self) -> Heads: ...

    async def fetch_block_hash(self, number: int) -> str:
        """Return a hash that commits to all blocks up to `number`. A skipped slot uses the last."""

    async def fetch_arrivals(
        self, first: int, last: int, watched: AddressFilter
    ) -> list[IncomingTransfer]:
        """Return nonzero token transfers to `watched` in order, or raise `RangeTooWideError`."""

    async def fetch_decimals(self, contract: Address) -> int: ...

    async def fetch_balances(
        self, addresses: Sequence[Address], contract: Address | None, *, final: bool = True
    ) -> Mapping[Address, int]: ...

    async def prepare(
        self, payment: Payment, earlier: Sequence[SignedTransaction]
    ) -> UnsignedTransaction | None:
        """Build a transaction for `payment`. Raise `InvalidInputError` if it can never be made.

        If `earlier` attempts are UNSEEN, return a higher-fee replacement that is mutually exclusive
        with them, or None if the family cannot replace transactions or the fee is at its cap.
        """

    def sign(self, unsigned: UnsignedTransaction, secret: bytes) -> SignedTransaction: ...

    async def broadcast(self, signed: SignedTransaction) -> None:
        """Broadcast `signed`. Idempotent. After an error, the transaction may still execute."""

    async def fetch_outcome(
        self, payment: Payment, attempts: Sequence[SignedTransaction]
    ) -> TransactionOutcome:
        """Return the on-chain outcome of the `attempts` to make `payment`."""

    async def close(self) -> None: ...


class SenderState(Struct, frozen=True, kw_only=True):
    """A sender's next nonce at three points, and its balances in the block of `latest_nonce`."""

    final_nonce: int
    latest_nonce: int
    pending_nonce: int
    """Includes one node's transaction pool, so it may be too low."""
    coin_minor: int
    token_minor: int


@runtime_checkable
class NonceAdapter(Adapter, Protocol):
    """A chain that executes each sender's transactions in the order of their nonces."""

    async def fetch_sender_state(self, payment: Payment) -> SenderState: ...

    async def prepare(
        self, payment: Payment, earlier: Sequence[SignedTransaction], nonce: int | None = None
    ) -> UnsignedTransaction | None:
        """Use the nonce of `earlier`, or else `nonce`, or else the next one in the latest block."""
