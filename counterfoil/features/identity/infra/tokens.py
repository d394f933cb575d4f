"""Signed tokens (JWTs). Each `Purpose` has its own keys, so a token is valid for no other."""

import time
from datetime import datetime
from enum import StrEnum

from msgspec import Struct
lazy import jwt

from counterfoil.domain.errors import InvalidTokenError
from counterfoil.domain.model import Id, Time
from counterfoil.domain.user import User
from counterfoil.features.identity.domain import JWT_KEYS_ID, JwtKeys
from counterfoil.infra.keyring import Keyring
from counterfoil.infra.store.snapshots import SnapshotRepository

_ALGORITHM = "HS256"
_MAX_CACHED_CLAIMS = 50_000


class Purpose(StrEnum):
    ACCESS = "counterfoil:access"
    COOKIE = "counterfoil:cookie"
    VERIFY = "counterfoil:verify-email"
    RESET = "counterfoil:reset-password"


LIFETIME_S = {
    Purpose.ACCESS: 15 * 60,
    Purpose.VERIFY: 24 * 3600,
    Purpose.RESET: 3600,
    Purpose.COOKIE: 12 * 3600,
}


class Claims(Struct, frozen=True, gc=False):
    user: Id
    epoch: int
    session: Id
    """Empty in an emailed token."""
    expires_s: float


def make_invalid_token_error() -> InvalidTokenError:
    return InvalidTokenError("the token is not valid, or has expired")


class Tokens:
    def __init__(self, keyring: Keyring, snapshots: SnapshotRepository) -> None:
        self._keyring = keyring
        self._snapshots = snapshots
        self._claims_cache: dict[tuple[Purpose, str], Claims] = {}

    async def sign(self, purpose: Purpose, user: User, session: Id = "") -> str:
        """Return a JWT for `purpose`, bound to the current epoch of `user`."""
        generation = len(await self._fetch_retirement_times())
        expires_s = int(time.time()) + LIFETIME_S[purpose]
        claims = {"sub": user.id, "epoch": user.epoch, "sid": session, "exp": expires_s}
        key, headers = self._derive_key(purpose, generation), {"kid": str(generation)}
        return jwt.encode(claims | {"aud": purpose}, key, _ALGORITHM, headers)

    async def read(self, purpose: Purpose, token: str) -> Claims:
        """Return the claims of `token`. Raise `InvalidTokenError` if it is invalid or expired."""
        if (claims := self._claims_cache.get((purpose, token))) is None:
            claims = await self._verify_token(purpose, token)
            if len(self._claims_cache) >= _MAX_CACHED_CLAIMS:
                self._claims_cache.clear()
            self._claims_cache[purpose, token] = claims
        if claims.expires_s <= time.time():
            raise make_invalid_token_error()
        return claims

    async def _verify_token(self, purpose: Purpose, token: str) -> Claims:
        """Verify the signature. A token expires at most one lifetime after its key is retired."""
        try:
            generation = int(jwt.get_unverified_header(token).get("kid", ""))
            payload = jwt.decode(
                token,
                self._derive_key(purpose, generation),
                [_ALGORITHM],
                audience=purpose,
                options={"require": ["exp", "sub", "sid", "epoch"]},
            )
        except jwt.InvalidTokenError, ValueError:
            raise make_invalid_token_error() from None
        retired_s = [
            datetime.fromisoformat(timestamp).timestamp()
            for timestamp in await self._fetch_retirement_times()
        ]
        if not 0 <= generation <= len(retired_s):
            raise make_invalid_token_error()
        last_signed_s = [*retired_s, time.time()][generation]
        expires_s = min(payload["exp"], last_signed_s + LIFETIME_S[purpose])
        return Claims(payload["sub"], payload["epoch"], payload["sid"], expires_s)

    async def _fetch_retirement_times(self) -> tuple[Time, ...]:
        """Return the time at which each former JWT key was rotated out, by generation."""
        keys = await self._snapshots.find(JwtKeys, JWT_KEYS_ID)
        return keys.retired_at if keys else ()

    def _derive_key(self, purpose: Purpose, generation: int) -> jwt.Key:
        return jwt.Key.from_secret(self._keyring.derive(f"jwt {purpose} {generation}"), _ALGORITHM)
