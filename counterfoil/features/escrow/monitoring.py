"""The administrators' queue of disputes."""

from typing import ClassVar

from counterfoil.features.escrow.domain.escrow import Escrow
from counterfoil.features.escrow.domain.rules import Stage
from counterfoil.workers.monitoring import MonitoringPolicy


class EscrowMonitoring(MonitoringPolicy):
    queues: ClassVar = {"disputes": (Escrow, Stage.DISPUTED)}
