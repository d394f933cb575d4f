"""The escrow report."""

from counterfoil.commands import fields
from counterfoil.domain.user import OPERATORS
from counterfoil.features.escrow.projections import ESCROW_DAYS, Interval
from counterfoil.features.escrow.reports import EscrowPeriod, EscrowReport
from counterfoil.http.call import RequestContext
from counterfoil.http.routes.reports import DailyQuery
from counterfoil.http.routing import Routes
from counterfoil.http.scopes import AUDIT
from counterfoil.http.streaming import Stream
from counterfoil.reports.formats import parse_period

routes = Routes("Reports")


class EscrowReportQuery(DailyQuery):
    by: Interval = "day"
    chain: fields.Chain | None = None


@routes("GET /reports/escrows", OPERATORS, keys=AUDIT)
async def get_escrow_report(
    call: RequestContext, query: EscrowReportQuery, *, report: EscrowReport
) -> Stream[list[EscrowPeriod]]:
    """Give escrows' GMV, fees and disputes for each day, week or month, by chain and currency."""
    await call.catch_up(query, ESCROW_DAYS)
    days = parse_period(query.start, query.end)
    chunks = report.stream_chunks(query.by, days, query.format, query.currency, query.chain)
    return Stream(chunks, "escrows", query.format)
