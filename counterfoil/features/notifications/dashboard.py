"""The dashboard section with a user's newest notifications."""

import asyncio
from dataclasses import dataclass

from counterfoil.domain.user import User
from counterfoil.features.notifications.queries import Notifications
from counterfoil.features.notifications.views import NotificationView
from counterfoil.queries.dashboard import MAX_POSITION, DashboardSection
from counterfoil.views.base import View

_MAX_NOTIFICATIONS = 10


class InboxView(View):
    notifications: list[NotificationView]
    unread: int


@dataclass(frozen=True)
class InboxSection(DashboardSection):
    view_type = InboxView
    notifications: Notifications

    async def fetch_view(self, user: User) -> InboxView:
        views, unread_count = await asyncio.gather(
            self.notifications.fetch_page(user, MAX_POSITION, _MAX_NOTIFICATIONS),
            self.notifications.count_unread(user.id),
        )
        return InboxView(views, unread_count)
