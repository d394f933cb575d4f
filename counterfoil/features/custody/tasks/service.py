"""The collaborators and queries that custody's tasks share."""

from collections.abc import Collection
from dataclasses import dataclass

from counterfoil.commands.screening import Screening
from counterfoil.commands.write_path.bus import CommandBus
from counterfoil.domain.catalog import Catalog
from counterfoil.domain.model import Id
from counterfoil.features.chains import ChainRegistry
from counterfoil.features.custody.domain.payout import Payout, format_open_payout_tag
from counterfoil.features.custody.infra.listeners import ListenerStateStore
from counterfoil.features.custody.infra.vault import Vault
from counterfoil.infra.background.effects import Effects
from counterfoil.infra.store.log import EventLogReader
from counterfoil.infra.store.snapshots import SnapshotRepository
from counterfoil.projections.directory import AggregateIndex

_PAGE_SIZE = 1_000


@dataclass(frozen=True)
class Custody:
    chains: ChainRegistry
    vault: Vault
    listeners: ListenerStateStore
    catalog: Catalog
    screening: Screening
    bus: CommandBus
    snapshots: SnapshotRepository
    index: AggregateIndex
    log: EventLogReader
    effects: Effects

    async def may_send(self, chain: str) -> bool:
        """Return True unless external effects are paused or the listener of `chain` is halted."""
        return not (await self.effects.is_paused() or await self.listeners.fetch_halt_reason(chain))

    async def list_open_payouts(self, chain: str) -> list[Payout]:
        """Return the unfinished payouts on `chain` that have been projected, oldest first."""
        ids: list[Id] = []
        tags, before_position = [format_open_payout_tag(chain)], 2**63 - 1
        while page := await self.index.list_ids(Payout, tags, before_position, _PAGE_SIZE):
            ids += page.values()
            before_position = min(page)
        payouts = (await self.snapshots.get_many(Payout, ids)).values() if ids else ()
        return sorted(
            (payout for payout in payouts if not payout.ended_at),
            key=lambda payout: payout.position,
        )


async def list_chain_names(
    excluded_ids: Collection[str], limit: int, *, chains: ChainRegistry
) -> list[str]:
    """The `Task.find` function of a task that has one subject for each configured chain."""
    return [name for name in chains if name not in excluded_ids][:limit]
