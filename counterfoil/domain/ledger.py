"""The ledger aggregate: its identity and ledger-wide policies."""

from typing import Any, ClassVar

from msgspec.structs import replace

from counterfoil.domain.errors import ConflictError, PeriodClosedError
from counterfoil.domain.model import Aggregate, Event, Id, RecordedEvent, Time

LEDGER_ID: Id = "00000000-0000-0000-0000-000000000001"
FORMAT = 1


class Ledger(Aggregate, frozen=True, kw_only=True):
    origin: str
    verifier_keys: tuple[str, ...]
    """Every verifier key in the log, oldest first. The last is the current one."""
    demo: bool
    registration_open: bool = False
    abandoned_origins: tuple[str, ...] = ()
    """Former origins, whose checkpoints this log need not extend."""
    closed_through: Time | None = None

    def check_open(self, effective_at: Time) -> None:
        """Raise `PeriodClosedError` if `effective_at` is at or before `closed_through`."""
        if self.closed_through and effective_at <= self.closed_through:
            raise PeriodClosedError(
                f"the books are closed through {self.closed_through}",
                details={"closedThrough": self.closed_through},
            )


class LedgerOpened(Event, frozen=True):
    """Always record 1."""

    topic: ClassVar[str] = "ledger.opened"
    format: int
    origin: str
    verifier_key: str
    demo: bool = False

    def evolve(self, before: None, record: RecordedEvent[Any]) -> Ledger:
        return Ledger(
            id=record.stream, origin=self.origin, verifier_keys=(self.verifier_key,), demo=self.demo
        )


class RegistrationSet(Event, frozen=True):
    topic: ClassVar[str] = "ledger.registration_set"
    open: bool

    def evolve(self, before: Ledger, record: RecordedEvent[Any]) -> Ledger:
        return replace(before, registration_open=self.open)


class BooksClosed(Event, frozen=True):
    topic: ClassVar[str] = "ledger.period_closed"
    through: Time

    def evolve(self, before: Ledger, record: RecordedEvent[Any]) -> Ledger:
        """Advance `closed_through`. Raise `ConflictError` unless `through` is later."""
        if (closed_through := before.closed_through) and self.through <= closed_through:
            raise ConflictError(
                f"the books are already closed through {closed_through}, and cannot reopen",
                field="through",
                details={"closedThrough": closed_through},
            )
        return replace(before, closed_through=self.through)


class KeyRotated(Event, frozen=True):
    topic: ClassVar[str] = "ledger.key_rotated"
    verifier_key: str

    def evolve(self, before: Ledger, record: RecordedEvent[Any]) -> Ledger:
        return replace(before, verifier_keys=(*before.verifier_keys, self.verifier_key))


class OriginStarted(Event, frozen=True):
    """Starts a new checkpoint origin because signed history may be lost, as after a restore."""

    topic: ClassVar[str] = "ledger.origin_started"
    origin: str
    verifier_key: str
    abandoned_origin: str
    abandoned_size: int
    """With `abandoned_origin`, identifies the last checkpoint saved on the operator's host."""

    def evolve(self, before: Ledger, record: RecordedEvent[Any]) -> Ledger:
        abandoned = {*before.abandoned_origins, before.origin, self.abandoned_origin}
        return replace(
            before,
            origin=self.origin,
            verifier_keys=(*before.verifier_keys, self.verifier_key),
            abandoned_origins=tuple(sorted(abandoned)),
        )
