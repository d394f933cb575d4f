"""Roots that are published on a chain, one at a time for each network."""

from datetime import datetime, timedelta
from typing import Any, ClassVar

from msgspec import Struct
from msgspec.structs import replace

from counterfoil.domain.model import Aggregate, Event, Id, RecordedEvent, Time, derive_id
from counterfoil.domain.time import EARLIEST, format_timestamp

CHECKPOINT = "CHECKPOINT"


class Root(Struct, frozen=True, rename="camel"):
    """The root hash of a checkpoint, or one from a `RootPolicy`, to publish."""

    kind: str
    subject: Id
    label: str
    hash: str
    number: int
    position: int
    """A checkpoint's size, or else the log position of the subject."""
    at: Time


class SignedAnchor(Struct, frozen=True, rename="camel"):
    account: str
    sequence: int
    transaction: str
    raw: str


class AnchorReceipt(Struct, frozen=True, rename="camel", omit_defaults=True):
    """A root's on-chain location. `transaction` is None if it was read from contract storage."""

    account: str
    sequence: int | None = None
    transaction: str | None = None
    block: int | None = None
    contract: str | None = None


class Attempt(Struct, frozen=True):
    root: Root
    signed: SignedAnchor
    replaced: tuple[SignedAnchor, ...] = ()
    """Earlier transactions with the same sequence number, any of which may execute instead."""
    signed_at: Time = EARLIEST

    def list_transactions(self) -> tuple[SignedAnchor, ...]:
        return *self.replaced, self.signed


class Anchor(Struct, frozen=True):
    network: str
    landed: AnchorReceipt
    at: Time


def derive_anchors_id(subject: Id) -> Id:
    return derive_id("anchors", subject)


def derive_publisher_id(network: str) -> Id:
    return derive_id("publisher", network)


class Anchors(Aggregate, frozen=True, kw_only=True):
    """The on-chain confirmations of one root."""

    root: Root
    confirmed: tuple[Anchor, ...]

    def tags(self) -> tuple[str, ...]:
        return (self.root.kind,)


class Publisher(Aggregate, frozen=True, kw_only=True):
    """One network's publishing progress. Roots go in log order, even after a restore."""

    attempt: Attempt | None = None
    last: AnchorReceipt | None = None
    attested_position: int = 0
    checkpoint_size: int = 0
    checkpoint_at: Time = EARLIEST
    failures: int = 0
    rests_until: Time = EARLIEST


class AnchorSigned(Event, frozen=True):
    topic: ClassVar[str] = "anchor.signed"
    routine: ClassVar[bool] = True

    root: Root
    signed: SignedAnchor

    def evolve(self, before: Publisher | None, record: RecordedEvent[Any]) -> Publisher:
        """Make `signed` the current attempt, keeping earlier transactions in `replaced`."""
        publisher = before or Publisher(id=record.stream)
        replaced = publisher.attempt.list_transactions() if publisher.attempt else ()
        return replace(publisher, attempt=Attempt(self.root, self.signed, replaced, record.at))


class AnchorAbandoned(Event, frozen=True):
    """The chain state proves that the transaction can never be confirmed."""

    topic: ClassVar[str] = "anchor.abandoned"
    routine: ClassVar[bool] = True

    failed: bool
    """Whether it executed and cost a fee. If so, back off exponentially (1 minute to 17 hours)."""

    def evolve(self, before: Publisher, record: RecordedEvent[Any]) -> Publisher:
        """Discard the attempt. If `failed`, count the failure and back off exponentially."""
        if not self.failed:
            return replace(before, attempt=None)
        backoff_until = datetime.fromisoformat(record.at) + timedelta(
            minutes=2 ** min(before.failures, 10)
        )
        return replace(
            before,
            attempt=None,
            failures=before.failures + 1,
            rests_until=format_timestamp(backoff_until),
        )


class AnchorFinished(Event, frozen=True):
    topic: ClassVar[str] = "anchor.finished"
    routine: ClassVar[bool] = True

    kind: str
    position: int
    landed: AnchorReceipt

    def evolve(self, before: Publisher | None, record: RecordedEvent[Any]) -> Publisher:
        """Clear the attempt and failures, and advance the publisher's position for `kind`."""
        publisher = replace(
            before or Publisher(id=record.stream), attempt=None, failures=0, last=self.landed
        )
        if self.kind == CHECKPOINT:
            return replace(publisher, checkpoint_size=self.position, checkpoint_at=record.at)
        return replace(publisher, attested_position=self.position)


class AnchorConfirmed(Event, frozen=True):
    topic: ClassVar[str] = "anchor.confirmed"
    routine: ClassVar[bool] = True

    root: Root
    network: str
    landed: AnchorReceipt

    def evolve(self, before: Anchors | None, record: RecordedEvent[Any]) -> Anchors:
        previous_anchors = before.confirmed if before else ()
        anchor = Anchor(self.network, self.landed, record.at)
        return Anchors(id=record.stream, root=self.root, confirmed=(*previous_anchors, anchor))
