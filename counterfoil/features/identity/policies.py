"""Authenticates the access tokens and session cookies that a login issues."""

from contextlib import suppress

from counterfoil.commands.authentication import AuthenticationPolicy
from counterfoil.domain import errors
from counterfoil.domain.model import Id
from counterfoil.domain.user import User
lazy from counterfoil.features.identity.commands.logins import Logins
lazy from counterfoil.features.identity.infra.tokens import Purpose, Tokens


class SessionAuthentication(AuthenticationPolicy):
    def __init__(self, logins: Logins, tokens: Tokens) -> None:
        self._logins = logins
        self._tokens = tokens

    async def authenticate_token(self, token: str) -> tuple[User, Id] | None:
        """Return the user and session id, or None if `token` is not a valid access JWT."""
        try:
            claims = await self._tokens.read(Purpose.ACCESS, token)
        except errors.InvalidTokenError:
            return None
        return await self._logins.resume_session(claims)

    async def authenticate_cookie(self, cookie: str) -> tuple[User, str] | None:
        """Return the user and a new access token, or None if `cookie` has no valid session."""
        with suppress(errors.UnauthenticatedError, errors.AccountSuspendedError):
            claims = await self._tokens.read(Purpose.COOKIE, cookie)
            user, session_id = await self._logins.resume_session(claims)
            return user, await self._tokens.sign(Purpose.ACCESS, user, session_id)
        return None

    async def check_setup_complete(self, user: User) -> None:
        """Raise if `user` is an administrator who must still set up TOTP."""
        if await self._logins.is_totp_setup_required(user):
            raise errors.TotpSetupRequiredError(
                "an administrator must first set up TOTP, with POST /auth/totp/setup"
            )
