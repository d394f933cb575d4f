"""Reads the log: in order for projectors and auditors, and by position or stream for the API."""

from collections.abc import Callable, Collection, Iterator, Mapping
from functools import partial

from eventsourcing.persistence import Notification
from msgspec import Raw

from counterfoil.audit import record
from counterfoil.audit.record import Head, LogIntegrityError, Record
from counterfoil.domain.catalog import Catalog
from counterfoil.domain.model import Aggregate, Event, Id, Private, RecordedEvent, Time
from counterfoil.domain.time import format_timestamp
from counterfoil.infra.coalesce import Coalescer
from counterfoil.infra.keyring import Keyring
from counterfoil.infra.store.arrays import bigints, texts, uuids
from counterfoil.infra.store.postgres import Database, Datastore, Parameters
from counterfoil.infra.store.recorder import FROM_PAGE, Recorder, fetch_rows, require_head
from counterfoil.infra.store.topics import SCAN_TOPICS, TopicGuard
from counterfoil.infra.store.versions import VERSION_CHECK

PAGE_RECORDS = 10_000
PAGE_BYTES = 16 * 2**20

_WITH_PRIVATE_PARTS = """
SELECT state, part FROM counterfoil_events
LEFT JOIN counterfoil_private_parts ON position = notification_id
"""

_SELECT_LINES = f"SELECT state {FROM_PAGE}"

_UP_TO_VERSIONS = """
notification_id = ANY (ARRAY(
    SELECT matched.* FROM unnest(%s::uuid[], %s::int8[]) AS requested (stream, version), LATERAL (
        SELECT notification_id FROM counterfoil_events
        WHERE originator_id = stream AND originator_version <= version OFFSET 0
    ) AS matched
))
"""
_WITH_IDEMPOTENCY_KEY = """
notification_id = ANY (ARRAY(
    SELECT generate_series(first, last) FROM counterfoil_idempotency WHERE key = %s::uuid
))
"""
_PARTS_AT = "SELECT * FROM counterfoil_private_parts WHERE position = ANY (%s::int8[])"

_SCAN_RECORDS = 50_000
_WITH_TOPICS = """
SELECT notification_id FROM counterfoil_events
WHERE notification_id > %s AND notification_id <= %s AND topic = ANY (%s::text[])
ORDER BY notification_id LIMIT %s
"""

_HEAD_POSITION = f"SELECT position FROM counterfoil_log_head WHERE {VERSION_CHECK}"


def verify_head(keyring: Keyring, position: int, line: bytes | None, mac: bytes) -> Head:
    """Return the head that ends in `line`. Raise `LogIntegrityError` if `mac` does not match it."""
    if position == 0 and not mac:
        return Head()
    if line is None or not keyring.verify_head_mac(position, record.hash_record(line), mac):
        raise LogIntegrityError(position, "the log does not end where the server last committed")
    return record.parse_head(line)


def _build_page_parameters(first: int, until: int) -> Parameters:
    """Return the `FROM_PAGE` parameters for one page from `first`, with no topic filter."""
    return [first, min(first + PAGE_RECORDS - 1, until), None, PAGE_RECORDS, PAGE_BYTES]


def _paginate[T](
    select_page: Callable[[int], list[T]], after: int, until: int
) -> Iterator[list[T]]:
    """Call `select_page` with each page's first position, until the position `until` is read."""
    while after < until:
        if not (page := select_page(after + 1)):
            raise LogIntegrityError(after + 1, "it is missing")
        yield page
        after += len(page)


class LogTail:
    """Reads the log in order, in pages of bounded size."""

    def __init__(self, datastore: Datastore, keyring: Keyring, catalog: Catalog) -> None:
        self.catalog = catalog
        self._datastore = datastore
        self._keyring = keyring
        self._topic_guard = TopicGuard(catalog)
        self.recorder = Recorder(datastore, partial(verify_head, keyring))

    def check_topics(self) -> None:
        """Raise `UnownedTopicError` if the log has a topic that is not in the catalog."""
        guard = self._topic_guard
        guard.check_scan(fetch_rows(self._datastore, SCAN_TOPICS, guard.get_scan_parameters()))

    def fetch_head(self) -> Head:
        """Return the verified head of the last commit, ignoring any row inserted after it."""
        return verify_head(self._keyring, *require_head(self.recorder.select_head(confirm=False)))

    def fetch_confirmed_head(self) -> Head:
        """Return a verified head that no failover to a synchronous standby can lose."""
        return verify_head(self._keyring, *require_head(self.recorder.select_head(confirm=True)))

    def iterate_notification_pages(self, after: int, until: int) -> Iterator[list[Notification]]:
        """Yield the rows with `after` < position <= `until`, even those past the head."""
        select = partial(self.recorder.select_notifications, max_bytes=PAGE_BYTES, validate=False)
        return _paginate(lambda first: select(first, PAGE_RECORDS, until), after, until)

    def iterate_encoded_pages(self, after: int, until: int) -> Iterator[list[bytes]]:
        """Yield only the encoded records of the same pages, at a third of the CPU time."""

        def select_lines(first: int) -> list[bytes]:
            rows = fetch_rows(self._datastore, _SELECT_LINES, _build_page_parameters(first, until))
            return [line for (line,) in rows]

        return _paginate(select_lines, after, until)

    def iterate_record_pages(self, after: int, until: int) -> Iterator[list[Record[Raw]]]:
        """Yield gapless pages of parsed records that never split a command or an atomic batch."""
        return record.align_pages_to_commands(self._iterate_parsed_pages(after, until))

    def _iterate_parsed_pages(self, after: int, until: int) -> Iterator[list[Record[Raw]]]:
        """Yield pages of records in (`after`, `until`]. Raise `LogIntegrityError` at a gap."""
        for page in self.iterate_notification_pages(after, until):
            records = [record.parse_record(notification.state) for notification in page]
            if records[-1].position != after + len(records):
                missing_position = next(
                    position
                    for position, parsed in enumerate(records, after + 1)
                    if parsed.position != position
                )
                raise LogIntegrityError(missing_position, "it is missing")
            yield records
            after += len(records)

    def fetch_private_parts(self, first: int, last: int) -> dict[int, bytes]:
        """Return the encoded private parts from `first` to `last`, by position."""
        statement = "SELECT * FROM counterfoil_private_parts WHERE position BETWEEN %s AND %s"
        return dict(fetch_rows(self._datastore, statement, [first, last]))


