"""Payouts: on-chain payments from a custody address, for any purpose."""

from enum import StrEnum
from typing import Any, ClassVar

from msgspec import Struct
from msgspec.structs import replace

from counterfoil.domain.model import Aggregate, Event, Id, LedgerState, RecordedEvent, Time
from counterfoil.domain.money import Digits
from counterfoil.features.chains import Payment, SignedTransaction
from counterfoil.features.custody.domain.in_flight import (
    Reservation,
    get_in_flight,
    get_in_flight_key,
)


class Purpose(StrEnum):
    WITHDRAWAL = "WITHDRAWAL"
    SWEEP = "SWEEP"
    GAS = "GAS"
    COLD = "COLD"


class PayoutStatus(StrEnum):
    AWAITING_APPROVAL = "AWAITING_APPROVAL"
    QUEUED = "QUEUED"
    SIGNED = "SIGNED"
    COMPLETED = "COMPLETED"
    FAILED = "FAILED"
    CANCELLED = "CANCELLED"


class Obstacle(StrEnum):
    """What a payout is waiting for."""

    TOKENS = "TOKENS"
    GAS = "GAS"
    NODE = "NODE"
    OPERATOR = "OPERATOR"
    REPAIR = "REPAIR"


def format_open_payout_tag(chain: str) -> str:
    """Return the tag of the unfinished payouts on `chain`."""
    return f"open on {chain}"


def format_cold_alias(asset: str) -> str:
    return f"cold:{asset}"


class Claimant(Struct, frozen=True, gc=False, omit_defaults=True):
    """The user, hold and approval of a withdrawal."""

    user: Id
    hold: Id
    approval: Id | None = None


class Payout(Aggregate, frozen=True, kw_only=True):
    purpose: Purpose
    chain: str
    asset: str
    payment: Payment
    position: int
    created_at: Time
    status: PayoutStatus
    claimant: Claimant | None = None
    serves: Id | None = None
    """For a gas payout, the id of the sweep that it funds."""
    rejected: bool = False
    flagged: bool = False
    obstacle: Obstacle | None = None
    attempts: tuple[SignedTransaction, ...] = ()
    """At most one attempt can be confirmed on the chain."""
    signed_at: Time | None = None
    lapses: int = 0
    cleared_after: int = 0
    transaction: str | None = None
    ended_at: Time | None = None

    @property
    def amount_minor(self) -> int:
        return int(self.payment.amount)

    def may_have_been_paid(self, restored_to: int) -> bool:
        """Return whether this withdrawal may have been paid after the restored backup was taken.

        `restored_to` is the log position of that backup.
        """
        return (
            self.claimant is not None
            and self.ended_at is None
            and self.position <= restored_to
            and self.cleared_after < restored_to
        )

    def aliases(self) -> tuple[str, ...]:
        """Return the alias that makes an open cold or gas payout unique."""
        if self.ended_at:
            return ()
        if self.purpose is Purpose.COLD:
            return (format_cold_alias(self.asset),)
        return (format_gas_alias(self.serves),) if self.serves else ()

    def tags(self) -> tuple[str, ...]:
        user_tags = (self.claimant.user,) if self.claimant else ()
        open_tags = () if self.ended_at else (format_open_payout_tag(self.chain),)
        return self.purpose, self.status, *user_tags, *open_tags

    def due_at(self) -> Time | None:
        """Return when to notify the administrators that it awaits approval, or None."""
        is_waiting = self.status is PayoutStatus.AWAITING_APPROVAL
        return self.created_at if is_waiting and not (self.flagged or self.rejected) else None

    def get_obligated_users(self) -> tuple[Id, ...]:
        return (self.claimant.user,) if self.claimant and not self.ended_at else ()


def format_gas_alias(sweep: Id) -> str:
    return f"gas:{sweep}"


class _PayoutCreated(Event, frozen=True):
    routine: ClassVar[bool] = True
    chain: str
    asset: str
    payment: Payment

    def _build_queued_payout(self, record: RecordedEvent[Any], purpose: Purpose) -> Payout:
        return Payout(
            id=record.stream,
            purpose=purpose,
            chain=self.chain,
            asset=self.asset,
            payment=self.payment,
            position=record.position,
            created_at=record.at,
            status=PayoutStatus.QUEUED,
        )


class WithdrawalRequested(_PayoutCreated, frozen=True):
    topic: ClassVar[str] = "withdrawal.requested"
    external_topic: ClassVar[str] = "wallet.transfer.requested"
    announced: ClassVar[bool] = True
    claimant: Claimant

    def parties(self, record: RecordedEvent[Any]) -> tuple[Id, ...]:
        return (self.claimant.user,)

    def evolve(self, before: None, record: RecordedEvent[Any]) -> Payout:
        payout = replace(
            self._build_queued_payout(record, Purpose.WITHDRAWAL), claimant=self.claimant
        )
        if self.claimant.approval:
            return replace(payout, status=PayoutStatus.AWAITING_APPROVAL)
        return payout


