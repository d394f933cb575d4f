"""Service accounts: the operator's backends and their API keys."""

from enum import StrEnum
from typing import Any, ClassVar

from msgspec import Struct
from msgspec.structs import replace

from counterfoil.domain.errors import InvalidTokenError
from counterfoil.domain.model import Aggregate, Event, Id, RecordedEvent, Time


def format_service_alias(name: str) -> str:
    return f"service:{name}"


def format_key_alias(key: Id) -> str:
    return f"key:{key}"


class Scope(StrEnum):
    READ = "read"
    WRITE = "write"
    AUDIT = "audit"
    CLOSE = "close"


DEFAULT_SCOPES = Scope.READ, Scope.WRITE, Scope.AUDIT
"""Records omit this value, so a scope added here would be granted to existing keys."""


class Limits(Struct, frozen=True, gc=False, omit_defaults=True, rename="camel"):
    """The restrictions on a key."""

    scopes: tuple[Scope, ...] = DEFAULT_SCOPES
    wallet_prefix: str | None = None
    """Ends with a colon, so that `acme:` does not match `acme2:`."""
    expires_at: Time | None = None
    templates: tuple[str, ...] | None = None
    """If set, the key writes only from the templates with these names. It is never empty."""

    @property
    def has_full_access(self) -> bool:
        """Whether the key has every default scope, and no prefix, expiry or templates."""
        has_default_scopes = all(scope in self.scopes for scope in DEFAULT_SCOPES)
        return has_default_scopes and not (self.wallet_prefix or self.expires_at or self.templates)


DEFAULT_LIMITS = Limits()


class Key(Struct, frozen=True, gc=False):
    issued_at: Time
    position: int
    limits: Limits = DEFAULT_LIMITS


class Service(Aggregate, frozen=True, kw_only=True):
    name: str
    keys: dict[Id, Key]
    """The unrevoked keys, by id."""

    def aliases(self) -> tuple[str, ...]:
        return format_service_alias(self.name), *map(format_key_alias, self.keys)

    @property
    def has_full_access(self) -> bool:
        """Whether it has an unrestricted key. Its webhooks get the whole log, so require one."""
        return any(key.limits.has_full_access for key in self.keys.values())

    def tags(self) -> tuple[str, ...]:
        return ("ACTIVE",) if self.has_full_access else ()


def check_service_key(service: Service | None, key: Id | None) -> None:
    """Raise `InvalidTokenError` unless `key` is an unrevoked key of `service`."""
    if service is None or key not in service.keys:
        raise InvalidTokenError("the service key is not valid, or has been revoked")


class ServiceCreated(Event, frozen=True):
    topic: ClassVar[str] = "service.created"
    name: str

    def evolve(self, before: None, record: RecordedEvent[Any]) -> Service:
        return Service(id=record.stream, name=self.name, keys={})


class KeyIssued(Event, frozen=True):
    topic: ClassVar[str] = "service.key_issued"
    key: Id
    limits: Limits = DEFAULT_LIMITS

    def evolve(self, before: Service, record: RecordedEvent[Any]) -> Service:
        key = Key(record.at, record.position, self.limits)
        return replace(before, keys=before.keys | {self.key: key})


class KeyRevoked(Event, frozen=True):
    topic: ClassVar[str] = "service.key_revoked"
    key: Id

    def evolve(self, before: Service, record: RecordedEvent[Any]) -> Service:
        return replace(before, keys={k: v for k, v in before.keys.items() if k != self.key})
