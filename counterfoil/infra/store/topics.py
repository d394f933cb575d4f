"""Refuses to write or project a log that has a topic which no loaded feature owns.

A process registers its features' topics before it writes any. The log is therefore scanned only
while a registered topic is not loaded, or for the records of release 0.1.0, which registered none.
Each scan resumes where the last one ended.
"""

from collections.abc import Mapping, Sequence
from contextlib import suppress

from psycopg import Connection
from psycopg.errors import InsufficientPrivilege, ReadOnlySqlTransaction

from counterfoil.audit.record import describe_unowned_topic
from counterfoil.domain.catalog import Catalog
from counterfoil.domain.errors import UnavailableError
from counterfoil.infra.settings import BadSetting
from counterfoil.infra.store.arrays import texts
from counterfoil.infra.store.postgres import Parameters, Row

_SCAN_TEMPLATE = """
SELECT head.position, ARRAY(
    SELECT unnest(scan.topics) UNION SELECT topic FROM counterfoil_events
    WHERE notification_id > greatest(scan.position, %s::int8) AND notification_id <= head.position
), (SELECT version > 1 FROM counterfoil_storage_version WHERE only_row)
FROM counterfoil_topic_scan AS scan, counterfoil_log_head AS head
WHERE scan.only_row AND head.only_row AND (
    NOT %s::text[] @> ALL (SELECT topics FROM counterfoil_features UNION ALL SELECT scan.topics) {}
)
"""
_SCAN_ON_OPEN = _SCAN_TEMPLATE.format("OR NOT scan.is_fenced")
SCAN_TOPICS = _SCAN_TEMPLATE.format("")
"""Parameters: the position already scanned, and the loaded topics. No row if no scan is needed."""

_STORE_SCAN = "UPDATE counterfoil_topic_scan SET position = %s, topics = %s, is_fenced = %s"
_REGISTER_TOPICS = """
INSERT INTO counterfoil_features AS stored VALUES (%s, %s) ON CONFLICT (name)
DO UPDATE SET topics = ARRAY(SELECT DISTINCT unnest(stored.topics || excluded.topics))
"""
_RECONNECT_WRITERS = (
    "UPDATE counterfoil_storage_version SET snapshot_generation = snapshot_generation + 1"
)
_READ_COMMITTED = "SET TRANSACTION ISOLATION LEVEL READ COMMITTED"


class UnownedTopicError(UnavailableError):
    """Another process has written a topic of a feature that this one has not loaded."""


class TopicGuard:
    """Checks, for a running writer or projector, the records that other processes append."""

    def __init__(self, catalog: Catalog) -> None:
        self._loaded_topics = catalog.topics
        self._encoded_topics = texts(catalog.topics)
        self._scanned_position = 0
        self._unowned_topics: set[str] = set()

    def get_scan_parameters(self) -> Parameters:
        """Return the parameters of `SCAN_TOPICS`."""
        return [self._scanned_position, self._encoded_topics]

    def check_scan(self, rows: Sequence[Row]) -> None:
        """Raise `UnownedTopicError` if these or earlier `rows` of `SCAN_TOPICS` have one."""
        for self._scanned_position, topics, _ in rows:
            self._unowned_topics |= set(topics) - self._loaded_topics
        if self._unowned_topics:
            raise UnownedTopicError(describe_unowned_topic(min(self._unowned_topics)))


def check_log_topics(connection: Connection[Row], catalog: Catalog) -> None:
    """Raise `BadSetting` if the log has a topic that is not in `catalog`."""
    if not (scan := connection.execute(_SCAN_ON_OPEN, [0, texts(catalog.topics)]).fetchone()):
        return
    # A read-only role cannot store the result, so its next scan starts at the same position.
    with suppress(InsufficientPrivilege, ReadOnlySqlTransaction), connection.transaction():
        connection.execute(_READ_COMMITTED)
        connection.execute(_STORE_SCAN, scan)
    if topic := min(set(scan[1]) - catalog.topics, default=None):
        owners = (name for name, topics in _fetch_registry(connection).items() if topic in topics)
        raise BadSetting(describe_unowned_topic(topic, next(owners, None)))


def register_topics(
    connection: Connection[Row], topics_by_feature: Mapping[str, Sequence[str]]
) -> None:
    """Record new topics. Running writers then reconnect, and so learn that they must scan."""
    registry = _fetch_registry(connection)
    if new_rows := [
        (name, topics)
        for name, topics in sorted(topics_by_feature.items())
        if not set(topics) <= set(registry.get(name, ()))
    ]:
        with connection.transaction():
            connection.execute(_READ_COMMITTED)
            connection.execute(_RECONNECT_WRITERS)
            connection.cursor().executemany(_REGISTER_TOPICS, new_rows)


def _fetch_registry(connection: Connection[Row]) -> dict[str, list[str]]:
    """Return the topics of each feature that has ever opened the ledger, by feature name."""
    return dict(connection.execute("SELECT name, topics FROM counterfoil_features").fetchall())
