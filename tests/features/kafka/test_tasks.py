"""The relay's settings, topics and failure handling, without a broker."""

import json
from functools import partial

import pytest

from counterfoil.domain.errors import UnavailableError
from counterfoil.features.kafka import infra as kafka
from counterfoil.features.kafka.settings import KafkaSettings
from counterfoil.features.kafka.tasks import RELAY
from counterfoil.infra.settings import BadSetting, Settings
from tests.support.catalogs import EVENTS, HAS_ESCROW
from tests.support.harness import (
    find_free_port,
)


def make_kafka(**values):
    return kafka.Kafka(Settings(sections=(KafkaSettings(**values),)))


def test_only_the_documented_events_have_an_external_topic():
    assert {event.topic: event.external_topic for event in EVENTS if event.external_topic} == {
        **({"escrow.decided": "escrow.transitioned"} if HAS_ESCROW else {}),
        "kyc.decided": "kyc.completed",
        "transfer.posted": "wallet.transfer.completed",
        "withdrawal.requested": "wallet.transfer.requested",
    }


def test_relay_keeps_cursor_while_paused_or_kafka_is_unavailable(direct, monkeypatch):
    monkeypatch.setattr(kafka, "TIMEOUT_S", 0.5)
    engine = direct.engine
    producer = make_kafka(kafka_brokers=f"127.0.0.1:{find_free_port()}")
    find_cursor = engine.inject(RELAY.find)
    relay_records = partial(engine.inject(RELAY.do), kafka=producer)
    direct.sql("INSERT INTO counterfoil_effects_pause (position) VALUES (1)")
    assert not direct.run(find_cursor((), 1))
    direct.run(relay_records("kafka"))

    direct.run(engine.effects.resume())
    (subject,) = direct.run(find_cursor((), 1))
    with pytest.raises(UnavailableError, match="Kafka did not acknowledge the records"):
        direct.run(relay_records(subject))
    assert direct.run(engine.cursors.get(subject)) == 0
    assert [direct.run(engine.cursors.advance("other", position)) for position in (5, 3, 7)] == [
        5,
        5,
        7,
    ]


@pytest.mark.parametrize(
    "properties", ["a=b", "[]", '{"no.such": 1}', '{"enable.idempotence": false}', '{"acks": 0}']
)
def test_invalid_or_lossy_kafka_properties_are_rejected(properties):
    with pytest.raises(BadSetting, match="COUNTERFOIL_KAFKA_PROPERTIES"):
        make_kafka(kafka_properties=properties).check()


def test_kafka_properties_accept_sasl_and_tls():
    login = {"sasl.mechanism": "PLAIN", "sasl.username": "u", "sasl.password": "p"}
    properties = json.dumps({"security.protocol": "SASL_SSL", **login})
    assert make_kafka(kafka_properties=properties).check() is None
