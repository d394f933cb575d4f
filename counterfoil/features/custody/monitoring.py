"""The lag and the errors of the chain listeners."""

from datetime import datetime

from counterfoil.features.custody.queries import CustodyQueries
from counterfoil.workers.monitoring import Gauge, MonitoringPolicy, StatusSection


class CustodyMonitoring(MonitoringPolicy):
    def __init__(self, queries: CustodyQueries) -> None:
        self._queries = queries

    async def collect_gauges(self, now: datetime) -> list[Gauge]:
        listeners = await self._queries.fetch_listener_views()
        halted = {listener.chain: bool(listener.halted) for listener in listeners}
        failing = {listener.chain: bool(listener.error) for listener in listeners}
        lag_blocks = {
            listener.chain: listener.latest_block - listener.credited_block
            for listener in listeners
            if listener.latest_block is not None and listener.credited_block is not None
        }
        lag_seconds = {
            listener.chain: (now - datetime.fromisoformat(listener.checked_at)).total_seconds()
            for listener in listeners
            if listener.checked_at
        }
        return [
            Gauge("chain_lag_blocks", "Blocks seen and not yet credited.", lag_blocks, "chain"),
            Gauge("chain_lag_seconds", "Time since the chain was last read.", lag_seconds, "chain"),
            Gauge("chain_failing", "1 if the last attempt to read it failed.", failing, "chain"),
            Gauge("chain_halted", "1 if a final block was replaced.", halted, "chain"),
        ]

    async def fetch_status_sections(self) -> list[StatusSection]:
        views = await self._queries.fetch_listener_views()
        section = StatusSection(
            json_key="chains",
            json_value=views,
            is_healthy=not any(view.halted or view.error for view in views),
            headers=["Chain", "Credited>", "Latest>", "Error"],
            rows=[
                [view.chain, view.credited_block, view.latest_block, view.halted or view.error]
                for view in views
            ],
            messages=[
                f"{name} is HALTED, until `counterfoil chains resume {name} --from BLOCK`."
                for name in (view.chain for view in views if view.halted)
            ],
        )
        return [section]
