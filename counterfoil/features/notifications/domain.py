"""Notification categories and channels, and the validation of templates."""

from collections.abc import Collection
from typing import Literal, get_args

from counterfoil.domain.catalog import check_unique
from counterfoil.domain.notification import NotificationTemplate

Category = Literal["payments", "salary", "payroll", "escrow", "business", "security"]
Channel = Literal["inApp", "email"]
Preferences = dict[Category, dict[Channel, bool]]

ALWAYS_ON: Category = "security"


def get_preference_key(category: str, channel: Channel) -> str:
    """Return the storage key of the preference for `category` and `channel`."""
    return f"{category} {channel}"


def index_templates(templates: Collection[NotificationTemplate]) -> dict[str, NotificationTemplate]:
    """Return `templates` by key. Raise `ValueError` for one that could never be delivered."""
    check_unique("notification", [template.key for template in templates])
    for template in templates:
        if not template.event_type.announced:
            raise ValueError(f"notification {template.key!r} needs an event with announced = True")
        if template.category not in get_args(Category):
            raise ValueError(
                f"notification {template.key!r} has category {template.category!r},"
                f" expected one of {', '.join(get_args(Category))}"
            )
    return {template.key: template for template in templates}
