"""Login, session, password and TOTP operations, shared by all front ends."""

import time
from functools import partial

from msgspec import Struct

from counterfoil.commands.principals.users import (
    Register,
    check_registration_open,
    format_password_credential_key,
)
from counterfoil.commands.screening import Screening
from counterfoil.commands.write_path import idempotency
from counterfoil.commands.write_path.batch import CommandResult
from counterfoil.commands.write_path.bus import CommandBus
from counterfoil.commands.write_path.idempotency import IdempotencyKey
from counterfoil.commands.write_path.unit_of_work import Command
from counterfoil.domain import errors
from counterfoil.domain.ledger import LEDGER_ID, Ledger
from counterfoil.domain.model import OPERATOR, Id
from counterfoil.domain.user import (
    ADMINS,
    Actor,
    Profile,
    Role,
    User,
    check_active,
    format_email_alias,
)
from counterfoil.features.identity import domain as logins
from counterfoil.features.identity.commands import credentials
from counterfoil.features.identity.infra import totp
from counterfoil.features.identity.infra.passwords import PasswordHasher
from counterfoil.features.identity.infra.sessions import Session, Sessions, make_session_ended_error
from counterfoil.features.identity.infra.setup_codes import is_valid_setup_code
from counterfoil.features.identity.infra.token_requests import TokenRequests
from counterfoil.features.identity.infra.tokens import (
    Claims,
    Purpose,
    Tokens,
    make_invalid_token_error,
)
from counterfoil.infra.keyring import Keyring
from counterfoil.infra.mail.mailer import Mailer
from counterfoil.infra.store.snapshots import SnapshotRepository

MAX_CODE_ATTEMPTS = 10
CODE_ATTEMPT_WINDOW_S = 15 * 60

_ANONYMOUS_ACTOR = Actor(OPERATOR, Role.CUSTOMER)


class Grant(Struct, frozen=True):
    user: User
    token: str
    refresh_token: str


