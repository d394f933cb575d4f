"""The inquiry that a dispute opens. Its messages and evidence are the events of its stream."""

from collections import Counter
from typing import Any, ClassVar, Literal

from msgspec import field
from msgspec.structs import replace

from counterfoil.domain.errors import AlreadyExistsError, ConflictError
from counterfoil.domain.model import Aggregate, Event, Id, RecordedEvent, Time

MAX_MESSAGES_PER_AUTHOR = 100
MAX_FILES_PER_AUTHOR = 20
"""These limits are per author, so that one party cannot exhaust the other's quota."""


class Inquiry(Aggregate, frozen=True, kw_only=True):
    escrow: Id
    milestone: int | None
    buyer: Id
    seller: Id
    opened_by: Id
    opened_at: Time
    closed_at: Time | None = None
    messages: dict[Id, int] = field(default_factory=dict)
    """The message count, by author id."""
    files: dict[str, Id] = field(default_factory=dict)
    """The uploader's id, by the file's SHA-256."""

    @property
    def status(self) -> Literal["OPEN", "CLOSED"]:
        return "CLOSED" if self.closed_at else "OPEN"

    def tags(self) -> tuple[str, ...]:
        return self.status, self.escrow, self.buyer, self.seller


def format_evidence_key(inquiry: Inquiry, sha256: str) -> str:
    """Return the file's storage key. It is under the uploader's prefix, which erasure deletes."""
    return f"users/{inquiry.files[sha256]}/{inquiry.id}-{sha256}"


def check_submission_allowed(inquiry: Inquiry, author: Id, sha256: str | None = None) -> None:
    """Raise unless `author` may add the file `sha256`, or a message if `sha256` is None."""
    if inquiry.closed_at:
        raise ConflictError(f"inquiry {inquiry.id} is closed")
    if sha256 is None:
        if inquiry.messages.get(author, 0) >= MAX_MESSAGES_PER_AUTHOR:
            raise ConflictError(
                f"an inquiry accepts at most {MAX_MESSAGES_PER_AUTHOR} messages per author",
                details={"limit": MAX_MESSAGES_PER_AUTHOR},
            )
    elif sha256 in inquiry.files:
        raise AlreadyExistsError("this file is already in evidence")
    elif Counter(inquiry.files.values())[author] >= MAX_FILES_PER_AUTHOR:
        raise ConflictError(
            f"an inquiry accepts at most {MAX_FILES_PER_AUTHOR} files per author",
            details={"limit": MAX_FILES_PER_AUTHOR},
        )


class InquiryCreated(Event, frozen=True):
    """The private part is the reason."""

    topic: ClassVar[str] = "inquiry.created"
    announced: ClassVar[bool] = True
    routine: ClassVar[bool] = True
    escrow: Id
    milestone: int | None
    buyer: Id
    seller: Id
    opened_by: Id

    def evolve(self, before: None, record: RecordedEvent[Any]) -> Inquiry:
        return Inquiry(
            id=record.stream,
            escrow=self.escrow,
            milestone=self.milestone,
            buyer=self.buyer,
            seller=self.seller,
            opened_by=self.opened_by,
            opened_at=record.at,
        )

    def parties(self, record: RecordedEvent[Any]) -> tuple[Id, ...]:
        return self.buyer, self.seller


class Submitted(Event, frozen=True):
    announced: ClassVar[bool] = True
    routine: ClassVar[bool] = True
    author: Id

    def get_side(self, user_id: Id) -> str:
        """Return the notification template selector: "own" for the author, otherwise ""."""
        return "own" if user_id == self.author else ""


class MessageAdded(Submitted, frozen=True):
    """The private part is the `text`."""

    topic: ClassVar[str] = "inquiry.message_added"

    def evolve(self, before: Inquiry, record: RecordedEvent[Any]) -> Inquiry:
        count = before.messages.get(self.author, 0) + 1
        return replace(before, messages=before.messages | {self.author: count})


class EvidenceAdded(Submitted, frozen=True):
    """The private part is the file's `name`."""

    topic: ClassVar[str] = "inquiry.evidence_added"
    sha256: str
    size_bytes: int

    def evolve(self, before: Inquiry, record: RecordedEvent[Any]) -> Inquiry:
        return replace(before, files=before.files | {self.sha256: self.author})


class InquiryClosed(Event, frozen=True):
    topic: ClassVar[str] = "inquiry.closed"
    announced: ClassVar[bool] = True
    routine: ClassVar[bool] = True

    def evolve(self, before: Inquiry, record: RecordedEvent[Any]) -> Inquiry:
        return replace(before, closed_at=record.at)
