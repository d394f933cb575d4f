"""Many transactions in one request, each with an idempotency key of its own."""

from msgspec import Raw

from counterfoil.commands.accounting.batches import BatchItem, TransactionBatch, execute_batch
from counterfoil.commands.write_path.batch import (
    CommandEnvelope,
    CommandResult,
)
from counterfoil.commands.write_path.bus import CommandBus
from counterfoil.domain.errors import DomainError, InvalidInputError
from counterfoil.domain.model import Id
from counterfoil.http.access import SERVICES
from counterfoil.http.call import RequestContext
from counterfoil.http.decoding import make_json_decoder
from counterfoil.http.errors import Problem, convert_exception
from counterfoil.http.routing import Routes
from counterfoil.http.scopes import WRITE_FROM_TEMPLATE
from counterfoil.infra.keyring import Keyring
from counterfoil.queries.results import ResultQueries
from counterfoil.views.base import View
from counterfoil.views.transactions import EntryView
from counterfoil.views.wallets import BalanceView

routes = Routes("Ledger")


class Posted(View):
    id: Id
    position: int
    dry_run: bool | None = None
    entries: list[EntryView] | None = None
    balances: list[BalanceView] | None = None
    """Of a dry run, the balances after this transaction that the caller may read."""


class ItemResult(View):
    success: bool
    data: Posted | None = None
    error: Problem | None = None


_decode_item = make_json_decoder(BatchItem)


@routes(
    "POST /ledger/transactions/batch",
    SERVICES,
    shown_body=TransactionBatch[BatchItem],
    keys=WRITE_FROM_TEMPLATE,
)
async def post_batch(
    call: RequestContext,
    body: TransactionBatch[Raw],
    *,
    bus: CommandBus,
    keyring: Keyring,
    result_queries: ResultQueries,
) -> list[ItemResult]:
    """Post transactions in order.

    An atomic batch is taken whole, or refused with its first error and that error's `index`.
    Otherwise each transaction stands or falls alone. With `dryRun`, nothing is written, and each
    result has its entries and balances.
    """
    actor = call.caller.actor
    items = [_parse_item(call, raw, keyring, body.dry_run) for raw in body.transactions]
    envelopes = [item for item in items if isinstance(item, CommandEnvelope)]
    call.fingerprint_inputs = (
        "batch",
        body.atomic,
        [envelope.idempotency_key.fingerprint for envelope in envelopes],
    )
    results = await execute_batch(
        bus, actor, items, call.build_idempotency_key(), atomic=body.atomic, is_dry_run=body.dry_run
    )
    if all(isinstance(result, CommandResult) and result.replayed for result in results):
        call.mark_replayed()
    if body.dry_run:
        return [await _build_dry_run_item(call, result, result_queries) for result in results]
    return [
        ItemResult(
            True, Posted(result.recorded_events[-1].stream, result.recorded_events[-1].position)
        )
        if isinstance(result, CommandResult)
        else ItemResult(False, error=convert_exception(result)[1])
        for result in results
    ]


async def _build_dry_run_item(
    call: RequestContext, result: CommandResult | Exception, result_queries: ResultQueries
) -> ItemResult:
    if isinstance(result, Exception):
        return ItemResult(False, error=convert_exception(result)[1])
    view = await result_queries.fetch_transaction_view(result, True, call.may_read_balance)
    return ItemResult(True, Posted(view.id, view.position, True, view.entries, view.balances))


def _parse_item(
    call: RequestContext, raw_item: Raw, keyring: Keyring, is_dry_run: bool
) -> CommandEnvelope | DomainError:
    """Return the command of one batch item, or the error that makes it invalid."""
    try:
        item = _decode_item(raw_item)
        envelope = item.make_envelope(keyring, call.caller.actor.id, is_dry_run=is_dry_run)
    except DomainError as error:
        return error
    if item.idempotency_key == call.key:
        return InvalidInputError(
            "idempotencyKey must differ from the request's Idempotency-Key", field="idempotencyKey"
        )
    return envelope
