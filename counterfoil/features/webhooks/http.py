"""Webhooks."""

from dataclasses import dataclass
from typing import Annotated

from msgspec import Meta

from counterfoil.commands import fields
from counterfoil.commands.write_path.unit_of_work import Command, Input
from counterfoil.domain.catalog import Catalog
from counterfoil.domain.errors import InvalidValueError
from counterfoil.domain.model import Id
from counterfoil.domain.user import ADMINS
from counterfoil.features.webhooks.commands import (
    CreateWebhook,
    DeleteWebhook,
    RotateSecret,
    require_webhook_access,
)
from counterfoil.features.webhooks.domain import Webhook
from counterfoil.features.webhooks.infra import signing
from counterfoil.features.webhooks.infra.deliveries import TASK, UNBOUNDED_POSITION, Deliveries
from counterfoil.features.webhooks.queries import WebhookQueries
from counterfoil.features.webhooks.views import (
    DeliveryView,
    WebhookView,
    build_delivery_view,
)
from counterfoil.http.access import SERVICES, USERS
from counterfoil.http.call import Key, RequestContext
from counterfoil.http.paging import Listing, Page
from counterfoil.http.routing import Routes
from counterfoil.http.scopes import UNLIMITED
from counterfoil.infra.background.failures import Failures
from counterfoil.infra.background.wakeups import WakeupSender
from counterfoil.infra.keyring import Keyring

routes = Routes("Webhooks", keys=UNLIMITED)

_CALLERS = USERS | SERVICES

Position = Annotated[int, Meta(ge=1, le=UNBOUNDED_POSITION)]


class WebhooksQuery(Listing):
    owner_id: fields.Uuid | None = None


class DeliveriesQuery(Listing):
    position: Position | None = None


class SkipTerms(Input):
    position: Position


class ReplayTerms(Input):
    """One event, or with `until` every event from `position` to that one."""

    position: Position
    until: Position | None = None

    def __post_init__(self) -> None:
        if self.until and self.until < self.position:
            raise InvalidValueError.for_field("until", "must not be before position")


async def _get_accessible_webhook(
    call: RequestContext, webhook_id: Id, *, by_admins: bool = False
) -> Webhook:
    """Return the webhook if the caller owns it or, with `by_admins`, is an administrator."""
    return require_webhook_access(
        await call.get_aggregate(Webhook, webhook_id), call.caller.actor, by_admins=by_admins
    )


async def _list_live_webhooks(
    call: RequestContext, query: Listing, owner_id: Id | None, queries: WebhookQueries
) -> Page[WebhookView]:
    webhooks = await call.list_aggregates(query, Webhook, owner_id, "LIVE")
    return query.page(
        {position: await queries.fetch_view(webhook) for position, webhook in webhooks.items()}
    )


async def _execute_and_reveal_secret(
    call: RequestContext, command: Command, queries: WebhookQueries, keyring: Keyring
) -> WebhookView:
    webhook = (await call.execute(command)).state(Webhook)
    view = await queries.fetch_view(webhook)
    view.secret = signing.derive_webhook_secret(keyring, webhook.key)
    return view


@dataclass(frozen=True)
class _DeliveryWaker:
    failures: Failures
    wakeups: WakeupSender

    async def wake_task(self, webhook_id: Id) -> None:
        """Clear the retry backoff of `webhook_id`, and wake the delivery task."""
        await self.failures.clear(TASK, webhook_id)
        await self.wakeups.send(TASK)


@routes("POST /webhooks", _CALLERS, status=201)
async def create_webhook(
    call: RequestContext,
    body: CreateWebhook,
    *,
    catalog: Catalog,
    queries: WebhookQueries,
    keyring: Keyring,
) -> WebhookView:
    """Have events posted to a URL from now on: a user's own activity, or for a service the log.

    Only this answer shows the `secret`.
    """
    body.check_topics(catalog, call.caller.actor)
    return await _execute_and_reveal_secret(call, body, queries, keyring)


