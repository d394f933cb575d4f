"""Prometheus gauges that are read from the database on each scrape."""

from collections.abc import Collection, Mapping
from datetime import datetime

from msgspec.structs import astuple
from prometheus_client.core import GaugeMetricFamily

from counterfoil.container import AsyncContainer
from counterfoil.injection import Policies
from counterfoil.workers import runner
from counterfoil.workers.catalog import list_tasks
from counterfoil.workers.monitoring import Gauge, MonitoringPolicy

_TRACKED = "SELECT application_name, notification_id FROM counterfoil_tracking"
_FAILING = "SELECT task, count(*) FROM counterfoil_failures GROUP BY task"
# There is a key for every write, which is too many to count.
_ESTIMATE_KEY_COUNT = """
SELECT greatest(reltuples::int8, pg_stat_get_live_tuples(oid))
FROM pg_class WHERE oid = 'counterfoil_idempotency'::regclass
"""


def build_gauge(
    name: str, description: str, value: float | Mapping[str, float], label: str = ""
) -> GaugeMetricFamily:
    """Return the metric family `counterfoil_<name>`. A mapping is keyed by values of `label`."""
    if not isinstance(value, Mapping):
        return GaugeMetricFamily(f"counterfoil_{name}", description, value)
    family = GaugeMetricFamily(f"counterfoil_{name}", description, labels=[label])
    for label_value, sample in value.items():
        family.add_metric([label_value], sample)
    return family


async def collect_database_gauges(container: AsyncContainer) -> list[GaugeMetricFamily]:
    now = datetime.fromisoformat(await container.log.fetch_time())
    ((key_count,),) = await container.database.fetch_rows(_ESTIMATE_KEY_COUNT)
    has_clock_fault = await container.clock.describe_fault() is not None
    running_names = await runner.fetch_running_task_names(container, list_tasks(container.features))
    failing: dict[str, int] = dict(await container.database.fetch_rows(_FAILING))
    tasks = [
        task.name
        for task in list_tasks(container.features)
        if task.is_enabled(container.settings) or task.name in running_names
    ]
    running, failures = (
        {n: n in running_names for n in tasks},
        {n: failing.get(n, 0) for n in tasks},
    )
    is_paused = await container.effects.is_paused()
    gauges = [
        Gauge("idempotency_keys", "Keys stored, as Postgres estimates them.", key_count),
        Gauge("effects_paused", "1 after a restore, until resumed.", is_paused),
        Gauge(
            "clock_fault", "1 if the clock has jumped, or the log is ahead of it.", has_clock_fault
        ),
        Gauge("task_running", "1 while some process runs the task.", running, "task"),
        Gauge("task_failing", "Pieces of work that wait to be tried again.", failures, "task"),
        *await _collect_lag_gauges(container, now, tasks),
    ]
    for policy in container.get(Policies[MonitoringPolicy]):
        gauges += await policy.collect_gauges(now)
    return [build_gauge(*astuple(gauge)) for gauge in gauges]


async def _collect_lag_gauges(
    container: AsyncContainer, now: datetime, task_names: Collection[str]
) -> list[Gauge]:
    """Return the lag gauges of the projections, the sealer and the consumers in `task_names`."""
    tracked: dict[str, int] = dict(await container.database.fetch_rows(_TRACKED))
    positions = {
        f"projector {projection.name}": tracked.get(projection.schema, 0)
        for projection in container.features.projections
    }
    positions["sealer"] = await container.proofs.fetch_sealed_size()
    for policy in container.get(Policies[MonitoringPolicy]):
        for name, (task_name, cursor_name) in policy.log_consumers.items():
            if task_name in task_names:
                positions[name] = await container.cursors.get(cursor_name)
    head = await container.log.fetch_head_position()  # Read last, so that no position exceeds it.
    lag_s_by_position = {
        recorded_event.position - 1: max(
            (now - datetime.fromisoformat(recorded_event.at)).total_seconds(), 0
        )
        for recorded_event in await container.log.fetch_events(
            [position + 1 for position in set(positions.values())]
        )
    }
    lag_records = {name: head - position for name, position in positions.items()}
    lag_seconds = {name: lag_s_by_position.get(position, 0) for name, position in positions.items()}
    return [
        Gauge("log_records", "Records in the log.", head),
        Gauge("lag_records", "Records that it has yet to read.", lag_records, "follower"),
        Gauge("lag_seconds", "How long its next record has waited.", lag_seconds, "follower"),
    ]
