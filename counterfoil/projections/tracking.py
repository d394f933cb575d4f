"""Each read model's schema and position."""

from collections.abc import Callable
from typing import Any

from eventsourcing.persistence import IntegrityError, Tracking, TrackingRecorder
from psycopg import Connection, Cursor
from psycopg.sql import SQL, Identifier

from counterfoil.infra.store import privileges
from counterfoil.infra.store.postgres import Datastore

WAKEUP_CHANNEL = "counterfoil_projections_wanted"
"""The channel on which a waiting reader wakes the projectors."""
ADVANCED_CHANNEL = "counterfoil_projections_advanced"

_INSERT_POSITION = "INSERT INTO counterfoil_tracking VALUES (%s, 0) ON CONFLICT DO NOTHING"
_SELECT_POSITION = "SELECT notification_id FROM counterfoil_tracking WHERE application_name = %s"
_ADVANCE = f"""
UPDATE counterfoil_tracking SET notification_id = %(to)s, error = NULL
WHERE application_name = %(schema)s AND notification_id < %(to)s
    AND notification_id = coalesce(%(from)s, notification_id)
RETURNING pg_notify('{ADVANCED_CHANNEL}', ''),
    -- A stalled projector must not block those of other hosts on this row.
    set_config('idle_in_transaction_session_timeout', '30s', true),
    set_config('search_path', %(schema)s, true),
    -- A crash loses rows and position together, and both are rebuilt from the log.
    set_config('synchronous_commit', 'off', true)
"""


def mark_in_use(connection: Connection[Any], schema: str) -> None:
    """Prevent `ProjectionPositionStore.drop` of `schema` until `connection` closes."""
    connection.execute("SELECT pg_advisory_lock_shared(hashtextextended(%s, 0))", [schema])


class TrackingConflictError(IntegrityError):
    """Another projector has already moved the position."""


class ProjectionPositionStore(TrackingRecorder):
    """The library's tracking recorder. A tracking's application name is a read model's schema."""

    def __init__(self, datastore: Datastore) -> None:
        self.datastore = datastore

    def insert_tracking(
        self,
        tracking: Tracking,
        *,
        expected_position: int | None = None,
        write_rows: Callable[[Cursor[Any]], None] | None = None,
    ) -> None:
        """Advance the position and call `write_rows` in the schema, in one transaction.

        Raise `TrackingConflictError` if the position would not increase, or is not
        `expected_position`: the pages of concurrent projectors may overlap.
        """
        schema, position = tracking.application_name, tracking.notification_id
        with self.datastore.transaction(commit=True) as cursor:
            if expected_position is None:
                cursor.execute(_INSERT_POSITION, [schema])
            cursor.execute(_ADVANCE, {"schema": schema, "from": expected_position, "to": position})
            if not cursor.rowcount:
                raise TrackingConflictError(f"{schema} cannot advance to position {position}")
            if write_rows:
                write_rows(cursor)

    def max_tracking_id(self, application_name: str) -> int | None:
        """Return the position of the schema `application_name`, or None if it is untracked."""
        with self.datastore.cursor() as cursor:
            row = cursor.execute(_SELECT_POSITION, [application_name]).fetchone()
        return row["notification_id"] if row else None

    def fetch_positions(self) -> dict[str, int]:
        """Return each schema's position."""
        return {name: position for name, (position, _) in self.fetch_statuses().items()}

    def fetch_statuses(self) -> dict[str, tuple[int, str | None]]:
        """Return each schema's position and last error."""
        with self.datastore.cursor() as cursor:
            rows = cursor.execute("SELECT * FROM counterfoil_tracking").fetchall()
        return {row["application_name"]: (row["notification_id"], row["error"]) for row in rows}

    def record_error(self, schema: str, error: str) -> None:
        """Store `error` as the reason that `schema` has stopped."""
        with self.datastore.cursor() as cursor:
            cursor.execute(
                "UPDATE counterfoil_tracking SET error = %s WHERE application_name = %s",
                [error, schema],
            )

    def clear_errors(self, schemas: list[str], head: int) -> None:
        """Clear the errors of those `schemas` that are at the position `head`."""
        with self.datastore.cursor() as cursor:
            cursor.execute(
                "UPDATE counterfoil_tracking SET error = NULL"
                " WHERE application_name = ANY (%s) AND notification_id = %s AND error IS NOT NULL",
                [schemas, head],
            )

    def create(self, schema: str, tables: str) -> None:
        """Create `schema` with the DDL `tables` at position 0, unless it is already tracked."""
        with self.datastore.transaction(commit=True) as cursor:
            cursor.execute(_INSERT_POSITION, [schema])
            if not cursor.rowcount:
                return
            create = SQL(
                "DROP SCHEMA IF EXISTS {0} CASCADE;"  # Tables with no position are of no use.
                " CREATE SCHEMA {0}; SET LOCAL search_path = {0}"
            )
            with privileges.restrict_new_schemas(cursor.connection):
                cursor.execute(create.format(Identifier(schema)))
                cursor.execute(tables)

    def drop(self, schema: str) -> bool:
        """Drop `schema` and return True, or return False if a running server uses it."""
        with self.datastore.transaction(commit=True) as cursor:
            try_lock = "SELECT WHERE pg_try_advisory_xact_lock(hashtextextended(%s, 0))"
            if not cursor.execute(try_lock, [schema]).rowcount:
                return False
            cursor.execute("DELETE FROM counterfoil_tracking WHERE application_name = %s", [schema])
            cursor.execute(SQL("DROP SCHEMA IF EXISTS {} CASCADE").format(Identifier(schema)))
        return True
