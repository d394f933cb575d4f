"""The timers of escrows and milestones."""

from counterfoil.features.escrow.commands.transitions import FireTimer
from counterfoil.features.escrow.domain.escrow import Escrow
from counterfoil.workers.task import build_timer_task

FIRE_TIMERS = build_timer_task("escrow timers", Escrow, FireTimer)
