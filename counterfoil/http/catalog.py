"""The core's routes, and the list of all routes that a process serves and describes."""

from functools import cache

import msgspec

from counterfoil.feature_set import FeatureSet
from counterfoil.http import openapi
from counterfoil.http.access import ANYONE
from counterfoil.http.call import RequestContext
from counterfoil.http.routes import (
    accounts,
    admin,
    approvals,
    assets,
    audit,
    batches,
    configuration,
    controls,
    dashboard,
    events,
    health,
    holds,
    keys,
    ledger,
    levels,
    periods,
    records,
    refunds,
    reports,
    search,
    status,
    trail,
    transactions,
    users,
    wallets,
    work,
)
from counterfoil.http.routing import Document, Route, Routes
from counterfoil.infra.settings import BadSetting

routes = Routes("Service")


@routes("GET /openapi.json", ANYONE)
async def describe_api(call: RequestContext, *, features: FeatureSet) -> Document:
    """This document."""
    return build_openapi_document(features)


@cache
def build_openapi_document(features: FeatureSet) -> Document:
    return Document(
        msgspec.json.encode(openapi.build_document(list_routes(features))), "application/json"
    )


def list_routes(features: FeatureSet) -> list[Route]:
    """Return the core's routes, and those of `features`. Raise `BadSetting` on a duplicate."""
    core_routes = (
        *CORE_ROUTES,
        *dashboard.make_dashboard_routes(features.catalog),
        *status.make_status_routes(features.catalog),
    )
    routes_by_name = {f"{route.method} {route.path}": route for route in core_routes}
    for route in features.collect(lambda feature: feature.routes):
        if routes_by_name.setdefault(name := f"{route.method} {route.path}", route) is not route:
            raise BadSetting(f"COUNTERFOIL_FEATURES: the route {name} is declared twice")
    return list(routes_by_name.values())


CORE_ROUTES = (
    *accounts.routes,
    *transactions.routes,
    *wallets.routes,
    *ledger.routes,
    *batches.routes,
    *holds.routes,
    *configuration.routes,
    *events.routes,
    *periods.routes,
    *reports.routes,
    *levels.routes,
    *assets.routes,
    *keys.routes,
    *admin.routes,
    *users.routes,
    *controls.routes,
    *trail.routes,
    *records.routes,
    *search.routes,
    *work.routes,
    *refunds.routes,
    *approvals.routes,
    *audit.routes,
    *health.routes,
    *routes,
)
