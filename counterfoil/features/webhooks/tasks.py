"""Delivers webhooks. Each has its own log cursor, so none blocks another."""

import asyncio
import logging
from collections.abc import Collection, Sequence
from contextlib import aclosing
from dataclasses import dataclass
from datetime import UTC, datetime
from http import HTTPStatus
from time import monotonic

import msgspec

from counterfoil.domain.catalog import Catalog
from counterfoil.domain.model import Id, derive_id
from counterfoil.features.webhooks.domain import Webhook
from counterfoil.features.webhooks.infra import signing
from counterfoil.features.webhooks.infra.deliveries import (
    TASK,
    Attempt,
    Cursor,
    Deliveries,
)
from counterfoil.features.webhooks.infra.endpoint import Endpoint, NoResponseError
from counterfoil.features.webhooks.projections import list_due_webhooks
from counterfoil.features.webhooks.queries import WebhookQueries
from counterfoil.features.webhooks.settings import WebhookSettings
from counterfoil.infra.background.effects import Effects
from counterfoil.infra.background.failures import Failures, RetryAfterError
from counterfoil.infra.ip_networks import parse_networks
from counterfoil.infra.keyring import Keyring
from counterfoil.infra.store.log import EventLogReader
from counterfoil.infra.store.postgres import Database
from counterfoil.infra.store.snapshots import SnapshotRepository
from counterfoil.infra.telemetry import metrics
from counterfoil.infra.telemetry.tracing import trace_external_call
from counterfoil.queries.feed import EventFeed, EventView
from counterfoil.workers.task import Task

_TIME_SLICE_S = 30
_BATCH_TIMEOUT_S = 1
_MAX_BATCH_EVENTS = 200

log = logging.getLogger(__name__)


class DeliveryFailedError(RetryAfterError):
    pass


