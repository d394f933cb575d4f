"""Authenticates users with the loaded features' policies. With none, every user is rejected."""

from counterfoil.domain.errors import InvalidTokenError
from counterfoil.domain.model import Id
from counterfoil.domain.user import User
from counterfoil.injection import Policies


class AuthenticationPolicy:
    async def authenticate_token(self, token: str) -> tuple[User, Id] | None:
        """Return the user and session id of a bearer token, or None if it is not recognised.

        Raise if its session has ended or its user is suspended.
        """
        return None

    async def authenticate_cookie(self, cookie: str) -> tuple[User, str] | None:
        """Return the user of a session cookie and a bearer token for its session, or None."""
        return None

    async def check_setup_complete(self, user: User) -> None:
        """Raise if `user` must complete a setup step, such as TOTP, before using other routes."""


class Authentication:
    """Applies every `AuthenticationPolicy`. The first that recognises a credential decides."""

    def __init__(self, policies: Policies[AuthenticationPolicy]) -> None:
        self._policies = policies

    async def authenticate_token(self, token: str) -> tuple[User, Id]:
        for policy in self._policies:
            if user_and_session_id := await policy.authenticate_token(token):
                return user_and_session_id
        raise InvalidTokenError("the token is not valid, or has expired")

    async def authenticate_cookie(self, cookie: str) -> tuple[User, str] | None:
        for policy in self._policies:
            if user_and_token := await policy.authenticate_cookie(cookie):
                return user_and_token
        return None

    async def check_setup_complete(self, user: User) -> None:
        for policy in self._policies:
            await policy.check_setup_complete(user)
