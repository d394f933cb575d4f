"""Identity verification (KYC), through Sumsub or by manual review."""

from typing import Annotated

from counterfoil.commands import fields
from counterfoil.commands.write_path.bus import CommandBus
from counterfoil.commands.write_path.unit_of_work import Input
from counterfoil.domain.asset import Asset
from counterfoil.domain.errors import ConflictError, NotFoundError
from counterfoil.domain.model import Id, make_not_found_error
from counterfoil.domain.user import (
    ADMINS,
    OPERATOR_ACTOR,
    OPERATORS,
    KycStatus,
    User,
    format_kyc_tag,
)
from counterfoil.features.compliance.commands.kyc import (
    AddDocument,
    OverrideKyc,
    RecordDocumentRead,
    ReportKyc,
    SetKycThreshold,
)
from counterfoil.features.compliance.domain import kyc
from counterfoil.features.compliance.domain.kyc import (
    DocumentAdded,
    DocumentType,
    KycDocuments,
    format_document_key,
)
from counterfoil.features.compliance.infra.sumsub import TOKEN_LIFETIME_S, Sumsub
from counterfoil.features.compliance.settings import SumsubSettings
from counterfoil.features.compliance.views import (
    DocumentView,
    KycView,
    build_document_view,
    build_document_views,
    build_kyc_view,
)
from counterfoil.http.access import ANYONE, SERVICES, USERS
from counterfoil.http.admission import SMALL_BODY_BYTES
from counterfoil.http.approvals import ApprovalView, Reasoned, respond_if_pending_approval
from counterfoil.http.attachments import store_upload_and_execute, stream_attachment
from counterfoil.http.call import Key, RequestContext
from counterfoil.http.decoding import read_body
from counterfoil.http.paging import Listing, Page
from counterfoil.http.routes.assets import (
    AssetPolicy,
    ThresholdChange,
    build_asset_policy,
    parse_path_currency,
)
from counterfoil.http.routing import Routes
from counterfoil.http.streaming import Stream
from counterfoil.http.uploads import Upload
from counterfoil.infra.files.store import FileStore
from counterfoil.infra.store.snapshots import SnapshotRepository
from counterfoil.views.base import View
from counterfoil.views.users import UserView, build_user_view

MAX_DOCUMENT_BYTES = 10 * 2**20

routes = Routes("KYC")


class AccessToken(View):
    token: str
    level: str
    expires_in: int


class Heard(View):
    applied: bool
    reason: str | None = None


class DocumentTerms(Input):
    type: DocumentType = DocumentType.OTHER


class Queue(Listing):
    status: KycStatus = KycStatus.PENDING


class KycChange(Reasoned):
    status: KycStatus
    expected_version: int | None = None


@routes("GET /kyc", USERS)
async def get_kyc(call: RequestContext) -> KycView:
    """Show your KYC status."""
    return build_kyc_view(call.user)


@routes("POST /kyc/token", USERS, key=Key.IGNORED)
async def own_token(call: RequestContext, *, settings: SumsubSettings) -> AccessToken:
    """Get a token with which Sumsub's SDK verifies you."""
    return await _create_access_token(settings, call.user)


@routes("POST /ledger/customers/{user_id}/kyc/token", SERVICES, key=Key.IGNORED)
async def customer_token(
    call: RequestContext, user_id: Id, *, settings: SumsubSettings
) -> AccessToken:
    """Get a token with which Sumsub's SDK verifies a customer who logs in elsewhere."""
    return await _create_access_token(settings, await call.get_aggregate(User, user_id))


async def _create_access_token(settings: SumsubSettings, user: User) -> AccessToken:
    """Fetch a Sumsub SDK token. Raise if `user` may not start a verification."""
    sumsub = Sumsub(settings)
    kyc.check_kyc_allowed(user)
    return AccessToken(await sumsub.fetch_access_token(user.id), sumsub.level, TOKEN_LIFETIME_S)


