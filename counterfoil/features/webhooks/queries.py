"""The delivery status of a webhook."""

from dataclasses import dataclass

from counterfoil.domain.service import Service
from counterfoil.domain.time import format_timestamp
from counterfoil.domain.user import User, UserStatus
from counterfoil.features.webhooks.domain import Webhook
from counterfoil.features.webhooks.infra.deliveries import UNBOUNDED_POSITION, Deliveries
from counterfoil.features.webhooks.views import WebhookView, build_delivery_view
from counterfoil.infra.store.snapshots import SnapshotRepository


@dataclass(frozen=True)
class WebhookQueries:
    snapshots: SnapshotRepository
    deliveries: Deliveries

    async def has_authorized_owner(self, webhook: Webhook) -> bool:
        """Return whether the owner of `webhook` may still read the events that it receives."""
        if webhook.whole_log:
            service = await self.snapshots.find(Service, webhook.owner)
            return bool(service and service.has_full_access)
        user = await self.snapshots.find(User, webhook.owner)
        return bool(user and user.status is UserStatus.ACTIVE)

    async def fetch_view(self, webhook: Webhook) -> WebhookView:
        """Return `webhook` with its position, its status and any failing delivery."""
        cursors = await self.deliveries.list_cursors(webhook)
        view = WebhookView(
            webhook.id,
            webhook.owner,
            webhook.url,
            webhook.topics or None,
            webhook.concurrency,
            "ACTIVE",
            cursors[-1].position,
            len(cursors) - 1,
            webhook.created_at,
        )
        if not await self.has_authorized_owner(webhook):
            view.status = "STOPPED"
            return view
        if failing_position := cursors[0].stuck_at:
            latest_attempts = await self.deliveries.list_attempts(
                webhook.id, UNBOUNDED_POSITION, 1, failing_position
            )
            retry_at = await self.deliveries.fetch_retry_time(webhook.id)
            view.status = "FAILING"
            view.failure = next(map(build_delivery_view, latest_attempts.values()), None)
            view.retry_at = format_timestamp(retry_at) if retry_at else None
        if await self.deliveries.is_disabled(webhook.id):
            view.status, view.retry_at = "DISABLED", None
        return view
