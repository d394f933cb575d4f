"""The audit trail: the records of privileged actions.

It holds every event of an administrator, and every event of the operator or a service that is not
marked `routine`, so a new event type is included by default.
"""

from collections.abc import Sequence
from typing import Any

from psycopg import Cursor
from psycopg.rows import tuple_row

from counterfoil.domain.catalog import CORE_CATALOG, Catalog
from counterfoil.domain.model import OPERATOR, Event, Id, RecordedEvent
from counterfoil.domain.service import ServiceCreated
from counterfoil.domain.user import ADMINS, Role, RoleSet, UserRegistered
from counterfoil.infra.store.arrays import bigints, texts, uuids
from counterfoil.infra.store.postgres import Database
from counterfoil.projections.projection import Projection

_TABLES = """
CREATE TABLE acts (
    position bigint PRIMARY KEY,
    actor uuid NOT NULL,
    role text NOT NULL,
    topic text NOT NULL,
    stream uuid NOT NULL
);
CREATE INDEX ON acts (actor, position);
CREATE INDEX ON acts (topic, position);
CREATE INDEX ON acts (stream, position);
CREATE TABLE privileged (id uuid PRIMARY KEY, role text NOT NULL);
"""
_ADD = """
INSERT INTO acts SELECT * FROM unnest(%s::int8[], %s::uuid[], %s::text[], %s::text[], %s::uuid[])
"""
_OPERATOR_ROLE = "OPERATOR"


def _is_routine(event: Event) -> bool:
    """Return True if `event` is marked `routine`, or registers a non-administrator."""
    return event.routine or (type(event) is UserRegistered and event.role not in ADMINS)


def _apply_events(cursor: Cursor[Any], events: Sequence[RecordedEvent[Any]]) -> None:
    """Store the privileged actions among `events`, and update the privileged actors' roles."""
    reader = cursor.connection.cursor(row_factory=tuple_row)
    stored_roles: dict[Id, str] = dict(
        reader.execute("SELECT id::text, role FROM privileged").fetchall()
    )
    roles = stored_roles | {OPERATOR: _OPERATOR_ROLE}
    rows = []
    for recorded in events:
        role, event = roles.get(recorded.actor), recorded.event
        if role in ADMINS or (role and not _is_routine(event)):
            rows.append((recorded.position, recorded.actor, role, event.topic, recorded.stream))
        if not event.routine:
            _update_roles(roles, recorded)
    if rows:
        positions, actors, actor_roles, topics, streams = zip(*rows, strict=True)
        columns = [
            bigints(positions),
            uuids(actors),
            texts(actor_roles),
            texts(topics),
            uuids(streams),
        ]
        cursor.execute(_ADD, columns)
    del roles[OPERATOR]
    if roles != stored_roles:
        cursor.execute("DELETE FROM privileged")
        cursor.execute(
            "INSERT INTO privileged SELECT * FROM unnest(%s::uuid[], %s::text[])",
            [uuids(roles), texts(roles.values())],
        )


def _update_roles(roles: dict[Id, str], recorded: RecordedEvent[Any]) -> None:
    """Add a new service or administrator to `roles`, or remove a demoted user, in place."""
    match recorded.event:
        case ServiceCreated():
            roles[recorded.stream] = Role.SERVICE
        case UserRegistered(role=role) | RoleSet(role=role) if role in ADMINS:
            roles[recorded.stream] = role
        case RoleSet():
            roles.pop(recorded.stream, None)


def make_trail_projection(catalog: Catalog) -> Projection:
    return Projection("trail", 1, _TABLES, catalog.events, _apply_events)


TRAIL = make_trail_projection(CORE_CATALOG)

_PAGE = f"""
SELECT position, role FROM {TRAIL.schema}.acts
WHERE actor = coalesce(%s::uuid, actor) AND topic = coalesce(%s::text, topic)
    AND stream = coalesce(%s::uuid, stream) AND position < %s
ORDER BY position DESC LIMIT %s
"""


class AuditTrail:
    def __init__(self, database: Database) -> None:
        self._database = database

    async def search_records(
        self, actor: Id | None, topic: str | None, stream: Id | None, before: int, limit: int
    ) -> dict[int, str]:
        """Return the actor's role at each matching record, by position, newest first."""
        parameters = [actor, topic, stream, before, limit]
        return dict(await self._database.fetch_rows(_PAGE, parameters, prepare=False))
