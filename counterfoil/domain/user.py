"""Users. Personal data is in the private parts of their events, so that it can be erased."""

from enum import StrEnum
from typing import Any, ClassVar

from msgspec import Struct, convert
from msgspec.structs import replace

from counterfoil.domain.errors import (
    AccountSuspendedError,
    ConflictError,
    ForbiddenError,
    InvalidInputError,
)
from counterfoil.domain.model import (
    OPERATOR,
    Aggregate,
    Event,
    Id,
    LedgerState,
    RecordedEvent,
    State,
    Time,
)

MIN_PASSWORD_LENGTH = 8
MAX_PASSWORD_BYTES = 72
"""The maximum input length of bcrypt."""


class Role(StrEnum):
    CUSTOMER = "CUSTOMER"
    EMPLOYEE = "EMPLOYEE"
    CORPORATE = "CORPORATE"
    ADMIN = "ADMIN"
    SUPER_ADMIN = "SUPER_ADMIN"
    SERVICE = "SERVICE"


ADMINS = frozenset({Role.ADMIN, Role.SUPER_ADMIN})
OPERATORS = ADMINS | {Role.SERVICE}
"""The roles that can read every wallet and transaction."""


class UserStatus(StrEnum):
    ACTIVE = "ACTIVE"
    SUSPENDED = "SUSPENDED"


class KycStatus(StrEnum):
    NOT_STARTED = "NOT_STARTED"
    PENDING = "PENDING"
    VERIFIED = "VERIFIED"
    REJECTED = "REJECTED"


class KycSource(StrEnum):
    SUMSUB = "SUMSUB"
    OPERATOR = "OPERATOR"
    UPLOAD = "UPLOAD"
    NAME_CHANGE = "NAME_CHANGE"


def format_kyc_tag(status: KycStatus) -> str:
    return f"kyc:{status}"


class Actor(Struct, frozen=True, gc=False):
    """The identity that executes a command: a user, a service account or the operator."""

    id: Id
    role: Role
    prefix: str | None = None
    """The required name prefix of the wallets that it may use."""
    key: Id | None = None
    """The id of the service key that authenticated the request."""
    templates: tuple[str, ...] | None = None
    """If set, it may write only from the templates with these names."""
    may_read: bool = True
    """False for a service key without the scope `read`."""

    @property
    def is_user(self) -> bool:
        return self.role is not Role.SERVICE and self.id != OPERATOR


OPERATOR_ACTOR = Actor(OPERATOR, Role.SUPER_ADMIN)


class Profile(Struct, frozen=True, gc=False, omit_defaults=True, rename="camel"):
    email: str | None = None
    first_name: str | None = None
    last_name: str | None = None
    external_id: str | None = None
    """The operator's own id for this person. Many use an email address, so it is private too."""


def format_email_alias(email: str) -> str:
    return f"email:{email}"


def format_external_id_alias(external_id: str) -> str:
    return f"external:{external_id}"


class Totp(Struct, frozen=True, gc=False, omit_defaults=True):
    """Tracks used one-time codes. The codes and their secret are stored outside the log."""

    offer: int
    """The log position of the `TotpOffered` event that created the secret."""
    enabled: bool = False
    last_step: int = 0
    recovery_codes: tuple[int, ...] = ()
    """The numbers of the unused recovery codes."""
    is_authorized: bool = False
    """Whether the pending offer had more proof than the password, as an administrator's must."""


class User(Aggregate, frozen=True, kw_only=True):
    role: Role
    profile: Profile
    registered_at: Time
    status: UserStatus = UserStatus.ACTIVE
    kyc: KycStatus = KycStatus.NOT_STARTED
    kyc_source: KycSource | None = None
    kyc_as_of: Time | None = None
    blocked: bool = False
    """Whether sanctions screening blocked the user. Visible only to administrators."""
    erased: bool = False
    wallets_opened: int = 0
    email_verified: bool = False
    """Whether the user or the operator has verified the email address."""
    epoch: int = 0
    """Incremented when credentials change, which invalidates older sessions but `kept_session`."""
    kept_session: Id | None = None
    totp: Totp | None = None
    totp_setup_session: Id | None = None
    """The session in which an administrator turned TOTP off. It needs no setup code."""
    kyc_version: int = 0
    """Incremented by each KYC event. Unlike `version`, it does not reveal a sanctions block."""

    @property
    def administers(self) -> bool:
        """Whether the user is an active administrator."""
        return self.role in ADMINS and self.status is UserStatus.ACTIVE

    @property
    def totp_enabled(self) -> bool:
        return self.totp is not None and self.totp.enabled

    def tags(self) -> tuple[str, ...]:
        return self.role, self.status, format_kyc_tag(self.kyc)

    def aliases(self) -> tuple[str, ...]:
        identifiers = (
            (format_email_alias, self.profile.email),
            (format_external_id_alias, self.profile.external_id),
        )
        return tuple(
            format_alias(identifier) for format_alias, identifier in identifiers if identifier
        )