class PayoutPlanned(_PayoutCreated, frozen=True):
    """A payout between two of the operator's addresses."""

    topic: ClassVar[str] = "payout.planned"
    purpose: Purpose
    serves: Id | None = None

    def evolve(self, before: None, record: RecordedEvent[Any]) -> Payout:
        return replace(self._build_queued_payout(record, self.purpose), serves=self.serves)


class WithdrawalFlagged(Event, frozen=True):
    """The administrators have been mailed."""

    topic: ClassVar[str] = "withdrawal.flagged"
    routine: ClassVar[bool] = True

    def evolve(self, before: Payout, record: RecordedEvent[Any]) -> Payout:
        return replace(before, flagged=True)


class WithdrawalReviewed(Event, frozen=True):
    topic: ClassVar[str] = "withdrawal.reviewed"
    approved: bool

    def evolve(self, before: Payout, record: RecordedEvent[Any]) -> Payout:
        """Queue the payout if `approved`; else set `rejected` and keep its status."""
        if self.approved:
            return replace(before, status=PayoutStatus.QUEUED)
        return replace(before, rejected=True)


class WithdrawalCleared(Event, frozen=True):
    """An operator has found that it was not paid before the ledger was restored."""

    topic: ClassVar[str] = "withdrawal.cleared"
    restored_to: int

    def evolve(self, before: Payout, record: RecordedEvent[Any]) -> Payout:
        return replace(before, cleared_after=self.restored_to, obstacle=None)


class PayoutDelayed(Event, frozen=True):
    topic: ClassVar[str] = "payout.delayed"
    routine: ClassVar[bool] = True
    obstacle: Obstacle

    def evolve(self, before: Payout, record: RecordedEvent[Any]) -> Payout:
        """Set `obstacle`. `OPERATOR` also revokes a clearance given after a restore."""
        if self.obstacle is Obstacle.OPERATOR:  # Any earlier clearance is withdrawn.
            return replace(before, obstacle=self.obstacle, cleared_after=0)
        return replace(before, obstacle=self.obstacle)


class PayoutSigned(Event, frozen=True):
    topic: ClassVar[str] = "payout.signed"
    routine: ClassVar[bool] = True
    signed: SignedTransaction
    max_fee: Digits = "0"

    def apply(self, ledger_state: LedgerState, record: RecordedEvent[Any]) -> None:
        """Reserve the sender's nonce, amount and `max_fee`, then update the payout."""
        payout = ledger_state.get(Payout, record.stream)
        key = get_in_flight_key(payout.chain, payout.payment.sender)
        reservation = Reservation(
            payout.id, self.signed.bound, payout.asset, payout.payment.amount, self.max_fee
        )
        ledger_state.put(key, get_in_flight(ledger_state.states[key]).add_reservation(reservation))
        super().apply(ledger_state, record)

    def evolve(self, before: Payout, record: RecordedEvent[Any]) -> Payout:
        return replace(
            before,
            status=PayoutStatus.SIGNED,
            attempts=(*before.attempts, self.signed),
            signed_at=record.at,
            transaction=self.signed.transaction,
            obstacle=None,
        )


class _AttemptsClosed(Event, frozen=True):
    """Releases the payout's reservation, if it has one."""

    def apply(self, ledger_state: LedgerState, record: RecordedEvent[Any]) -> None:
        payout = ledger_state.get(Payout, record.stream)
        if payout.attempts:
            key = get_in_flight_key(payout.chain, payout.payment.sender)
            in_flight = get_in_flight(ledger_state.states[key])
            ledger_state.put(
                key, in_flight.remove_reservation(payout.id, payout.attempts[-1].bound)
            )
        super().apply(ledger_state, record)


class PayoutLapsed(_AttemptsClosed, frozen=True):
    """The final chain shows that no attempt made the payment, and that none ever can."""

    topic: ClassVar[str] = "payout.lapsed"
    routine: ClassVar[bool] = True

    def evolve(self, before: Payout, record: RecordedEvent[Any]) -> Payout:
        """Requeue the payout, discard its attempts and clearance, and increment `lapses`."""
        return replace(
            before,
            status=PayoutStatus.QUEUED,
            attempts=(),
            signed_at=None,
            transaction=None,
            obstacle=None,
            lapses=before.lapses + 1,
            cleared_after=0,  # An attempt signed before the restore may have used its nonce.
        )


class PayoutEnded(_AttemptsClosed, frozen=True):
    topic: ClassVar[str] = "payout.ended"
    announced: ClassVar[bool] = True
    routine: ClassVar[bool] = True
    status: PayoutStatus
    transaction: str | None = None
    fee: Digits = "0"

    def evolve(self, before: Payout, record: RecordedEvent[Any]) -> Payout:
        return replace(
            before,
            status=self.status,
            transaction=self.transaction,
            attempts=(),
            obstacle=None,
            ended_at=record.at,
        )
