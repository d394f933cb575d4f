"""Payroll."""

import asyncio
from functools import partial

from msgspec import to_builtins
from msgspec.structs import astuple, replace

from counterfoil.commands import fields
from counterfoil.commands.accounting.wallets import require_currency
from counterfoil.commands.write_path.bus import CommandBus
from counterfoil.commands.write_path.unit_of_work import Input
from counterfoil.domain.asset import Asset, derive_asset_id
from counterfoil.domain.errors import (
    CurrencyMismatchError,
    IdempotencyKeyRequiredError,
    InvalidInputError,
    NotFoundError,
    attribute_errors,
)
from counterfoil.domain.model import Id, make_not_found_error
from counterfoil.domain.money import Unit
from counterfoil.domain.movement import WalletReference
from counterfoil.domain.user import OPERATORS, Role
from counterfoil.domain.wallet import Wallet, get_wallet_key
from counterfoil.features.payroll.commands.payroll import (
    MAX_ITEMS,
    CancelPayroll,
    DuplicatePolicy,
    PayrollRequest,
    PayrollTerms,
    SubmitPayroll,
    convert_item_amounts,
)
from counterfoil.features.payroll.commands.payroll_file import read_payroll
from counterfoil.features.payroll.domain.payroll import JobStatus, Payroll
from counterfoil.features.payroll.queries import PayrollQueries
from counterfoil.features.payroll.submission import PayrollSubmitter
from counterfoil.features.payroll.tasks import PAY
from counterfoil.features.payroll.views import ItemStatus, ItemView, JobView, Preview, make_job_view
from counterfoil.http.call import RequestContext
from counterfoil.http.decoding import convert_string_values, make_json_decoder
from counterfoil.http.paging import Listing, Page
from counterfoil.http.routing import Routes
from counterfoil.http.streaming import Stream
from counterfoil.http.uploads import Upload
from counterfoil.infra.background.wakeups import WakeupSender
from counterfoil.infra.csv_writer import stream_csv
from counterfoil.infra.store.snapshots import SnapshotRepository
from counterfoil.infra.tabular import Layout
from counterfoil.reports.formats import get_column_names

routes = Routes("Payroll")

EMPLOYERS = frozenset({Role.CORPORATE})
_decode_request = make_json_decoder(PayrollRequest, max_commas=4 * MAX_ITEMS)


class FileTerms(Layout, kw_only=True):
    """For a CSV file. A JSON body has its terms in it."""

    employer_wallet_id: WalletReference | None = None
    currency: fields.Currency | None = None
    pay_at: fields.Moment | None = None
    description: fields.Text | None = None
    dry_run: bool | None = None
    on_duplicate: DuplicatePolicy | None = None

    def get_terms(self) -> dict[str, object]:
        """Return the `PayrollTerms` fields that are set in the query, by their JSON names."""
        term_names = get_column_names(PayrollTerms)
        return {
            name: value
            for name, value in to_builtins(self).items()
            if name in term_names and value is not None
        }


class JobsQuery(Listing):
    status: JobStatus | None = None


class ItemsQuery(Listing):
    status: ItemStatus | None = None


class ItemsFile(Input):
    status: ItemStatus | None = None


@routes("POST /payroll/disburse", EMPLOYERS, status=202, shown_body=PayrollRequest)
async def disburse(
    call: RequestContext,
    query: FileTerms,
    upload: Upload,
    *,
    submitter: PayrollSubmitter,
    bus: CommandBus,
    snapshots: SnapshotRepository,
    wakeups: WakeupSender,
) -> JobView | Preview:
    """Reserve a payroll's total, and queue its payments.

    Send JSON, or a `text/csv` file with the terms in the query. It needs an `Idempotency-Key`,
    unless it is a `dryRun`, which answers 200 with a preview and writes nothing.
    A second payment to an employee in a pay cycle is refused with `DUPLICATE_PAYMENT`, unless
    `onDuplicate` is `skip` or `pay`.
    """
    file = None
    if upload.is_table:
        terms = convert_string_values(query.get_terms(), PayrollTerms)
        unit = await _fetch_employer_wallet_unit(call, terms, snapshots)
        file = await asyncio.to_thread(read_payroll, upload.path, query, unit)
        emails, amounts_minor = file.emails, file.amounts_minor
    elif query.get_terms():
        raise InvalidInputError(
            "send a file with Content-Type: text/csv, or the terms in the JSON body"
        )
    else:
        body = await asyncio.to_thread(lambda: _decode_request(upload.path.read_bytes()))
        terms = PayrollTerms(
            **{name: getattr(body, name) for name in PayrollTerms.__struct_fields__}
        )
        unit = await _fetch_employer_wallet_unit(call, terms, snapshots)
        amounts_minor = await asyncio.to_thread(convert_item_amounts, body.items, unit)
        emails = [item.employee_email for item in body.items]
        del body  # Up to `MAX_ITEMS` decoded items.
    command = SubmitPayroll(terms, emails, amounts_minor)
    if terms.dry_run:
        call.response.status = 200
        execute_dry_run = partial(bus.execute_dry_run, call.caller.actor)
        preview = await submitter.preview_payroll(call.user.id, command, execute_dry_run)
        if file:
            return replace(preview, columns=file.columns, skipped_rows=file.skipped_row_count)
        return preview
    if call.key is None:
        raise IdempotencyKeyRequiredError("a payroll needs an Idempotency-Key header")
    call.fingerprint_inputs = ("payroll", command)  # The fingerprint ignores the file's formatting.
    job, _ = await submitter.submit_payroll(call.user.id, command, call.execute)
    await wakeups.send(PAY.name)
    return make_job_view(job, unit)


