"""Read-your-writes consistency: a read waits until its read models reach the head."""

from collections.abc import Sequence

from counterfoil.domain.errors import UnavailableError
from counterfoil.infra.background.waiting import WAIT_S, Waiter
from counterfoil.infra.coalesce import Coalescer
from counterfoil.infra.store.arrays import texts
from counterfoil.infra.store.postgres import Database
from counterfoil.infra.store.versions import VERSION_CHECK
from counterfoil.projections.projection import Projection
from counterfoil.projections.tracking import ADVANCED_CHANNEL, WAKEUP_CHANNEL

_POSITIONS = f"""
SELECT application_name, notification_id, position FROM counterfoil_tracking, counterfoil_log_head
WHERE only_row AND {VERSION_CHECK} AND application_name = ANY (%s::text[])
"""


class ProjectionWaiter:
    def __init__(self, database: Database) -> None:
        self._database = database
        self._positions = Coalescer(self._fetch_positions)
        self._waiter = Waiter(database, WAKEUP_CHANNEL, ADVANCED_CHANNEL)

    async def wait_for_head(self, projections: Sequence[Projection]) -> None:
        """Wait until `projections` reach the head. Raise `UnavailableError` after `WAIT_S`."""
        head: int | None = None
        pending = list(projections)
        async for _ in self._waiter.iterate_attempts(WAIT_S):
            while pending:
                position, current_head = await self._positions.get(pending[0].schema) or (-1, 0)
                head = current_head if head is None else head
                if (lag := head - position) > 0:
                    break
                del pending[0]
            if not pending:
                return
        raise UnavailableError(f"the {pending[0].name} read model is {lag} records behind")

    async def fetch_lags(self, projections: Sequence[Projection]) -> dict[str, int]:
        """Return the number of unprojected records, by projection name."""
        names = {projection.schema: projection.name for projection in projections}
        positions = await self._fetch_positions(set(names))
        return {names[schema]: head - position for schema, (position, head) in positions.items()}

    async def close(self) -> None:
        await self._waiter.close()

    async def _fetch_positions(self, schemas: set[str]) -> dict[str, tuple[int, int]]:
        """Return (read model position, head position) by schema."""
        rows = await self._database.fetch_rows(_POSITIONS, [texts(schemas)])
        return {schema: (position, head) for schema, position, head in rows}
