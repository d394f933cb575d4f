"""Views of webhooks and their delivery attempts."""

from typing import Literal

from counterfoil.domain.model import Id, Time
from counterfoil.domain.time import format_timestamp
from counterfoil.features.webhooks.infra.deliveries import Attempt
from counterfoil.views.base import View


class DeliveryView(View):
    position: int
    type: str
    status: Literal["DELIVERED", "FAILED", "SKIPPED"]
    attempted_at: Time
    duration_ms: int
    response_status: int | None = None
    error: str | None = None


class WebhookView(View):
    id: Id
    owner_id: Id
    url: str
    topics: tuple[str, ...] | None
    concurrency: int
    status: Literal["ACTIVE", "FAILING", "DISABLED", "STOPPED"]
    position: int
    pending_replays: int
    created_at: Time
    failure: DeliveryView | None = None
    retry_at: Time | None = None
    secret: str | None = None


def build_delivery_view(attempt: Attempt) -> DeliveryView:
    return DeliveryView(
        attempt.position,
        attempt.topic,
        "SKIPPED" if attempt.skipped else "FAILED" if attempt.error else "DELIVERED",
        format_timestamp(attempt.at),
        attempt.duration_ms,
        attempt.response_status,
        attempt.error,
    )
