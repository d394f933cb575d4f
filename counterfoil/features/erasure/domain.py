"""User erasure. States are redacted before the private parts are deleted, so at every step
a replay gives the same state with or without those parts.
"""

from collections.abc import Sequence
from typing import Any, ClassVar

from msgspec.structs import replace

from counterfoil.domain.errors import ConflictError
from counterfoil.domain.model import (
    Aggregate,
    Event,
    Id,
    LedgerState,
    RecordedEvent,
    Time,
    count_obligations,
    derive_id,
)
from counterfoil.domain.user import ADMINS, Profile, User, UserStatus
from counterfoil.domain.wallet import Wallet


def derive_erasure_id(user: Id) -> Id:
    return derive_id("erasure", user)


class Erasure(Aggregate, frozen=True, kw_only=True):
    user: Id
    wallets: tuple[Id, ...]
    position: int
    begun_at: Time
    finished_at: Time | None = None

    def due_at(self) -> Time | None:
        return None if self.finished_at else self.begun_at


class UserErased(Event, frozen=True):
    topic: ClassVar[str] = "user.erased"

    def evolve(self, before: User, record: RecordedEvent[Any]) -> User:
        """Clear the profile, suspend the user, and invalidate every session."""
        erased_user = replace(
            before, status=UserStatus.SUSPENDED, erased=True, email_verified=False
        )
        return replace(erased_user, profile=Profile(), epoch=before.epoch + 1, kept_session=None)


class ErasureBegun(Event, frozen=True):
    topic: ClassVar[str] = "erasure.begun"
    user: Id
    wallets: tuple[Id, ...]

    def evolve(self, before: None, record: RecordedEvent[Any]) -> Erasure:
        return Erasure(
            id=record.stream,
            user=self.user,
            wallets=self.wallets,
            position=record.position,
            begun_at=record.at,
        )


class Redacted(Event, frozen=True):
    """Removes the data that an aggregate copied from private parts. Valid on any stream."""

    topic: ClassVar[str] = "erasure.redacted"
    routine: ClassVar[bool] = True

    def evolve(self, before: Aggregate, record: RecordedEvent[Any]) -> Aggregate:
        return before.erase_private_data()


class ErasureFinished(Event, frozen=True):
    topic: ClassVar[str] = "erasure.finished"

    def evolve(self, before: Erasure, record: RecordedEvent[Any]) -> Erasure:
        if before.finished_at:
            raise ConflictError(f"the erasure of user {before.user} is already finished")
        return replace(before, finished_at=record.at)


def check_erasable(ledger_state: LedgerState, user: User, wallets: Sequence[Wallet]) -> None:
    """Raise unless `user` can be erased. `wallets` must be all of the user's wallets."""
    if user.erased:
        raise ConflictError(f"user {user.id} is already erased")
    if user.role in ADMINS:
        raise ConflictError(f"user {user.id} is an administrator: give them another role first")
    if user.blocked:
        raise ConflictError(f"user {user.id} has a sanctions hit that has not been cleared")
    if len({wallet.id for wallet in wallets if wallet.owner == user.id}) != user.wallets_opened:
        raise ConflictError(
            f"user {user.id} opened a wallet after the erasure request: request it again"
        )
    if count := count_obligations(ledger_state, user.id):
        raise ConflictError(
            f"user {user.id} has open obligations, such as a payroll or escrow: {count}"
        )
    for wallet in wallets:
        if wallet.balance_minor or wallet.held_minor:
            raise ConflictError(f"wallet {wallet.id} still has a balance or a hold")
