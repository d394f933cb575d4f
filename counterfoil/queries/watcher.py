"""Notifies subscribers of new events. One per process; runs only while it has subscribers."""

import asyncio
from collections.abc import Iterable

from counterfoil.domain.model import Id
from counterfoil.infra.store.log import EventLogReader
from counterfoil.projections.activity import Activity

POLL_INTERVAL_S = 0.1


class Watcher:
    """Polls the log, since a NOTIFY on every commit would slow writes that have no subscriber."""

    def __init__(self, log: EventLogReader, activity: Activity) -> None:
        self._log, self._activity = log, activity
        self._wakeups: dict[Id | None, set[asyncio.Event]] = {}
        self._task: asyncio.Task[None] | None = None

    def subscribe(self, viewer: Id | None, wakeup: asyncio.Event) -> None:
        """Set `wakeup` whenever the feed of `viewer` may have new events."""
        self._wakeups.setdefault(viewer, set()).add(wakeup)
        if self._task is None or self._task.done():
            self._task = asyncio.create_task(self._poll_events())

    def unsubscribe(self, viewer: Id | None, wakeup: asyncio.Event) -> None:
        self._wakeups[viewer].remove(wakeup)
        if not self._wakeups[viewer]:
            del self._wakeups[viewer]

    async def _poll_events(self) -> None:
        """While there are subscribers, wake those with new events, or all after an error."""
        head = projected_position = 0
        while self._wakeups:
            try:
                if None in self._wakeups and head != (
                    head := await self._log.fetch_head_position()
                ):
                    self._notify_viewers([None])
                if any(self._wakeups):
                    projected_position = await self._notify_active_users(projected_position)
            except Exception:  # Each subscriber's own query then fails, and reports the error.
                self._notify_viewers(self._wakeups)
            await asyncio.sleep(POLL_INTERVAL_S)

    async def _notify_active_users(self, after_position: int) -> int:
        """Wake the users with activity past `after_position`. Return the position scanned to."""
        if (position := await self._activity.fetch_position()) > after_position:
            users = [viewer for viewer in self._wakeups if viewer]
            self._notify_viewers(
                await self._activity.filter_active_users(users, after_position, position)
            )
        return position

    def _notify_viewers(self, viewers: Iterable[Id | None]) -> None:
        for viewer in viewers:
            for wakeup in self._wakeups.get(viewer, ()):
                wakeup.set()
