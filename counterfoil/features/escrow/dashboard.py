"""The dashboard section with a user's newest open escrows."""

import asyncio
from dataclasses import dataclass

from counterfoil.domain.user import User
from counterfoil.features.escrow.domain.escrow import OPEN, Escrow
from counterfoil.features.escrow.queries import EscrowQueries
from counterfoil.features.escrow.views.escrows import EscrowView
from counterfoil.infra.store.log import EventLogReader
from counterfoil.infra.store.snapshots import SnapshotRepository
from counterfoil.projections.directory import AggregateIndex
from counterfoil.queries.dashboard import MAX_POSITION, DashboardSection
from counterfoil.views.base import View

_MAX_ESCROWS = 20


class EscrowsView(View):
    escrows: list[EscrowView]
    has_more_escrows: bool


@dataclass(frozen=True)
class EscrowsSection(DashboardSection):
    view_type = EscrowsView
    index: AggregateIndex
    snapshots: SnapshotRepository
    log: EventLogReader
    queries: EscrowQueries

    async def fetch_view(self, user: User) -> EscrowsView:
        page = await self.index.list_ids(Escrow, [user.id, OPEN], MAX_POSITION, _MAX_ESCROWS + 1)
        ids = list(page.values())[:_MAX_ESCROWS]
        escrows, now = await asyncio.gather(
            self.snapshots.get_many(Escrow, ids), self.log.fetch_time()
        )
        views = await asyncio.gather(
            *(self.queries.fetch_view(escrows[key], user.id, now) for key in ids)
        )
        return EscrowsView(views, len(page) > _MAX_ESCROWS)
