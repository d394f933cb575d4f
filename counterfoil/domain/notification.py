"""The wording of a notification. An event without a template notifies nobody."""

from msgspec import Struct

from counterfoil.domain.model import Aggregate, Event

DESCRIPTION_LINE = "{% if data.description %}\nDescription: {{ data.description }}{% endif %}"
SECURITY_ADVICE = " If you did not expect this, reset your password and tell us at once."


class NotificationTemplate(Struct, frozen=True):
    """`subject` and `body` are Jinja templates, for the app and for email.

    They receive `user`, `event`, and the event's view as `data`. For a transfer, `received` and
    `sent` are the amounts in the user's own wallets.
    """

    event_type: type[Event]
    category: str
    """The preference that mutes it."""
    subject: str
    body: str
    side: str = ""
    """It notifies the parties for whom `Event.get_side` returns this value."""
    deferred_by: tuple[type[Aggregate], str] | None = None
    """An aggregate type and its task's name. Email of `category` waits while that task has work."""

    @property
    def key(self) -> str:
        """The topic and the side, as the activity projection and the mail queue store them."""
        return f"{self.event_type.topic} {self.side}".rstrip()
