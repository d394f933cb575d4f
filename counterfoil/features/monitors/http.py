"""The routes of monitors."""

from counterfoil.extension import (
    OPERATORS,
    SERVICES,
    Id,
    ListPage,
    ListQuery,
    RequestContext,
    Routes,
    SnapshotRepository,
    Time,
    View,
    Wallet,
    WalletReference,
    get_wallet_key,
    normalize_wallet_reference,
)
from counterfoil.features.monitors.commands import CreateMonitor, DeleteMonitor
from counterfoil.features.monitors.domain import Monitor, MonitoredField, MonitorStatus, Side

routes = Routes("Monitors")


class MonitorView(View):
    id: Id
    status: MonitorStatus
    wallet_id: Id
    currency: str
    field: MonitoredField
    threshold: str
    side: Side
    """As of its latest `monitor.crossed` event, or else of its creation."""
    crossing_count: int
    created_at: Time


class MonitorsQuery(ListQuery):
    wallet: WalletReference | None = None
    status: MonitorStatus = MonitorStatus.ACTIVE


async def _fetch_view(snapshots: SnapshotRepository, monitor: Monitor) -> MonitorView:
    unit = await snapshots.fetch_unit(monitor.currency)
    return MonitorView(
        id=monitor.id,
        status=monitor.status,
        wallet_id=monitor.wallet_id,
        currency=monitor.currency,
        field=monitor.field,
        threshold=unit.to_major(monitor.threshold_minor),
        side=monitor.side,
        crossing_count=monitor.crossing_count,
        created_at=monitor.created_at,
    )


@routes("POST /ledger/monitors", SERVICES, status=201)
async def create_monitor(
    call: RequestContext, body: CreateMonitor, *, snapshots: SnapshotRepository
) -> MonitorView:
    """Emit `monitor.crossed` each time a wallet's balance or available funds cross a threshold."""
    return await _fetch_view(snapshots, (await call.execute(body)).state(Monitor))


@routes("GET /ledger/monitors", OPERATORS)
async def list_monitors(
    call: RequestContext, query: MonitorsQuery, *, snapshots: SnapshotRepository
) -> ListPage[MonitorView]:
    """List monitors, by default the active ones."""
    wallet_id = None
    if query.wallet:
        wallet_key = get_wallet_key(normalize_wallet_reference(query.wallet, "wallet"))
        wallet_id = (await call.get_aggregate(Wallet, wallet_key)).id
    states = await call.list_aggregates(query, Monitor, query.status, wallet_id)
    return query.page(
        {position: await _fetch_view(snapshots, monitor) for position, monitor in states.items()}
    )


@routes("GET /ledger/monitors/{monitor_id}", OPERATORS)
async def get_monitor(
    call: RequestContext, monitor_id: Id, *, snapshots: SnapshotRepository
) -> MonitorView:
    """Show a monitor."""
    return await _fetch_view(snapshots, await call.get_aggregate(Monitor, monitor_id))


@routes("DELETE /ledger/monitors/{monitor_id}", SERVICES)
async def delete_monitor(
    call: RequestContext, monitor_id: Id, *, snapshots: SnapshotRepository
) -> MonitorView:
    """Stop a monitor. Crossings that precede this request are still emitted."""
    result = await call.execute(DeleteMonitor(monitor_id))
    return await _fetch_view(snapshots, result.state(Monitor))
