"""The rates that the operator has set."""

from counterfoil.domain.errors import FxProviderUnavailableError
from counterfoil.features.fx.domain.desk import RATE_TABLE, RateTable
from counterfoil.features.fx.domain.rates import Rates
from counterfoil.infra.store.snapshots import SnapshotRepository


class Table:
    def __init__(self, snapshots: SnapshotRepository) -> None:
        self._snapshots = snapshots

    async def fetch_rates(self) -> Rates:
        """Return the operator's rates, or raise `FxProviderUnavailableError` if none are set."""
        if table := await self._snapshots.find(RateTable, RATE_TABLE):
            return table.rates
        raise FxProviderUnavailableError("the operator has set no rates yet")
