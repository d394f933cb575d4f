import asyncio
from contextlib import suppress

import pytest
from redis.asyncio import Redis

from counterfoil.domain.errors import InvalidCredentialsError, RateLimitedError, TotpRequiredError
from counterfoil.features.identity.infra.login_limiter import LoginLimiter
from counterfoil.infra.keyring import Keyring
from counterfoil.infra.settings import Settings
from tests.support.harness import make_unique_name

EMAIL = "owner@example.com"


@pytest.fixture
def run_with_limiter(servers):
    async def run(scenario):
        async with Redis.from_url(servers.redis_url) as redis:
            await scenario(LoginLimiter(redis, Keyring(make_unique_name() * 2), Settings()))

    return lambda scenario: asyncio.run(run(scenario))


async def count_allowed(limiter, addresses, device_token=None, error=InvalidCredentialsError):
    """Make one attempt that raises `error` from each address. Return how many were let through."""
    allowed_count = 0
    for address in addresses:
        with suppress(error, RateLimitedError):
            async with limiter.limit_attempt(EMAIL, address, device_token):
                allowed_count += 1
                raise error("refused")
    return allowed_count


def test_one_address_cannot_lock_out_another(run_with_limiter):
    async def check(limiter):
        assert await count_allowed(limiter, ["guesser"] * 120) == 10
        assert await count_allowed(limiter, ["owner"] * 12, error=TotpRequiredError) == 12

    run_with_limiter(check)


def test_many_addresses_are_bounded_and_do_not_lock_out_known_clients(run_with_limiter):
    async def check(limiter):
        await limiter.remember_address(EMAIL, "home")
        assert await count_allowed(limiter, map(str, range(120))) == 100
        assert await count_allowed(limiter, ["home"] * 12) == 10
        for invalid_token in ("é.", limiter.create_device_token("other@example.com")):
            assert await count_allowed(limiter, ["hotel"], invalid_token) == 0
        device_token = limiter.create_device_token(EMAIL)
        assert await count_allowed(limiter, ["hotel"] * 120, device_token) == 100

    run_with_limiter(check)
