"""The interface that anchoring requires of a chain."""

from collections.abc import Sequence
from typing import Protocol

from counterfoil.features.anchoring.domain import AnchorReceipt, Root, SignedAnchor
from counterfoil.features.chains import TransactionOutcome

TIMEOUT_S = 20


class ChainError(Exception):
    """An anchoring call failed. The message contains no key and no URL."""


class Chain(Protocol):
    contract: str | None
    """The contract that stores the roots, if the network uses one."""

    async def check(self) -> None:
        """Raise `ChainError` if the node serves another network."""

    async def sign_first(
        self, root: Root, last: AnchorReceipt | None
    ) -> SignedAnchor | AnchorReceipt | None:
        """Sign a transaction for `root`, unless the chain has one that is missing from the log.

        For such a transaction, return `AnchorReceipt` if it is final, and None until then.
        """

    async def sign_replacement(
        self, root: Root, attempts: Sequence[SignedAnchor]
    ) -> SignedAnchor | None:
        """Sign with a higher fee and the sequence number of `attempts`, or return None."""

    async def broadcast(self, signed: SignedAnchor) -> None:
        """Broadcast `signed`. Idempotent."""

    async def fetch_outcome(self, attempts: Sequence[SignedAnchor]) -> TransactionOutcome: ...

    async def aclose(self) -> None: ...
