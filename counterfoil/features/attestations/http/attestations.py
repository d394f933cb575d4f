"""Revenue attestations, their proofs, and bundles for lenders."""

import asyncio
from typing import Annotated, Literal

from msgspec import UNSET, Meta, UnsetType, field
from msgspec.structs import replace

from counterfoil.commands import fields
from counterfoil.commands.write_path.bus import CommandBus
from counterfoil.commands.write_path.unit_of_work import Input
from counterfoil.domain.errors import InvalidInputError
from counterfoil.domain.model import Id, make_not_found_error
from counterfoil.features.attestations.audit.bundle import Bundle
from counterfoil.features.attestations.commands.attestations import RevokeAttestation
from counterfoil.features.attestations.commands.attesting import Attester
from counterfoil.features.attestations.commands.revenue_file import RevenueFile, read_revenue
from counterfoil.features.attestations.commands.revenue_json import (
    AttestationRequest,
    AttestationTerms,
    RawAttestationRequest,
    read_records,
)
from counterfoil.features.attestations.domain.attestation import Attestation, AttestationStatus
from counterfoil.features.attestations.domain.business import Business
from counterfoil.features.attestations.domain.calendar import get_period_dates
from counterfoil.features.attestations.domain.revenue import MAX_RECORDS, Entry
from counterfoil.features.attestations.http.tenancy import BUSINESS_GUARD, get_request_business
from counterfoil.features.attestations.infra import RevenueTrees
from counterfoil.features.attestations.queries import AttestationQueries
from counterfoil.features.attestations.reports import LedgerRevenue
from counterfoil.features.attestations.views.attestations import (
    AttestationPreview,
    AttestationView,
    ProofView,
    build_proof_view,
    build_total_view,
)
from counterfoil.http.access import USERS
from counterfoil.http.approvals import Reasoned
from counterfoil.http.call import RequestContext
from counterfoil.http.decoding import make_json_decoder
from counterfoil.http.paging import Listing, Page, Read
from counterfoil.http.routing import Routes
from counterfoil.http.uploads import Upload
from counterfoil.infra.tabular import Layout
from counterfoil.projections.balances import BALANCES
from counterfoil.projections.history import HISTORY

MAX_DISCLOSED_RECORDS = 10_000

routes = Routes("Attestations", guard=BUSINESS_GUARD)
_decode_request = make_json_decoder(RawAttestationRequest, max_commas=8 * MAX_RECORDS)


class AttestationFile(Layout, kw_only=True):
    """For a CSV file. A JSON body has its terms in it."""

    period: str | None = None
    supersedes: fields.Uuid | None = None
    dry_run: bool | UnsetType = UNSET
    """UNSET is not encoded, so it does not change the fingerprint of a request without it."""


class AttestationsQuery(Listing):
    period: str | None = None
    standing: AttestationStatus | None = None


class ProofQuery(Input):
    record_id: str
    """Not in the path, which could not hold an id such as `2026/17` or `..`."""


class Choice(Input):
    records: Annotated[list[str], Meta(max_length=MAX_DISCLOSED_RECORDS)] | Literal["all"] = field(
        default_factory=list
    )


@routes("POST /attestations", USERS, status=201, shown_body=AttestationRequest)
async def attest(
    call: RequestContext,
    query: AttestationFile,
    upload: Upload,
    *,
    attester: Attester,
    ledger_revenue: LedgerRevenue,
    bus: CommandBus,
    trees: RevenueTrees,
    queries: AttestationQueries,
) -> AttestationView | AttestationPreview:
    """Commit to a period's revenue records.

    Send JSON with `records` or with `source: "ledger"`, or a `text/csv` file with the terms in
    the query. A `dryRun` answers 200 with the totals and writes nothing.
    """
    business = await get_request_business(call)
    terms, entries, file = await _read_request(call, business, query, upload, ledger_revenue)
    command, tree_index, chunks = await attester.prepare_attestation(business, terms, entries)
    skipped_row_count = file.skipped_row_count if file else None
    if terms.dry_run:
        await bus.execute_dry_run(call.caller.actor, command)
        call.response.status = 200
        totals, columns = (
            list(map(build_total_view, command.totals)),
            file.columns if file else None,
        )
        return AttestationPreview(
            True, terms.period, command.count, totals, skipped_row_count, columns
        )
    # The records are stored first, but only if a dry run of the command succeeds.
    dry_run = await bus.execute_dry_run(call.caller.actor, command, call.build_idempotency_key())
    if not dry_run.replayed:
        await trees.store_tree(business.owner, tree_index, chunks)
    view = await queries.fetch_view((await call.execute(command)).state(Attestation))
    return replace(view, skipped_rows=skipped_row_count)


