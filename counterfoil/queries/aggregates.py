"""Reading aggregates from their snapshots."""

from collections.abc import Iterable
from dataclasses import dataclass

from counterfoil.domain.model import Aggregate, Id, make_not_found_error
from counterfoil.infra.store.snapshots import SnapshotRepository
from counterfoil.projections.directory import AggregateIndex


@dataclass(frozen=True)
class AggregateQueries:
    """Reads aggregates of any type."""

    snapshots: SnapshotRepository
    aggregate_index: AggregateIndex

    async def fetch_state[A: Aggregate](self, aggregate_type: type[A], aggregate_id: Id) -> A:
        """Return the current state of `aggregate_id`, or raise `NotFoundError`."""
        if (state := await self.snapshots.find(aggregate_type, aggregate_id)) is None:
            raise make_not_found_error(aggregate_type, aggregate_id)
        return state

    async def fetch_page[A: Aggregate](
        self,
        aggregate_type: type[A],
        tags: Iterable[str | None],
        before_position: int,
        limit: int,
    ) -> dict[int, A]:
        """Return the newest `limit` aggregates that have every non-empty tag, by first position."""
        required_tags = [tag for tag in tags if tag]
        ids = await self.aggregate_index.list_ids(
            aggregate_type, required_tags, before_position, limit
        )
        states = await self.snapshots.get_many(aggregate_type, ids.values())
        return {position: states[aggregate_id] for position, aggregate_id in ids.items()}
