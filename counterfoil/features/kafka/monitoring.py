"""The lag of the relay."""

from typing import ClassVar

from counterfoil.features.kafka.infra import CURSOR, TASK
from counterfoil.workers.monitoring import MonitoringPolicy


class KafkaMonitoring(MonitoringPolicy):
    log_consumers: ClassVar = {"relay": (TASK, CURSOR)}