@routes("GET /webhooks", _CALLERS)
async def list_webhooks(
    call: RequestContext, query: Listing, *, queries: WebhookQueries
) -> Page[WebhookView]:
    """List the caller's webhooks."""
    return await _list_live_webhooks(call, query, call.caller.actor.id, queries)


@routes("GET /admin/webhooks", ADMINS)
async def list_all_webhooks(
    call: RequestContext, query: WebhooksQuery, *, queries: WebhookQueries
) -> Page[WebhookView]:
    """List everyone's webhooks."""
    return await _list_live_webhooks(call, query, (query.owner_id or "").lower(), queries)


@routes("GET /webhooks/{webhook_id}", _CALLERS)
async def get_webhook(
    call: RequestContext, webhook_id: Id, *, queries: WebhookQueries
) -> WebhookView:
    """Show a webhook, how far it has got, and the event that it is failing on."""
    return await queries.fetch_view(await _get_accessible_webhook(call, webhook_id, by_admins=True))


@routes("DELETE /webhooks/{webhook_id}", _CALLERS)
async def delete_webhook(call: RequestContext, webhook_id: Id, *, waker: _DeliveryWaker) -> None:
    """Delete a webhook, with its delivery log. An administrator can delete anyone's."""
    await call.execute(DeleteWebhook(webhook_id))
    await waker.wake_task(webhook_id)


@routes("POST /webhooks/{webhook_id}/rotate-secret", _CALLERS)
async def rotate_webhook_secret(
    call: RequestContext, webhook_id: Id, *, queries: WebhookQueries, keyring: Keyring
) -> WebhookView:
    """Get a new `secret`. For 24 hours, deliveries are signed with the one before it too."""
    return await _execute_and_reveal_secret(call, RotateSecret(webhook_id), queries, keyring)


@routes("GET /webhooks/{webhook_id}/deliveries", _CALLERS)
async def list_deliveries(
    call: RequestContext, webhook_id: Id, query: DeliveriesQuery, *, deliveries: Deliveries
) -> Page[DeliveryView]:
    """List a webhook's latest 1,000 attempts."""
    await _get_accessible_webhook(call, webhook_id, by_admins=True)
    attempts = await deliveries.list_attempts(webhook_id, query.before, query.fetch, query.position)
    return query.page(
        {number: build_delivery_view(attempt) for number, attempt in attempts.items()}
    )


@routes("POST /webhooks/{webhook_id}/retry", _CALLERS, status=202, key=Key.IGNORED)
async def retry_webhook(
    call: RequestContext, webhook_id: Id, *, deliveries: Deliveries, waker: _DeliveryWaker
) -> None:
    """Try a failing webhook again now, or resume one that a 410 response has disabled."""
    await _get_accessible_webhook(call, webhook_id)
    await deliveries.set_disabled(webhook_id, is_disabled=False)
    await waker.wake_task(webhook_id)


@routes("POST /webhooks/{webhook_id}/skip", _CALLERS, key=Key.IGNORED)
async def skip_event(
    call: RequestContext,
    webhook_id: Id,
    body: SkipTerms,
    *,
    deliveries: Deliveries,
    waker: _DeliveryWaker,
) -> None:
    """Give up on the event that a webhook is failing on, and go on to the next."""
    await _get_accessible_webhook(call, webhook_id)
    await deliveries.skip_event(webhook_id, body.position)
    await waker.wake_task(webhook_id)


@routes("POST /webhooks/{webhook_id}/replay", _CALLERS, status=202, key=Key.IGNORED)
async def replay_events(
    call: RequestContext,
    webhook_id: Id,
    body: ReplayTerms,
    *,
    deliveries: Deliveries,
    waker: _DeliveryWaker,
) -> None:
    """Send past events again, ahead of new ones."""
    webhook = await _get_accessible_webhook(call, webhook_id)
    await deliveries.schedule_replay(webhook, body.position, body.until or body.position)
    await waker.wake_task(webhook_id)
