"""The log as an event feed, for polling, streaming and webhooks."""

import asyncio
from collections.abc import Collection, Sequence
from typing import Any

from msgspec import Struct

from counterfoil.audit.story import get_event_data
from counterfoil.domain.hold import Hold
from counterfoil.domain.model import Aggregate, Event, Id, RecordedEvent, Time
from counterfoil.domain.transfer import TransferPosted
from counterfoil.domain.user import User
from counterfoil.domain.wallet import Wallet
from counterfoil.infra.store.log import EventLogReader
from counterfoil.infra.store.snapshots import SnapshotRepository
from counterfoil.injection import Policies
from counterfoil.projections.activity import Activity
from counterfoil.queries.presentation import PresentationPolicy, ViewBuilders
from counterfoil.queries.transactions import TransactionQueries
from counterfoil.views.base import View
from counterfoil.views.holds import make_hold_view, make_user_hold_view
from counterfoil.views.users import make_user_summary
from counterfoil.views.wallets import make_wallet_summary


class EventView(View):
    position: int
    type: str
    subject_id: Id
    created_at: Time
    data: Any
    """Of an announced event, its subject as it left it. Of any other, the record's own data."""


class EventPage(Struct, frozen=True):
    """One page of the event feed."""

    events: list[EventView]
    reached: int
    """The cursor for the next page. It can advance past the last event, even if there are none."""
    more: bool


class EventFeed:
    """Reads recorded events, and builds their views."""

    def __init__(
        self,
        transactions: TransactionQueries,
        log: EventLogReader,
        snapshots: SnapshotRepository,
        activity: Activity,
        policies: Policies[PresentationPolicy],
    ) -> None:
        self._log, self._snapshots, self._activity = log, snapshots, activity
        self._transactions = transactions
        self.view_builders: ViewBuilders = dict.fromkeys(
            (Hold, User, Wallet), self._build_core_view
        )
        for policy in policies:
            self.view_builders |= policy.get_view_builders()

    async def fetch_page(
        self, viewer: Id | None, after: int, limit: int, topics: Collection[str]
    ) -> EventPage:
        """Return the projected events of `viewer` past position `after`, or all events if None."""
        if viewer is None:
            head = await self._log.fetch_head_position()
            positions, next_position = await self._log.list_positions(after, head, topics, limit)
        else:
            head = await self._activity.fetch_position()
            positions = await self._activity.list_positions(viewer, after, head, topics, limit)
            next_position = positions[-1] if len(positions) == limit else head
        records = await self._log.fetch_events(positions) if positions else []
        own_ids = await self.fetch_own_subjects(viewer, records) if viewer and records else None
        views = await self.build_views(records, own_ids)
        return EventPage(views, max(next_position, after), next_position < head)

    async def fetch_own_subjects(
        self, user_id: Id, records: Sequence[RecordedEvent[Event]]
    ) -> set[Id]:
        """Return the subjects of `records` that `user_id` is a party to."""
        subjects = {subject for record in records for subject in record.event.subjects(record)}
        return await self._activity.filter_subjects_by_party(user_id, subjects)

    async def build_views(
        self, records: Sequence[RecordedEvent[Event]], own_wallets: Collection[Id] | None
    ) -> list[EventView]:
        """Build the views concurrently, so that their lookups are batched into shared queries."""
        states = await self._fetch_states_after(
            [
                record
                for record in records
                if record.event.announced and type(record.event) is not TransferPosted
            ]
        )

        async def build_view(record: RecordedEvent[Event]) -> EventView:
            data: object = record.event
            if type(data) is TransferPosted:
                data = await self._transactions.fetch_view(record, own_wallets)
            elif record.event.announced:
                state = states[record.position]
                if isinstance(state, Hold) and own_wallets is not None:
                    unit = await self._snapshots.fetch_unit(state.asset)
                    data = make_user_hold_view(state, unit, own_wallets)
                elif state and (build_data := self.view_builders.get(type(state))):
                    data = await build_data(state)
            else:
                data = get_event_data(record.event)
            return EventView(record.position, record.event.topic, record.stream, record.at, data)

        return await asyncio.gather(*map(build_view, records))

    async def _fetch_states_after(
        self, records: Sequence[RecordedEvent[Event]]
    ) -> dict[int, Aggregate | None]:
        """Return the aggregate state after each event, by position.

        A stream's last event uses the snapshot, which avoids replaying a long stream.
        """
        streams = {record.stream for record in records if record.version > 1}
        latest = await self._snapshots.fetch(streams) if streams else {}
        current = {
            record.position: state
            for record in records
            if isinstance(state := latest.get(record.stream), Aggregate)
            and state.version == record.version
        }
        older_records = [record for record in records if record.position not in current]
        return await self._log.replay_states_after(older_records) | current

    async def _build_core_view(self, state: Hold | User | Wallet) -> View:
        if isinstance(state, Hold):
            return make_hold_view(state, await self._snapshots.fetch_unit(state.asset))
        return make_user_summary(state) if isinstance(state, User) else make_wallet_summary(state)
