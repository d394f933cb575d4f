"""The total of one token that a user has requested to withdraw in one day."""

from typing import Any, ClassVar

from counterfoil.domain.model import (
    Aggregate,
    Event,
    Id,
    LedgerState,
    RecordedEvent,
    Time,
    derive_id,
)
from counterfoil.domain.money import Digits


def derive_allowance_id(user: Id, asset: str, timestamp: Time) -> Id:
    """Return the stream id for `user`, `asset` and the UTC day of `timestamp`."""
    return derive_id("allowance", f"{user} {asset} {timestamp[:10]}")


class Allowance(Aggregate, frozen=True, kw_only=True):
    used_minor: int


def get_used_allowance_minor(ledger_state: LedgerState, stream_id: Id) -> int:
    allowance = ledger_state.find(Allowance, stream_id)
    return allowance.used_minor if allowance else 0


class AllowanceUsed(Event, frozen=True):
    topic: ClassVar[str] = "allowance.used"
    routine: ClassVar[bool] = True
    amount: Digits
    """Negative when a withdrawal ends unpaid."""

    def evolve(self, before: Allowance | None, record: RecordedEvent[Any]) -> Allowance:
        previous_minor = before.used_minor if before else 0
        return Allowance(id=record.stream, used_minor=previous_minor + int(self.amount))