ADMINISTRATORS_KEY = "administrators"


class Administrators(State, frozen=True):
    """The active administrators. Once non-empty, the set cannot become empty."""

    ids: tuple[Id, ...]


def _update_administrators(ledger_state: LedgerState, user: User) -> None:
    """Add `user` to `Administrators` or remove it. Raise if that would remove the last one."""
    administrators = ledger_state.states[ADMINISTRATORS_KEY]
    before = set(administrators.ids) if isinstance(administrators, Administrators) else set()
    after = before | {user.id} if user.administers else before - {user.id}
    if after == before:
        return
    if not after:
        raise ConflictError(f"user {user.id} is the only administrator: appoint another first")
    ledger_state.put(ADMINISTRATORS_KEY, Administrators(tuple(sorted(after))))


class UserRegistered(Event, frozen=True):
    """The private part is the profile."""

    topic: ClassVar[str] = "user.registered"
    role: Role
    vouched: bool = False

    def evolve(self, before: None, record: RecordedEvent[Any]) -> User:
        return User(
            id=record.stream,
            role=self.role,
            profile=_parse_profile(record),
            registered_at=record.at,
            email_verified=self.vouched,
        )

    def parties(self, record: RecordedEvent[Any]) -> tuple[Id, ...]:
        return (record.stream,)

    def apply(self, ledger_state: LedgerState, record: RecordedEvent[Any]) -> None:
        """Also add an administrator to `Administrators`."""
        Event.apply(self, ledger_state, record)
        if self.role in ADMINS:
            _update_administrators(ledger_state, ledger_state.get(User, record.stream))


class _AccessChanged(Event, frozen=True):
    """The private part is the reason."""

    def apply(self, ledger_state: LedgerState, record: RecordedEvent[Any]) -> None:
        """Also update `Administrators`. Raise `ConflictError` if none would remain."""
        Event.apply(self, ledger_state, record)
        _update_administrators(ledger_state, ledger_state.get(User, record.stream))


class RoleSet(_AccessChanged, frozen=True):
    topic: ClassVar[str] = "user.role_set"
    role: Role

    def evolve(self, before: User, record: RecordedEvent[Any]) -> User:
        return replace(before, role=self.role)


class StatusSet(_AccessChanged, frozen=True):
    topic: ClassVar[str] = "user.status_set"
    status: UserStatus

    def evolve(self, before: User, record: RecordedEvent[Any]) -> User:
        return replace(before, status=self.status)


class ProfileChanged(Event, frozen=True):
    """The private part is the whole new profile."""

    topic: ClassVar[str] = "user.profile_changed"

    def evolve(self, before: User, record: RecordedEvent[Any]) -> User:
        return replace(before, profile=_parse_profile(record))


def _parse_profile(record: RecordedEvent[Any]) -> Profile:
    return convert(record.private or {}, Profile)


def check_active(user: User) -> None:
    if user.status is UserStatus.SUSPENDED:
        raise AccountSuspendedError("this account is suspended")


def check_email_verified(user: User) -> None:
    """Raise if the email address is unverified.

    Someone who registers another's address must not create access that survives a password reset.
    """
    if not user.email_verified:
        raise ForbiddenError("verify your email address first")


def check_password_length(password: str) -> None:
    if len(password) < MIN_PASSWORD_LENGTH or len(password.encode()) > MAX_PASSWORD_BYTES:
        raise InvalidInputError.for_field(
            "password",
            f"must be from {MIN_PASSWORD_LENGTH} characters to {MAX_PASSWORD_BYTES} bytes long",
        )


def check_not_erased(user: User) -> None:
    """Raise if `user` is erased, because no later erasure would remove new data."""
    if user.erased:
        raise ConflictError(f"user {user.id} has been erased")


def check_actor_status(ledger_state: LedgerState, actor: Actor) -> None:
    """Raise if `actor` was suspended or demoted after its request was authenticated."""
    if user := ledger_state.find(User, actor.id):
        check_active(user)
        if actor.role in ADMINS and actor.role is not user.role:
            raise ForbiddenError(f"your role is no longer {actor.role}")
