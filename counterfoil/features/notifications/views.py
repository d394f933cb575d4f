"""The view of a notification."""

from counterfoil.domain.model import Id, Time
from counterfoil.features.notifications.domain import Category
from counterfoil.views.base import View


class NotificationView(View):
    id: int
    """The event's position in the log."""
    type: str
    category: Category
    title: str
    body: str
    subject_id: Id
    created_at: Time
    read: bool
