"""Registering, logging in, sessions and passwords."""

from datetime import UTC, datetime
from typing import Annotated

from msgspec import Meta

from counterfoil.commands import fields
from counterfoil.commands.write_path.unit_of_work import Input
from counterfoil.domain.model import Id, Time
from counterfoil.domain.time import format_timestamp
from counterfoil.domain.user import Profile, User, format_email_alias
from counterfoil.features.identity.commands.logins import Grant, Logins
from counterfoil.features.identity.infra.login_limiter import LoginLimiter
from counterfoil.features.identity.infra.sessions import Sessions
from counterfoil.features.identity.infra.tokens import LIFETIME_S, Purpose
from counterfoil.http.access import ANYONE, USERS
from counterfoil.http.call import Key, RequestContext
from counterfoil.http.routing import Routes
from counterfoil.infra.limits import Bucket
from counterfoil.views.base import View
from counterfoil.views.users import AboutUser, UserView, build_user_view

routes = Routes("Authentication")

Token = Annotated[str, Meta(max_length=1024)]
Code = Annotated[str, Meta(max_length=64)]


class Address(Input):
    email: fields.Email

    def __post_init__(self) -> None:
        self.email = fields.email(self.email)


class Credentials(Address):
    password: str
    code: Code | None = None
    device: fields.Name | None = None
    device_token: Token | None = None


class Registration(Address):
    password: str
    first_name: fields.Name
    last_name: fields.Name

    def __post_init__(self) -> None:
        super().__post_init__()
        self.first_name = fields.name(self.first_name, "firstName")
        self.last_name = fields.name(self.last_name, "lastName")


class Refresh(Input):
    refresh_token: Token


class MailedToken(Input):
    token: Token

    def __post_init__(self) -> None:
        self.token = self.token.strip()


class PasswordReset(MailedToken):
    password: str


class PasswordChange(Input):
    current_password: str
    new_password: str


class Login(View):
    token: str
    refresh_token: str
    expires_in: int
    totp_setup_required: bool
    user: UserView
    device_token: str


class SessionView(View):
    id: Id
    device: str | None
    created_at: Time
    refreshed_at: Time
    current: bool


@routes("POST /auth/register", ANYONE, status=201, bucket=Bucket.REGISTER)
async def register(call: RequestContext, body: Registration, *, logins: Logins) -> AboutUser:
    """Create a customer, if the ledger is open to public registration, and mail them a token."""
    profile = Profile(body.email, body.first_name, body.last_name)
    idempotency_key = call.build_idempotency_key(format_email_alias(body.email))
    result = await logins.register_customer(profile, body.password, idempotency_key)
    if result.replayed:
        call.mark_replayed()
    return AboutUser(build_user_view(result.state(User)))


@routes("POST /auth/login", ANYONE, key=Key.IGNORED, bucket=Bucket.LOGIN)
async def login(
    call: RequestContext, body: Credentials, *, logins: Logins, limiter: LoginLimiter
) -> Login:
    """Begin a session. With TOTP on, `code` is a one-time code or a recovery code.

    Send the `deviceToken` of an earlier login, and others' failed logins cannot lock you out.
    """
    async with limiter.limit_attempt(body.email, _get_client_address(call), body.device_token):
        grant = await logins.log_in(body.email, body.password, body.code, body.device)
    return await _complete_login(call, grant, logins, limiter)


@routes("POST /auth/refresh", ANYONE, key=Key.IGNORED, bucket=Bucket.REFRESH)
async def refresh(
    call: RequestContext, body: Refresh, *, logins: Logins, limiter: LoginLimiter
) -> Login:
    """Exchange a refresh token for new tokens. Using one twice ends its session."""
    grant = await logins.refresh_session(body.refresh_token)
    return await _complete_login(call, grant, logins, limiter)


@routes("POST /auth/logout", USERS, key=Key.IGNORED, before_totp=True)
async def logout(call: RequestContext, *, sessions: Sessions) -> None:
    """End the session that the token belongs to."""
    await sessions.end(call.user.id, call.session_id)


@routes("GET /auth/sessions", USERS)
async def list_sessions(call: RequestContext, *, logins: Logins) -> list[SessionView]:
    """List your sessions, newest first."""
    return [
        SessionView(
            session.id,
            session.device,
            _format_unix_time(session.started_s),
            _format_unix_time(session.refreshed_s),
            session.id == call.session_id,
        )
        for session in await logins.list_valid_sessions(call.user)
    ]


@routes("DELETE /auth/sessions", USERS, key=Key.IGNORED)
async def end_other_sessions(call: RequestContext, *, sessions: Sessions) -> None:
    """End all of your sessions but this one."""
    await sessions.end_all(call.user.id, excluded_id=call.session_id)


@routes("DELETE /auth/sessions/{session_id}", USERS, key=Key.IGNORED)
async def end_session(call: RequestContext, session_id: Id, *, logins: Logins) -> None:
    """End one of your sessions."""
    await logins.end_session(call.user, session_id)


@routes("POST /auth/verify-email", USERS, key=Key.IGNORED, before_totp=True, bucket=Bucket.CODE)
async def verify_email(call: RequestContext, body: MailedToken, *, logins: Logins) -> AboutUser:
    """Prove your email address with the token that was mailed to it."""
    return AboutUser(build_user_view(await logins.verify_email(call.user, body.token)))


@routes(
    "POST /auth/verify-email/resend", USERS, key=Key.IGNORED, before_totp=True, bucket=Bucket.RESET
)
async def resend_verification(call: RequestContext, *, logins: Logins) -> None:
    """Have another such token mailed."""
    await logins.request_email_verification(call.user)


@routes("POST /auth/forgot-password", ANYONE, key=Key.IGNORED, bucket=Bucket.RESET)
async def forgot_password(call: RequestContext, body: Address, *, logins: Logins) -> None:
    """Have a token mailed. The answer is the same whether or not the address has an account."""
    await logins.request_password_reset(body.email)


@routes("POST /auth/reset-password", ANYONE, key=Key.IGNORED, bucket=Bucket.RESET)
async def reset_password(
    call: RequestContext, body: PasswordReset, *, logins: Logins, limiter: LoginLimiter
) -> None:
    """Choose a password with a mailed token. It ends every session, and leaves TOTP on."""
    user = await logins.reset_password(body.token, body.password)
    await limiter.remember_address(user.profile.email or "", _get_client_address(call))


@routes("POST /auth/change-password", USERS, key=Key.IGNORED, bucket=Bucket.LOGIN)
async def change_password(call: RequestContext, body: PasswordChange, *, logins: Logins) -> None:
    """Change your password. It ends your other sessions."""
    await logins.change_password(
        call.user, call.session_id, body.current_password, body.new_password
    )


async def _complete_login(
    call: RequestContext, grant: Grant, logins: Logins, limiter: LoginLimiter
) -> Login:
    """Record the client address as known to the login limiter, and return the login response."""
    is_totp_setup_required = await logins.is_totp_setup_required(grant.user)
    lifetime_s = LIFETIME_S[Purpose.ACCESS]
    email = grant.user.profile.email or ""
    await limiter.remember_address(email, _get_client_address(call))
    user, device_token = build_user_view(grant.user), limiter.create_device_token(email)
    return Login(
        grant.token, grant.refresh_token, lifetime_s, is_totp_setup_required, user, device_token
    )


def _get_client_address(call: RequestContext) -> str:
    """Return the client address that `Throttle.limit_address` counted this request against."""
    return str(call.request.context.rate_limit_key)


def _format_unix_time(unix_s: float) -> Time:
    return format_timestamp(datetime.fromtimestamp(unix_s, UTC))
