"""Emails notifications. One task enqueues activity in the outbox, and another sends it."""

import logging
from collections.abc import Collection
from dataclasses import dataclass
from datetime import timedelta
from typing import get_args

from counterfoil.domain.model import Event, RecordedEvent, derive_id
from counterfoil.domain.time import format_timestamp
from counterfoil.domain.user import User
from counterfoil.features.notifications.domain import Category, get_preference_key
from counterfoil.features.notifications.infra import MAX_REFUSALS, Item, Outbox
from counterfoil.features.notifications.projections import Inboxes
from counterfoil.features.notifications.queries import Notifications
from counterfoil.infra.background.cursors import Cursors
from counterfoil.infra.background.effects import Effects
from counterfoil.infra.background.failures import Failures
from counterfoil.infra.background.wakeups import WakeupSender
from counterfoil.infra.mail.mailer import Mailer, Send, has_mail_transport
from counterfoil.infra.mail.refusal import MessageRejectedError
from counterfoil.infra.store.clock import ClockGuard
from counterfoil.infra.store.log import EventLogReader
from counterfoil.infra.store.snapshots import SnapshotRepository
from counterfoil.projections.activity import Activity
from counterfoil.projections.directory import AggregateIndex
from counterfoil.workers.task import Task

CURSOR = "mail"
QUEUE_RECORDS = 5_000
MAX_MESSAGES_PER_SESSION = 200
MAX_EVENT_AGE = timedelta(days=1)
"""Older events happened while mail was disabled, and are not queued."""

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class MailEnqueuer:
    notifications: Notifications
    activity: Activity
    outbox: Outbox
    mailer: Mailer
    cursors: Cursors
    log: EventLogReader
    clock: ClockGuard
    wakeups: WakeupSender

    async def fetch_cursor(self) -> int:
        """Return the mail cursor, initializing it at the log head."""
        cursors = self.cursors
        return await cursors.get(CURSOR) or await cursors.advance(
            CURSOR, await self.log.fetch_head_position()
        )

    async def find_lagging_cursor(self, excluded_ids: Collection[str], limit: int) -> list[str]:
        """Return `[CURSOR]` if mail is enabled and there is activity to enqueue, else `[]`."""
        if CURSOR in excluded_ids or not await self.mailer.enabled():
            return []
        return [CURSOR] if await self.fetch_cursor() < await self.activity.fetch_position() else []

    async def enqueue_notifications(self, cursor: str) -> None:
        """Add the activity past `cursor` to the outbox, and advance `cursor`."""
        templates = self.notifications.templates
        end_position = await self.activity.fetch_position()
        after_position = await self._skip_stale_events(await self.fetch_cursor(), end_position)
        while after_position < end_position:
            until_position = min(after_position + QUEUE_RECORDS, end_position)
            if activity_rows := await self.activity.list_entries(
                after_position, until_position, templates
            ):
                await self.outbox.add_items(
                    [Item(*row, templates[row[2]].category) for row in activity_rows]
                )
                await self.wakeups.send(SEND.name)
            after_position = await self.cursors.advance(cursor, until_position)
        await self.cursors.advance(cursor, after_position)

    async def _skip_stale_events(self, after_position: int, end_position: int) -> int:
        """Binary search for the last stale position between `after_position` and `end_position`.

        Log timestamps are monotonic. The first probe is the common case: no stale event.
        """
        cutoff_time = format_timestamp(await self.clock.fetch_time() - MAX_EVENT_AGE)
        probe_position = after_position + 1
        while after_position < end_position:
            if (await self.log.fetch_events([probe_position]))[0].at < cutoff_time:
                after_position = probe_position
            else:
                end_position = probe_position - 1
            probe_position = (after_position + end_position + 1) // 2
        return after_position


