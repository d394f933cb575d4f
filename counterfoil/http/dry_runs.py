"""Request bodies that accept `dryRun`.

Each has the name of its base class, which is its schema's name in the OpenAPI document. The
commands themselves have no such field, so nothing that embeds one can accept and ignore it.
"""

from typing import Annotated, Protocol

from msgspec import Meta

from counterfoil.commands.accounting import captures, holds, refunds, transactions, transfers
from counterfoil.commands.write_path.batch import CommandResult
from counterfoil.commands.write_path.unit_of_work import Command
from counterfoil.http.call import RequestContext
from counterfoil.queries.results import ResultQueries
from counterfoil.views.holds import HoldView
from counterfoil.views.transactions import TransactionView

DryRunFlag = Annotated[
    bool,
    Meta(description="Return the result and its balances with status 200, and write nothing."),
]


class Transfer(transfers.Transfer):
    __doc__ = transfers.Transfer.__doc__
    dry_run: DryRunFlag = False


class PostTransaction(transactions.PostTransaction):
    __doc__ = transactions.PostTransaction.__doc__
    dry_run: DryRunFlag = False


class PlaceHold(holds.PlaceHold):
    __doc__ = holds.PlaceHold.__doc__
    dry_run: DryRunFlag = False


class IncreaseTerms(holds.IncreaseTerms):
    __doc__ = holds.IncreaseTerms.__doc__
    dry_run: DryRunFlag = False


class CaptureTerms(captures.CaptureTerms):
    __doc__ = captures.CaptureTerms.__doc__
    dry_run: DryRunFlag = False


class Reversal(refunds.Reversal):
    __doc__ = refunds.Reversal.__doc__
    dry_run: DryRunFlag = False


class _Body(Protocol):
    dry_run: bool


async def execute_transaction_request(
    call: RequestContext, body: Transfer | PostTransaction, results: ResultQueries
) -> TransactionView:
    """Post the transaction in `body`, or dry-run it."""
    if not body.dry_run:
        return await results.transactions.fetch_view((await call.execute(body)).recorded_events[-1])
    result = await execute_dry_run(call, body, body)
    return await results.fetch_transaction_view(result, True, call.may_read_balance)


async def execute_hold_request(
    call: RequestContext, body: _Body, command: Command, results: ResultQueries
) -> HoldView:
    """Execute `command`, or dry-run it if `body` says so."""
    is_dry_run = body.dry_run
    result = await (execute_dry_run(call, body, command) if is_dry_run else call.execute(command))
    return await results.fetch_hold_view(result, is_dry_run, call.may_read_balance)


async def execute_dry_run(call: RequestContext, body: _Body, command: Command) -> CommandResult:
    """Dry-run `command`, set the response status to 200, and clear `body.dry_run`."""
    body.dry_run = False  # The idempotency fingerprint must be that of the real request.
    call.response.status = 200
    result = await call.execute_dry_run(command)
    if result.replayed:
        call.mark_replayed()
    return result
