"""Runs an operation once for duplicate submissions of a form, on any worker.

The API has no idempotency for routes that take or return secrets, because the event log must not
hold those. Their results are kept briefly in Redis instead. Each is encrypted with a key derived
from the submission, so only a client that repeats the submission exactly can read it.
"""

import asyncio
import hmac
import os
from base64 import b64decode, b64encode
from collections.abc import Awaitable, Callable
from contextlib import suppress
from time import monotonic
from typing import Any

import msgspec
from cryptography.hazmat.primitives.ciphers.aead import AESGCM
from redis import RedisError
from redis.asyncio import Redis

from counterfoil.domain.errors import UnavailableError
from counterfoil.infra.keyring import Keyring

RESULT_TTL_S = 60
_LOCK_TTL_S = 60
_WAIT_TIMEOUT_S = 30
_POLL_INTERVAL_S = 0.05
_NONCE_BYTES = 12
_IN_PROGRESS = "in progress"


class FormDeduplicator:
    def __init__(self, redis: Redis, keyring: Keyring) -> None:
        self._redis, self._keyring = redis, keyring

    async def run_once(self, submission: object, operation: Callable[[], Awaitable[Any]]) -> Any:
        """Return the JSON result of `operation`, or of an earlier equal `submission`.

        A concurrent call waits for the first. A failure is not stored, so it can be retried.
        """
        encoded = msgspec.json.encode(submission, order="sorted")
        secret = hmac.digest(self._keyring.derive("form submission"), encoded, "sha256")
        redis, cipher = self._redis, AESGCM(secret)
        redis_key = f"counterfoil:submission:{self._keyring.digest(secret).hex()}"

        deadline_s = monotonic() + _WAIT_TIMEOUT_S
        while not await redis.set(redis_key, _IN_PROGRESS, nx=True, ex=_LOCK_TTL_S):
            if (stored := await redis.get(redis_key)) and stored != _IN_PROGRESS:
                sealed = b64decode(stored)
                nonce, ciphertext = sealed[:_NONCE_BYTES], sealed[_NONCE_BYTES:]
                return msgspec.json.decode(cipher.decrypt(nonce, ciphertext, None))
            if monotonic() > deadline_s:
                raise UnavailableError("an earlier submission of this form is still in progress")
            await asyncio.sleep(_POLL_INTERVAL_S)

        try:
            result = await operation()
        except Exception:
            with suppress(RedisError):
                await redis.delete(redis_key)
            raise
        nonce = os.urandom(_NONCE_BYTES)
        ciphertext = cipher.encrypt(nonce, msgspec.json.encode(result), None)
        with suppress(RedisError):  # The operation succeeded, and must be reported as a success.
            await redis.set(redis_key, b64encode(nonce + ciphertext), ex=RESULT_TTL_S)
        return result
