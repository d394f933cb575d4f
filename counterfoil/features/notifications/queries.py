"""Renders events as notifications, filtered by the user's preferences."""

from collections import Counter
from collections.abc import Collection
from typing import cast, get_args

from counterfoil.domain.model import Event, Id, RecordedEvent
from counterfoil.domain.transfer import TransferPosted
from counterfoil.domain.user import User
from counterfoil.feature_set import FeatureSet
from counterfoil.features.notifications.domain import (
    Category,
    Channel,
    Preferences,
    get_preference_key,
    index_templates,
)
from counterfoil.features.notifications.projections import Inboxes
from counterfoil.features.notifications.views import NotificationView
from counterfoil.infra.mail.letters import Letter, Template
from counterfoil.infra.settings import BadSetting
from counterfoil.infra.store.log import EventLogReader
from counterfoil.infra.store.snapshots import SnapshotRepository
from counterfoil.queries.feed import EventFeed


class Notifications:
    def __init__(
        self,
        features: FeatureSet,
        inboxes: Inboxes,
        feed: EventFeed,
        log: EventLogReader,
        snapshots: SnapshotRepository,
    ) -> None:
        self._inboxes, self._feed, self._log, self._snapshots = inboxes, feed, log, snapshots
        try:
            self.templates = index_templates(
                features.collect(lambda feature: feature.notifications)
            )
        except ValueError as error:
            raise BadSetting(f"COUNTERFOIL_FEATURES: {error}") from None

    async def fetch_preferences(self, user_id: Id) -> Preferences:
        muted = await self._inboxes.fetch_muted([user_id])
        return {
            category: {
                channel: (user_id, get_preference_key(category, channel)) not in muted
                for channel in get_args(Channel)
            }
            for category in get_args(Category)
        }

    async def count_unread(self, user_id: Id) -> int:
        return await self._inboxes.count_unread(user_id, await self._list_in_app_keys(user_id))

    async def fetch_page(
        self, user: User, before: int, limit: int, *, unread: bool = False
    ) -> list[NotificationView]:
        """Return up to `limit` notifications of `user` below position `before`, newest first."""
        template_keys = await self._list_in_app_keys(user.id)
        entries = await self._inboxes.fetch_page(
            user.id, template_keys, before, limit, unread=unread
        )
        records = sorted(await self._log.fetch_events(entries), key=lambda record: -record.position)
        own_ids = await self._feed.fetch_own_subjects(user.id, records)
        views = []
        for record, event in zip(
            records, await self._feed.build_views(records, own_ids), strict=True
        ):
            template_key, is_read = entries[record.position]
            letter = await self._render_template(template_key, user, record, event.data, own_ids)
            views.append(
                NotificationView(
                    record.position,
                    record.event.topic,
                    cast(Category, self.templates[template_key].category),
                    letter.subject,
                    letter.body,
                    record.stream,
                    record.at,
                    is_read,
                )
            )
        return views

    async def render_email(
        self, template_key: str, user: User, record: RecordedEvent[Event]
    ) -> Letter:
        """Render the template `template_key` for `user` and `record`."""
        own_ids = await self._feed.fetch_own_subjects(user.id, [record])
        (view,) = await self._feed.build_views([record], own_ids)
        return await self._render_template(template_key, user, record, view.data, own_ids)

    async def _list_in_app_keys(self, user_id: Id) -> list[str]:
        """Return the keys of the templates that `user_id` has enabled for in-app notifications."""
        muted = await self._inboxes.fetch_muted([user_id])
        return [
            key
            for key, template in self.templates.items()
            if (user_id, get_preference_key(template.category, "inApp")) not in muted
        ]

    async def _render_template(
        self,
        template_key: str,
        user: User,
        record: RecordedEvent[Event],
        data: object,
        own_wallet_ids: Collection[Id],
    ) -> Letter:
        """Render with the event's view `data`, and a transfer's totals in `own_wallet_ids`."""
        received, sent = Counter[str](), Counter[str]()
        for posting in record.event.postings if type(record.event) is TransferPosted else ():
            if posting.wallet in own_wallet_ids:
                amount_minor = int(posting.amount)
                (received if amount_minor > 0 else sent)[posting.asset] += abs(amount_minor)
        template = self.templates[template_key]
        return Template(template.subject, template.body).fill(
            user=user,
            event=record.event,
            data=data,
            received=await self._format_amounts(received),
            sent=await self._format_amounts(sent),
        )

    async def _format_amounts(self, amounts_minor: Counter[str]) -> str:
        """Return the amount of each asset code in major units, joined by "and"."""
        fetch_unit = self._snapshots.fetch_unit
        return " and ".join(
            [(await fetch_unit(code)).describe(amount) for code, amount in amounts_minor.items()]
        )
