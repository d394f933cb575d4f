"""The relay's settings."""

from counterfoil.infra.settings import FeatureSettings


class KafkaSettings(FeatureSettings, frozen=True):
    kafka_brokers: str | None = None
    kafka_properties: str | None = None
