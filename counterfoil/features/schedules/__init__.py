"""One-off and recurring transactions."""

from counterfoil.extension import Feature
from counterfoil.features.schedules.domain import (
    EVENTS,
    Occurrence,
    OccurrenceStatus,
    Schedule,
    ScheduleStatus,
)
lazy from counterfoil.features.schedules.commands import (
    CancelSchedule,
    CreateSchedule,
    PauseSchedule,
    ResumeSchedule,
)
lazy from counterfoil.features.schedules.http import routes
lazy from counterfoil.features.schedules.tasks import RUN_SCHEDULES

__all__ = [
    "CancelSchedule",
    "CreateSchedule",
    "Occurrence",
    "OccurrenceStatus",
    "PauseSchedule",
    "ResumeSchedule",
    "Schedule",
    "ScheduleStatus",
    "feature",
]

feature = Feature(
    name="schedules",
    aggregates=[Occurrence, Schedule],
    events=EVENTS,
    routes=lambda: routes,
    tasks=lambda: [RUN_SCHEDULES],
)
