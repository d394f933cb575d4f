"""A relay of the event log to Kafka."""

from counterfoil.feature import Feature
lazy from counterfoil.features.kafka.lifecycle import KafkaLifecycle
lazy from counterfoil.features.kafka.monitoring import KafkaMonitoring
lazy from counterfoil.features.kafka.settings import KafkaSettings
lazy from counterfoil.features.kafka.tasks import RELAY

feature = Feature(
    name="kafka",
    tasks=lambda: [RELAY],
    policies=lambda: [KafkaMonitoring, KafkaLifecycle],
    settings=lambda: [KafkaSettings],
)
