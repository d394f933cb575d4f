"""A user's notifications and preferences."""

from typing import Annotated

from msgspec import Meta

from counterfoil.commands.write_path.unit_of_work import Input
from counterfoil.domain.errors import InvalidInputError
from counterfoil.features.notifications.domain import ALWAYS_ON, Preferences, get_preference_key
from counterfoil.features.notifications.projections import Inboxes
from counterfoil.features.notifications.queries import Notifications
from counterfoil.features.notifications.views import NotificationView
from counterfoil.http.access import USERS
from counterfoil.http.call import Key, RequestContext
from counterfoil.http.paging import MAX_USER_LIMIT, Listing, Page, Read
from counterfoil.http.routing import Routes
from counterfoil.projections.activity import ACTIVITY
from counterfoil.views.base import View

routes = Routes("Notifications")

Position = Annotated[int, Meta(ge=1, le=2**53)]


class NotificationsQuery(Listing):
    unread: bool = False


class Marks(Input):
    ids: Annotated[list[Position], Meta(max_length=MAX_USER_LIMIT)] | None = None
    through: Position | None = None
    """This notification and every earlier one."""

    def __post_init__(self) -> None:
        if self.ids is None and self.through is None:
            raise ValueError("give ids, or through")


class Choices(Input):
    preferences: Preferences


class PreferencesView(View):
    preferences: Preferences


class UnreadView(View):
    unread: int


@routes("GET /notifications", USERS)
async def list_notifications(
    call: RequestContext, query: NotificationsQuery, *, notifications: Notifications
) -> Page[NotificationView]:
    """List the caller's notifications, newest first."""
    await call.catch_up(query, ACTIVITY)
    views = await notifications.fetch_page(
        call.user, query.before, query.fetch, unread=query.unread
    )
    return query.page({view.id: view for view in views})


@routes("GET /notifications/unread", USERS)
async def count_unread(
    call: RequestContext, query: Read, *, notifications: Notifications
) -> UnreadView:
    """Count the caller's unread notifications, up to 1,000."""
    await call.catch_up(query, ACTIVITY)
    return UnreadView(await notifications.count_unread(call.user.id))


@routes("POST /notifications/read", USERS, key=Key.IGNORED)
async def mark_read(
    call: RequestContext, body: Marks, *, notifications: Notifications, inboxes: Inboxes
) -> UnreadView:
    """Mark notifications as read, and count those that are left."""
    await call.catch_up(Read(), ACTIVITY)
    if body.through:
        await inboxes.mark_read_through(call.user.id, body.through)
    if body.ids:
        await inboxes.mark_read(call.user.id, body.ids)
    return UnreadView(await notifications.count_unread(call.user.id))


@routes("GET /notifications/preferences", USERS)
async def get_preferences(call: RequestContext, *, notifications: Notifications) -> PreferencesView:
    """Show which categories the caller is told of, by each channel."""
    return PreferencesView(await notifications.fetch_preferences(call.user.id))


@routes("PUT /notifications/preferences", USERS, key=Key.IGNORED)
async def set_preferences(
    call: RequestContext, body: Choices, *, notifications: Notifications, inboxes: Inboxes
) -> PreferencesView:
    """Turn categories on or off. What is left out stays as it is."""
    if not all(body.preferences.get(ALWAYS_ON, {}).values()):
        raise InvalidInputError(f"{ALWAYS_ON} notifications cannot be turned off")
    enabled_keys: list[str] = []
    disabled_keys: list[str] = []
    for category, channels in body.preferences.items():
        for channel, is_enabled in channels.items():
            (enabled_keys if is_enabled else disabled_keys).append(
                get_preference_key(category, channel)
            )
    await inboxes.set_preferences(call.user.id, off=disabled_keys, on=enabled_keys)
    return await get_preferences(call, notifications=notifications)
