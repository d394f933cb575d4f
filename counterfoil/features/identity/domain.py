"""Authentication events. The log records credential changes, and never the credentials."""

from typing import Any, ClassVar

from msgspec.structs import replace

from counterfoil.domain.errors import (
    ConflictError,
    InvalidCredentialsError,
    TotpSetupRequiredError,
)
from counterfoil.domain.ledger import Ledger
from counterfoil.domain.model import Aggregate, Event, Id, RecordedEvent, Time, derive_id
from counterfoil.domain.user import ADMINS, Totp, User

RECOVERY_CODE_COUNT = 10
JWT_KEYS_ID = derive_id("keys", "jwt")


def is_session_valid(user: User, session: Id, epoch: int) -> bool:
    """Return whether `session`, which was created in `epoch`, is still valid for `user`."""
    return epoch == user.epoch or session == user.kept_session


def is_totp_mandatory(user: User, ledger: Ledger | None) -> bool:
    return user.role in ADMINS and not (ledger and ledger.demo)


def check_setup_authorized(user: User, ledger: Ledger | None, *, is_authorized: bool) -> None:
    """Raise if TOTP is mandatory for `user` and no operator's setup code authorized it."""
    if not is_authorized and is_totp_mandatory(user, ledger):
        raise TotpSetupRequiredError.for_field(
            "setupCode",
            "is required for an administrator: the operator prints one with"
            " `counterfoil users setup-code USER`",
        )


def make_invalid_code_error() -> InvalidCredentialsError:
    return InvalidCredentialsError("the code is wrong, or has been used", field="code")


def _increment_epoch(user: User, kept_session: Id | None) -> User:
    """Return `user` with every session except `kept_session` invalidated."""
    return replace(user, epoch=user.epoch + 1, kept_session=kept_session, totp_setup_session=None)


class EmailVerified(Event, frozen=True):
    topic: ClassVar[str] = "user.email_verified"
    vouched: bool = False

    def evolve(self, before: User, record: RecordedEvent[Any]) -> User:
        return replace(before, email_verified=True)


class PasswordChanged(Event, frozen=True):
    topic: ClassVar[str] = "user.password_changed"
    announced: ClassVar[bool] = True
    kept_session: Id | None = None

    def evolve(self, before: User, record: RecordedEvent[Any]) -> User:
        """Invalidate every session except `kept_session`."""
        return _increment_epoch(before, self.kept_session)


class RefreshReused(Event, frozen=True):
    """A used refresh token was presented again, which implies a leak. Its session was revoked."""

    topic: ClassVar[str] = "user.refresh_reused"
    announced: ClassVar[bool] = True
    session: Id

    def evolve(self, before: User, record: RecordedEvent[Any]) -> User:
        """Change nothing: the event is only an audit record."""
        return before


class TotpOffered(Event, frozen=True):
    topic: ClassVar[str] = "user.totp_offered"
    is_authorized: bool = False

    def evolve(self, before: User, record: RecordedEvent[Any]) -> User:
        """Set an unconfirmed TOTP factor. Raise `ConflictError` if TOTP is enabled."""
        if before.totp_enabled:
            raise ConflictError(
                "TOTP is already on: turn it off first", details={"cause": "totpEnabled"}
            )
        return replace(before, totp=Totp(record.position, is_authorized=self.is_authorized))


class TotpEnabled(Event, frozen=True):
    topic: ClassVar[str] = "user.totp_enabled"
    announced: ClassVar[bool] = True
    step: int
    kept_session: Id

    def evolve(self, before: User, record: RecordedEvent[Any]) -> User:
        """Enable the offered factor and its recovery codes, and invalidate other sessions."""
        if before.totp is None or before.totp.enabled:
            raise ConflictError(
                "no TOTP secret is waiting to be confirmed", details={"cause": "totpNotOffered"}
            )
        totp = Totp(before.totp.offer, True, self.step, tuple(range(RECOVERY_CODE_COUNT)))
        return replace(_increment_epoch(before, self.kept_session), totp=totp)


class TotpDisabled(Event, frozen=True):
    topic: ClassVar[str] = "user.totp_disabled"
    announced: ClassVar[bool] = True
    kept_session: Id | None = None
    setup_session: Id | None = None

    def evolve(self, before: User, record: RecordedEvent[Any]) -> User:
        """Remove the factor, invalidate other sessions, and record `setup_session`."""
        if not before.totp_enabled:
            raise ConflictError("TOTP is not on", details={"cause": "totpDisabled"})
        user = _increment_epoch(before, self.kept_session)
        return replace(user, totp=None, totp_setup_session=self.setup_session)


class TotpUsed(Event, frozen=True):
    """Invalidates the codes of time step `step` and of all earlier steps."""

    topic: ClassVar[str] = "user.totp_used"
    step: int

    def evolve(self, before: User, record: RecordedEvent[Any]) -> User:
        """Consume the time `step`. Raise unless it is later than the last one used."""
        if before.totp is None or self.step <= before.totp.last_step:
            raise make_invalid_code_error()
        return replace(before, totp=replace(before.totp, last_step=self.step))


class RecoveryCodeUsed(Event, frozen=True):
    topic: ClassVar[str] = "user.recovery_code_used"
    announced: ClassVar[bool] = True
    number: int

    def evolve(self, before: User, record: RecordedEvent[Any]) -> User:
        if before.totp is None or self.number not in before.totp.recovery_codes:
            raise make_invalid_code_error()
        unused_codes = tuple(
            number for number in before.totp.recovery_codes if number != self.number
        )
        return replace(before, totp=replace(before.totp, recovery_codes=unused_codes))


class JwtKeys(Aggregate, frozen=True, kw_only=True):
    retired_at: tuple[Time, ...]
    """The retirement time of each key generation, in order. The next generation is current."""


class JwtKeyRotated(Event, frozen=True):
    topic: ClassVar[str] = "ledger.jwt_key_rotated"

    def evolve(self, before: JwtKeys | None, record: RecordedEvent[Any]) -> JwtKeys:
        """Append the current key's retirement time, which starts the next key generation."""
        return JwtKeys(
            id=record.stream, retired_at=(*(before.retired_at if before else ()), record.at)
        )
