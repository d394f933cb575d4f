"""The chart of accounts and templates."""

from counterfoil.commands import fields
from counterfoil.commands.accounting.chart import StoreChart
from counterfoil.commands.accounting.templates import StoreTemplate, TemplateSelector, Version
from counterfoil.commands.validation import convert_input
from counterfoil.commands.write_path.unchanged import allow_unchanged
from counterfoil.commands.write_path.unit_of_work import Input
from counterfoil.domain.template import Template, TemplateDefinition
from counterfoil.domain.user import OPERATORS
from counterfoil.http.access import SERVICES
from counterfoil.http.call import RequestContext
from counterfoil.http.paging import Listing, Page
from counterfoil.http.routing import Routes
from counterfoil.http.scopes import READ_CONFIGURATION
from counterfoil.infra.store.snapshots import SnapshotRepository
from counterfoil.queries.configuration import fetch_chart_view, fetch_template_view
from counterfoil.views.configuration import (
    ChartView,
    TemplateView,
    make_chart_view,
    make_template_view,
)

routes = Routes("Chart and templates")


class TemplateQuery(Input):
    version: Version | None = None


@routes("PUT /ledger/chart", SERVICES)
async def store_chart(call: RequestContext, body: StoreChart) -> ChartView:
    """Replace the chart of accounts. If it equals the current one, no version is added."""
    return make_chart_view((await allow_unchanged(call.execute(body))).subject)


@routes("GET /ledger/chart", OPERATORS, keys=READ_CONFIGURATION)
async def get_chart(call: RequestContext, *, snapshots: SnapshotRepository) -> ChartView:
    """Show the current chart of accounts."""
    return await fetch_chart_view(snapshots)


@routes("PUT /ledger/templates/{name}", SERVICES)
async def store_template(call: RequestContext, name: str, body: TemplateDefinition) -> TemplateView:
    """Store a new version of a template. If it equals the latest one, no version is added."""
    command = StoreTemplate(convert_input({"name": name}, TemplateSelector).name, body)
    return make_template_view((await allow_unchanged(call.execute(command))).state(Template))


@routes("GET /ledger/templates", OPERATORS, keys=READ_CONFIGURATION)
async def list_templates(call: RequestContext, query: Listing) -> Page[TemplateView]:
    """List the latest version of each template."""
    states = await call.list_aggregates(query, Template)
    return query.page({position: make_template_view(state) for position, state in states.items()})


@routes("GET /ledger/templates/{name}", OPERATORS, keys=READ_CONFIGURATION)
async def get_template(
    call: RequestContext,
    name: fields.TemplateName,
    query: TemplateQuery,
    *,
    snapshots: SnapshotRepository,
) -> TemplateView:
    """Show the latest version of a template, or `version`."""
    return await fetch_template_view(snapshots, name, query.version)
