"""Reading the chart of accounts and templates."""

from counterfoil.domain.chart import CHART_ID, Chart
from counterfoil.domain.errors import NotFoundError
from counterfoil.domain.model import make_not_found_error
from counterfoil.domain.template import (
    Template,
    TemplateVersion,
    derive_template_id,
    format_version_key,
)
from counterfoil.infra.store.snapshots import SnapshotRepository
from counterfoil.views.configuration import (
    ChartView,
    TemplateView,
    make_chart_view,
    make_template_view,
    make_version_view,
)


async def fetch_chart_view(snapshots: SnapshotRepository) -> ChartView:
    return make_chart_view(await snapshots.find(Chart, CHART_ID))


async def fetch_template_view(
    snapshots: SnapshotRepository, name: str, version: int | None
) -> TemplateView:
    """Return `version` of the template, by default the latest, or raise `NotFoundError`."""
    if (template := await snapshots.find(Template, derive_template_id(name))) is None:
        raise make_not_found_error(Template, name)
    if version is None:
        return make_template_view(template)
    key = format_version_key(name, version)
    if not isinstance(state := (await snapshots.fetch({key})).get(key), TemplateVersion):
        raise NotFoundError(
            f"template {name} has no version {version}: the latest is {template.version}",
            field="version",
            details={"latestVersion": template.version},
        )
    return make_version_view(name, version, state)
