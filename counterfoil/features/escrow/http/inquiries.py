"""The inquiries that disputes open."""

from typing import Annotated, Literal

from msgspec.structs import replace

from counterfoil.commands import fields
from counterfoil.commands.write_path.unit_of_work import Input
from counterfoil.domain.errors import NotFoundError
from counterfoil.domain.model import Id, make_not_found_error
from counterfoil.domain.user import User
from counterfoil.features.escrow.commands.inquiries import AddEvidence, AddMessage
from counterfoil.features.escrow.commands.terms import Party
from counterfoil.features.escrow.domain.inquiry import Inquiry, format_evidence_key
from counterfoil.features.escrow.queries import EscrowQueries
from counterfoil.features.escrow.views.inquiries import (
    EvidenceView,
    InquirySummary,
    InquiryView,
    MessageView,
    build_evidence_view,
    build_message_view,
)
from counterfoil.http.access import SERVICES, USERS
from counterfoil.http.attachments import store_upload_and_execute, stream_attachment
from counterfoil.http.call import RequestContext
from counterfoil.http.paging import Listing, Page
from counterfoil.http.routing import Routes
from counterfoil.http.streaming import Stream
from counterfoil.http.uploads import Upload
from counterfoil.infra.files.store import FileStore

MAX_EVIDENCE_BYTES = 10 * 2**20

routes = Routes("Inquiries")


class InquiriesQuery(Listing):
    status: Literal["OPEN", "CLOSED"] | None = None
    escrow_id: fields.Uuid | None = None
    party_id: fields.Uuid | None = None


class NewMessage(Input):
    text: fields.Text
    on_behalf_of: Party | None = None

    def __post_init__(self) -> None:
        self.text = fields.name(self.text, "text")


class EvidenceTerms(Input):
    name: fields.Name | None = None
    on_behalf_of: Party | None = None


async def get_visible_inquiry(call: RequestContext, inquiry_id: Id) -> Inquiry:
    """Return the inquiry, or raise `NotFoundError` unless the caller is a party or an operator."""
    inquiry = await call.get_aggregate(Inquiry, inquiry_id)
    if call.viewer not in (None, inquiry.buyer, inquiry.seller):
        raise make_not_found_error(Inquiry, inquiry_id)
    return inquiry


@routes("GET /inquiries", USERS | SERVICES)
async def list_inquiries(
    call: RequestContext, query: InquiriesQuery, *, queries: EscrowQueries
) -> Page[InquirySummary]:
    """List the caller's inquiries, or for an administrator or a service, everyone's."""
    filter_ids = [filter_id.lower() for filter_id in (query.escrow_id, query.party_id) if filter_id]
    inquiries = await call.list_aggregates(query, Inquiry, call.viewer, query.status, *filter_ids)
    return await query.build_page_concurrently(inquiries, queries.fetch_inquiry_summary)


@routes("GET /inquiries/{inquiry_id}", USERS | SERVICES)
async def get_inquiry(
    call: RequestContext, inquiry_id: Id, *, queries: EscrowQueries
) -> InquiryView:
    """Show an inquiry, with its messages and evidence, oldest first."""
    return await queries.fetch_inquiry_detail(await get_visible_inquiry(call, inquiry_id))


@routes("POST /inquiries/{inquiry_id}/messages", USERS | SERVICES, status=201)
async def add_message(call: RequestContext, inquiry_id: Id, body: NewMessage) -> MessageView:
    """Write to the parties and the administrators."""
    result = await call.execute(AddMessage(inquiry_id, body.on_behalf_of, body.text))
    return build_message_view(result.state(Inquiry), result.recorded_events[-1])


@routes("POST /inquiries/{inquiry_id}/evidence", USERS | SERVICES, status=201)
async def add_evidence(
    call: RequestContext,
    inquiry_id: Id,
    query: EvidenceTerms,
    upload: Annotated[Upload, MAX_EVIDENCE_BYTES],
    *,
    files: FileStore,
) -> EvidenceView:
    """Upload a file of up to 10 MiB, as the body."""
    inquiry, sha256 = await get_visible_inquiry(call, inquiry_id), upload.sha256
    command = AddEvidence(inquiry.id, query.on_behalf_of, query.name, sha256, upload.size_bytes)
    result = await store_upload_and_execute(
        call,
        files,
        upload,
        lambda dry_run_result: format_evidence_key(dry_run_result.state(Inquiry), sha256),
        command,
    )
    return build_evidence_view(inquiry, result.recorded_events[-1])


@routes("GET /inquiries/{inquiry_id}/evidence/{sha256}", USERS | SERVICES)
async def get_evidence(
    call: RequestContext, inquiry_id: Id, sha256: str, *, queries: EscrowQueries, files: FileStore
) -> Stream[None]:
    """Download a file, under the name that it was uploaded with."""
    inquiry = await get_visible_inquiry(call, inquiry_id)
    if sha256 not in inquiry.files:
        raise NotFoundError(f"inquiry {inquiry.id} has no such file")
    if (await call.get_aggregate(User, inquiry.files[sha256])).erased:
        raise NotFoundError("this file was erased with the user who gave it")
    evidence = (await queries.fetch_inquiry_detail(inquiry)).evidence
    stream = await stream_attachment(
        call, files, format_evidence_key(inquiry, sha256), f"evidence-{sha256[:8]}"
    )
    return replace(stream, filename=next(file.name for file in evidence if file.sha256 == sha256))
