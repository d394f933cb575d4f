"""Relays the log to Kafka, at least once: the cursor advances after the brokers acknowledge."""

import asyncio
from collections.abc import Collection

from counterfoil.audit import record
from counterfoil.audit.record import LogIntegrityError
from counterfoil.domain.catalog import Catalog
from counterfoil.domain.model import Event
from counterfoil.features.kafka.infra import CURSOR, TASK, Kafka, Message
from counterfoil.features.kafka.settings import KafkaSettings
from counterfoil.infra.background.cursors import Cursors
from counterfoil.infra.background.effects import Effects
from counterfoil.infra.store.log import EventLogReader
from counterfoil.infra.telemetry.tracing import trace_external_call
from counterfoil.workers.task import Task


async def _find_lagging_cursor(
    excluded_ids: Collection[str],
    limit: int,
    *,
    effects: Effects,
    cursors: Cursors,
    log: EventLogReader,
) -> list[str]:
    """Return `[CURSOR]` if records remain to relay and effects are not paused, else `[]`."""
    if CURSOR in excluded_ids or await effects.is_paused():
        return []
    return [CURSOR] if await cursors.get(CURSOR) < await log.fetch_head_position() else []


async def _relay_records(
    cursor: str,
    *,
    kafka: Kafka,
    effects: Effects,
    cursors: Cursors,
    log: EventLogReader,
    catalog: Catalog,
) -> None:
    """Publish the records from `cursor` to the log head, advancing it after each page."""
    after_position, head = await cursors.get(cursor), await log.fetch_head_position()
    while after_position < head and not await effects.is_paused():
        messages = [
            _build_message(line, catalog)
            for line in await log.fetch_encoded_records(after_position, head)
        ]
        if not messages or messages[-1].position != after_position + len(messages):
            raise LogIntegrityError(after_position + 1, "it, or one soon after it, is missing")
        with trace_external_call("kafka"):
            await asyncio.to_thread(kafka.publish, messages)
        after_position = await cursors.advance(cursor, messages[-1].position)


def _build_message(line: bytes, catalog: Catalog) -> Message:
    log_record = record.parse_record(line)
    event_type, _ = catalog.event_decoders.get(log_record.topic, (Event, None))
    topic = event_type.external_topic or log_record.topic
    return Message(topic, log_record.stream, line, log_record.position)


RELAY = Task(
    TASK,
    _find_lagging_cursor,
    _relay_records,
    is_enabled=lambda settings: bool(settings.get_section(KafkaSettings).kafka_brokers),
    requires_server=True,
)
