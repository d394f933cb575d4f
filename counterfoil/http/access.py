"""Request authentication, and the role sets that routes allow."""

from datetime import UTC, datetime
from time import monotonic

from falcon.asgi import Request
from msgspec import Struct

from counterfoil.commands.authentication import Authentication
from counterfoil.commands.principals.services import KEY_PREFIX, hash_api_key
from counterfoil.domain.errors import InvalidTokenError, UnauthenticatedError
from counterfoil.domain.model import OPERATOR, Id
from counterfoil.domain.service import (
    DEFAULT_LIMITS,
    Limits,
    Scope,
    Service,
    check_service_key,
    format_key_alias,
)
from counterfoil.domain.time import format_timestamp
from counterfoil.domain.user import Actor, Role, User
from counterfoil.infra.keyring import Keyring
from counterfoil.infra.store.snapshots import SnapshotRepository
from counterfoil.infra.telemetry import logs

Access = frozenset[Role] | None

ANYONE: Access = None
SERVICES = frozenset({Role.SERVICE})
USERS = frozenset(Role) - SERVICES
SUPER_ADMINS = frozenset({Role.SUPER_ADMIN})


class Principal(Struct, frozen=True, gc=False):
    actor: Actor
    user: User | None = None
    session_id: Id | None = None
    limits: Limits | None = None
    """The service key's limits, or None if they are the defaults."""


_CACHE_TTL_S = 1
ANONYMOUS_PRINCIPAL = Principal(Actor(OPERATOR, Role.CUSTOMER))


def get_authorization(request: Request) -> str | None:
    """Return the Authorization header, or the value derived from a browser's session cookie."""
    return request.get_header("Authorization") or request.context.get("authorization")


class Authenticator:
    """Query the primary for each request, so a revocation applies at once on every worker."""

    def __init__(
        self, snapshots: SnapshotRepository, keyring: Keyring, authentication: Authentication
    ) -> None:
        self._snapshots = snapshots
        self._keyring = keyring
        self._authentication = authentication
        self._principals_by_token: dict[str, Principal] = {}
        self._recent_principals: dict[str | None, tuple[float, Principal]] = {}

    def get_cached_service(self, authorization: str | None) -> Principal | None:
        """Return the service principal recently authenticated with `authorization`, or None.

        This saves a round trip on a route that returns only its command's result. The writer
        checks the key again, so a revocation still applies at once.
        """
        expires_at_s, principal = self._recent_principals.get(
            authorization, (0, ANONYMOUS_PRINCIPAL)
        )
        if monotonic() >= expires_at_s:
            return None
        logs.request.set((logs.request.get()[0], principal.actor.id))
        return principal

    async def authenticate_request(self, authorization: str | None) -> Principal:
        """Return the bearer token's principal, or raise. Add its id to the logging context."""
        scheme, _, token = (authorization or "").partition(" ")
        if scheme.lower() != "bearer" or not (token := token.strip()):
            raise UnauthenticatedError("send a token or a service key as Authorization: Bearer ...")
        principal = await (
            self._authenticate_service if token.startswith(KEY_PREFIX) else self._authenticate_user
        )(token)
        logs.request.set((logs.request.get()[0], principal.actor.id))
        return principal

    async def check_setup_complete(self, user: User) -> None:
        """Raise if `user` may use only the routes that are declared with `before_totp`."""
        await self._authentication.check_setup_complete(user)

    async def _authenticate_user(self, token: str) -> Principal:
        user, session_id = await self._authentication.authenticate_token(token)
        return Principal(Actor(user.id, user.role), user, session_id)

    async def _authenticate_service(self, token: str) -> Principal:
        """Reject a revoked or expired key. Cache an unlimited one for `get_cached_service`."""
        principal = self._principals_by_token.get(token) or await self._load_service_principal(
            token
        )
        check_service_key(
            await self._snapshots.find(Service, principal.actor.id), principal.actor.key
        )
        if principal.limits is None:
            self._recent_principals[f"Bearer {token}"] = monotonic() + _CACHE_TTL_S, principal
        elif (expires_at := principal.limits.expires_at) and expires_at <= format_timestamp(
            datetime.now(UTC)
        ):
            raise InvalidTokenError(f"the service key expired at {expires_at}")
        return principal

    async def _load_service_principal(self, token: str) -> Principal:
        """Look up the service key `token` and cache its principal."""
        key = await self._snapshots.find_credential(hash_api_key(self._keyring, token))
        service = await self._snapshots.find(Service, format_key_alias(key)) if key else None
        check_service_key(service, key)
        assert service
        assert key
        limits = service.keys[key].limits
        actor = Actor(
            service.id,
            Role.SERVICE,
            limits.wallet_prefix,
            key,
            limits.templates,
            may_read=Scope.READ in limits.scopes,
        )
        principal = self._principals_by_token[token] = Principal(
            actor, limits=None if limits == DEFAULT_LIMITS else limits
        )
        return principal
