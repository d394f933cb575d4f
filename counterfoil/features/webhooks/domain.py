"""Webhook subscriptions. Their delivery positions are stored outside the log."""

from typing import Any, ClassVar, Self

from msgspec.structs import replace

from counterfoil.domain.model import Aggregate, Event, Id, RecordedEvent, Time

MAX_PER_OWNER = 10


def list_slot_aliases(owner: Id) -> list[str]:
    """Return the slot aliases of `owner`. Each webhook uses one, which enforces `MAX_PER_OWNER`."""
    return [f"webhook:{owner}:{slot}" for slot in range(MAX_PER_OWNER)]


class Webhook(Aggregate, frozen=True, kw_only=True):
    owner: Id
    slot: int
    whole_log: bool
    topics: tuple[str, ...]
    """Empty means every topic, including those that later versions add."""
    concurrency: int
    url: str
    position: int
    created_at: Time
    key: Id
    """The id from which, with the ledger's secret, the signing secret is derived."""
    former_key: Id | None = None
    former_key_until: Time | None = None
    deleted: bool = False

    @property
    def viewer(self) -> Id | None:
        """The user whose events it receives, or None if it receives the whole log."""
        return None if self.whole_log else self.owner

    def list_signing_keys(self, now: Time) -> tuple[Id, ...]:
        """Return the key ids that sign at `now`: `key`, and `former_key` until it expires."""
        if self.former_key and self.former_key_until and now < self.former_key_until:
            return self.key, self.former_key
        return (self.key,)

    def erase_private_data(self) -> Self:
        """Clear `url`, but only if the webhook is deleted."""
        return replace(self, url="") if self.deleted else self

    def aliases(self) -> tuple[str, ...]:
        """Return the alias of the owner's slot that it occupies. Deletion frees the slot."""
        return () if self.deleted else (list_slot_aliases(self.owner)[self.slot],)

    def tags(self) -> tuple[str, ...]:
        """Return the tags in a fixed order: the query for due webhooks reads them by index."""
        scope = "LOG" if self.whole_log else "OWN"
        return self.owner, "DELETED" if self.deleted else "LIVE", scope


class WebhookCreated(Event, frozen=True):
    """The private part is the URL."""

    topic: ClassVar[str] = "webhook.created"

    owner: Id
    slot: int
    whole_log: bool
    topics: tuple[str, ...]
    concurrency: int

    def evolve(self, before: None, record: RecordedEvent[Any]) -> Webhook:
        return Webhook(
            id=record.stream,
            owner=self.owner,
            slot=self.slot,
            whole_log=self.whole_log,
            topics=self.topics,
            concurrency=self.concurrency,
            url=(record.private or {}).get("url", ""),
            position=record.position,
            created_at=record.at,
            key=record.stream,
        )


class SecretRotated(Event, frozen=True):
    topic: ClassVar[str] = "webhook.secret_rotated"

    key: Id
    former_key_until: Time

    def evolve(self, before: Webhook, record: RecordedEvent[Any]) -> Webhook:
        """Set the new key, and keep the former one valid until `former_key_until`."""
        return replace(
            before, key=self.key, former_key=before.key, former_key_until=self.former_key_until
        )


class WebhookDeleted(Event, frozen=True):
    topic: ClassVar[str] = "webhook.deleted"

    def evolve(self, before: Webhook, record: RecordedEvent[Any]) -> Webhook:
        return replace(before, deleted=True)
