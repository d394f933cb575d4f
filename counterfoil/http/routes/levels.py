"""The trial balance, one level of the wallet name hierarchy at a time."""

from typing import Annotated

from msgspec import Meta

from counterfoil.commands import fields
from counterfoil.domain.user import OPERATORS
from counterfoil.http.call import RequestContext
from counterfoil.http.routes.accounts import AsOf
from counterfoil.http.routing import Routes
from counterfoil.http.scopes import AUDIT
from counterfoil.projections.balances import BALANCES
from counterfoil.projections.history import HISTORY
from counterfoil.queries.levels import Level, LevelQueries

routes = Routes("Reports")


class LevelQuery(AsOf):
    prefix: fields.Name | None = None
    currency: fields.Currency | None = None
    offset: Annotated[int, Meta(ge=0, le=10**9)] = 0

    def __post_init__(self) -> None:
        if self.currency is not None:
            self.currency = fields.currency(self.currency)


@routes("GET /reports/trial-balance/level", OPERATORS, keys=AUDIT)
async def get_level(call: RequestContext, query: LevelQuery, *, levels: LevelQueries) -> Level:
    """Give the wallets and the groups directly under a name prefix, 100 at a time, with totals.

    A group's name ends in a colon. `net` is credit less debit.
    """
    await call.catch_up(query, BALANCES, HISTORY)
    return await levels.fetch_level(query.prefix, query.currency, query.as_of, query.offset)
