"""The chart of accounts and templates."""

from collections.abc import AsyncIterator, Mapping, Sequence
from typing import Any

from counterfoil.commands.accounting.chart import StoreChart
from counterfoil.commands.accounting.templates import StoreTemplate, TemplateSelector
from counterfoil.commands.write_path.unchanged import allow_unchanged
from counterfoil.domain import template
from counterfoil.domain.chart import Account
from counterfoil.domain.movement import Condition, Movement
from counterfoil.library.arguments import parse_arguments
from counterfoil.library.methods.base import BaseLedger
from counterfoil.library.results import Chart, Template, convert_view
from counterfoil.queries.configuration import fetch_chart_view, fetch_template_view
from counterfoil.views.configuration import make_chart_view, make_template_view


class ConfigurationMethods(BaseLedger):
    async def store_chart(
        self,
        *,
        accounts: Sequence[Mapping[str, Any] | Account],
        idempotency_key: str | None = None,
    ) -> Chart:
        """Replace the chart of accounts. If it equals the current one, no version is added."""
        command = parse_arguments(StoreChart, accounts=accounts)
        async with self._begin_call():
            result = await allow_unchanged(
                self._execute(command, idempotency_key, "store_chart", command)
            )
        return convert_view(make_chart_view(result.subject), Chart)

    async def get_chart(self) -> Chart:
        """Return the current chart of accounts. Until one is stored, its `version` is 0."""
        async with self._begin_call() as container:
            return convert_view(await fetch_chart_view(container.snapshots), Chart)

    async def store_template(
        self,
        name: str,
        *,
        movements: Sequence[Mapping[str, Any] | Movement],
        parameters: Mapping[str, str] | None = None,
        conditions: Sequence[Mapping[str, Any] | Condition] | None = None,
        idempotency_key: str | None = None,
    ) -> Template:
        """Store a new version of a template. If it equals the latest one, no version is added."""
        definition = parse_arguments(
            template.TemplateDefinition,
            movements=movements,
            parameters=parameters or {},
            conditions=conditions or (),
        )
        command = StoreTemplate(parse_arguments(TemplateSelector, name=name).name, definition)
        async with self._begin_call():
            result = await allow_unchanged(
                self._execute(command, idempotency_key, "store_template", command)
            )
        return convert_view(make_template_view(result.state(template.Template)), Template)

    async def get_template(self, name: str, *, version: int | None = None) -> Template:
        """Return `version` of a template, by default the latest, or raise `NotFoundError`."""
        selector = parse_arguments(TemplateSelector, name=name, version=version)
        async with self._begin_call() as container:
            view = await fetch_template_view(container.snapshots, selector.name, selector.version)
        return convert_view(view, Template)

    async def list_templates(self) -> AsyncIterator[Template]:
        """Iterate over the latest version of each template, newest template first."""
        async for state in self._iterate_aggregates(template.Template):
            yield convert_view(make_template_view(state), Template)
