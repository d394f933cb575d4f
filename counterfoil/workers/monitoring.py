"""The policy through which a feature reports its queues, its metrics and its health."""

from collections.abc import Mapping
from datetime import datetime
from typing import ClassVar

from msgspec import Struct

from counterfoil.domain.model import Aggregate


class Gauge(Struct, frozen=True):
    """A Prometheus gauge. Its exported name has the prefix `counterfoil_`."""

    name: str
    description: str
    value: float | Mapping[str, float]
    """One value, or one for each value of `label`."""
    label: str = ""


class StatusSection(Struct, frozen=True):
    """A table in the output of `counterfoil status`."""

    json_key: str
    json_value: object
    is_healthy: bool
    headers: list[str]
    rows: list[list[str | int | None]]
    messages: list[str]
    """Printed below the table."""


class MonitoringPolicy:
    queues: ClassVar[Mapping[str, tuple[type[Aggregate], str]]] = {}
    """By field name in `GET /admin/status`, the type and the tag of the aggregates to count."""
    log_consumers: ClassVar[Mapping[str, tuple[str, str]]] = {}
    """By name, the task name and the cursor name of each log consumer whose lag is reported."""

    async def collect_gauges(self, now: datetime) -> list[Gauge]:
        """Return the gauges for one scrape. `now` is the database's time."""
        return []

    async def fetch_status_sections(self) -> list[StatusSection]:
        return []
