"""Sessions in Redis. A token is valid only while its session exists."""

import hmac
import time
from uuid import uuid4

import msgspec
from msgspec import Struct
from msgspec.structs import replace
lazy from redis.asyncio import Redis

from counterfoil.domain.errors import InvalidTokenError
from counterfoil.domain.model import Id
from counterfoil.domain.user import User
from counterfoil.infra.coalesce import Coalescer
from counterfoil.infra.keyring import Keyring

LIFETIME_S = 7 * 24 * 3600
MAX_SESSIONS = 100
"""Per user. Exceeding it deletes the oldest session."""

_COMPARE_AND_SWAP = """
if redis.call('GET', KEYS[1]) ~= ARGV[1] then return 0 end
redis.call('SET', KEYS[1], ARGV[2], 'KEEPTTL')
return 1
"""


class Session(Struct, frozen=True, gc=False):
    id: Id
    user: Id
    epoch: int
    device: str | None
    started_s: float
    refreshed_s: float
    refreshes: int = 0


_encode = msgspec.json.Encoder().encode
_decode = msgspec.json.Decoder(Session).decode


def make_session_ended_error() -> InvalidTokenError:
    """Return the error for a token whose session no longer exists."""
    return InvalidTokenError("the session has ended")


class Sessions:
    def __init__(self, redis: Redis, keyring: Keyring) -> None:
        self._redis = redis
        self._key = keyring.derive("refresh")
        self.find = Coalescer(self._fetch_sessions).get

    async def begin(self, user: User, device: str | None) -> Session:
        """Create a session for `user`, and delete the oldest ones beyond `MAX_SESSIONS`."""
        now_s, index_key = time.time(), _format_index_key(user.id)
        session = Session(str(uuid4()), user.id, user.epoch, device, now_s, now_s)
        async with self._redis.pipeline() as pipeline:
            pipeline.set(_format_session_key(session.id), _encode(session), ex=LIFETIME_S)
            pipeline.lpush(index_key, session.id)
            pipeline.expire(index_key, LIFETIME_S)
            pipeline.lrange(index_key, MAX_SESSIONS, -1)
            *_, excess_ids = await pipeline.execute()
        for session_id in excess_ids:
            await self.end(user.id, session_id)
        return session

    async def list_sessions(self, user: Id) -> list[Session]:
        """Return the sessions of `user`, newest first."""
        ids = await self._redis.lrange(_format_index_key(user), 0, -1)
        sessions = await self._fetch_sessions(set(map(str, ids))) if ids else {}
        return sorted(sessions.values(), key=lambda session: -session.started_s)

    async def end(self, user: Id, session_id: Id) -> bool:
        """Delete the session. Return False if it was already deleted."""
        async with self._redis.pipeline() as pipeline:
            pipeline.delete(_format_session_key(session_id))
            pipeline.lrem(_format_index_key(user), 0, session_id)
            deleted, _ = await pipeline.execute()
        return bool(deleted)

    async def end_all(self, user: Id, excluded_id: Id | None = None) -> None:
        """Delete every session of `user`, except the one with id `excluded_id`."""
        for session in await self.list_sessions(user):
            if session.id != excluded_id:
                await self.end(user, session.id)

    def format_refresh_token(self, session: Session) -> str:
        """Return a numbered, signed token, so that reuse and forgery differ without storing it."""
        text = f"{session.id}.{session.refreshes}"
        return f"{text}.{self._compute_signature(session, text)}"

    async def rotate_refresh_token(self, refresh_token: str) -> tuple[Session, bool]:
        """Rotate `refresh_token`. Return its session, and whether it was the current token.

        Of concurrent calls with one token, exactly one returns True.
        """
        text, _, signature = refresh_token.rpartition(".")
        if (session := await self.find(text.partition(".")[0])) is None:
            raise make_session_ended_error()
        if not hmac.compare_digest(
            signature.encode(), self._compute_signature(session, text).encode()
        ):
            raise make_session_ended_error()
        if refresh_token != self.format_refresh_token(session):
            return session, False
        refreshed_session = replace(
            session, refreshed_s=time.time(), refreshes=session.refreshes + 1
        )
        is_swapped = await self._redis.eval(
            _COMPARE_AND_SWAP,
            1,
            _format_session_key(session.id),
            _encode(session),
            _encode(refreshed_session),
        )
        return refreshed_session, bool(is_swapped)

    async def count_code_attempt(self, user: Id, window_s: int) -> tuple[int, int]:
        """Count a code attempt. Return the attempts since the last success, and their TTL in s."""
        key = _format_attempts_key(user)
        async with self._redis.pipeline() as pipeline:
            pipeline.incr(key)
            pipeline.expire(key, window_s, nx=True)
            pipeline.ttl(key)
            count, _, ttl_s = await pipeline.execute()
        return count, ttl_s

    async def reset_code_attempts(self, user: Id) -> None:
        """Reset the code attempt counter of `user`."""
        await self._redis.delete(_format_attempts_key(user))

    def _compute_signature(self, session: Session, text: str) -> str:
        """Sign the user id too, so that write access to Redis does not allow impersonation."""
        message = f"{session.user} {session.epoch} {text}"
        return hmac.digest(self._key, message.encode(), "sha256").hex()

    async def _fetch_sessions(self, ids: set[Id]) -> dict[Id, Session]:
        encoded_sessions = await self._redis.mget(
            [_format_session_key(session_id) for session_id in ids]
        )
        return {
            session_id: _decode(text)
            for session_id, text in zip(ids, encoded_sessions, strict=True)
            if text
        }


def _format_session_key(session_id: Id) -> str:
    return f"counterfoil:session:{session_id}"


def _format_index_key(user: Id) -> str:
    """Return the Redis key that indexes the sessions of `user`."""
    return f"counterfoil:sessions:{user}"


def _format_attempts_key(user: Id) -> str:
    """Return the Redis key that counts the TOTP code attempts of `user`."""
    return f"counterfoil:guesses:{user}"
