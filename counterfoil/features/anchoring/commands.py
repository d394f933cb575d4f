"""Anchoring state transitions. Each checks the version, so only one worker can apply it."""

from counterfoil.commands.write_path.unit_of_work import Command, UnitOfWork
from counterfoil.domain.errors import ConflictError
from counterfoil.domain.model import Event
from counterfoil.features.anchoring.domain import (
    AnchorAbandoned,
    AnchorConfirmed,
    AnchorFinished,
    AnchorReceipt,
    AnchorSigned,
    Publisher,
    Root,
    SignedAnchor,
    derive_anchors_id,
    derive_publisher_id,
)


class _AnchorTransition(Command):
    network: str
    seen_version: int

    def record_event(self, unit_of_work: UnitOfWork, event: Event) -> None:
        """Record `event`, or raise `ConflictError` unless the publisher is at `seen_version`."""
        stream = derive_publisher_id(self.network)
        publisher = unit_of_work.find(Publisher, stream)
        if (publisher.version if publisher else 0) != self.seen_version:
            raise ConflictError(
                f"anchoring on {self.network} has changed since version {self.seen_version}"
            )
        unit_of_work.extend(stream, event)


class RecordSignedAnchor(_AnchorTransition):
    root: Root
    signed: SignedAnchor

    def decide(self, unit_of_work: UnitOfWork) -> None:
        self.record_event(unit_of_work, AnchorSigned(self.root, self.signed))


class AbandonAnchor(_AnchorTransition):
    failed: bool

    def decide(self, unit_of_work: UnitOfWork) -> None:
        self.record_event(unit_of_work, AnchorAbandoned(self.failed))


class ConfirmAnchor(_AnchorTransition):
    root: Root
    landed: AnchorReceipt

    def decide(self, unit_of_work: UnitOfWork) -> None:
        """Advance the network's publisher past `root`, and add `landed` to the root's anchors."""
        root = self.root
        self.record_event(unit_of_work, AnchorFinished(root.kind, root.position, self.landed))
        unit_of_work.extend(
            derive_anchors_id(root.subject), AnchorConfirmed(root, self.network, self.landed)
        )
