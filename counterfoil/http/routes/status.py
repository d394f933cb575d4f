"""Background progress, and the sizes of the administrators' queues."""

from msgspec import defstruct

from counterfoil.domain.approval import Approval, ApprovalStatus
from counterfoil.domain.catalog import Catalog
from counterfoil.domain.model import Aggregate, Time
from counterfoil.domain.user import OPERATORS
from counterfoil.feature_set import FeatureSet
from counterfoil.http.call import RequestContext
from counterfoil.http.routing import Routes
from counterfoil.infra.background.failures import Failures
from counterfoil.infra.sealing.proofs import Proofs
from counterfoil.infra.store.log import EventLogReader
from counterfoil.projections.directory import AggregateIndex
from counterfoil.projections.progress import ProjectionWaiter
from counterfoil.views.base import View
from counterfoil.workers.monitoring import MonitoringPolicy


def make_status_routes(catalog: Catalog) -> Routes:
    """Return the route, whose response type has a field for each queue in `catalog`."""
    routes = Routes("Administration")
    queues: dict[str, tuple[type[Aggregate], str]] = {
        "approvals": (Approval, ApprovalStatus.PENDING)
    }
    for policy_type in catalog.list_subclasses(MonitoringPolicy):
        queues |= policy_type.queues
    queue_fields = [(name, int) for name in sorted([*queues, "work"])]
    queues_type = defstruct("Queues", queue_fields, bases=(View,))

    class LedgerStatus(View):
        now: Time
        records: int
        sealed: int
        behind: dict[str, int]
        queues: queues_type  # type: ignore[valid-type]

    @routes("GET /admin/status", OPERATORS)
    async def get_status(
        call: RequestContext,
        *,
        index: AggregateIndex,
        failures: Failures,
        proofs: Proofs,
        waiter: ProjectionWaiter,
        features: FeatureSet,
        log: EventLogReader,
    ) -> LedgerStatus:
        """Show how much of the log is sealed, how far each read model is behind, and queue sizes.

        It waits for no read model, so it answers when one is stuck.
        """
        counts = {name: await index.count(*selector) for name, selector in queues.items()}
        queue_sizes = queues_type(**counts, work=len(await failures.list_most_retried()))
        sealed_count, lags = (
            await proofs.fetch_sealed_size(),
            await waiter.fetch_lags(features.projections),
        )
        return LedgerStatus(
            await log.fetch_time(), await log.fetch_head_position(), sealed_count, lags, queue_sizes
        )

    return routes
