"""Reading holds."""

import asyncio
from dataclasses import dataclass

from counterfoil.commands.write_path.confinement import is_hold_visible
from counterfoil.domain.hold import Hold, HoldStatus
from counterfoil.domain.model import Id
from counterfoil.infra.store.snapshots import SnapshotRepository
from counterfoil.queries.aggregates import AggregateQueries
from counterfoil.views.holds import HoldView, make_hold_view


@dataclass(frozen=True)
class HoldQueries:
    """Searches holds, and fetches what their views need."""

    snapshots: SnapshotRepository
    aggregates: AggregateQueries

    async def is_visible(self, hold: Hold, prefix: str | None) -> bool:
        """Return whether a key with `prefix` may see `hold`: all its wallets must have it."""
        return not prefix or await is_hold_visible(self.snapshots, hold, prefix)

    async def search_holds(
        self,
        before_position: int,
        limit: int,
        *,
        wallet_id: Id | None,
        status: HoldStatus | None,
        prefix: str | None = None,
    ) -> dict[int, HoldView]:
        """Return at least the newest `limit` matches, by position. `DIRECTORY` must be current."""
        views, tags = dict[int, HoldView](), (status, wallet_id)
        while True:
            holds = await self.aggregates.fetch_page(Hold, tags, before_position, limit)
            flags = await asyncio.gather(
                *(self.is_visible(hold, prefix) for hold in holds.values())
            )
            for (position, hold), is_visible in zip(holds.items(), flags, strict=True):
                if is_visible:
                    views[position] = await self.fetch_view(hold)
            if len(views) >= limit or len(holds) < limit:
                return views
            before_position = min(holds)

    async def fetch_view(self, hold: Hold) -> HoldView:
        return make_hold_view(hold, await self.snapshots.fetch_unit(hold.asset))
