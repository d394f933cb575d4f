"""Ledger-wide verification, statistics and the registration setting."""

from counterfoil.commands.principals.users import SetRegistration
from counterfoil.domain.ledger import Ledger
from counterfoil.domain.user import OPERATORS
from counterfoil.http.call import RequestContext
from counterfoil.http.paging import Read
from counterfoil.http.routing import Routes
from counterfoil.http.scopes import AUDIT
from counterfoil.projections.balances import BALANCES
from counterfoil.projections.reporting import REPORTING
from counterfoil.projections.stats import STATS
from counterfoil.queries.totals import LedgerStats, TotalsQueries, Verification
from counterfoil.views.base import View

routes = Routes("Administration")


class RegistrationView(View):
    open: bool


@routes("GET /admin/ledger/verify", OPERATORS, keys=AUDIT)
async def verify_ledger(
    call: RequestContext, query: Read, *, totals: TotalsQueries
) -> Verification:
    """Add up every wallet's debits and credits, for each currency by itself."""
    await call.catch_up(query, BALANCES)
    return await totals.verify_balances()


@routes("GET /admin/stats", OPERATORS)
async def get_stats(call: RequestContext, query: Read, *, totals: TotalsQueries) -> LedgerStats:
    """Count users, wallets and transactions, and add up each currency's volume and fees."""
    await call.catch_up(query, STATS, REPORTING)
    return await totals.fetch_stats()


@routes("PUT /admin/registration", OPERATORS)
async def set_registration(call: RequestContext, body: SetRegistration) -> RegistrationView:
    """Open the ledger to public registration, or close it."""
    return RegistrationView((await call.execute(body)).state(Ledger).registration_open)
