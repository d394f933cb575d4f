"""Pauses external side effects after a restore, so that the ledger does not repeat them."""

from psycopg import Connection

from counterfoil.infra.store.postgres import Database, Row
from counterfoil.infra.store.versions import VERSION_CHECK

_SELECT_PAUSE = f"SELECT position FROM counterfoil_effects_pause WHERE {VERSION_CHECK}"
_RESUME = """
WITH lifted AS (DELETE FROM counterfoil_effects_pause RETURNING position)
INSERT INTO counterfoil_log_cursors SELECT 'restored', position FROM lifted
ON CONFLICT (name) DO UPDATE SET position = excluded.position RETURNING position
"""
_SELECT_RESTORE_POSITION = """
SELECT greatest(
    (SELECT max(position) FROM counterfoil_effects_pause),
    (SELECT position FROM counterfoil_log_cursors WHERE name = 'restored'),
    0
)
"""


class Effects:
    def __init__(self, database: Database) -> None:
        self._database = database

    async def is_paused(self) -> bool:
        """Return True while side effects are paused. Check this before any external action."""
        return bool(await self._database.fetch_rows(_SELECT_PAUSE))

    async def fetch_restore_position(self) -> int:
        """Return the log position of the latest restore, resumed or not, or 0 if there is none."""
        return int((await self._database.fetch_rows(_SELECT_RESTORE_POSITION))[0][0])

    async def resume(self) -> int | None:
        """End the pause. Return the restore's log position, or None if there was no pause."""
        rows = await self._database.fetch_rows(_RESUME)
        return rows[0][0] if rows else None


def pause_effects(connection: Connection[Row], position: int) -> None:
    """Pause side effects, and record `position` as the restore point."""
    connection.execute("INSERT INTO counterfoil_effects_pause (position) VALUES (%s)", [position])
