"""Applies the log to the read models."""

import logging
import time
from collections import defaultdict
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from operator import attrgetter
from typing import NoReturn

import psycopg
from eventsourcing.persistence import Tracking
from msgspec import Raw

from counterfoil.audit import record
from counterfoil.audit.record import LogIntegrityError, Record
from counterfoil.domain.catalog import Catalog
from counterfoil.domain.model import Event, RecordedEvent
from counterfoil.infra.store.log import LogTail
from counterfoil.infra.store.postgres import DATABASE_ERRORS, is_transient
from counterfoil.infra.store.topics import UnownedTopicError
from counterfoil.infra.telemetry import metrics
from counterfoil.projections.projection import Projection
from counterfoil.projections.tracking import (
    WAKEUP_CHANNEL,
    ProjectionPositionStore,
    TrackingConflictError,
    mark_in_use,
)

IDLE_S = 0.25
"""The polling interval while no reader is waiting."""
RETRY_S = 5
_MAX_FINAL_LAG = 2_000
"""A lag, in records, that is small enough to project while holding a lock."""

log = logging.getLogger(__name__)


class Projector:
    """Projects into each schema in `targets`. Any number of projectors may run concurrently."""

    def __init__(
        self, tail: LogTail, tracking: ProjectionPositionStore, targets: Mapping[str, Projection]
    ) -> None:
        self._tail = tail
        self._tracking = tracking
        self._targets = targets
        self._retry_at_s: dict[str, float] = {}

    def create_tables(self) -> None:
        for schema, projection in self._targets.items():
            self._tracking.create(schema, projection.tables)

    def run(self, conninfo: str) -> NoReturn:
        """Project new records forever, retrying after outages and errors."""
        while True:
            try:
                with psycopg.connect(conninfo, autocommit=True) as listener:
                    listener.execute(f"LISTEN {WAKEUP_CHANNEL}")
                    for schema in self._targets:
                        mark_in_use(listener, schema)
                    # With no new records, nothing else would clear the error after a repair.
                    self._tracking.clear_errors(
                        list(self._targets), self._tail.fetch_head().position
                    )
                    while True:
                        head_position = self._tail.recorder.max_notification_id() or 0
                        is_behind = self.project_next_page(head_position, self._suspend_target)
                        list(listener.notifies(timeout=0 if is_behind else IDLE_S, stop_after=1))
            except DATABASE_ERRORS as error:
                log.warning("the projectors cannot reach the database: %s", error)
                time.sleep(IDLE_S)
            except UnownedTopicError as error:  # Not recorded: another process can project it.
                log.error("refusing to project: %s", error)
                time.sleep(RETRY_S)
            except LogIntegrityError as error:
                log.critical("refusing to project: %s", error)
                metrics.VIOLATIONS.add("projector")
                for schema in self._targets:
                    self._tracking.record_error(schema, str(error))
                time.sleep(RETRY_S)

    def approach_head(self, progress: Callable[[int], None] = lambda _: None) -> int:
        """Project until the lag is at most `_MAX_FINAL_LAG`. Return the position reached."""
        while True:
            self.catch_up(position := self._tail.fetch_head().position, progress)
            if self._tail.fetch_head().position - position <= _MAX_FINAL_LAG:
                return position

    def catch_up(self, until: int, progress: Callable[[int], None] = lambda _: None) -> None:
        """Project every target up to `until`, or raise the first error."""
        while self.project_next_page(until, _reraise):
            progress(min(self._tracking.max_tracking_id(schema) or 0 for schema in self._targets))

    def project_next_page(self, until: int, on_error: Callable[[str, Exception], None]) -> bool:
        """Advance each target by one page. Return True if any is still before `until`."""
        positions, now = self._tracking.fetch_positions(), time.monotonic()
        schemas_by_position: dict[int, list[str]] = defaultdict(list)
        for schema in self._targets:
            if positions[schema] < until and self._retry_at_s.get(schema, 0) <= now:
                schemas_by_position[positions[schema]].append(schema)
        if schemas_by_position:  # Even a page of core events may depend on a feature's policy.
            self._tail.check_topics()
        is_behind = False
        for start, schemas in schemas_by_position.items():
            page: Page | None = None
            for schema in schemas:
                try:
                    page = page or Page(
                        next(self._tail.iterate_record_pages(start, until)), self._tail.catalog
                    )
                    # A projector that got there first may have applied a shorter page.
                    is_behind |= not self._apply_page(schema, start, page) or page.end < until
                except Exception as error:
                    if isinstance(error, DATABASE_ERRORS) and is_transient(error):
                        raise
                    on_error(schema, error)
        return is_behind

    def _apply_page(self, schema: str, start: int, page: Page) -> bool:
        """Apply `page` to `schema`. Return False if its position is no longer `start`."""
        projection = self._targets[schema]
        events = page.decode_events({event.topic for event in projection.events})
        with suppress(TrackingConflictError):
            self._tracking.insert_tracking(
                Tracking(schema, page.end),
                expected_position=start,
                write_rows=(lambda cursor: projection.apply(cursor, events)) if events else None,
            )
            return True
        return False

    def _suspend_target(self, schema: str, error: Exception) -> None:
        """Record `error` for `schema`, and retry the same page after `RETRY_S`."""
        log.error("the %s projector has stopped", self._targets[schema].name, exc_info=error)
        self._retry_at_s[schema] = time.monotonic() + RETRY_S
        self._tracking.record_error(schema, f"{type(error).__name__}: {error}")


def _reraise(schema: str, error: Exception) -> None:
    raise error


class Page:
    """A page of records. Each is decoded at most once, however many projections select it."""

    def __init__(self, records: Sequence[Record[Raw]], catalog: Catalog) -> None:
        """Group `records` by topic. Raise if a topic is not in `catalog`."""
        self._catalog = catalog
        self._records_by_topic: dict[str, list[Record[Raw]]] = defaultdict(list)
        for raw_record in records:
            self._records_by_topic[raw_record.topic].append(raw_record)
        record.check_topics(self._records_by_topic, catalog)
        self.end = records[-1].position
        self._events_by_topic: dict[str, list[RecordedEvent[Event]]] = {}

    def decode_events(self, topics: set[str]) -> list[RecordedEvent[Event]]:
        """Return the events with one of `topics`, in log order."""
        events: list[RecordedEvent[Event]] = []
        present_topics = topics & self._records_by_topic.keys()
        for topic in present_topics:
            if topic not in self._events_by_topic:
                self._events_by_topic[topic] = [
                    record.decode_record(raw_record, None, self._catalog)
                    for raw_record in self._records_by_topic[topic]
                ]
            events += self._events_by_topic[topic]
        if len(present_topics) > 1:
            events.sort(key=attrgetter("position"))
        return events
