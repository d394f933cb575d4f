"""Database storage of the Merkle tree and its latest checkpoint."""

from collections.abc import Collection, Iterable

from psycopg import Cursor

from counterfoil.audit import merkle
from counterfoil.audit.merkle import Node, Nodes
from counterfoil.audit.record import LogIntegrityError
from counterfoil.infra.store.arrays import Array, bigints, byteas
from counterfoil.infra.store.postgres import Row

CHECKPOINT_REQUEST_CHANNEL = "counterfoil_seal_wanted"
"""The notification channel that wakes the checkpoint worker."""
CHECKPOINT_PUBLISHED_CHANNEL = "counterfoil_sealed"

LOWEST_LEVEL = 4
"""Lower levels are not stored, so 8 records take one row instead of 16."""

SELECT_CHECKPOINT = "SELECT note FROM counterfoil_checkpoint"

_SELECT_NODES = """
SELECT level, index, CASE level
    WHEN 0 THEN (SELECT sha256('\\x00'::bytea || state) FROM counterfoil_events
        WHERE notification_id = index + 1)
    ELSE (SELECT hash FROM counterfoil_tree AS stored
        WHERE stored.level = requested.level AND stored.index = requested.index)
END FROM unnest(%s::int8[], %s::int8[]) AS requested (level, index)
"""

_UNNEST_ROWS = "SELECT unnest(%s::int8[]), unnest(%s::int8[]), unnest(%s::bytea[])"

_SELECT_FIRST_MISMATCH = f"""
SELECT min((index << level::int) + 1) FROM ({_UNNEST_ROWS})
AS expected (level, index, hash)
WHERE hash IS DISTINCT FROM (
    SELECT hash FROM counterfoil_tree AS stored
    WHERE stored.level = expected.level AND stored.index = expected.index)
"""

_PUBLISH = f"""
INSERT INTO counterfoil_checkpoint (note) VALUES (%s)
ON CONFLICT (only_row) DO UPDATE SET note = excluded.note
RETURNING pg_notify('{CHECKPOINT_PUBLISHED_CHANNEL}', '')
"""


class NodeQuery:
    """A query for the nodes of `path`, which a sync or an async connection can run."""

    statement = _SELECT_NODES

    def __init__(self, path: Collection[range]) -> None:
        self._sources = {node: _get_source_nodes(node) for node in merkle.get_required_nodes(path)}
        requested_nodes = [source for sources in self._sources.values() for source in sources]
        self.parameters: list[Array] = [
            bigints([level for level, _ in requested_nodes]),
            bigints([index for _, index in requested_nodes]),
        ]

    def build_nodes(self, rows: Iterable[Row]) -> Nodes:
        """Compute the nodes from the result `rows`. Raise `LogIntegrityError` if one is missing."""
        hashes = {}
        for level, index, digest in rows:
            if digest is None:
                raise LogIntegrityError(
                    (index << level) + 1, "it, or its part of the tree, is missing"
                )
            hashes[level, index] = digest
        return {
            node: merkle.compute_root([hashes[source] for source in sources])
            for node, sources in self._sources.items()
        }


class Tree:
    """Reads and writes the stored tree through `cursor`, within the caller's transaction."""

    def __init__(self, cursor: Cursor[Row]) -> None:
        self._cursor = cursor

    def fetch_latest_checkpoint(self) -> str | None:
        """Return the latest signed checkpoint, or None."""
        row = self._cursor.execute(SELECT_CHECKPOINT).fetchone()
        return row[0] if row else None

    def fetch_nodes(self, path: Collection[range]) -> Nodes:
        """Return the node hashes that `path` needs. Raise `LogIntegrityError` if one is missing."""
        lookup = NodeQuery(path)
        return lookup.build_nodes(self._cursor.execute(lookup.statement, lookup.parameters))

    def fetch_proof(self, path: Collection[range]) -> list[bytes]:
        return merkle.build_proof(path, self.fetch_nodes(path))

    def add(self, rows: Iterable[merkle.Row]) -> None:
        """Upsert the hashes of those `rows` that are at `LOWEST_LEVEL` or above."""
        if columns := _build_columns(rows):
            self._cursor.execute(
                f"INSERT INTO counterfoil_tree {_UNNEST_ROWS}"
                " ON CONFLICT (level, index) DO UPDATE SET hash = excluded.hash",
                columns,
            )

    def find_first_mismatch(self, rows: Iterable[merkle.Row]) -> int | None:
        """Return the first log position under a node of `rows` whose stored hash differs."""
        if not (columns := _build_columns(rows)):
            return None
        [(position,)] = self._cursor.execute(_SELECT_FIRST_MISMATCH, columns)
        return None if position is None else int(position)

    def clear(self) -> None:
        """Delete all stored nodes, but not the checkpoint."""
        self._cursor.execute("DELETE FROM counterfoil_tree")

    def publish(self, note: str) -> None:
        """Store `note` as the latest checkpoint, and notify `CHECKPOINT_PUBLISHED_CHANNEL`."""
        self._cursor.execute(_PUBLISH, [note])


def _build_columns(rows: Iterable[merkle.Row]) -> list[Array]:
    """Return the level, index and hash arrays of nodes from `LOWEST_LEVEL` up, or [] if none."""
    if not (stored_rows := [row for row in rows if row.level >= LOWEST_LEVEL]):
        return []
    return [
        bigints([row.level for row in stored_rows for _ in row.hashes]),
        bigints([row.first + offset for row in stored_rows for offset in range(len(row.hashes))]),
        byteas([digest for row in stored_rows for digest in row.hashes]),
    ]


def _get_source_nodes(node: Node) -> list[Node]:
    """Return `node` if its level is stored, or else the leaves from which it is computed."""
    level, index = node
    if level >= LOWEST_LEVEL:
        return [node]
    return [(0, leaf) for leaf in range(index << level, (index + 1) << level)]
