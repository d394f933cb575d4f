"""Attestations: a business's commitment to the revenue records of one period."""

from typing import Any, ClassVar, Literal

from msgspec import Struct
from msgspec.structs import replace

from counterfoil.domain.errors import ConflictError
from counterfoil.domain.model import Aggregate, Event, Id, RecordedEvent, Time
from counterfoil.domain.money import Digits

Source = Literal["ledger", "supplied"]
AttestationStatus = Literal["LIVE", "REVOKED", "SUPERSEDED"]


def format_latest_attestation_alias(business: Id, period: str) -> str:
    """Return the alias of the latest attestation of `business` for `period`."""
    return f"attestation:{business}:{period}"


class Total(Struct, frozen=True, gc=False):
    currency: str
    decimals: int
    payments: Digits
    refunds: Digits


class Attestation(Aggregate, frozen=True, kw_only=True):
    business: Id
    owner: Id
    period: str
    timezone: str
    starts_at: Time
    ends_at: Time
    """The exclusive end of the period."""
    source: Source
    root: str
    """In hex."""
    count: int
    totals: tuple[Total, ...]
    number: int
    """The 1-based version number among the attestations of its business and period."""
    created_at: Time
    position: int
    supersedes: Id | None = None
    superseded_by: Id | None = None
    revoked_at: Time | None = None
    ended_position: int | None = None
    """The position of the record that first revoked or superseded it."""

    @property
    def standing(self) -> AttestationStatus:
        return "REVOKED" if self.revoked_at else "SUPERSEDED" if self.superseded_by else "LIVE"

    def aliases(self) -> tuple[str, ...]:
        return (
            ()
            if self.superseded_by
            else (format_latest_attestation_alias(self.business, self.period),)
        )

    def tags(self) -> tuple[str, ...]:
        return self.business, self.period, self.standing


class AttestationMade(Event, frozen=True):
    """The private part is the business's `name`."""

    topic: ClassVar[str] = "attestation.made"
    routine: ClassVar[bool] = True
    business: Id
    owner: Id
    period: str
    timezone: str
    starts_at: Time
    ends_at: Time
    source: Source
    root: str
    count: int
    totals: tuple[Total, ...]
    number: int
    supersedes: Id | None = None

    def evolve(self, before: None, record: RecordedEvent[Any]) -> Attestation:
        return Attestation(
            id=record.stream,
            business=self.business,
            owner=self.owner,
            period=self.period,
            timezone=self.timezone,
            starts_at=self.starts_at,
            ends_at=self.ends_at,
            source=self.source,
            root=self.root,
            count=self.count,
            totals=self.totals,
            number=self.number,
            supersedes=self.supersedes,
            created_at=record.at,
            position=record.position,
        )

    def parties(self, record: RecordedEvent[Any]) -> tuple[Id, ...]:
        return (self.owner,)


class AttestationRevoked(Event, frozen=True):
    """The private part is the reason."""

    topic: ClassVar[str] = "attestation.revoked"

    def evolve(self, before: Attestation, record: RecordedEvent[Any]) -> Attestation:
        if before.standing != "LIVE":
            raise ConflictError(
                f"attestation {before.id} is already {before.standing.lower()}",
                details={"resource": "attestation", "status": before.standing},
            )
        return replace(before, revoked_at=record.at, ended_position=record.position)


class AttestationSuperseded(Event, frozen=True):
    """A new version exists. A revoked attestation can be superseded, and stays REVOKED."""

    topic: ClassVar[str] = "attestation.superseded"
    routine: ClassVar[bool] = True
    by: Id

    def evolve(self, before: Attestation, record: RecordedEvent[Any]) -> Attestation:
        ended_position = before.ended_position or record.position
        return replace(before, superseded_by=self.by, ended_position=ended_position)
