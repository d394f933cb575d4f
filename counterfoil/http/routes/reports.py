"""Reports, as JSON or as files."""

from msgspec import field

from counterfoil.commands import fields
from counterfoil.domain.model import Id
from counterfoil.domain.trial_balance import TrialBalance
from counterfoil.domain.user import OPERATORS
from counterfoil.http.access import SERVICES, USERS
from counterfoil.http.call import RequestContext
from counterfoil.http.paging import Read
from counterfoil.http.routes.accounts import AsOf
from counterfoil.http.routing import Routes
from counterfoil.http.scopes import AUDIT, READ_IN_PREFIX
from counterfoil.http.streaming import Stream
from counterfoil.http.visibility import fetch_visible_wallet
from counterfoil.projections.balances import BALANCES, Balances
from counterfoil.projections.history import HISTORY
from counterfoil.projections.reporting import REPORTING
from counterfoil.reports.beancount import BeancountExport
from counterfoil.reports.daily import DailyReport, Day
from counterfoil.reports.formats import Format, parse_as_of, parse_period
from counterfoil.reports.statement import Statement, StatementReport
from counterfoil.reports.trial_balance import TrialBalanceReport

routes = Routes("Reports")


class TrialBalanceQuery(AsOf):
    format: Format = "json"


class PeriodQuery(Read):
    start: str | None = field(name="from", default=None)
    end: str | None = field(name="to", default=None)
    format: Format = "json"


class DailyQuery(PeriodQuery):
    currency: fields.Currency | None = None

    def __post_init__(self) -> None:
        if self.currency is not None:
            self.currency = fields.currency(self.currency)


@routes("GET /reports/trial-balance", OPERATORS, keys=AUDIT)
async def get_trial_balance(
    call: RequestContext, query: TrialBalanceQuery, *, report: TrialBalanceReport
) -> Stream[TrialBalance]:
    """Give every wallet's balance, with sums by name prefix and by currency."""
    await call.catch_up(query, BALANCES, HISTORY)
    chunks = report.stream_chunks(parse_as_of(query.as_of), query.format)
    return Stream(chunks, "trial-balance", query.format)


@routes("GET /accounts/wallets/{wallet_id}/statement", USERS | SERVICES, keys=READ_IN_PREFIX)
async def get_statement(
    call: RequestContext,
    wallet_id: Id,
    query: PeriodQuery,
    *,
    report: StatementReport,
    balances: Balances,
) -> Stream[Statement]:
    """Give a wallet's movements by effective time, with opening, running and closing balances."""
    await call.catch_up(query, BALANCES, HISTORY)
    wallet = await fetch_visible_wallet(call, wallet_id, balances)
    chunks = report.stream_chunks(wallet, *parse_period(query.start, query.end), query.format)
    return Stream(chunks, f"statement-{wallet.id}", query.format)


@routes("GET /reports/daily", OPERATORS, keys=AUDIT)
async def get_daily_report(
    call: RequestContext, query: DailyQuery, *, report: DailyReport
) -> Stream[list[Day]]:
    """Give each day's volume, refunds and fees, in each currency."""
    await call.catch_up(query, REPORTING)
    first, last = parse_period(query.start, query.end)
    chunks = report.stream_chunks(first, last, query.currency, query.format)
    return Stream(chunks, "daily", query.format)


@routes("GET /reports/beancount", OPERATORS, keys=AUDIT)
async def export_beancount(
    call: RequestContext, query: AsOf, *, report: BeancountExport
) -> Stream[None]:
    """Give the books as a Beancount file."""
    await call.catch_up(query, BALANCES, HISTORY)
    return Stream(report.stream_chunks(parse_as_of(query.as_of)), "ledger", "beancount")