@dataclass(frozen=True)
class MailSender:
    notifications: Notifications
    inboxes: Inboxes
    outbox: Outbox
    mailer: Mailer
    effects: Effects
    failures: Failures
    index: AggregateIndex
    snapshots: SnapshotRepository
    log: EventLogReader
    clock: ClockGuard
    wakeups: WakeupSender

    async def find_due_categories(self, excluded_ids: Collection[str], limit: int) -> list[str]:
        """Return the categories with due mail. Each is sent separately, so none delays another."""
        if not await self.mailer.enabled():
            return []
        categories = await self.outbox.list_due_categories(
            set(get_args(Category)).difference(excluded_ids)
        )
        if not categories or await self.effects.is_paused():
            return []
        for template in self.notifications.templates.values():
            if template.deferred_by and template.category in categories:
                aggregate_type, task_name = template.deferred_by
                if await self.index.list_due_ids(
                    aggregate_type, await self.failures.fetch_backoff_states(task_name), 1
                ):
                    categories.remove(template.category)
        return categories[:limit]

    async def send_batch(self, category: str) -> None:
        """Send the due items of `category` in one SMTP session, deferring those that fail."""
        items = await self.outbox.list_due_items(category, MAX_MESSAGES_PER_SESSION)
        users = await self.snapshots.get_many(User, [item.person for item in items])
        muted = await self.inboxes.fetch_muted(users)
        records = {
            record.position: record
            for record in await self.log.fetch_events([i.position for i in items])
        }
        async with self.mailer.session() as send:
            for item in items:
                try:
                    if (item.person, get_preference_key(category, "email")) not in muted:
                        await self._send_notification(
                            send, users[item.person], records[item.position], item
                        )
                except MessageRejectedError as error:
                    is_expired = error.is_mailbox_fault and item.refusals >= MAX_REFUSALS
                    if not (error.for_good or is_expired):
                        log.warning("mail to user %s is deferred: %s", item.person, error)
                        await self.outbox.defer_item(
                            item, await self.clock.fetch_time(), refused=True
                        )
                        continue
                    log.warning("mail to user %s failed permanently: %s", item.person, error)
                except Exception:
                    # Defer it, in case this item causes the error.
                    await self.outbox.defer_item(item, await self.clock.fetch_time(), refused=False)
                    raise
                await self.outbox.remove_item(item)
        if len(items) == MAX_MESSAGES_PER_SESSION:
            await self.wakeups.send(SEND.name)

    async def _send_notification(
        self, send: Send, user: User, record: RecordedEvent[Event], item: Item
    ) -> None:
        """Render and send `item`. Do nothing unless `user` has a verified email address."""
        if user.email_verified and (address := user.profile.email):
            message = await self.notifications.render_email(item.occasion, user, record)
            # The message id omits the position, which a restored ledger reuses.
            await send(
                address,
                message,
                derive_id("mail", f"{user.id} {record.stream} {record.version}"),
            )


async def initialize_mail(*, mailer: Mailer, enqueuer: MailEnqueuer) -> None:
    """Initialize the mail cursor and transport. Call before serving, so that no event is missed.

    Constructing `enqueuer` validates the templates.
    """
    if await mailer.enabled():
        await enqueuer.fetch_cursor()
        transport_description = mailer.prepare()
        log.info("mail %s", transport_description)


async def _find_lagging_cursor(
    excluded_ids: Collection[str], limit: int, *, enqueuer: MailEnqueuer
) -> list[str]:
    """Return `[CURSOR]` if mail is enabled and there is activity to enqueue, else `[]`."""
    return await enqueuer.find_lagging_cursor(excluded_ids, limit)


async def _enqueue_notifications(cursor: str, *, enqueuer: MailEnqueuer) -> None:
    await enqueuer.enqueue_notifications(cursor)


async def _find_due_categories(
    excluded_ids: Collection[str], limit: int, *, sender: MailSender
) -> list[str]:
    return await sender.find_due_categories(excluded_ids, limit)


async def _send_batch(category: str, *, sender: MailSender) -> None:
    await sender.send_batch(category)


QUEUE = Task(
    "queue mail",
    _find_lagging_cursor,
    _enqueue_notifications,
    is_enabled=has_mail_transport,
    requires_server=True,
)
SEND = Task(
    "send mail",
    _find_due_categories,
    _send_batch,
    is_enabled=has_mail_transport,
    requires_server=True,
)