@routes("GET /payroll/jobs", EMPLOYERS | OPERATORS)
async def list_jobs(
    call: RequestContext, query: JobsQuery, *, queries: PayrollQueries
) -> Page[JobView]:
    """List the caller's payrolls, or for an administrator or a service, everyone's."""
    jobs = await call.list_aggregates(query, Payroll, call.viewer, query.status)
    return await query.build_page_concurrently(jobs, queries.fetch_job_view)


@routes("GET /payroll/jobs/{job_id}", EMPLOYERS | OPERATORS)
async def get_job(call: RequestContext, job_id: Id, *, queries: PayrollQueries) -> JobView:
    """Show how far a payroll has got."""
    return await queries.fetch_job_view(await _get_visible_job(call, job_id))


@routes("POST /payroll/jobs/{job_id}/cancel", EMPLOYERS | OPERATORS)
async def cancel_job(call: RequestContext, job_id: Id, *, queries: PayrollQueries) -> JobView:
    """Cancel a payroll that has not started, and free its money."""
    return await queries.fetch_job_view((await call.execute(CancelPayroll(job_id))).state(Payroll))


@routes("GET /payroll/jobs/{job_id}/items", EMPLOYERS | OPERATORS)
async def list_items(
    call: RequestContext, job_id: Id, query: ItemsQuery, *, queries: PayrollQueries
) -> Page[ItemView]:
    """List a payroll's items, in the order in which they were given."""
    job = await _get_visible_job(call, job_id)
    items_by_position: dict[int, ItemView] = {}  # Reverse index: pages are in descending order.
    start_index = max(job.items - query.before + 1, 0)
    async for items in queries.iterate_item_chunks(job, start_index, query.status):
        items_by_position |= {job.items - item.index: item for item in items}
        if len(items_by_position) >= query.fetch:
            break
    return query.page(items_by_position)


@routes("GET /payroll/jobs/{job_id}/items.csv", EMPLOYERS | OPERATORS)
async def download_items(
    call: RequestContext, job_id: Id, query: ItemsFile, *, queries: PayrollQueries
) -> Stream[None]:
    """Give a payroll's items as a CSV file."""
    chunks = queries.iterate_item_chunks(await _get_visible_job(call, job_id), status=query.status)
    rows = (map(astuple, items) async for items in chunks)
    return Stream(stream_csv(get_column_names(ItemView), rows), f"payroll-{job_id}")


async def _get_visible_job(call: RequestContext, job_id: Id) -> Payroll:
    """Return the payroll to its employer or an operator, or raise `NotFoundError`."""
    job = await call.get_aggregate(Payroll, job_id)
    if call.viewer not in (None, job.employer):
        raise make_not_found_error(Payroll, job_id)
    return job


async def _fetch_employer_wallet_unit(
    call: RequestContext, terms: PayrollTerms, snapshots: SnapshotRepository
) -> Unit:
    """Return the currency unit of the employer wallet, which the caller must own."""
    with attribute_errors("employerWalletId", NotFoundError, CurrencyMismatchError):
        reference = terms.employer_wallet_id
        wallet = await snapshots.find(Wallet, get_wallet_key(reference))
        if wallet and wallet.owner == call.user.id:
            return await snapshots.fetch_unit(require_currency(wallet, terms.currency).asset)
        # A name may predate a rename: the writer replays a retry, and refuses anything else.
        asset = await snapshots.find(Asset, derive_asset_id(terms.currency))
        if asset and not fields.is_uuid(reference):
            return asset.unit
        raise make_not_found_error(Wallet, reference)
