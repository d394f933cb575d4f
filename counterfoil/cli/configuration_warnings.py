"""Finds the wallet names in templates that the chart of accounts cannot open.

They are not errors, because a wallet that is already open needs no pattern.
"""

from collections.abc import Sequence

from counterfoil.commands.accounting.chart import StoreChart
from counterfoil.commands.accounting.templates import StoreTemplate
from counterfoil.commands.fields import is_uuid
from counterfoil.domain.chart import CHART_ID, Chart
from counterfoil.domain.movement import PLACEHOLDER, iterate_values
from counterfoil.domain.wallet import format_wallet_alias
from counterfoil.infra.store.snapshots import SnapshotRepository


async def list_warnings(
    chart: StoreChart | None, templates: Sequence[StoreTemplate], snapshots: SnapshotRepository
) -> list[str]:
    """Return a warning for each unknown wallet name. Without `chart`, use the stored chart."""
    effective_chart = chart or await snapshots.find(Chart, CHART_ID)
    if effective_chart is None or not effective_chart.accounts:
        return []
    patterns = [account.pattern.split(":") for account in effective_chart.accounts]
    paths_by_name: dict[str, str] = {}
    for template in templates:
        definition = template.definition
        for path, field_name, value in iterate_values(definition.movements, definition.conditions):
            if field_name == "wallet" and not is_uuid(value):
                paths_by_name.setdefault(value, f"templates.{template.name}.{path}")
    states = await snapshots.fetch(set(map(format_wallet_alias, paths_by_name)))
    return [
        f"{path}: no pattern in the chart of accounts matches {name}, so it cannot be opened"
        for name, path in paths_by_name.items()
        if format_wallet_alias(name) not in states and not _can_match(name.split(":"), patterns)
    ]


def _can_match(segments: list[str], patterns: list[list[str]]) -> bool:
    """Return whether `segments` match one of `patterns`. A placeholder matches any segment."""
    literals = [
        (index, text) for index, text in enumerate(segments) if not PLACEHOLDER.search(text)
    ]
    return any(
        all(pattern[index] == text or pattern[index].startswith("{") for index, text in literals)
        for pattern in patterns
        if len(pattern) == len(segments)
    )
