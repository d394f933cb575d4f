"""Sending money, and looking at what moved."""

from contextlib import suppress
from typing import Annotated

from msgspec import Meta

from counterfoil.audit.receipt import Receipt
from counterfoil.commands.write_path.bus import CommandBus
from counterfoil.commands.write_path.idempotency import MAX_KEY_LENGTH, hash_key
from counterfoil.domain.errors import ForbiddenError, InvalidInputError, NotFoundError
from counterfoil.domain.model import Id
from counterfoil.domain.transfer import CONFIDENTIAL_KINDS
from counterfoil.domain.user import OPERATORS
from counterfoil.http.access import SERVICES, USERS
from counterfoil.http.call import Key, RequestContext
from counterfoil.http.dry_runs import Transfer, execute_transaction_request
from counterfoil.http.paging import Page, Read
from counterfoil.http.routing import Routes
from counterfoil.http.scopes import READ_IN_PREFIX, WRITE_IN_PREFIX
from counterfoil.http.visibility import HistoryQuery, VisibleTransactions
from counterfoil.infra.keyring import Keyring
from counterfoil.infra.sealing.proofs import Proofs
from counterfoil.queries.results import ResultQueries
from counterfoil.queries.transactions import TransactionQueries
from counterfoil.views.transactions import (
    CostView,
    TransactionView,
)

routes = Routes("Transactions")


class KeyLookup(Read, kw_only=True):
    idempotency_key: Annotated[str, Meta(min_length=1, max_length=MAX_KEY_LENGTH)]


@routes(
    "POST /transactions/transfer",
    USERS | SERVICES,
    status=201,
    key=Key.REQUIRED,
    keys=WRITE_IN_PREFIX,
    only_writes=True,
)
async def transfer(
    call: RequestContext, body: Transfer, *, results: ResultQueries
) -> TransactionView:
    """Send money from one wallet to another."""
    return await execute_transaction_request(call, body, results)


@routes(
    "POST /transactions/transfer/preview", USERS | SERVICES, key=Key.IGNORED, keys=WRITE_IN_PREFIX
)
async def preview_transfer(
    call: RequestContext, body: Transfer, *, bus: CommandBus, transactions: TransactionQueries
) -> CostView:
    """Show what a transfer would cost now, or why it would be refused. Nothing is written."""
    outcome = await bus.execute_dry_run(call.caller.actor, body)
    return await transactions.fetch_cost(outcome.recorded_events[-1])


@routes("GET /transactions/history", USERS | SERVICES, keys=READ_IN_PREFIX)
async def list_history(
    call: RequestContext, query: HistoryQuery, *, visible: VisibleTransactions
) -> Page[TransactionView]:
    """List the transactions of one wallet, or of all the caller's wallets."""
    if not (query.wallet_id or call.caller.user):
        raise InvalidInputError("walletId is required with a service key", field="walletId")
    if query.metadata and call.viewer:
        raise ForbiddenError("only the operator can search by metadata")
    if query.metadata and call.prefix:
        raise ForbiddenError("a key with a prefix cannot search by metadata")
    return await visible.fetch_page(call, query, call.user.id if call.caller.user else None)


@routes("GET /admin/transactions", OPERATORS)
async def find_transactions(
    call: RequestContext, query: HistoryQuery, *, visible: VisibleTransactions
) -> Page[TransactionView]:
    """List all transactions, by wallet, type, effective time, reference, metadata and link."""
    return await visible.fetch_page(call, query, None)


@routes("GET /transactions/lookup", USERS | SERVICES, keys=READ_IN_PREFIX)
async def look_up_transaction(
    call: RequestContext,
    query: KeyLookup,
    *,
    keyring: Keyring,
    visible: VisibleTransactions,
    transactions: TransactionQueries,
) -> TransactionView:
    """Show the transaction that the caller posted with an idempotency key, or a batch item's."""
    # A header's bytes are decoded as Latin-1, and those of a query or a batch item as UTF-8.
    header_key = query.idempotency_key.encode().decode("latin-1")
    for key in dict.fromkeys((query.idempotency_key, header_key)):
        key_hash = hash_key(keyring, call.caller.actor.id, key)
        if record := await transactions.find_record_by_key(key_hash):
            with suppress(NotFoundError):  # Its message has the id of a hidden transaction.
                return await get_transaction(
                    call, record.stream, query, visible=visible, transactions=transactions
                )
    raise NotFoundError.for_field("idempotencyKey", "has posted no transaction")


@routes("GET /transactions/{transaction_id}", USERS | SERVICES, keys=READ_IN_PREFIX)
async def get_transaction(
    call: RequestContext,
    transaction_id: Id,
    query: Read,
    *,
    visible: VisibleTransactions,
    transactions: TransactionQueries,
) -> TransactionView:
    """Show a transaction to a party, an administrator or a service."""
    record, own_ids = await visible.fetch_record(call, transaction_id, query)
    return (await transactions.fetch_current_views([record], own_ids))[record.position]


@routes("GET /transactions/{transaction_id}/receipt", USERS | SERVICES, keys=READ_IN_PREFIX)
async def get_receipt(
    call: RequestContext,
    transaction_id: Id,
    query: Read,
    *,
    visible: VisibleTransactions,
    proofs: Proofs,
) -> Receipt:
    """Give a transaction's record, with the proof that it is in the signed log."""
    record, own_ids = await visible.fetch_record(call, transaction_id, query)
    if own_ids is not None and record.event.shape in CONFIDENTIAL_KINDS:
        raise NotFoundError(
            f"transaction {transaction_id} has no receipt for one who sees only part of it"
        )
    return await proofs.fetch_receipt(record.position)
