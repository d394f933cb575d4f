"""Records the crossings that the projection detected."""

from collections.abc import Collection

from counterfoil.extension import OPERATOR_ACTOR, CommandBus, Id, SnapshotRepository, Task
from counterfoil.features.monitors.commands import RecordCrossings
from counterfoil.features.monitors.domain import Monitor
from counterfoil.features.monitors.projections import PendingCrossings

MAX_CROSSINGS = 500
"""The most in one command."""


async def _find_monitor_ids(
    excluded_ids: Collection[Id], limit: int, *, pending: PendingCrossings
) -> list[Id]:
    return await pending.list_monitor_ids(excluded_ids, limit)


async def _record_crossings(
    monitor_id: Id, *, pending: PendingCrossings, snapshots: SnapshotRepository, bus: CommandBus
) -> None:
    """Skip the crossings that the snapshot counts: a lagging projection still lists them."""
    monitor = await snapshots.find(Monitor, monitor_id)
    assert monitor
    if crossings := await pending.list_crossings(monitor_id, monitor.crossing_count, MAX_CROSSINGS):
        await bus.execute(OPERATOR_ACTOR, RecordCrossings(monitor_id, crossings))


RECORD_CROSSINGS = Task(
    "record monitor crossings", _find_monitor_ids, _record_crossings, max_concurrency=100
)
