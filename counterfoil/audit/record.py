"""The record: one event as a line of JSON, hashed, and chained to the line before it."""

from collections.abc import Iterable, Iterator
from hashlib import sha256
from secrets import token_hex
from typing import Any

import msgspec
from msgspec import Raw, Struct

from counterfoil.domain.catalog import CORE_CATALOG, Catalog
from counterfoil.domain.ledger import LedgerOpened
from counterfoil.domain.model import Event, Id, Private, RecordedEvent, Time

NO_HASH = bytes(32)
"""The `prev` hash of the first record."""


class LogIntegrityError(Exception):
    """The record at `position` is missing, altered or invalid."""

    def __init__(self, position: int, reason: str) -> None:
        super().__init__(f"record {position}: {reason}")
        self.position = position
        self.reason = reason


class Record[D](Struct, frozen=True, gc=False, omit_defaults=True):
    position: int
    prev: str
    stream: Id
    version: int
    topic: str
    at: Time
    actor: Id
    data: D
    private: str | None = None
    more: bool = False
    schema: int = 1


class Head(Struct, frozen=True, gc=False):
    """The position, hash and timestamp of a log's last record."""

    position: int = 0
    hash: bytes = NO_HASH
    at: Time = ""


_encode = msgspec.json.Encoder().encode
_decode_object = msgspec.json.Decoder(dict[str, Any]).decode

parse_record = msgspec.json.Decoder(Record[Raw]).decode
"""Parse a line, leaving its `data` undecoded."""


def hash_record(line: bytes) -> bytes:
    """Return the record's hash, which is also its RFC 6962 leaf hash."""
    return sha256(b"\x00" + line).digest()


def hash_private_part(private_part: bytes) -> str:
    return sha256(private_part).hexdigest()


def parse_head(line: bytes | None) -> Head:
    """Return the head of the log whose last record is `line` (None for an empty log)."""
    if line is None:
        return Head()
    record = parse_record(line)
    return Head(record.position, hash_record(line), record.at)


def decode_genesis(line: bytes) -> LedgerOpened:
    """Decode the log's first `line`, which must hold `LedgerOpened`."""
    try:
        event = decode_record(parse_record(line)).event
    except (msgspec.DecodeError, UnicodeDecodeError) as error:
        raise LogIntegrityError(1, f"it is not a record ({error})") from None
    if not isinstance(event, LedgerOpened):
        raise LogIntegrityError(1, "the log does not begin by opening a ledger")
    return event


def encode_record(
    recorded_event: RecordedEvent[Event], previous_hash: bytes, more: bool
) -> tuple[bytes, bytes | None]:
    """Return the line and private part of `recorded_event`, chained to `previous_hash`.

    The private part is salted so that short text cannot be brute-forced from its hash.
    """
    private_part = (
        _encode({"salt": token_hex(16), **recorded_event.private})
        if recorded_event.private
        else None
    )
    record = Record(
        recorded_event.position,
        previous_hash.hex(),
        recorded_event.stream,
        recorded_event.version,
        recorded_event.event.topic,
        recorded_event.at,
        recorded_event.actor,
        recorded_event.event,
        None if private_part is None else hash_private_part(private_part),
        more,
        recorded_event.event.schema,
    )
    return _encode(record), private_part


def check_topics(topics: Iterable[str], catalog: Catalog) -> None:
    """Raise `ValidationError` if any of `topics` is not in `catalog`."""
    if unknown_topics := set(topics) - catalog.topics:
        raise msgspec.ValidationError(describe_unowned_topic(min(unknown_topics)))


def describe_unowned_topic(topic: str, feature_name: str | None = None) -> str:
    """Return the message that refuses a log with `topic`, whose owner may be `feature_name`."""
    return (
        f"this process does not know the topic {topic!r}: load {feature_name or 'its feature'} with"
        " COUNTERFOIL_FEATURES or `features=`, in a version that has the topic."
        " `counterfoil audit verify --no-replay` checks the hashes and signatures without it"
    )


def check_private_part(record: Record[Raw], private_part: bytes | None) -> None:
    """Raise `LogIntegrityError` unless `private_part` is absent, or has the hash in `record`."""
    if private_part is not None and hash_private_part(private_part) != record.private:
        raise LogIntegrityError(record.position, "its private part has been altered")


def decode_record(
    record: Record[Raw], private_part: bytes | None = None, catalog: Catalog = CORE_CATALOG
) -> RecordedEvent[Event]:
    """Decode the event in `record`, upcasting an old schema, and attach `private_part`."""
    if record.topic not in catalog.topics:
        check_topics((record.topic,), catalog)
    event_type, decode = catalog.event_decoders[record.topic]
    return RecordedEvent(
        record.position,
        record.stream,
        record.version,
        record.at,
        record.actor,
        decode(record.data)
        if record.schema == event_type.schema
        else _upcast_event(event_type, record),
        None if private_part is None else decode_private_part(private_part),
    )


def align_pages_to_commands(pages: Iterable[list[Record[Raw]]]) -> Iterator[list[Record[Raw]]]:
    """Regroup `pages` so that no page ends inside a command or an atomic batch."""
    pending_records: list[Record[Raw]] = []
    for page in pages:
        records = pending_records + page
        complete_count = len(records)
        while complete_count and records[complete_count - 1].more:
            complete_count -= 1
        pending_records = records[complete_count:]
        if complete_count:
            yield records[:complete_count]


def _upcast_event(event_type: type[Event], record: Record[Raw]) -> Event:
    if not 1 <= record.schema < event_type.schema:
        raise msgspec.ValidationError(
            f"this version does not know schema {record.schema} of {record.topic}"
        )
    data = _decode_object(record.data)
    for schema in range(record.schema, event_type.schema):
        data = event_type.upcast(schema, data)
    return msgspec.convert(data, event_type)


def decode_private_part(private_part: bytes) -> Private:
    """Decode `private_part` and drop its salt."""
    private = _decode_object(private_part)
    private.pop("salt", None)
    return private
