"""Reads the event table, as an `ApplicationRecorder` of the `eventsourcing` library."""

from collections.abc import Callable, Sequence
from itertools import starmap
from typing import Any, NoReturn
from uuid import UUID

from eventsourcing.persistence import (
    ApplicationRecorder,
    Notification,
    NotSupportedError,
    StoredEvent,
)
from psycopg.rows import tuple_row

from counterfoil.audit.record import LogIntegrityError
from counterfoil.domain.model import Id
from counterfoil.infra.store.arrays import texts
from counterfoil.infra.store.postgres import Datastore, Parameters, Row
from counterfoil.infra.store.standby import require_replication
from counterfoil.infra.store.subscription import PollingSubscription
from counterfoil.infra.store.versions import (
    VERSION_CHECK,
    translate_version_error,
)

_SELECT_HEAD = f"""
SELECT position, state, mac FROM counterfoil_log_head
LEFT JOIN counterfoil_events ON notification_id = position WHERE only_row AND {VERSION_CHECK}
"""
_SELECT_CONFIRMED_HEAD = f"SELECT *, counterfoil_confirm(%s::int8) FROM ({_SELECT_HEAD}) AS head"
_EVENT_COLUMNS = "originator_id::text, originator_version, topic, state"
FROM_PAGE = f"""
FROM (
    SELECT *, sum(length(state)) OVER (ORDER BY notification_id ROWS
        BETWEEN UNBOUNDED PRECEDING AND CURRENT ROW) - length(state) AS bytes_before
    FROM counterfoil_events WHERE notification_id BETWEEN %s AND %s
        AND coalesce(topic = ANY (%s::text[]), true) ORDER BY notification_id LIMIT %s
) AS page WHERE bytes_before < %s AND {VERSION_CHECK} ORDER BY notification_id
"""
"""Parameters: first and last position, topics or NULL, row limit, byte limit."""
_SELECT_NOTIFICATIONS = f"SELECT {_EVENT_COLUMNS}, notification_id {FROM_PAGE}"
_SELECT_EVENTS = f"""
SELECT {_EVENT_COLUMNS} FROM counterfoil_events
WHERE originator_id = %s::uuid AND originator_version > %s AND originator_version <= %s
    AND notification_id <= %s ORDER BY originator_version {{}} LIMIT %s
"""
_MAX_BIGINT = 2**63 - 1

type HeadRow = tuple[int, bytes | None, bytes]
"""The position of the last commit, the record at that position, and the head's MAC."""


class _FastNotification(Notification):
    """Skips the frozen dataclass's `__init__`, which would cost a projector 5% more CPU time."""

    __setattr__ = object.__setattr__
    __delattr__ = object.__delattr__

    def __init__(self, stream: Id, version: int, topic: str, line: bytes, position: int) -> None:
        this: Any = self  # The fields are read-only for the type checker.
        this.originator_id = stream
        this.originator_version = version
        this.topic = topic
        this.state = line
        this.id = position


class Recorder(ApplicationRecorder):
    """The read side of the library's recorder. A notification's id is its record's position.

    It returns only records up to the confirmed head, and raises `UpgradeRequiredError` if a newer
    release has written to the ledger. `verify_head`, if given, raises for a forged `HeadRow`.
    """

    def __init__(
        self,
        datastore: Datastore,
        verify_head: Callable[[int, bytes | None, bytes], object] | None = None,
    ) -> None:
        self.datastore = datastore
        self._verify_head = verify_head
        self._confirmed_position = 0

    def insert_events(self, stored_events: Sequence[StoredEvent], **_: Any) -> NoReturn:
        """Raise: only `Appender` stores records together with their snapshots and head MAC."""
        raise NotSupportedError("the recorder is read-only: execute a ledger command to write")

    def select_head(self, *, confirm: bool) -> HeadRow | None:
        """Return the unverified head. With `confirm`, first wait for a synchronous standby."""
        if not confirm:
            return next(iter(fetch_rows(self.datastore, _SELECT_HEAD)), None)
        rows = fetch_rows(self.datastore, _SELECT_CONFIRMED_HEAD, [self._confirmed_position])
        if not rows:
            return None
        position, line, mac, self._confirmed_position = rows[0]
        return position, line, mac

    def max_notification_id(self) -> int | None:
        """Return the last position that no failover to a synchronous standby can lose."""
        head_row = self.select_head(confirm=True)
        if self._verify_head:
            self._verify_head(*require_head(head_row))
        return (head_row[0] or None) if head_row else None

    def select_notifications(
        self,
        start: int | None,
        limit: int,
        stop: int | None = None,
        topics: Sequence[str] = (),
        *,
        inclusive_of_start: bool = True,
        max_bytes: int = _MAX_BIGINT,
        validate: bool = True,
    ) -> list[Notification]:
        """Return up to `limit` notifications, ending with the one that reaches `max_bytes`.

        A caller that checks the head and detects gaps itself passes `validate=False`.
        """
        first = 1 if start is None else max(1, start if inclusive_of_start else start + 1)
        last = _MAX_BIGINT if stop is None else stop
        if validate:
            last = min(last, self.max_notification_id() or 0)
        if not topics:
            last = min(last, first + limit - 1)
        parameters = [first, last, texts(topics) if topics else None, limit, max_bytes]
        rows = fetch_rows(self.datastore, _SELECT_NOTIFICATIONS, parameters)
        notifications = list[Notification](starmap(_FastNotification, rows))
        if validate and not topics:
            _check_contiguous(notifications, first, last, max_bytes)
        return notifications

    def select_events(
        self,
        originator_id: UUID | str,
        *,
        gt: int | None = None,
        lte: int | None = None,
        desc: bool = False,
        limit: int | None = None,
    ) -> list[StoredEvent]:
        """Return the records of the stream `originator_id` with `gt` < version <= `lte`."""
        versions = [-1 if gt is None else gt, _MAX_BIGINT if lte is None else lte]
        parameters = [originator_id, *versions, self.max_notification_id() or 0, limit]
        statement = _SELECT_EVENTS.format("DESC" if desc else "ASC")
        return list(starmap(StoredEvent, fetch_rows(self.datastore, statement, parameters)))

    def subscribe(self, gt: int | None = None, topics: Sequence[str] = ()) -> PollingSubscription:
        return PollingSubscription(self, gt, topics)


def require_head(head_row: HeadRow | None) -> HeadRow:
    """Return `head_row`, or raise `LogIntegrityError` if it is None."""
    if head_row is None:
        raise LogIntegrityError(0, "the row of counterfoil_log_head is missing")
    return head_row


def _check_contiguous(page: Sequence[Notification], first: int, last: int, max_bytes: int) -> None:
    """Raise unless `page` has every position from `first` until `last` or until `max_bytes`."""
    position = first
    for notification in page:
        if notification.id != position:
            raise LogIntegrityError(position, "it is missing")
        position += 1
    if position <= last and sum(len(notification.state) for notification in page) < max_bytes:
        raise LogIntegrityError(position, "it is missing")


def fetch_rows(datastore: Datastore, statement: str, parameters: Parameters = ()) -> list[Row]:
    """Run `statement`. Raise if it fails the version check, or a standby wait is cancelled."""
    with (
        datastore.get_connection() as connection,
        require_replication(connection),
        translate_version_error(),
    ):
        cursor = connection.cursor(row_factory=tuple_row, binary=True)
        return cursor.execute(statement, parameters, prepare=False).fetchall()
