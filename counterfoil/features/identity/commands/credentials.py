"""Credential commands. The caller must already have verified the password or token."""

from typing import ClassVar

from counterfoil.commands.principals.users import format_password_credential_key
from counterfoil.commands.privileged import Privileged, build_reason_data
from counterfoil.commands.write_path.unit_of_work import Command, UnitOfWork
from counterfoil.domain.errors import ConflictError, InvalidTokenError
from counterfoil.domain.ledger import LEDGER_ID, Ledger
from counterfoil.domain.model import Id
from counterfoil.domain.user import ADMINS, User, check_email_verified
from counterfoil.features.identity import domain as logins

CodeUse = logins.TotpEnabled | logins.TotpUsed | logins.RecoveryCodeUsed


def format_totp_credential_key(user: Id) -> str:
    return f"totp:{user}"


def _get_unverified_user(unit_of_work: UnitOfWork, user_id: Id) -> User:
    """Return the user. Raise `ConflictError` unless they have an unverified email address."""
    user = unit_of_work.get(User, user_id)
    if user.email_verified or not user.profile.email:
        raise ConflictError(f"user {user.id} has no email address that is still to be verified")
    return user


class VerifyEmail(Command):
    def decide(self, unit_of_work: UnitOfWork) -> None:
        unit_of_work.record(
            _get_unverified_user(unit_of_work, unit_of_work.actor.id).id, logins.EmailVerified()
        )


class Vouch(Privileged):
    """Mark a user's email as verified. Privileged, since it routes payments to that address."""

    action: ClassVar[str] = "user.vouch"
    user_id: Id

    def execute_action(self, unit_of_work: UnitOfWork) -> None:
        """Mark the user's email address as verified, without a token."""
        user = _get_unverified_user(unit_of_work, self.user_id)
        unit_of_work.record(
            user.id, logins.EmailVerified(vouched=True), build_reason_data(self.reason)
        )


class _AuthenticatedCommand(Command):
    """A command authenticated against the user's credentials as they were at `epoch`."""

    user_id: Id
    epoch: int

    def get_user(self, unit_of_work: UnitOfWork) -> User:
        """Return the user. Raise if they have no login, or their epoch is no longer `epoch`."""
        user = unit_of_work.get(User, self.user_id)
        if user.profile.external_id or not user.profile.email:
            raise ConflictError(f"user {user.id} has no login here")
        if user.epoch != self.epoch:
            raise InvalidTokenError(
                "this is out of date: the password or TOTP has changed since",
                details={"cause": "credentialsChanged"},
            )
        return user


class SetPassword(_AuthenticatedCommand):
    password_hash: str
    kept_session: Id | None = None

    def decide(self, unit_of_work: UnitOfWork) -> None:
        unit_of_work.record(
            self.get_user(unit_of_work).id, logins.PasswordChanged(self.kept_session)
        )
        unit_of_work.credentials[format_password_credential_key(self.user_id)] = self.password_hash


class ResetPassword(SetPassword):
    """Set a password with an emailed token, which also verifies the address."""

    def decide(self, unit_of_work: UnitOfWork) -> None:
        """Set the password, and mark the email address as verified, since it got the token."""
        if not self.get_user(unit_of_work).email_verified:
            unit_of_work.record(self.user_id, logins.EmailVerified())
        super().decide(unit_of_work)


class OfferTotp(_AuthenticatedCommand):
    sealed: str
    is_authorized: bool = False

    def decide(self, unit_of_work: UnitOfWork) -> None:
        """Store an unconfirmed TOTP secret. Require a verified email and any setup code."""
        user, ledger = self.get_user(unit_of_work), unit_of_work.find(Ledger, LEDGER_ID)
        check_email_verified(user)
        unit_of_work.record(self.user_id, logins.TotpOffered(self.is_authorized))
        logins.check_setup_authorized(user, ledger, is_authorized=self.is_authorized)
        unit_of_work.credentials[format_totp_credential_key(self.user_id)] = self.sealed


class UseCode(_AuthenticatedCommand):
    """Consume a TOTP or recovery code. The writer serializes these, so a code works only once."""

    offer: int
    use: CodeUse

    def decide(self, unit_of_work: UnitOfWork) -> None:
        """Record `use`. Raise if the user's TOTP factor is no longer the one from `offer`."""
        user = self.get_user(unit_of_work)
        totp = user.totp
        if totp is None or totp.offer != self.offer:
            raise logins.make_invalid_code_error()
        if not totp.enabled:  # The offer may be from before the user became an administrator.
            ledger = unit_of_work.find(Ledger, LEDGER_ID)
            logins.check_setup_authorized(user, ledger, is_authorized=totp.is_authorized)
        unit_of_work.record(self.user_id, self.use)


class DisableTotp(_AuthenticatedCommand):
    kept_session: Id | None = None
    reason: str | None = None

    def decide(self, unit_of_work: UnitOfWork) -> None:
        """Delete the TOTP secret. An administrator's `kept_session` may set up a new one."""
        user = self.get_user(unit_of_work)
        setup_session = self.kept_session if user.role in ADMINS else None
        disabled = logins.TotpDisabled(self.kept_session, setup_session)
        unit_of_work.record(user.id, disabled, build_reason_data(self.reason))
        unit_of_work.credentials[format_totp_credential_key(self.user_id)] = ""


class ReportReuse(Command):
    session: Id

    def decide(self, unit_of_work: UnitOfWork) -> None:
        """Record that an already rotated refresh token of `session` was used again."""
        unit_of_work.record(unit_of_work.actor.id, logins.RefreshReused(self.session))


class RotateJwtKey(Command):
    def decide(self, unit_of_work: UnitOfWork) -> None:
        unit_of_work.extend(logins.JWT_KEYS_ID, logins.JwtKeyRotated())
