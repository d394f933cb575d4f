"""Exchanging currencies."""

from counterfoil.domain.errors import NotFoundError
from counterfoil.domain.model import Id, make_not_found_error
from counterfoil.domain.user import OPERATORS
from counterfoil.features.fx.commands.desk import (
    DisableFx,
    EnableFx,
    FxTerms,
    SetRates,
    TableTerms,
)
from counterfoil.features.fx.commands.quotes import FxTransfer, IssueQuote, QuoteTerms
from counterfoil.features.fx.domain.desk import FX_DESK, RATE_TABLE, FxDesk, RateTable
from counterfoil.features.fx.domain.quote import Quote
from counterfoil.features.fx.domain.rates import Rates
from counterfoil.features.fx.queries import FxQueries
from counterfoil.features.fx.views import (
    FxConfigView,
    QuoteView,
)
from counterfoil.http.access import SERVICES, USERS
from counterfoil.http.approvals import ApprovalView, respond_if_pending_approval
from counterfoil.http.call import RequestContext
from counterfoil.http.routing import Routes
from counterfoil.infra.limits import Bucket
from counterfoil.infra.store.log import EventLogReader
from counterfoil.infra.store.snapshots import SnapshotRepository
from counterfoil.queries.transactions import TransactionQueries
from counterfoil.views.transactions import TransactionView

routes = Routes("FX")


@routes("POST /fx/quote", USERS | SERVICES, status=201, bucket=Bucket.QUOTE)
async def issue_quote(call: RequestContext, body: QuoteTerms, *, queries: FxQueries) -> QuoteView:
    """Lock a rate for 60 seconds."""
    fetched_rates = await queries.fetch_rates()
    result = await call.execute(IssueQuote(body, fetched_rates))
    return await queries.fetch_quote_view(result.state(Quote), result.recorded_events[-1].at)


@routes("GET /fx/quote/{quote_id}", USERS | SERVICES)
async def get_quote(
    call: RequestContext, quote_id: Id, *, queries: FxQueries, log: EventLogReader
) -> QuoteView:
    """Show a quote, and whether it can still be used."""
    quote = await call.get_aggregate(Quote, quote_id)
    if call.viewer not in (None, quote.owner):
        raise make_not_found_error(Quote, quote_id)
    return await queries.fetch_quote_view(quote, await log.fetch_time())


@routes("POST /fx/transfer", USERS | SERVICES, status=201)
async def fx_transfer(
    call: RequestContext, body: FxTransfer, *, transactions: TransactionQueries
) -> TransactionView:
    """Send money at the rate of your own quote, which can be used once."""
    return await transactions.fetch_view((await call.execute(body)).recorded_events[-1])


@routes("GET /admin/fx", OPERATORS)
async def get_fx(
    call: RequestContext, *, queries: FxQueries, snapshots: SnapshotRepository
) -> FxConfigView:
    """Show whether FX is on, and on what terms."""
    return await queries.fetch_config_view(await snapshots.find(FxDesk, FX_DESK))


@routes("PUT /admin/fx", OPERATORS)
async def enable_fx(
    call: RequestContext, body: FxTerms, *, queries: FxQueries
) -> FxConfigView | ApprovalView:
    """Turn FX on, or replace its terms."""
    result = await call.execute(EnableFx(body))
    return respond_if_pending_approval(call, result) or await queries.fetch_config_view(
        result.state(FxDesk)
    )


@routes("DELETE /admin/fx", OPERATORS)
async def disable_fx(call: RequestContext, *, queries: FxQueries) -> FxConfigView:
    """Turn FX off, for quotes that are already issued too."""
    return await queries.fetch_config_view((await call.execute(DisableFx())).state(FxDesk))


@routes("GET /admin/fx/rates", OPERATORS)
async def get_rates(call: RequestContext, *, snapshots: SnapshotRepository) -> Rates:
    """Show the operator's table of rates."""
    if table := await snapshots.find(RateTable, RATE_TABLE):
        return table.rates
    raise NotFoundError("no rates have been set")


@routes("PUT /admin/fx/rates", OPERATORS)
async def set_rates(call: RequestContext, body: TableTerms) -> Rates | ApprovalView:
    """Replace the operator's table of rates."""
    result = await call.execute(SetRates(body))
    return respond_if_pending_approval(call, result) or result.state(RateTable).rates
