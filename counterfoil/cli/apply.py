"""`counterfoil apply`."""

from collections.abc import Iterator, Mapping, Sequence
from typing import BinaryIO

import click
import msgspec

from counterfoil.cli import environment
from counterfoil.cli.configuration_file import parse_configuration
from counterfoil.cli.configuration_warnings import list_warnings
from counterfoil.commands.accounting.chart import StoreChart
from counterfoil.commands.accounting.configuration import ApplyConfiguration
from counterfoil.commands.accounting.templates import StoreTemplate
from counterfoil.commands.write_path.unchanged import allow_unchanged
from counterfoil.container import AsyncContainer
from counterfoil.domain.chart import CHART_ID, Chart, ChartStored
from counterfoil.domain.errors import DomainError
from counterfoil.domain.model import Aggregate, Event, Id, RecordedEvent, State
from counterfoil.domain.template import Template, TemplateStored, derive_template_id
from counterfoil.domain.user import OPERATOR_ACTOR


@click.command()
@click.argument("file", type=click.File("rb"))
@click.option("--dry-run", is_flag=True, help="Validate it and show the difference only.")
def apply(file: BinaryIO, dry_run: bool) -> None:
    """Store the chart of accounts and the templates of a TOML FILE: all of them, or none.

    Without `accounts`, the chart is not changed. Templates that FILE omits are kept.
    """

    async def apply_and_check(container: AsyncContainer) -> tuple[list[str], list[str]]:
        lines = await apply_configuration(chart, templates, container, dry_run=dry_run)
        return lines, await list_warnings(chart, templates, container.snapshots)

    try:
        chart, templates = parse_configuration(file)
        lines, warnings = environment.run_on_ledger(apply_and_check)
    except DomainError as error:
        suffix = f" (at {error.field})" if error.field and error.field not in str(error) else ""
        raise click.ClickException(f"{error}{suffix}") from None
    summary = "Dry run: nothing was stored." if dry_run else "Applied."
    click.echo("\n".join([*lines, summary if lines else "No changes."]))
    for warning in warnings:
        click.echo(f"Warning: {warning}", err=True)


async def apply_configuration(
    chart: StoreChart | None,
    templates: list[StoreTemplate],
    container: AsyncContainer,
    *,
    dry_run: bool,
) -> list[str]:
    """Store what differs from the current versions, and return the lines of that difference."""
    streams = {CHART_ID, *(derive_template_id(template.name) for template in templates)}
    states = await container.snapshots.fetch(streams)
    versions = {key: state.version for key, state in states.items() if isinstance(state, Aggregate)}
    execute = container.bus.execute_dry_run if dry_run else container.bus.execute
    result = await allow_unchanged(
        execute(OPERATOR_ACTOR, ApplyConfiguration(chart, templates, versions))
    )
    return list(_format_changes(states, result.recorded_events))


def _format_changes(
    previous_states: Mapping[Id, State], recorded_events: Sequence[RecordedEvent[Event]]
) -> Iterator[str]:
    """Yield a heading and a line diff for each chart or template in `recorded_events`."""
    for recorded in recorded_events:
        if isinstance(event := recorded.event, ChartStored | TemplateStored):
            title = "Chart" if isinstance(event, ChartStored) else f"Template {event.name}"
            yield f"{title}, version {recorded.version}"
            before = previous_states.get(recorded.stream)
            old_lines = dict.fromkeys(_format_state(before))
            new_lines = dict.fromkeys(_format_state(recorded.evolve_state(before)))
            yield from (f"- {line}" for line in old_lines if line not in new_lines)
            yield from (f"+ {line}" for line in new_lines if line not in old_lines)
            if old_lines == new_lines:
                yield "  Only the order differs."


def _format_state(state: State | None) -> Iterator[str]:
    """Yield a line for each account of a chart, or for each part of a template."""
    if isinstance(state, Chart):
        yield from map(_format_value, state.accounts)
    elif isinstance(state, Template):
        definition = state.definition
        for name, parameter_type in definition.parameters.items():
            yield f"parameters.{name}: {parameter_type}"
        for index, movement in enumerate(definition.movements):
            yield f"movements[{index}]: {movement.amount} {movement.currency}"
            yield from _format_items(f"movements[{index}].from", movement.sources)
            yield from _format_items(f"movements[{index}].to", movement.targets)
        yield from _format_items("conditions", definition.conditions)


def _format_items(path: str, items: Sequence[object]) -> Iterator[str]:
    return (f"{path}[{index}]: {_format_value(item)}" for index, item in enumerate(items))


def _format_value(value: object) -> str:
    return msgspec.json.format(msgspec.json.encode(value), indent=0).decode()
