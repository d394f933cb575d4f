"""Blockchain types that are common to all chain families."""

from enum import StrEnum

from msgspec import Struct

from counterfoil.domain.money import Digits

Address = str
"""An address in the canonical format of its chain family."""


class Family(StrEnum):
    """Chains of one family share keys and addresses."""

    EVM = "evm"
    SOLANA = "solana"
    TRON = "tron"


class IncomingTransfer(Struct, frozen=True, gc=False, omit_defaults=True, rename="camel"):
    """Tokens that a successful transaction moved to a watched address."""

    transaction: str
    ordinal: int
    """Identifies the transfer within its transaction. It is stable across reorganisations.

    It may need up to 52 bits.
    """
    block: int
    contract: Address
    """In the same format as in the configuration."""
    sender: Address
    receiver: Address
    amount: Digits
    other_senders: tuple[Address, ...] = ()
    """The senders besides `sender`, where a gain cannot be split into one transfer for each."""

    @property
    def senders(self) -> tuple[Address, ...]:
        return (self.sender, *self.other_senders)


class Payment(Struct, frozen=True, gc=False, rename="camel"):
    sender: Address
    receiver: Address
    contract: Address | None
    """None for the chain's native coin."""
    amount: Digits
    label: str
    """Unique to this payment, so that two equal payments are never one transaction."""


class SignedTransaction(Struct, frozen=True, gc=False, rename="camel"):
    """A signed transaction, ready to broadcast."""

    transaction: str
    raw: bytes
    bound: int
    """The validity bound: its nonce, its expiry time or its last valid block."""
