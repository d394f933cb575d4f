"""Idempotency keys: owner scope, request fingerprint and expiry."""

from datetime import datetime, timedelta
from decimal import Context
from secrets import token_hex

import msgspec
from msgspec import Struct

from counterfoil.domain.errors import IdempotencyKeyExpiredError, IdempotencyKeyMismatchError
from counterfoil.infra.keyring import Keyring
from counterfoil.infra.store.appender import UsedKey
from counterfoil.infra.telemetry import metrics

KEY_TTL = timedelta(hours=24)
MAX_KEY_LENGTH = 255

# Field order, metadata order and decimal formatting do not affect the fingerprint.
_normalize_decimal = Context(prec=100, traps=[]).normalize
_encode = msgspec.json.Encoder(
    order="sorted", decimal_format=lambda d: str(_normalize_decimal(d))
).encode


class IdempotencyKey(Struct, frozen=True, gc=False):
    key: str
    fingerprint: int
    expires: bool

    def check(self, used_key: UsedKey, now: datetime) -> None:
        """Raise unless `used_key` is unexpired and has the same fingerprint (a valid retry)."""
        if self.expires and now - used_key.at > KEY_TTL:
            raise IdempotencyKeyExpiredError(used_key.last)
        if used_key.fingerprint != self.fingerprint:
            metrics.CONFLICTS.add()
            raise IdempotencyKeyMismatchError("this idempotency key was used for another request")


def hash_key(keyring: Keyring, owner: str, key: str) -> str:
    """Return the stored form of `owner`'s idempotency `key`."""
    return keyring.digest(f"{owner}\n{key}".encode()).hex()


def build_idempotency_key(
    keyring: Keyring, owner: str, key: str, payload: object, *, expires: bool
) -> IdempotencyKey:
    """Build the idempotency key for `owner` and `key`, with the fingerprint of `payload`.

    `payload` must contain only client input, and no server-generated value.
    """
    return IdempotencyKey(
        hash_key(keyring, owner, key),
        int.from_bytes(keyring.digest(_encode(payload))[:8], signed=True),
        expires,
    )


def generate_key() -> IdempotencyKey:
    """Generate a key for a command without one, to resolve an unknown commit outcome."""
    return IdempotencyKey(token_hex(16), 0, expires=False)
