"""Kafka publisher. The client library is optional, and imported only if brokers are set."""

import logging
from collections.abc import Iterable
from importlib.util import find_spec
from typing import Any

import msgspec
from msgspec import Struct
lazy from confluent_kafka import KafkaError, KafkaException, Producer

from counterfoil.domain.errors import UnavailableError
from counterfoil.features.kafka.settings import KafkaSettings
from counterfoil.infra.settings import BadSetting, Settings

TASK = "relay to Kafka"
CURSOR = "kafka"
TIMEOUT_S = 20

_DEFAULTS = {
    "client.id": "counterfoil",
    "partitioner": "murmur2_random",  # A key then goes to the partition that Java clients expect.
}
_ORDERING_PROPERTIES = {
    "enable.idempotence": True,
    "enable.gapless.guarantee": True,
    "message.timeout.ms": 0,  # No timeout: a later message could overtake an expired one.
}
_RESERVED_PROPERTIES = {
    *_ORDERING_PROPERTIES,
    "delivery.timeout.ms",
    "bootstrap.servers",
    "metadata.broker.list",
}

log = logging.getLogger(__name__)


class Message(Struct, frozen=True, gc=False):
    topic: str
    key: str
    value: bytes
    position: int


class Kafka:
    def __init__(self, settings: Settings) -> None:
        self._settings = settings.get_section(KafkaSettings)
        self._producer: Producer | None = None
        self._first_error: KafkaError | None = None

    def check(self) -> None:
        """Raise `BadSetting` if the producer settings are invalid. Open no connection."""
        self._create_producer({"log_level": 0})

    def publish(self, messages: Iterable[Message]) -> None:
        """Block until all `messages` are acknowledged. After an error, some may be delivered."""
        producer = self._producer or self._create_producer(
            {"bootstrap.servers": self._settings.kafka_brokers}
        )
        self._producer = self._first_error = None  # A producer that fails is not reused.
        delivery_errors: list[KafkaError] = []

        def record_delivery(error: KafkaError | None, _: object) -> None:
            if error:
                delivery_errors.append(error)

        try:
            for message in messages:
                headers: Any = {"position": str(message.position)}
                producer.produce(
                    message.topic,
                    message.value,
                    message.key,
                    headers=headers,
                    on_delivery=record_delivery,
                )
            if producer.flush(TIMEOUT_S) or delivery_errors:
                cause = delivery_errors[0] if delivery_errors else self._first_error
                error_message = cause.str() if cause else f"no response in {TIMEOUT_S} s"
                raise UnavailableError(f"Kafka did not acknowledge the records: {error_message}")
        except Exception:
            producer.purge(blocking=False)
            raise
        self._producer = producer

    def _create_producer(self, overrides: dict[str, Any]) -> Producer:
        if not find_spec("confluent_kafka"):
            raise BadSetting(
                "COUNTERFOIL_KAFKA_BROKERS is set, but Counterfoil was installed without its"
                " extra `kafka`"
            )
        callbacks = {"logger": log, "error_cb": self._record_error}
        try:
            return Producer(
                _DEFAULTS | self._parse_properties() | _ORDERING_PROPERTIES | callbacks | overrides
            )
        except (KafkaException, TypeError, ValueError) as error:
            raise BadSetting(f"COUNTERFOIL_KAFKA_PROPERTIES is not valid: {error}") from None

    def _parse_properties(self) -> dict[str, Any]:
        text = self._settings.kafka_properties or "{}"
        properties = msgspec.json.decode(text, type=dict[str, str | int | bool])
        if reserved_names := properties.keys() & _RESERVED_PROPERTIES:
            raise ValueError(f"{min(reserved_names)} is set by the relay itself")
        return properties

    def _record_error(self, error: KafkaError) -> None:
        self._first_error = self._first_error or error  # The first error is the root cause.