class EventLogReader:
    """Looks up recorded events, with their private parts."""

    def __init__(self, database: Database, catalog: Catalog) -> None:
        self._catalog = catalog
        self._database = database
        self.private = Coalescer(self._fetch_private_parts).get

    async def fetch_events(self, positions: Collection[int]) -> list[RecordedEvent[Event]]:
        """Return the events at `positions`, in log order."""
        return await self._fetch_events("notification_id = ANY (%s::int8[])", [bigints(positions)])

    async def fetch_by_key(self, key_hash: str) -> list[RecordedEvent[Event]]:
        """Return the events that were written under the idempotency key with `key_hash`."""
        return await self._fetch_events(_WITH_IDEMPOTENCY_KEY, [key_hash])

    async def fetch_time(self) -> Time:
        """Return the time of the database clock, which timestamps the records."""
        return format_timestamp((await self._database.fetch_rows("SELECT counterfoil_now()"))[0][0])

    async def fetch_head_position(self) -> int:
        """Return the position of the last committed record."""
        return int((await self._database.fetch_rows(_HEAD_POSITION))[0][0])

    async def fetch_encoded_records(self, after: int, until: int) -> list[bytes]:
        """Return one page of encoded records with `after` < position <= `until`."""
        rows = await self._database.fetch_rows(
            _SELECT_LINES, _build_page_parameters(after + 1, until), prepare=False
        )
        return [line for (line,) in rows]

    async def list_positions(
        self, after: int, until: int, topics: Collection[str], limit: int
    ) -> tuple[list[int], int]:
        """Return up to `limit` positions with one of `topics`, and the last position scanned."""
        until = min(until, after + _SCAN_RECORDS)
        rows = await self._database.fetch_rows(_WITH_TOPICS, [after, until, texts(topics), limit])
        positions = [position for (position,) in rows]
        return positions, positions[-1] if len(positions) == limit else until

    async def fetch_stream(self, stream: Id, until_version: int) -> list[RecordedEvent[Event]]:
        """Return the events of `stream` up to `until_version`."""
        condition = "originator_id = %s::uuid AND originator_version <= %s"
        return await self._fetch_events(condition, [stream, until_version])

    async def fetch_streams(self, last_versions: Mapping[Id, int]) -> list[RecordedEvent[Event]]:
        """Return the events of each stream in `last_versions`, up to that version."""
        return await self._fetch_events(
            _UP_TO_VERSIONS, [uuids(last_versions), bigints(last_versions.values())]
        )

    async def fetch_version(self, stream: Id, version: int) -> RecordedEvent[Event]:
        """Return the event of `stream` with this `version`."""
        condition = "originator_id = %s::uuid AND originator_version = %s"
        return (await self._fetch_events(condition, [stream, version]))[0]

    async def replay_states_after(
        self, events: Collection[RecordedEvent[Event]]
    ) -> dict[int, Aggregate | None]:
        """Return each event's resulting state, by position, replayed from its own stream only.

        A wallet's state therefore has no balance.
        """
        events_by_position = {event.position: event for event in events}
        requested_positions, last_versions = set(events_by_position), dict[Id, int]()
        for event in events:
            if event.version > 1:
                last_versions[event.stream] = max(
                    event.version - 1, last_versions.get(event.stream, 0)
                )
        if last_versions:
            earlier_events = await self.fetch_streams(last_versions)
            events_by_position |= {event.position: event for event in earlier_events}
        states_by_stream, states = dict[Id, Aggregate | None](), {}
        for position, event in sorted(events_by_position.items()):
            states_by_stream[event.stream] = event.evolve_state(states_by_stream.get(event.stream))
            if position in requested_positions:
                states[position] = states_by_stream[event.stream]
        return states

    async def _fetch_private_parts(self, positions: set[int]) -> dict[int, Private]:
        rows = await self._database.fetch_rows(_PARTS_AT, [bigints(positions)])
        return {position: record.decode_private_part(part) for position, part in rows}

    async def _fetch_events(
        self, condition: str, parameters: Parameters
    ) -> list[RecordedEvent[Event]]:
        statement = f"{_WITH_PRIVATE_PARTS} WHERE {condition} ORDER BY notification_id"
        rows = await self._database.fetch_rows(statement, parameters)
        return [
            record.decode_record(record.parse_record(line), part, self._catalog)
            for line, part in rows
        ]
