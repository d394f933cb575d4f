"""A user's dashboard data, in one response."""

import asyncio

from msgspec import defstruct
from msgspec.structs import astuple, fields

from counterfoil.domain.catalog import Catalog
from counterfoil.http.access import USERS
from counterfoil.http.call import RequestContext
from counterfoil.http.paging import Read
from counterfoil.http.routing import Routes
from counterfoil.injection import Policies
from counterfoil.projections.activity import ACTIVITY
from counterfoil.projections.balances import BALANCES
from counterfoil.projections.directory import DIRECTORY
from counterfoil.queries.dashboard import DashboardSection, WalletsSection
from counterfoil.views.base import View


def make_dashboard_routes(catalog: Catalog) -> Routes:
    """Return the route, whose response type has the fields of each section in `catalog`."""
    routes = Routes("Accounts")
    section_types: list[type[DashboardSection]] = [
        WalletsSection,
        *catalog.list_subclasses(DashboardSection),
    ]
    view_fields = [
        (field.name, field.type) for section in section_types for field in fields(section.view_type)
    ]
    view_type = defstruct("DashboardView", view_fields, bases=(View,))

    @routes("GET /dashboard", USERS)
    async def get_dashboard(
        call: RequestContext,
        query: Read,
        *,
        wallets: WalletsSection,
        sections: Policies[DashboardSection],
    ) -> view_type:  # type: ignore[valid-type]
        """Show the caller's newest 100 wallets, and each loaded feature's section."""
        await call.catch_up(query, BALANCES, DIRECTORY, ACTIVITY)
        views = await asyncio.gather(
            *(section.fetch_view(call.user) for section in (wallets, *sections))
        )
        return view_type(*(value for view in views for value in astuple(view)))

    return routes
