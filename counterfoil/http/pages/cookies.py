"""The browser's session cookie and CSRF tokens."""

import hmac
from datetime import UTC, datetime
from secrets import token_urlsafe

from falcon.asgi import Request, Response

from counterfoil.commands.authentication import Authentication
from counterfoil.domain.errors import ForbiddenError
from counterfoil.domain.user import User
from counterfoil.infra.keyring import Keyring

SESSION_COOKIE = "counterfoil_session"
_BROWSER_ID_COOKIE = "counterfoil_visitor"
_LOOPBACK_HOSTS = ("localhost", "127.0.0.1", "::1")
_EXPIRED = datetime.fromtimestamp(0, UTC)


class Cookies:
    """Except on loopback, cookies are `Secure`, and prefixed `__Host-` to exclude subdomains."""

    def __init__(
        self,
        request: Request,
        response: Response,
        *,
        keyring: Keyring,
        authentication: Authentication,
    ) -> None:
        self._keyring = keyring
        self._authentication = authentication
        self._request = request
        self._response = response
        self._is_secure = request.host not in _LOOPBACK_HOSTS
        self._prefix = "__Host-" if self._is_secure else ""
        self._browser_id = self.get(_BROWSER_ID_COOKIE)

    def get(self, name: str) -> str:
        return self._request.cookies.get(self._prefix + name, "")

    def set(self, name: str, value: str, max_age_s: int | None = None) -> None:
        """Set cookie `name`, or delete it if `value` is empty."""
        self._response.set_cookie(
            self._prefix + name,
            value,
            expires=None if value else _EXPIRED,  # Falcon ignores max_age=0.
            max_age=max_age_s,
            path="/",
            secure=self._is_secure,
            http_only=True,
            same_site="Lax",
        )

    async def authenticate_user(self) -> tuple[User, str] | tuple[None, None]:
        """Return the logged-in user and an access token for in-process use, or (None, None)."""
        cookie = self.get(SESSION_COOKIE)
        return (cookie and await self._authentication.authenticate_cookie(cookie)) or (None, None)

    def get_browser_id(self) -> str:
        """Return the secret that identifies this browser, setting its cookie on first use."""
        if not self._browser_id:
            self._browser_id = token_urlsafe(16)
            self.set(_BROWSER_ID_COOKIE, self._browser_id)
        return self._browser_id

    def form_token(self) -> str:
        """Return the CSRF token, `BROWSER_MAC.SESSION_MAC`."""
        browser = f"form {self.get_browser_id()}"
        messages = browser, f"{browser} {self.get(SESSION_COOKIE)}"
        return ".".join(self._keyring.digest(text.encode()).hex() for text in messages)

    def check_form_token(self, token: str, *, public: bool) -> None:
        """Raise `ForbiddenError` if `token` is invalid or the request is cross-site.

        A `public` form is bound only to the browser, because a login replaces the session.
        """
        expected = self.form_token()
        if public:
            token, expected = token.partition(".")[0], expected.partition(".")[0]
        is_same_origin = self._request.get_header("Sec-Fetch-Site", default="none") in (
            "same-origin",
            "none",
        )
        if not (is_same_origin and hmac.compare_digest(token.encode(), expected.encode())):
            raise ForbiddenError(
                "this form is out of date, or came from another site: open it again"
            )
