"""The chart of accounts and templates."""

from counterfoil.domain.chart import Account, Chart
from counterfoil.domain.model import State, Time
from counterfoil.domain.movement import Condition, Movement
from counterfoil.domain.template import Template, TemplateVersion
from counterfoil.views.base import View


class ChartView(View):
    """Until a chart is stored, `version` is 0."""

    version: int
    accounts: list[Account]
    stored_at: Time | None


class TemplateView(View):
    name: str
    version: int
    parameters: dict[str, str]
    movements: list[Movement]
    conditions: list[Condition]
    stored_at: Time


def make_chart_view(chart: State | None) -> ChartView:
    if isinstance(chart, Chart):
        return ChartView(chart.version, chart.accounts, chart.stored_at)
    return ChartView(0, [], None)


def make_template_view(template: Template) -> TemplateView:
    return make_version_view(template.name, template.version, template)


def make_version_view(name: str, version: int, state: Template | TemplateVersion) -> TemplateView:
    definition = state.definition
    return TemplateView(
        name,
        version,
        dict(definition.parameters),
        definition.movements,
        definition.conditions,
        state.stored_at,
    )
