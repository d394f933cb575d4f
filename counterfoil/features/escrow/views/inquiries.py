"""Inquiries, with their messages and evidence. Text that has been erased is None."""

from collections.abc import Sequence
from typing import Any, Literal

from msgspec.structs import asdict

from counterfoil.domain.model import Id, RecordedEvent, Time
from counterfoil.domain.money import Unit
from counterfoil.features.escrow.domain.escrow import Escrow
from counterfoil.features.escrow.domain.inquiry import EvidenceAdded, Inquiry, MessageAdded
from counterfoil.views.base import View

Side = Literal["BUYER", "SELLER", "ADMINISTRATOR"]


class InquirySummary(View):
    id: Id
    status: Literal["OPEN", "CLOSED"]
    escrow_id: Id
    milestone: int | None
    buyer_id: Id
    seller_id: Id
    opened_by: Id
    created_at: Time
    closed_at: Time | None
    message_count: int
    evidence_count: int
    title: str | None
    """The escrow's."""
    amount: str
    """What is in dispute, or was."""
    currency: str


class _Submission(View):
    position: int
    author_id: Id
    side: Side
    created_at: Time


class MessageView(_Submission):
    text: str | None


class EvidenceView(_Submission):
    name: str | None
    sha256: str
    size_bytes: int


class InquiryView(InquirySummary):
    reason: str | None
    messages: list[MessageView]
    evidence: list[EvidenceView]


def make_inquiry_summary(
    inquiry: Inquiry, escrow: Escrow, unit: Unit, title: str | None
) -> InquirySummary:
    return InquirySummary(
        inquiry.id,
        inquiry.status,
        inquiry.escrow,
        inquiry.milestone,
        inquiry.buyer,
        inquiry.seller,
        inquiry.opened_by,
        inquiry.opened_at,
        inquiry.closed_at,
        sum(inquiry.messages.values()),
        len(inquiry.files),
        title,
        unit.to_major(escrow.parts[(inquiry.milestone or 1) - 1].amount_minor),
        escrow.asset,
    )


def _get_submission_fields(
    inquiry: Inquiry, recorded: RecordedEvent[Any]
) -> tuple[int, Id, Side, Time]:
    """Return the fields of `_Submission`, in order."""
    sides: dict[Id, Side] = {inquiry.buyer: "BUYER", inquiry.seller: "SELLER"}
    author = recorded.event.author
    return recorded.position, author, sides.get(author, "ADMINISTRATOR"), recorded.at


def build_message_view(inquiry: Inquiry, recorded: RecordedEvent[Any]) -> MessageView:
    text = (recorded.private or {}).get("text")
    return MessageView(*_get_submission_fields(inquiry, recorded), text)


def build_evidence_view(inquiry: Inquiry, recorded: RecordedEvent[Any]) -> EvidenceView:
    name, file = (recorded.private or {}).get("name"), recorded.event
    return EvidenceView(
        *_get_submission_fields(inquiry, recorded), name, file.sha256, file.size_bytes
    )


def build_inquiry_detail(
    inquiry: Inquiry, summary: InquirySummary, events: Sequence[RecordedEvent[Any]]
) -> InquiryView:
    """Extend `summary` with the submissions in `events`, the whole stream of `inquiry`."""
    messages = [recorded for recorded in events if type(recorded.event) is MessageAdded]
    files = [recorded for recorded in events if type(recorded.event) is EvidenceAdded]
    return InquiryView(
        **asdict(summary),
        reason=(events[0].private or {}).get("reason"),
        messages=[build_message_view(inquiry, message) for message in messages],
        evidence=[build_evidence_view(inquiry, file) for file in files],
    )
