"""Named, monotonic log positions, for tasks that process each record once."""

from counterfoil.infra.store.postgres import Database
from counterfoil.infra.store.versions import VERSION_CHECK

_ADVANCE = f"""
INSERT INTO counterfoil_log_cursors AS stored SELECT %s, %s WHERE {VERSION_CHECK}
ON CONFLICT (name) DO UPDATE SET position = greatest(stored.position, excluded.position)
RETURNING position
"""


class Cursors:
    def __init__(self, database: Database) -> None:
        self._database = database

    async def get(self, name: str) -> int:
        """Return the last processed position of cursor `name`, or 0 if it was never advanced."""
        return (await self.fetch_positions()).get(name, 0)

    async def fetch_positions(self) -> dict[str, int]:
        """Return the position of every cursor, by name."""
        return dict(
            await self._database.fetch_rows("SELECT name, position FROM counterfoil_log_cursors")
        )

    async def advance(self, name: str, position: int) -> int:
        """Advance to `position`. Return the stored position, which may already be greater."""
        return int((await self._database.fetch_rows(_ADVANCE, [name, position]))[0][0])
