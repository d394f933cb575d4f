"""Reversals."""

from counterfoil.domain.model import Id
from counterfoil.domain.user import OPERATORS
from counterfoil.http.approvals import ApprovalView, respond_if_pending_approval
from counterfoil.http.call import RequestContext
from counterfoil.http.dry_runs import Reversal, execute_dry_run
from counterfoil.http.routing import Routes
from counterfoil.queries.results import ResultQueries
from counterfoil.views.transactions import TransactionView

routes = Routes("Administration")


@routes("POST /admin/transactions/{transaction_id}/reverse", OPERATORS, status=201)
async def reverse(
    call: RequestContext, transaction_id: Id, body: Reversal, *, results: ResultQueries
) -> TransactionView | ApprovalView:
    """Post the opposite of a transaction, or with `amount`, of a part of it, pro rata.

    A part can be refunded more than once, so it needs an `Idempotency-Key`.
    """
    if not (is_dry_run := body.dry_run):
        body.check_idempotency_key(call.key)
    original = await results.transactions.fetch_original(transaction_id)
    command = body.build_command(original, is_dry_run)
    result = await (execute_dry_run(call, body, command) if is_dry_run else call.execute(command))
    return respond_if_pending_approval(call, result) or await results.fetch_transaction_view(
        result, is_dry_run, call.may_read_balance
    )
