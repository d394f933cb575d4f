"""Creating and deleting webhooks, and rotating their secrets."""

import re
from collections.abc import Iterable
from datetime import timedelta
from typing import Annotated
from urllib.parse import urlsplit

from msgspec import Meta

from counterfoil.commands import fields
from counterfoil.commands.write_path.unit_of_work import Command, UnitOfWork
from counterfoil.domain.catalog import Catalog
from counterfoil.domain.errors import ConflictError, InvalidInputError, InvalidValueError
from counterfoil.domain.model import Id, LedgerState, make_not_found_error
from counterfoil.domain.time import format_timestamp
from counterfoil.domain.user import ADMINS, Actor, User, check_email_verified
from counterfoil.features.webhooks.domain import (
    MAX_PER_OWNER,
    SecretRotated,
    Webhook,
    WebhookCreated,
    WebhookDeleted,
    list_slot_aliases,
)

_SECRET_GRACE_PERIOD = timedelta(hours=24)
_PRINTABLE = re.compile("[!-~]+").fullmatch


class CreateWebhook(Command):
    """With no `topics`, it takes them all. Above a `concurrency` of 1, order is not kept."""

    url: Annotated[str, Meta(max_length=2048, examples=["https://example.com/hooks"])]
    topics: Annotated[list[fields.Name], Meta(min_length=1, max_length=200)] | None = None
    concurrency: Annotated[int, Meta(ge=1, le=16)] = 1

    def __post_init__(self) -> None:
        self.url = self.url.strip()
        if not _is_valid_endpoint_url(self.url):
            raise InvalidValueError.for_field(
                "url", "must be an http or https URL in ASCII, with no user or password"
            )

    def check_topics(self, catalog: Catalog, actor: Actor) -> None:
        """Raise `InvalidInputError` unless `actor` may subscribe to each of `topics`."""
        offered_topics = catalog.announced_topics if actor.is_user else catalog.topics
        if unknown_topics := set(self.topics or ()) - offered_topics:
            raise InvalidInputError.for_field(
                "topics",
                f"has {min(unknown_topics)},"
                f" which is not one of {', '.join(sorted(offered_topics))}",
            )

    def get_prefetch_keys(self, ledger_state: LedgerState, actor: Actor) -> Iterable[str]:
        return list_slot_aliases(actor.id)

    def decide(self, unit_of_work: UnitOfWork) -> None:
        """Create the webhook in a free slot. A user needs a verified email address."""
        owner, whole_log = unit_of_work.actor.id, not unit_of_work.actor.is_user
        if not whole_log:
            check_email_verified(unit_of_work.get(User, owner))
        topics = tuple(sorted(set(self.topics or ())))
        free_slots = [
            slot
            for slot, alias in enumerate(list_slot_aliases(owner))
            if unit_of_work.states[alias] is None
        ]
        if not free_slots:
            raise ConflictError(
                f"you have {MAX_PER_OWNER} webhooks, which is the limit: delete one",
                details={"limit": MAX_PER_OWNER},
            )
        created = WebhookCreated(owner, free_slots[0], whole_log, topics, self.concurrency)
        unit_of_work.start(created, {"url": self.url})


class RotateSecret(Command):
    webhook: Id

    def decide(self, unit_of_work: UnitOfWork) -> None:
        """Start a new signing key. The former one also signs for `_SECRET_GRACE_PERIOD`."""
        webhook = require_webhook_access(
            unit_of_work.get(Webhook, self.webhook), unit_of_work.actor
        )
        unit_of_work.record(
            webhook.id,
            SecretRotated(
                unit_of_work.new_id(), format_timestamp(unit_of_work.now + _SECRET_GRACE_PERIOD)
            ),
        )


class DeleteWebhook(Command):
    webhook: Id

    def decide(self, unit_of_work: UnitOfWork) -> None:
        webhook = require_webhook_access(
            unit_of_work.get(Webhook, self.webhook), unit_of_work.actor, by_admins=True
        )
        unit_of_work.record(webhook.id, WebhookDeleted())


def require_webhook_access(webhook: Webhook, actor: Actor, *, by_admins: bool = False) -> Webhook:
    """Return `webhook`, or raise `NotFoundError` if it is deleted or `actor` may not access it."""
    if webhook.deleted or not (webhook.owner == actor.id or (by_admins and actor.role in ADMINS)):
        raise make_not_found_error(Webhook, webhook.id)
    return webhook


def _is_valid_endpoint_url(url: str) -> bool:
    try:
        parts = urlsplit(url)
        return bool(
            _PRINTABLE(url)
            and parts.scheme in ("http", "https")
            and (parts.hostname or "").encode("idna")
            and parts.port != 0
            and "@" not in parts.netloc
        )
    except ValueError:
        return False
