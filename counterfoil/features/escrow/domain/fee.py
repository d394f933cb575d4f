"""The fee that the operator charges on escrows."""

from typing import Any, ClassVar

from counterfoil.domain.model import Aggregate, Event, Id, RecordedEvent, derive_id

ESCROW_FEE: Id = derive_id("escrow", "fee")


class EscrowFee(Aggregate, frozen=True, kw_only=True):
    """The fee rate for new escrows."""

    basis_points: int


class EscrowFeeSet(Event, frozen=True):
    topic: ClassVar[str] = "escrow.fee_set"
    basis_points: int

    def evolve(self, before: EscrowFee | None, record: RecordedEvent[Any]) -> EscrowFee:
        return EscrowFee(id=record.stream, basis_points=self.basis_points)