@routes("POST /kyc/sumsub/webhook", ANYONE, key=Key.IGNORED)
async def hear_sumsub(call: RequestContext, *, settings: SumsubSettings, bus: CommandBus) -> Heard:
    """Take a webhook that Sumsub has signed.

    One that is repeated, outdated or about a stranger gets a 200 too, so that it is not sent again.
    """
    sumsub, get_header = Sumsub(settings), call.request.get_header
    body = await read_body(call.request, SMALL_BODY_BYTES)
    report = sumsub.parse_webhook(
        body, get_header("X-Payload-Digest"), get_header("X-Payload-Digest-Alg")
    )
    if isinstance(report, str):
        return Heard(False, report)
    if not fields.is_uuid(report.user):  # Otherwise it could match a user's alias.
        return Heard(False, "externalUserId is not a user's id")
    try:
        command = ReportKyc(report.user, report.status, report.as_of)
        await bus.execute(OPERATOR_ACTOR, command)
    except (ConflictError, NotFoundError) as error:
        return Heard(False, str(error))
    return Heard(True)


@routes("POST /kyc/documents", USERS, status=201)
async def add_document(
    call: RequestContext,
    query: DocumentTerms,
    upload: Annotated[Upload, MAX_DOCUMENT_BYTES],
    *,
    files: FileStore,
) -> DocumentView:
    """Upload a document of up to 10 MiB, as the body, for an administrator to review."""
    user_id, sha256 = call.user.id, upload.sha256
    command = AddDocument(DocumentAdded(user_id, query.type, sha256, upload.size_bytes))
    result = await store_upload_and_execute(
        call, files, upload, lambda _: format_document_key(user_id, sha256), command
    )
    return build_document_view(sha256, result.state(KycDocuments).documents[sha256])


@routes("GET /kyc/users/{user_id}/documents", USERS)
async def list_documents(
    call: RequestContext, user_id: Id, *, snapshots: SnapshotRepository
) -> list[DocumentView]:
    """List your documents or, as an administrator, anyone's. There are at most 20."""
    if call.user.id != user_id and call.user.role not in ADMINS:
        raise make_not_found_error(User, user_id)
    documents_id = kyc.derive_kyc_documents_id((await call.get_aggregate(User, user_id)).id)
    return build_document_views(await snapshots.find(KycDocuments, documents_id))


@routes("GET /kyc/users/{user_id}/documents/{sha256}", USERS)
async def get_document(
    call: RequestContext,
    user_id: Id,
    sha256: str,
    *,
    snapshots: SnapshotRepository,
    bus: CommandBus,
    files: FileStore,
) -> Stream[None]:
    """Download a document. Reading another user's is recorded in the audit log."""
    for document in await list_documents(call, user_id, snapshots=snapshots):
        if document.sha256 == sha256:
            if call.user.id != user_id:
                await bus.execute(call.caller.actor, RecordDocumentRead(user_id, sha256))
            return await stream_attachment(
                call,
                files,
                format_document_key(user_id, sha256),
                f"{document.type.lower()}-{sha256[:8]}",
            )
    raise NotFoundError(f"user {user_id} has no such document")


@routes("GET /admin/kyc", OPERATORS)
async def list_kyc(call: RequestContext, query: Queue) -> Page[UserView]:
    """List the users with a KYC status: by default, those who are waiting for a decision."""
    users = await call.list_aggregates(query, User, format_kyc_tag(query.status))
    return query.page({position: build_user_view(user) for position, user in users.items()})


@routes("PATCH /admin/users/{user_id}/kyc", OPERATORS)
async def override_kyc(
    call: RequestContext, user_id: Id, body: KycChange
) -> KycView | ApprovalView:
    """Set a user's KYC status. An administrator's own waits for a second one.

    With `expectedVersion`, the request is refused unless that is still the user's `kycVersion`.
    """
    command = OverrideKyc(user_id, body.status, body.expected_version, reason=body.reason)
    result = await call.execute(command)
    return respond_if_pending_approval(call, result) or build_kyc_view(result.state(User))


@routes("PUT /admin/kyc/thresholds/{currency}", OPERATORS)
async def set_kyc_threshold(
    call: RequestContext, currency: str, body: ThresholdChange
) -> AssetPolicy | ApprovalView:
    """Set the most that an unverified user may pay in 30 days, or with null remove the limit.

    An administrator who raises or removes it waits for a second one.
    """
    command = SetKycThreshold(parse_path_currency(currency), body.amount, reason=body.reason)
    result = await call.execute(command)
    return respond_if_pending_approval(call, result) or build_asset_policy(result.state(Asset))