@routes("GET /attestations", USERS)
async def list_attestations(
    call: RequestContext, query: AttestationsQuery, *, queries: AttestationQueries
) -> Page[AttestationView]:
    """List the business's attestations, with those that were revoked or superseded."""
    business = await get_request_business(call)
    if query.period is not None:
        get_period_dates(query.period)
    attestations = await call.list_aggregates(
        query, Attestation, business.id, query.period, query.standing
    )
    return await query.build_page_concurrently(attestations, queries.fetch_view)


@routes("GET /attestations/{attestation_id}", USERS)
async def get_attestation(
    call: RequestContext, attestation_id: Id, *, queries: AttestationQueries
) -> AttestationView:
    """Show an attestation."""
    return await queries.fetch_view(await get_own_attestation(call, attestation_id))


@routes("POST /attestations/{attestation_id}/revoke", USERS)
async def revoke_attestation(
    call: RequestContext, attestation_id: Id, body: Reasoned, *, queries: AttestationQueries
) -> AttestationView:
    """Withdraw a live attestation. It stays in the log."""
    command = RevokeAttestation((await get_request_business(call)).id, attestation_id, body.reason)
    return await queries.fetch_view((await call.execute(command)).state(Attestation))


@routes("GET /attestations/{attestation_id}/proof", USERS)
async def get_proof(
    call: RequestContext, attestation_id: Id, query: ProofQuery, *, trees: RevenueTrees
) -> ProofView:
    """Prove that the record with this id is under the attestation's root."""
    attestation = await get_own_attestation(call, attestation_id)
    (proved_record,) = await trees.disclose_records(attestation, [query.record_id])
    return build_proof_view(attestation, proved_record)


@routes("POST /attestations/{attestation_id}/bundle", USERS)
async def make_bundle(
    call: RequestContext, attestation_id: Id, body: Choice, *, queries: AttestationQueries
) -> Bundle:
    """Give what a lender needs to check an attestation offline.

    `records` is the ids of the records to disclose, or "all". With none, it shows only the totals.
    """
    return await queries.fetch_bundle(await get_own_attestation(call, attestation_id), body.records)


async def get_own_attestation(call: RequestContext, attestation_id: Id) -> Attestation:
    """Return the attestation, or raise `NotFoundError` if it is of another business."""
    business = await get_request_business(call)
    attestation = await call.get_aggregate(Attestation, attestation_id)
    if attestation.business != business.id:
        raise make_not_found_error(Attestation, attestation_id)
    return attestation


async def _read_request(
    call: RequestContext,
    business: Business,
    query: AttestationFile,
    upload: Upload,
    ledger_revenue: LedgerRevenue,
) -> tuple[AttestationTerms, list[Entry], RevenueFile | None]:
    """Return the terms and revenue entries of a CSV or JSON `upload`, and the parsed CSV if any."""
    if upload.is_table:
        terms = AttestationTerms(
            period=query.period or "", supersedes=query.supersedes, dry_run=bool(query.dry_run)
        )
        get_period_dates(terms.period)
        file = await asyncio.to_thread(
            read_revenue, upload.path, query, terms.period, business.timezone
        )
        return terms, file.entries, file
    if query.period or query.supersedes or query.dry_run:
        raise InvalidInputError(
            "send a file with Content-Type: text/csv, or the terms in the JSON body"
        )
    body = await asyncio.to_thread(lambda: _decode_request(upload.path.read_bytes()))
    if (body.records is None) != (body.source == "ledger"):
        raise InvalidInputError('give either records or source: "ledger"')
    if body.records is not None:
        return body, await asyncio.to_thread(read_records, body.records), None
    await call.catch_up(Read(), BALANCES, HISTORY)
    return body, await ledger_revenue.fetch_entries(business, body.period), None
