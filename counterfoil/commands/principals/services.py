"""Issuing and revoking service keys."""

from base64 import urlsafe_b64encode
from collections.abc import Collection
from secrets import token_hex
from typing import ClassVar

from counterfoil.commands import fields
from counterfoil.commands.privileged import Privileged, build_reason_data
from counterfoil.commands.write_path.unit_of_work import Command, UnitOfWork
from counterfoil.domain.errors import (
    ForbiddenError,
    InvalidInputError,
    NotFoundError,
    attribute_errors,
)
from counterfoil.domain.model import Id
from counterfoil.domain.service import (
    DEFAULT_LIMITS,
    KeyIssued,
    KeyRevoked,
    Limits,
    Scope,
    Service,
    ServiceCreated,
    format_key_alias,
    format_service_alias,
)
from counterfoil.domain.time import parse_iso_timestamp
from counterfoil.domain.user import Role
from counterfoil.infra.keyring import Keyring

KEY_PREFIX = "cf_"


def generate_api_key(keyring: Keyring, seed: str | None = None) -> str:
    """Generate an API key. It is deterministic in `seed`, so a retry needs no stored copy."""
    material = keyring.derive(f"service key {seed or token_hex(32)}")
    return KEY_PREFIX + urlsafe_b64encode(material).decode().rstrip("=")


def hash_api_key(keyring: Keyring, key: str) -> str:
    """Return the keyed hash stored for `key`, which cannot be forged with the database alone."""
    return f"key:{keyring.digest(key.encode()).hex()}"


def build_key_limits(
    scopes: Collection[Scope],
    prefix: str | None,
    expiry: str | None,
    templates: Collection[str] | None = None,
) -> Limits:
    """Validate `scopes`, `prefix` and `expiry`, and return the limits in canonical form."""
    if prefix is not None:
        with attribute_errors("walletPrefix"):
            segments = fields.strip_segments(prefix.strip().removesuffix(":"), "the prefix")
        prefix = ":".join(segments) + ":"
    with attribute_errors("expiresAt"):
        expires_at = None if expiry is None else parse_iso_timestamp(expiry, "the expiry")
    names = tuple(sorted(set(templates))) if templates else None
    return Limits(tuple(scope for scope in Scope if scope in scopes), prefix, expires_at, names)


class AdmitKey(Privileged):
    """Activate a service key. This requires approval, because the key's own actions do not."""

    action: ClassVar[str] = "service.issue_key"
    name: str
    key_id: Id
    limits: Limits = DEFAULT_LIMITS

    def check_requester_role(self, unit_of_work: UnitOfWork, role: Role) -> None:
        if role is not Role.SUPER_ADMIN:
            raise ForbiddenError(
                "only a SUPER_ADMIN can ask for a service key",
                details={"cause": "superAdminRequired", "action": "ask for a service key"},
            )

    def execute_action(self, unit_of_work: UnitOfWork) -> None:
        """Record the key on the service `name`, creating the service if it is new."""
        if self.limits.expires_at and self.limits.expires_at <= unit_of_work.at:
            raise InvalidInputError("the key's expiry is in the past", field="expiresAt")
        existing_service = unit_of_work.find(Service, format_service_alias(self.name))
        service = (
            existing_service.id
            if existing_service
            else unit_of_work.start(ServiceCreated(self.name))
        )
        unit_of_work.record(
            service, KeyIssued(self.key_id, self.limits), build_reason_data(self.reason)
        )


class IssueKey(Command):
    """Store a key's credential outside the log. It is inactive until `AdmitKey` executes."""

    name: str
    credential: str
    reason: str | None = None
    limits: Limits = DEFAULT_LIMITS

    def decide(self, unit_of_work: UnitOfWork) -> None:
        unit_of_work.credentials[self.credential] = key = unit_of_work.new_id()
        AdmitKey(self.name, key, self.limits, reason=self.reason).decide(unit_of_work)


class RevokeKey(Command):
    key: Id

    def decide(self, unit_of_work: UnitOfWork) -> None:
        if (service := unit_of_work.find(Service, format_key_alias(self.key))) is None:
            raise NotFoundError(f"key {self.key} does not exist, or is already revoked")
        unit_of_work.record(service.id, KeyRevoked(self.key))
