"""Limits failed logins per account, without letting a guesser lock out the account's owner.

Known devices, known addresses and all other clients have separate budgets of `login.account`
failures, so guessing is bounded by three budgets. One address can spend only part of a budget.
"""

import hmac
import time
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager, suppress

lazy from redis.asyncio import Redis

from counterfoil.domain.errors import (
    DomainError,
    RateLimitedError,
    TotpRequiredError,
    UnavailableError,
)
from counterfoil.infra.keyring import Keyring
from counterfoil.infra.limits import Rate, parse_bucket_rates
from counterfoil.infra.settings import Settings
from counterfoil.infra.windows import SlidingWindowLimiter

KNOWN_CLIENT_LIFETIME_S = 90 * 24 * 3600
_MIN_FAILURES_PER_ADDRESS = 5


class LoginLimiter:
    def __init__(self, redis: Redis, keyring: Keyring, settings: Settings) -> None:
        self._redis = redis
        self._keyring = keyring
        self._device_key = keyring.derive("device token")
        account_rate = parse_bucket_rates(settings.route_limits)["login.account"]
        address_count = max(account_rate.count // 10, _MIN_FAILURES_PER_ADDRESS)
        address_rate = Rate(address_count, account_rate.window_s)
        self._account_window = SlidingWindowLimiter(
            redis, keyring, "failed logins for one account", account_rate, strict=True
        )
        self._address_window = SlidingWindowLimiter(
            redis, keyring, "failed logins from one address", address_rate, strict=True
        )

    @asynccontextmanager
    async def limit_attempt(
        self, email: str, address: str, device_token: str | None
    ) -> AsyncIterator[None]:
        """Count an attempt before it runs, and release it unless its credentials are refused.

        `email` is counted whether or not it has an account, so `RateLimitedError` reveals nothing.
        """
        reservations = await self._reserve_attempt(email, address, device_token)
        is_failure = False
        try:
            yield
        except DomainError as error:
            is_failure = not isinstance(error, UnavailableError | TotpRequiredError)
            raise
        finally:
            if not is_failure:
                for window, name in reservations:
                    await window.release_permit(name)

    async def remember_address(self, email: str, address: str) -> None:
        """Count later attempts on `email` from `address` against the known addresses' budget."""
        key = self._format_address_key(email, address)
        await self._redis.set(key, 1, ex=KNOWN_CLIENT_LIFETIME_S)

    def create_device_token(self, email: str) -> str:
        """Return a signed, expiring token that marks a client as known for `email`."""
        return self._sign_device_token(email, str(int(time.time()) + KNOWN_CLIENT_LIFETIME_S))

    async def _reserve_attempt(
        self, email: str, address: str, device_token: str | None
    ) -> list[tuple[SlidingWindowLimiter, str]]:
        """Take a permit from each applicable limit. Return each limiter with its permit's key."""
        if device_token and self._is_valid_device_token(email, device_token):
            with suppress(RateLimitedError):  # A stolen token must not lock out the other devices.
                await self._account_window.take(budget_name := f"device {email}")
                return [(self._account_window, budget_name)]
        is_known = await self._redis.exists(self._format_address_key(email, address))
        budget_name = f"{'known' if is_known else 'unknown'} {email}"
        address_name = f"{budget_name} {address}"
        await self._address_window.take(address_name)
        try:
            await self._account_window.take(budget_name)
        except RateLimitedError:
            await self._address_window.release_permit(address_name)
            raise
        return [(self._address_window, address_name), (self._account_window, budget_name)]

    def _is_valid_device_token(self, email: str, device_token: str) -> bool:
        expires_s = device_token.partition(".")[0]
        expected_token = self._sign_device_token(email, expires_s)
        is_authentic = hmac.compare_digest(device_token.encode(), expected_token.encode())
        return is_authentic and int(expires_s) > time.time()

    def _sign_device_token(self, email: str, expires_s: str) -> str:
        """Return the token `EXPIRES_S.MAC`, whose HMAC covers `expires_s` and `email`."""
        mac = hmac.digest(self._device_key, f"{expires_s}.{email}".encode(), "sha256")
        return f"{expires_s}.{mac.hex()}"

    def _format_address_key(self, email: str, address: str) -> str:
        """Return the Redis key that marks the client `address` as known for `email`."""
        digest = self._keyring.digest(f"known address {address} {email}".encode())
        return f"counterfoil:known-address:{digest.hex()}"