class Logins(Struct, frozen=True):
    bus: CommandBus
    snapshots: SnapshotRepository
    keyring: Keyring
    passwords: PasswordHasher
    tokens: Tokens
    sessions: Sessions
    mailer: Mailer
    token_requests: TokenRequests
    screening: Screening

    async def register_customer(
        self, profile: Profile, password: str, idempotency_key: IdempotencyKey | None
    ) -> CommandResult:
        """Register and screen a customer, and queue a verification email if mail is enabled."""
        check_registration_open(await self.snapshots.find(Ledger, LEDGER_ID))  # Before bcrypt.
        command = Register(profile, await self.passwords.hash(password))
        execute = partial(self.bus.execute, _ANONYMOUS_ACTOR, idempotency_key=idempotency_key)
        result = await self.screening.execute_screened(execute, command)
        if not result.replayed and await self.mailer.enabled():
            await self.request_email_verification(result.state(User))
        return result

    async def log_in(
        self, email: str, password: str, code: str | None, device: str | None
    ) -> Grant:
        """Authenticate and start a session. An unknown `email` takes equally long to check."""
        find = self.snapshots.find
        user = await find(User, format_email_alias(email)) or await find(User, OPERATOR)
        if not await self._verify_password(user.id if user else OPERATOR, password) or user is None:
            raise errors.InvalidCredentialsError("the email address or the password is wrong")
        check_active(user)
        await self._check_code(user, code)
        return await self._issue_tokens(user, await self.sessions.begin(user, device))

    async def resume_session(self, claims: Claims) -> tuple[User, Id]:
        """Return the user and session id of `claims`. Raise if the session is no longer valid."""
        session_lookup = self.sessions.find(claims.session)  # Concurrent with Postgres.
        user, session = await self.snapshots.find(User, claims.user), await session_lookup
        if session is None:
            raise make_session_ended_error()
        return _require_session_user(user, session), session.id

    async def create_session_cookie(self, access_token: str) -> str:
        """Return the value of a browser's cookie for the session of `access_token`."""
        claims = await self.tokens.read(Purpose.ACCESS, access_token)
        return await self.tokens.sign(Purpose.COOKIE, *await self.resume_session(claims))

    async def is_totp_setup_required(self, user: User) -> bool:
        """Return whether `user` is an administrator who must still set up TOTP."""
        if user.role not in ADMINS or user.totp_enabled:
            return False
        return logins.is_totp_mandatory(user, await self.snapshots.find(Ledger, LEDGER_ID))

    async def refresh_session(self, refresh_token: str) -> Grant:
        """Rotate `refresh_token`. Reuse of an old token ends its session."""
        session, is_latest = await self.sessions.rotate_refresh_token(refresh_token)
        ended_now = not is_latest and await self.sessions.end(session.user, session.id)
        user = _require_session_user(await self.snapshots.find(User, session.user), session)
        if ended_now:
            await self._execute_as_user(user, credentials.ReportReuse(session.id))
        if not is_latest:
            raise errors.InvalidTokenError(
                "this refresh token was used before, so its session has ended"
            )
        return await self._issue_tokens(user, session)

    async def list_valid_sessions(self, user: User) -> list[Session]:
        """List the sessions of `user` that are still valid."""
        sessions = await self.sessions.list_sessions(user.id)
        return [
            session
            for session in sessions
            if logins.is_session_valid(user, session.id, session.epoch)
        ]

    async def end_session(self, user: User, session_id: Id) -> None:
        """Delete a session. Raise `NotFoundError` unless it is a valid session of `user`."""
        if session_id not in (session.id for session in await self.list_valid_sessions(user)):
            raise errors.NotFoundError(f"session {session_id} does not exist")
        await self.sessions.end(user.id, session_id)

    async def request_email_verification(self, user: User) -> None:
        """Queue a verification email for `user`."""
        if user.email_verified or not user.profile.email:
            raise errors.ConflictError("your email address is already verified")
        await self._queue_token_email(Purpose.VERIFY, user.profile.email)

    async def verify_email(self, user: User, token: str) -> User:
        """Verify the email of `user`, who must own `token`.

        Without the login, the address's owner could verify it for an impostor's account.
        """
        with errors.attribute_errors("token", errors.InvalidTokenError):
            if (await self.tokens.read(Purpose.VERIFY, token)).user != user.id:
                raise make_invalid_token_error()
        return await self._execute_as_user(user, credentials.VerifyEmail())

    async def request_password_reset(self, email: str) -> None:
        """Queue a password reset email for `email`."""
        await self._queue_token_email(Purpose.RESET, email)

    async def reset_password(self, token: str, password: str) -> User:
        """Set the password of the user of the reset `token`, and invalidate every session."""
        with errors.attribute_errors("token", errors.InvalidTokenError):
            claims = await self.tokens.read(Purpose.RESET, token)
            user = await self.snapshots.find(User, claims.user)
            if user is None or user.epoch != claims.epoch:
                raise make_invalid_token_error()
        password_hash = await self.passwords.hash(password)
        return await self._execute_as_user(
            user, credentials.ResetPassword(user.id, claims.epoch, password_hash)
        )

    async def change_password(self, user: User, session_id: Id, old: str, new: str) -> None:
        """Verify `old`, store `new`, and invalidate every session except `session_id`."""
        with errors.attribute_errors("currentPassword", errors.InvalidCredentialsError):
            await self._check_password(user, old)
        with errors.attribute_errors("newPassword", errors.InvalidInputError):
            password_hash = await self.passwords.hash(new)
        await self._execute_as_user(
            user, credentials.SetPassword(user.id, user.epoch, password_hash, session_id)
        )

    async def offer_totp(
        self, user: User, session_id: Id, password: str, setup_code: str | None
    ) -> totp.Factor:
        """Generate and store a TOTP secret for `user`, pending confirmation by `enable_totp`."""
        await self._check_password(user, password)
        if setup_code and not is_valid_setup_code(self.keyring, user, setup_code, time.time()):
            raise errors.InvalidCredentialsError.for_field("setupCode", "is wrong, used or expired")
        is_authorized = bool(setup_code) or session_id == user.totp_setup_session
        factor = totp.generate_factor()
        sealed = factor.encrypt(self.keyring, user.id)
        await self._execute_as_user(
            user, credentials.OfferTotp(user.id, user.epoch, sealed, is_authorized)
        )
        return factor

    async def enable_totp(self, user: User, session_id: Id, code: str) -> tuple[str, ...]:
        """Enable TOTP and return the recovery codes, also to a retry while `code` is valid."""
        now_s, state = time.time(), user.totp
        not_offered_error = errors.ConflictError(
            "no TOTP secret is waiting to be confirmed", details={"cause": "totpNotOffered"}
        )
        if state is None:
            raise not_offered_error
        # Reject before counting an attempt, or a stolen session could lock its owner out.
        if state.enabled and not (
            session_id == user.kept_session and state.last_step in totp.get_valid_steps(now_s)
        ):
            raise not_offered_error
        factor = await self._load_factor_for_attempt(user)
        if (step := factor.find_time_step(code, now_s)) is None:
            raise logins.make_invalid_code_error()
        key = f"{state.offer} {session_id} {step}"
        idempotency_key = idempotency.build_idempotency_key(
            self.keyring, f"totp {user.id}", key, None, expires=False
        )
        await self._consume_code(user, logins.TotpEnabled(step, session_id), idempotency_key)
        return factor.recovery_codes

    async def disable_totp(self, user: User, session_id: Id, password: str, code: str) -> None:
        """Verify `password` and `code`, disable TOTP, and invalidate the other sessions."""
        await self._check_password(user, password)
        await self._check_code(user, code)
        await self._execute_as_user(user, credentials.DisableTotp(user.id, user.epoch, session_id))

    async def _issue_tokens(self, user: User, session: Session) -> Grant:
        token = await self.tokens.sign(Purpose.ACCESS, user, session.id)
        return Grant(user, token, self.sessions.format_refresh_token(session))

    async def _verify_password(self, user: Id, password: str) -> bool:
        password_hash = await self.snapshots.find_credential(format_password_credential_key(user))
        return await self.passwords.verify(password, password_hash or None)

    async def _check_password(self, user: User, password: str) -> None:
        if not await self._verify_password(user.id, password):
            raise errors.InvalidCredentialsError("the password is wrong", field="password")

    async def _check_code(self, user: User, code: str | None) -> None:
        """If `user` has TOTP enabled, verify and consume the one-time or recovery `code`."""
        if not user.totp_enabled:
            return
        if not code:
            raise errors.TotpRequiredError(
                "also give code: a one-time code, or a recovery code", field="code"
            )
        factor = await self._load_factor_for_attempt(user)
        if (step := factor.find_time_step(code, time.time())) is not None:
            await self._consume_code(user, logins.TotpUsed(step))
        elif (number := factor.find_recovery_code_index(code)) is not None:
            await self._consume_code(user, logins.RecoveryCodeUsed(number))
        else:
            raise logins.make_invalid_code_error()

    async def _load_factor_for_attempt(self, user: User) -> totp.Factor:
        """Count a code attempt and return the TOTP factor of `user`.

        Attempts are limited by user, because an attacker can have many IP addresses.
        """
        attempt_count, wait_s = await self.sessions.count_code_attempt(
            user.id, CODE_ATTEMPT_WINDOW_S
        )
        if attempt_count > MAX_CODE_ATTEMPTS:
            raise errors.RateLimitedError(f"{MAX_CODE_ATTEMPTS} codes in a row were wrong", wait_s)
        if not (
            sealed := await self.snapshots.find_credential(
                credentials.format_totp_credential_key(user.id)
            )
        ):
            raise logins.make_invalid_code_error()
        return totp.decrypt_factor(self.keyring, user.id, sealed)

    async def _consume_code(
        self, user: User, event: credentials.CodeUse, idempotency_key: IdempotencyKey | None = None
    ) -> None:
        """Record `event`, the use of a code, and reset the user's code attempt counter."""
        assert user.totp
        await self._execute_as_user(
            user, credentials.UseCode(user.id, user.epoch, user.totp.offer, event), idempotency_key
        )
        await self.sessions.reset_code_attempts(user.id)

    async def _queue_token_email(self, purpose: Purpose, address: str) -> None:
        if not await self.mailer.enabled():
            raise errors.ConflictError("this ledger sends no mail: ask its operator")
        await self.token_requests.add(purpose, address)

    async def _execute_as_user(
        self, user: User, command: Command, idempotency_key: IdempotencyKey | None = None
    ) -> User:
        """Execute `command` with `user` as the actor, and return the updated user."""
        return (await self.bus.execute(Actor(user.id, user.role), command, idempotency_key)).state(
            User
        )


def _require_session_user(user: User | None, session: Session) -> User:
    """Return `user`. Raise unless they are active and `session` is a valid session of theirs."""
    if not (
        user
        and user.id == session.user
        and logins.is_session_valid(user, session.id, session.epoch)
    ):
        raise make_session_ended_error()
    check_active(user)
    return user
