"""Thresholds on wallets, which emit an event each time they are crossed."""

from counterfoil.extension import Feature
from counterfoil.features.monitors.domain import (
    Monitor,
    MonitorCreated,
    MonitorCrossed,
    MonitorDeleted,
)
lazy from counterfoil.features.monitors.commands import CreateMonitor, DeleteMonitor
lazy from counterfoil.features.monitors.http import routes
lazy from counterfoil.features.monitors.projections import CROSSINGS
lazy from counterfoil.features.monitors.tasks import RECORD_CROSSINGS

__all__ = ["CreateMonitor", "DeleteMonitor", "Monitor", "feature"]

feature = Feature(
    name="monitors",
    aggregates=[Monitor],
    events=[MonitorCreated, MonitorCrossed, MonitorDeleted],
    projections=lambda: [CROSSINGS],
    routes=lambda: routes,
    tasks=lambda: [RECORD_CROSSINGS],
)
