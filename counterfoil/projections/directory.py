"""Indexes aggregates of any type by their tags and due times.

Queries return ids. Read the states from the snapshots, which include the private parts.
"""

from collections.abc import Collection, Sequence
from functools import partial
from typing import Any

import msgspec
from psycopg import Cursor
from psycopg.rows import tuple_row

from counterfoil.domain.catalog import CORE_CATALOG, Catalog
from counterfoil.domain.model import Aggregate, Id, RecordedEvent
from counterfoil.infra.store.arrays import bigints, byteas, texts, uuids
from counterfoil.infra.store.postgres import Database
from counterfoil.projections.projection import Projection

_TABLES = """
CREATE TABLE aggregates (
    id uuid PRIMARY KEY,
    position bigint NOT NULL,
    kind text NOT NULL,
    tags text[] NOT NULL,
    due_at timestamptz,
    state bytea NOT NULL
);
CREATE INDEX ON aggregates (kind, position);
CREATE INDEX ON aggregates USING gin (tags);
CREATE INDEX ON aggregates (kind, due_at) WHERE due_at IS NOT NULL;
"""

_UPSERT = """
INSERT INTO aggregates
SELECT id, position, kind, string_to_array(tags, chr(10)), nullif(due_at, '')::timestamptz, state
FROM unnest(%s::uuid[], %s::int8[], %s::text[], %s::text[], %s::text[], %s::bytea[])
    AS new (id, position, kind, tags, due_at, state)
ON CONFLICT (id) DO UPDATE
SET tags = excluded.tags, due_at = excluded.due_at, state = excluded.state
"""

_EXCLUDED_TOPIC_PREFIXES = ("transfer.", "wallet.")
"""These aggregates are numerous, and have their own read models."""


def _apply_events(
    catalog: Catalog, cursor: Cursor[Any], recorded_events: Sequence[RecordedEvent[Any]]
) -> None:
    """Evolve each event's aggregate, and upsert its state, tags and due time."""
    rows = cursor.connection.cursor(row_factory=tuple_row, binary=True).execute(
        "SELECT id::text, state FROM aggregates WHERE id = ANY (%s::uuid[])",
        [uuids({recorded.stream for recorded in recorded_events if recorded.version > 1})],
    )
    states: dict[Id, Any] = {stream: catalog.decode_state(state) for stream, state in rows}
    positions: dict[Id, int] = {}
    for recorded in recorded_events:
        if new_state := recorded.evolve_state(states.get(recorded.stream)):
            states[recorded.stream] = new_state
            positions.setdefault(recorded.stream, recorded.position)
    changed_states = [states[stream] for stream in positions]
    columns = [
        uuids(positions),
        bigints(positions.values()),
        texts([state.get_type_tag() for state in changed_states]),
        texts(["\n".join(state.tags()) for state in changed_states]),
        texts([state.due_at() or "" for state in changed_states]),
        byteas([msgspec.json.encode(state) for state in changed_states]),
    ]
    cursor.execute(_UPSERT, columns)


def make_directory_projection(catalog: Catalog) -> Projection:
    events = [
        event for event in catalog.events if not event.topic.startswith(_EXCLUDED_TOPIC_PREFIXES)
    ]
    return Projection("directory", 2, _TABLES, events, partial(_apply_events, catalog))


DIRECTORY = make_directory_projection(CORE_CATALOG)

_PAGE = f"""
SELECT position, id::text FROM {DIRECTORY.schema}.aggregates
WHERE kind = %s AND tags @> %s::text[] AND position < %s ORDER BY position DESC LIMIT %s
"""

_COUNT = (
    f"SELECT count(*) FROM {DIRECTORY.schema}.aggregates WHERE kind = %s AND tags @> %s::text[]"
)
_FOLLOWING = f"""
SELECT id::text FROM {DIRECTORY.schema}.aggregates
WHERE kind = %s AND position > %s ORDER BY position LIMIT 1
"""

_DUE = f"""
SELECT id::text FROM {DIRECTORY.schema}.aggregates
WHERE kind = %s AND due_at <= (SELECT counterfoil_now()) AND id <> ALL (%s::uuid[])
ORDER BY due_at LIMIT %s
"""


class AggregateIndex:
    def __init__(self, database: Database) -> None:
        self._database = database

    async def list_ids(
        self, aggregate_type: type[Aggregate], tags: Collection[str], before: int, limit: int
    ) -> dict[int, Id]:
        """Return the ids with all of `tags`, newest first, by creation position."""
        parameters = [aggregate_type.get_type_tag(), texts(tags), before, limit]
        return dict(await self._database.fetch_rows(_PAGE, parameters, prepare=False))

    async def count(self, aggregate_type: type[Aggregate], tag: str) -> int:
        """Return the number of aggregates with `tag`."""
        rows = await self._database.fetch_rows(
            _COUNT, [aggregate_type.get_type_tag(), texts([tag])], prepare=False
        )
        return int(rows[0][0])

    async def find_next_id(self, aggregate_type: type[Aggregate], position: int) -> Id | None:
        """Return the id of the first aggregate created after `position`."""
        rows = await self._database.fetch_rows(
            _FOLLOWING, [aggregate_type.get_type_tag(), position]
        )
        return rows[0][0] if rows else None

    async def list_due_ids(
        self, aggregate_type: type[Aggregate], excluded_ids: Collection[Id], limit: int
    ) -> list[Id]:
        """Return the ids whose due time has passed, earliest first."""
        rows = await self._database.fetch_rows(
            _DUE, [aggregate_type.get_type_tag(), uuids(excluded_ids), limit]
        )
        return [aggregate for (aggregate,) in rows]
