"""Businesses, for their owners and for administrators."""

from typing import Literal

from counterfoil.commands import fields
from counterfoil.commands.screening import Screening
from counterfoil.domain.model import Id
from counterfoil.domain.user import OPERATORS
from counterfoil.features.attestations.commands.businesses import (
    ChangeBusiness,
    CreateBusiness,
    SetSuspension,
)
from counterfoil.features.attestations.domain.business import (
    Business,
    Status,
    format_business_alias,
    require_business,
)
from counterfoil.features.attestations.domain.calendar import get_period_bounds
from counterfoil.features.attestations.http.tenancy import BUSINESS_GUARD, get_request_business
from counterfoil.features.attestations.views.businesses import (
    BusinessView,
    ReportingPeriodView,
    make_business_view,
)
from counterfoil.http.access import USERS
from counterfoil.http.approvals import Reasoned
from counterfoil.http.call import RequestContext
from counterfoil.http.paging import Listing, Page
from counterfoil.http.routing import Routes
from counterfoil.infra.store.snapshots import SnapshotRepository

routes = Routes("Businesses")
tenant_routes = Routes("Businesses", guard=BUSINESS_GUARD)


class BusinessesQuery(Listing):
    owner_id: fields.Uuid | None = None
    status: Status | None = None


class BusinessStatusChange(Reasoned):
    status: Literal["ACTIVE", "SUSPENDED"]


@routes("POST /businesses", USERS, status=201)
async def create_business(
    call: RequestContext, body: CreateBusiness, *, screening: Screening
) -> BusinessView:
    """Create the caller's business. A user has one at most."""
    result = await screening.execute_screened(call.execute, body, body.name)
    return make_business_view(result.state(Business))


@routes("GET /businesses/me", USERS)
async def get_own_business(call: RequestContext, *, snapshots: SnapshotRepository) -> BusinessView:
    """Show the caller's business, even while it is suspended."""
    business = await snapshots.find(Business, format_business_alias(call.user.id))
    return make_business_view(require_business(business))


@routes("PATCH /businesses/me", USERS)
async def change_own_business(
    call: RequestContext, body: ChangeBusiness, *, screening: Screening
) -> BusinessView:
    """Change the name or the calendar of the caller's business."""
    result = await screening.execute_screened(call.execute, body, body.name)
    return make_business_view(result.state(Business))


@tenant_routes("GET /businesses/periods/{period}", USERS)
async def get_reporting_period(call: RequestContext, period: str) -> ReportingPeriodView:
    """Show when a period, such as `2026-11` or `2026-W47`, starts and ends for a business."""
    timezone = (await get_request_business(call)).timezone
    return ReportingPeriodView(period, timezone, *get_period_bounds(period, timezone))


@routes("GET /admin/businesses", OPERATORS)
async def list_businesses(call: RequestContext, query: BusinessesQuery) -> Page[BusinessView]:
    """List businesses."""
    businesses = await call.list_aggregates(
        query, Business, (query.owner_id or "").lower(), query.status
    )
    views = {position: make_business_view(business) for position, business in businesses.items()}
    return query.page(views)


@routes("GET /admin/businesses/{business_id}", OPERATORS)
async def get_business(call: RequestContext, business_id: Id) -> BusinessView:
    """Show a business."""
    return make_business_view(await call.get_aggregate(Business, business_id))


@routes("PATCH /admin/businesses/{business_id}/status", OPERATORS)
async def set_business_status(
    call: RequestContext, business_id: Id, body: BusinessStatusChange
) -> BusinessView:
    """Suspend a business or reactivate it. Its owner's wallets are not affected."""
    command = SetSuspension(business_id, body.status == "SUSPENDED", body.reason)
    return make_business_view((await call.execute(command)).state(Business))
