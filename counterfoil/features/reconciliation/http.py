"""Comparing a wallet with a bank's statement."""

from counterfoil.domain.model import Id
from counterfoil.domain.user import OPERATORS
from counterfoil.domain.wallet import Wallet
from counterfoil.features.reconciliation.queries import ReconcileOptions, Reconciler
from counterfoil.features.reconciliation.views import (
    ReconciliationView,
)
from counterfoil.http.call import Key, RequestContext
from counterfoil.http.routing import Routes
from counterfoil.http.scopes import READ
from counterfoil.http.uploads import Upload
from counterfoil.projections.balances import BALANCES
from counterfoil.projections.history import HISTORY
from counterfoil.projections.progress import ProjectionWaiter

READ_MODELS = (BALANCES, HISTORY)

routes = Routes("Reports")


@routes("POST /ledger/wallets/{wallet_id}/reconcile", OPERATORS, key=Key.IGNORED, keys=READ)
async def reconcile_wallet(
    call: RequestContext,
    wallet_id: Id,
    query: ReconcileOptions,
    upload: Upload,
    *,
    reconciler: Reconciler,
    waiter: ProjectionWaiter,
) -> ReconciliationView:
    """Compare the wallet with a bank statement, sent as CSV in the body. Nothing is written.

    Rows are matched by reference, and then by amount and a date at most `days` away. The period
    is that of the rows, and `from` and `to` widen it. A file with a row or a column that cannot be
    accounted for is refused.
    """
    wallet = await call.get_aggregate(Wallet, wallet_id)
    await waiter.wait_for_head(READ_MODELS)
    return await reconciler.reconcile_wallet(wallet, upload.path, query)
