"""Rebuilds read models beside the live ones, and swaps them in once they have caught up."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager

from msgspec.structs import replace
from psycopg.sql import SQL, Identifier

from counterfoil.domain.errors import ConflictError
from counterfoil.infra.store.log import LogTail
from counterfoil.projections.projection import Projection
from counterfoil.projections.projector import Projector
from counterfoil.projections.tracking import ProjectionPositionStore

_LOCK = 0x72656275696C64  # An arbitrary advisory lock key, the same in every process.


def rebuild(
    tail: LogTail,
    tracking: ProjectionPositionStore,
    projections: Sequence[Projection],
    progress: Callable[[int], None] = lambda _: None,
) -> int:
    """Rebuild `projections` and return the position reached. An interruption leaves them live."""
    targets = {f"{projection.schema}_next": projection for projection in projections}
    with _hold_rebuild_lock(tracking):
        for projection in projections:
            tracking.drop(f"{projection.schema}_next")
            tracking.drop(f"{projection.schema}_old")
        projector = Projector(tail, tracking, targets)
        projector.create_tables()
        position = projector.approach_head(progress)
        for schema, projection in targets.items():
            position = _swap_schemas(tail, tracking, schema, projection)
            tracking.drop(f"{projection.schema}_old")
    return position


def prune_old_schemas(
    tracking: ProjectionPositionStore, projections: Sequence[Projection]
) -> dict[str, bool]:
    """Drop the schemas of earlier versions. Return, by schema, False if it is still in use."""
    earlier_schemas = {
        replace(projection, version=version).schema
        for projection in projections
        for version in range(projection.version)
    }
    with _hold_rebuild_lock(tracking):
        return {
            schema: tracking.drop(schema)
            for schema in sorted(tracking.fetch_positions())
            if schema.removesuffix("_next").removesuffix("_old") in earlier_schemas
        }


def _swap_schemas(
    tail: LogTail, tracking: ProjectionPositionStore, rebuilt_schema: str, projection: Projection
) -> int:
    """Replace the live schema of `projection` by `rebuilt_schema`. Return its position."""
    live_schema = projection.schema
    with tracking.datastore.transaction(commit=True) as cursor:
        # Lock the live position while the new tables overtake it, so reads stay monotonic.
        cursor.execute(
            "SELECT FROM counterfoil_tracking WHERE application_name = %s FOR UPDATE", [live_schema]
        )
        head = tail.fetch_head().position
        Projector(tail, tracking, {rebuilt_schema: projection}).catch_up(head)
        rename = SQL("ALTER SCHEMA {} RENAME TO {}")
        cursor.execute(rename.format(Identifier(live_schema), Identifier(f"{live_schema}_old")))
        cursor.execute(rename.format(Identifier(rebuilt_schema), Identifier(live_schema)))
        cursor.execute(
            "DELETE FROM counterfoil_tracking WHERE application_name = %s", [rebuilt_schema]
        )
        cursor.execute(
            "UPDATE counterfoil_tracking SET notification_id = %s, error = NULL"
            " WHERE application_name = %s",
            [head, live_schema],
        )
    return head


@contextmanager
def _hold_rebuild_lock(tracking: ProjectionPositionStore) -> Iterator[None]:
    """Hold the rebuild lock, or raise `ConflictError` if another process holds it."""
    with tracking.datastore.cursor() as cursor:
        row = cursor.execute("SELECT pg_try_advisory_lock(%s) AS taken", [_LOCK]).fetchone()
        if not (row and row["taken"]):
            raise ConflictError("another rebuild is running")
        try:
            yield
        finally:
            cursor.execute("SELECT pg_advisory_unlock(%s)", [_LOCK])
