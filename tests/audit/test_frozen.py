"""Stored records must stay readable. `frozen.jsonl` is append-only."""

import json
from pathlib import Path
from typing import ClassVar

import msgspec
import pytest

from counterfoil.audit import record
from counterfoil.domain.catalog import Catalog
from counterfoil.domain.model import OPERATOR, Event, RecordedEvent
from tests.support.catalogs import CATALOG, EVENTS

FROZEN = Path(__file__).with_name("frozen.jsonl")
LINES = FROZEN.read_bytes().splitlines()


def test_every_schema_of_every_topic_has_a_frozen_record():
    frozen = {
        (parsed_record.topic, parsed_record.schema)
        for parsed_record in map(record.parse_record, LINES)
    }
    missing = [
        f"{event.topic} (schema {schema})"
        for event in EVENTS
        for schema in range(1, event.schema + 1)
        if (event.topic, schema) not in frozen
    ]

    assert not missing, (
        f"Append to tests/audit/{FROZEN.name} one record, with its optional fields set, of each of:"
        f" {', '.join(missing)}. Take the line from `counterfoil audit export`."
    )


def build_record_param(line):
    topic = record.parse_record(line).topic
    is_escrow_topic = topic.startswith(("escrow.", "inquiry."))
    return pytest.param(
        line, id=topic, marks=[pytest.mark.requires("escrow")] if is_escrow_topic else []
    )


@pytest.mark.parametrize("line", [build_record_param(line) for line in LINES])
def test_frozen_record_is_decoded_without_loss(line):
    """On failure, do not edit `line`: increment the event's `schema` and write its `upcast`."""
    parsed_record = record.parse_record(line)
    event = record.decode_record(parsed_record, None, CATALOG).event

    expected = json.loads(line)["data"]
    for schema in range(parsed_record.schema, event.schema):
        expected = event.upcast(schema, expected)
    assert json.loads(msgspec.json.encode(event)).items() >= expected.items()


class Tipped(Event, frozen=True):
    """Schema 1 had `dollars`, 2 had `cents`, and 3 names the asset."""

    topic: ClassVar[str] = "test.tipped"
    schema: ClassVar[int] = 3
    amount_minor: int
    asset: str

    @classmethod
    def upcast(cls, schema, data):
        if schema == 1:
            return {"cents": data["dollars"] * 100}
        return {"amountMinor": data["cents"], "asset": "USD"}


@pytest.fixture
def read_tip():
    catalog = Catalog([Tipped], CATALOG.states)

    def read(**fields):
        line = json.dumps(json.loads(LINES[0]) | {"topic": Tipped.topic} | fields)
        return record.decode_record(record.parse_record(line), None, catalog).event

    return read


def test_an_older_schema_is_upcast_step_by_step(read_tip):
    assert read_tip(data={"dollars": 5}) == Tipped(500, "USD")
    assert read_tip(schema=2, data={"cents": 75}) == Tipped(75, "USD")
    assert read_tip(schema=3, data={"amountMinor": 9, "asset": "JPY"}) == Tipped(9, "JPY")


def test_a_record_names_its_schema_and_a_newer_one_is_rejected(read_tip):
    recorded_event = RecordedEvent(
        1, OPERATOR, 1, "2027-01-02T10:00:00.000000Z", OPERATOR, Tipped(9, "JPY")
    )
    line, _ = record.encode_record(recorded_event, record.NO_HASH, more=False)
    assert json.loads(line)["schema"] == 3

    with pytest.raises(msgspec.ValidationError, match="does not know schema 4"):
        read_tip(schema=4, data={"amountMinor": 9, "asset": "JPY"})
