"""The start-up check of the Kafka producer's properties."""

from counterfoil.features.kafka.infra import Kafka
from counterfoil.features.kafka.settings import KafkaSettings
from counterfoil.infra.hosts.lifecycle import LifecyclePolicy
from counterfoil.infra.settings import Settings


class KafkaLifecycle(LifecyclePolicy):
    def check_startup(self, settings: Settings) -> None:
        """Validate the producer settings, if brokers are configured."""
        if settings.get_section(KafkaSettings).kafka_brokers:
            Kafka(settings).check()
