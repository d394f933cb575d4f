"""Deposits: one stream for each transfer on a chain, so that none can be credited twice."""

from enum import StrEnum
from typing import Any, ClassVar

from msgspec.structs import replace

from counterfoil.domain.model import Aggregate, Event, Id, RecordedEvent, Time, derive_id
from counterfoil.features.chains import Address, IncomingTransfer


class DepositStatus(StrEnum):
    PENDING = "PENDING"
    """In a block that is not final, and so not in the log."""
    CREDITED = "CREDITED"
    QUARANTINED = "QUARANTINED"
    DIVERTED = "DIVERTED"
    """Released from quarantine to a wallet that the operator chose."""


class QuarantineReason(StrEnum):
    """Why a deposit is quarantined."""

    SANCTIONED_SENDER = "SANCTIONED_SENDER"
    UNCONFIRMED = "UNCONFIRMED"
    """The block explorer does not report the transfer."""
    CANNOT_RECEIVE = "CANNOT_RECEIVE"
    """Its owner is suspended, blocked or erased, or a wallet is frozen."""
    TOO_LARGE = "TOO_LARGE"


def derive_deposit_id(chain: str, transfer: IncomingTransfer) -> Id:
    """Return the stream id of `transfer`. It omits the block, which a reorganisation can change."""
    return derive_id("deposit", f"{chain} {transfer.transaction} {transfer.ordinal}")


def format_custody_wallet_name(asset: str) -> str:
    """Return the name of the ASSET wallet that totals `asset` across all custody addresses."""
    return f"assets:custody:{asset.lower()}"


def format_quarantine_wallet_name(asset: str) -> str:
    return f"liabilities:quarantine:{asset.lower()}"


def format_retained_prefix(asset: str, address: Address) -> str:
    """Return the alias prefix of the deposits whose tokens must stay at `address`."""
    return f"retained:{asset}:{address}:"


class Deposit(Aggregate, frozen=True, kw_only=True):
    chain: str
    asset: str
    arrival: IncomingTransfer
    user: Id
    """For a deposit to an escrow, the buyer."""
    escrow: Id | None
    doubt: QuarantineReason | None
    booked: bool
    """False until it is posted to a wallet. Posting to the quarantine wallet can fail too."""
    detected_at: Time
    diverted_to: Id | None = None
    is_recovered: bool = False

    @property
    def is_retained(self) -> bool:
        """Whether sweeps must leave its tokens at the receiving address."""
        return bool(self.doubt or (self.diverted_to and not self.is_recovered))

    @property
    def status(self) -> DepositStatus:
        if self.diverted_to:
            return DepositStatus.DIVERTED
        return DepositStatus.QUARANTINED if self.doubt else DepositStatus.CREDITED

    def aliases(self) -> tuple[str, ...]:
        """Return an alias under its asset and address, only while it `is_retained`."""
        if not self.is_retained:
            return ()
        return (format_retained_prefix(self.asset, self.arrival.receiver) + self.id,)

    def tags(self) -> tuple[str, ...]:
        return tuple(filter(None, (self.chain, self.status, self.user, self.escrow)))


class DepositDetected(Event, frozen=True):
    """The transfer is posted in the same commit."""

    topic: ClassVar[str] = "deposit.detected"
    announced: ClassVar[bool] = True
    routine: ClassVar[bool] = True
    chain: str
    asset: str
    arrival: IncomingTransfer
    user: Id
    escrow: Id | None = None
    doubt: QuarantineReason | None = None
    booked: bool = True

    def evolve(self, before: None, record: RecordedEvent[Any]) -> Deposit:
        return Deposit(
            id=record.stream,
            chain=self.chain,
            asset=self.asset,
            arrival=self.arrival,
            user=self.user,
            escrow=self.escrow,
            doubt=self.doubt,
            booked=self.booked,
            detected_at=record.at,
        )

    def parties(self, record: RecordedEvent[Any]) -> tuple[Id, ...]:
        return (self.user,)


class DepositReleased(Event, frozen=True):
    """The private part is the reason."""

    topic: ClassVar[str] = "deposit.released"
    announced: ClassVar[bool] = True
    wallet: Id | None = None
    """The destination wallet, or None for the owner's."""

    def evolve(self, before: Deposit, record: RecordedEvent[Any]) -> Deposit:
        return replace(before, doubt=None, booked=True, diverted_to=self.wallet)


class DepositRecovered(Event, frozen=True):
    """The operator ordered a sweep of its tokens. The private part is the reason."""

    topic: ClassVar[str] = "deposit.recovered"

    def evolve(self, before: Deposit, record: RecordedEvent[Any]) -> Deposit:
        return replace(before, is_recovered=True)