@dataclass(frozen=True)
class WebhookSender:
    settings: WebhookSettings
    deliveries: Deliveries
    queries: WebhookQueries
    feed: EventFeed
    catalog: Catalog
    snapshots: SnapshotRepository
    log: EventLogReader
    effects: Effects
    failures: Failures
    keyring: Keyring

    async def deliver_events(self, webhook_id: Id) -> None:
        """Deliver in short batches, saving progress and rechecking the webhook after each."""
        if not (webhook := await self._fetch_active_webhook(webhook_id)):
            return
        await self.deliveries.create_cursor(webhook)
        allowed_networks = parse_networks(self.settings.webhook_networks)
        deadline, limit = monotonic() + _TIME_SLICE_S, 1  # Retry a failed event alone.
        async with aclosing(Endpoint(webhook.url, allowed_networks)) as endpoint:
            while webhook and monotonic() < deadline:
                attempt_count, has_more = await self._deliver_batch(webhook, endpoint, limit)
                if not has_more:
                    return
                if attempt_count:
                    limit = min(max(2 * attempt_count, webhook.concurrency), _MAX_BATCH_EVENTS)
                webhook = await self._fetch_active_webhook(webhook_id)

    async def _fetch_active_webhook(self, webhook_id: Id) -> Webhook | None:
        """Return the webhook unless it is deleted or paused, or its owner has lost access."""
        webhook = await self.snapshots.find(Webhook, webhook_id)
        if not webhook or webhook.deleted:
            await self.deliveries.delete_history(webhook_id)
            return None
        if await self.effects.is_paused() or not await self.queries.has_authorized_owner(webhook):
            return None
        return webhook

    async def _deliver_batch(
        self, webhook: Webhook, endpoint: Endpoint, limit: int
    ) -> tuple[int, bool]:
        """Deliver up to `limit` events. Return the attempt count, and whether more may remain."""
        cursor, *later_cursors = await self.deliveries.list_cursors(webhook)
        topics = webhook.topics or self.catalog.topics
        page = await self.feed.fetch_page(webhook.viewer, cursor.position, limit, topics)
        events = [event for event in page.events if event.position <= cursor.until]
        attempts = await self._send_events(webhook, endpoint, events)
        failed_attempt = next((attempt for attempt in attempts if attempt.error), None)
        if failed_attempt:
            next_cursor = Cursor(cursor.until, failed_attempt.position - 1, failed_attempt.position)
        elif len(attempts) < len(events):
            next_cursor = Cursor(cursor.until, attempts[-1].position)
        else:
            next_cursor = Cursor(cursor.until, page.reached)
        if attempts and not attempts[0].error:
            await self.failures.clear(TASK, webhook.id)  # Progress resets the backoff.
        has_moved = await self.deliveries.move_cursor(webhook.id, cursor, next_cursor, attempts)
        if any(attempt.response_status == HTTPStatus.GONE for attempt in attempts):
            await self.deliveries.set_disabled(webhook.id, is_disabled=True)
            log.warning("webhook %s is disabled: its endpoint responded 410 Gone", webhook.id)
            return len(attempts), False
        if has_moved and failed_attempt:
            retry_after_s = max(attempt.retry_after_s for attempt in attempts if attempt.error)
            raise DeliveryFailedError(
                f"event {failed_attempt.position}: {failed_attempt.error}", retry_after_s
            )
        return len(attempts), next_cursor != cursor and bool(attempts or later_cursors or page.more)

    async def _send_events(
        self, webhook: Webhook, endpoint: Endpoint, events: Sequence[EventView]
    ) -> list[Attempt]:
        """Attempt `events` in order, until one fails or `_BATCH_TIMEOUT_S` elapses."""
        keys = webhook.list_signing_keys(await self.log.fetch_time())
        pending_events, attempts, deadline = (
            iter(events),
            list[Attempt](),
            monotonic() + _BATCH_TIMEOUT_S,
        )

        async def send_pending_events() -> None:
            for event in pending_events:
                attempts.append(await self._attempt_delivery(webhook, keys, endpoint, event))
                if monotonic() > deadline or any(attempt.error for attempt in attempts):
                    return

        async with asyncio.TaskGroup() as group:
            for _ in range(webhook.concurrency):
                group.create_task(send_pending_events())
        return sorted(attempts, key=lambda attempt: attempt.position)

    async def _attempt_delivery(
        self, webhook: Webhook, keys: Sequence[Id], endpoint: Endpoint, event: EventView
    ) -> Attempt:
        # The id includes the timestamp, because a restored ledger reuses positions.
        """Sign and POST `event` once, and count the outcome. A failure is returned, not raised."""
        message_id = derive_id(f"delivery {event.position} {event.created_at}", webhook.id)
        body = msgspec.json.encode(event)
        attempted_at, started_at = datetime.now(UTC), monotonic()
        try:
            with trace_external_call("webhook", event.position):
                headers = signing.build_signature_headers(self.keyring, keys, message_id, body)
                response = await endpoint.post(headers, body)
            status, retry_after_s = response.status, response.retry_after_s
            error = None if 200 <= status < 300 else f"the endpoint answered {status}"
        except NoResponseError as request_error:
            status, retry_after_s, error = None, 0, str(request_error)
        metrics.DELIVERIES.add("failed" if error else "ok")
        duration_ms = int(1000 * (monotonic() - started_at))
        return Attempt(
            event.position,
            event.type,
            attempted_at,
            duration_ms,
            status,
            error,
            retry_after_s=retry_after_s,
        )


async def _find_due_webhooks(
    excluded_ids: Collection[Id], limit: int, *, database: Database, effects: Effects
) -> list[Id]:
    """Return the ids of webhooks with pending work, or no ids while effects are paused."""
    webhook_ids = await list_due_webhooks(database, excluded_ids, limit)
    return webhook_ids if webhook_ids and not await effects.is_paused() else []


async def _deliver_events(webhook_id: Id, *, sender: WebhookSender) -> None:
    await sender.deliver_events(webhook_id)


DELIVER = Task(TASK, _find_due_webhooks, _deliver_events, max_concurrency=500, requires_server=True)
