"""Rate limits by principal, client address and account."""

from collections.abc import AsyncIterator
from contextlib import asynccontextmanager

from falcon.asgi import Request
from redis.asyncio import Redis

from counterfoil.domain.errors import DomainError, UnavailableError
from counterfoil.http.origins import Origins
from counterfoil.infra import limits
from counterfoil.infra.keyring import Keyring
from counterfoil.infra.limits import FAILURE_COUNTED_BUCKETS, Bucket, Rate
from counterfoil.infra.settings import Settings
from counterfoil.infra.windows import SlidingWindowLimiter


class Throttle:
    def __init__(self, settings: Settings, redis: Redis, keyring: Keyring) -> None:
        def create_window(
            purpose: str, rate: Rate, *, strict: bool = False
        ) -> SlidingWindowLimiter:
            return SlidingWindowLimiter(redis, keyring, purpose, rate, strict=strict)

        service_rate = settings.service_rate_limit or settings.rate_limit or limits.SERVICE_RATE
        self.origins = Origins(settings)
        self.service_limiter = create_window(
            "requests with a service key", limits.parse_rate(service_rate)
        )
        self.user_limiter = create_window(
            "requests", limits.parse_rate(settings.rate_limit or limits.USER_RATE)
        )
        self._buckets = {
            name: create_window(name.replace(".", " requests for one "), rate, strict=True)
            for name, rate in limits.parse_bucket_rates(settings.route_limits).items()
        }

    async def limit_anonymous(self, request: Request) -> None:
        """Count an unauthenticated `request` against its client address's general limit."""
        await self.user_limiter.take(self.origins.get_rate_limit_key(request))

    async def limit_address(self, bucket: Bucket, request: Request) -> None:
        """Count `request` against its client address's limit in `bucket`."""
        request.context.rate_limit_key = key = self.origins.get_rate_limit_key(request)
        await self._buckets[f"{bucket.value}.address"].take(key)

    @asynccontextmanager
    async def limit_account(self, bucket: Bucket, account: str) -> AsyncIterator[None]:
        """Count an attempt against `account` up front, so concurrent ones cannot exceed the limit.

        In a credential bucket, refund it unless the block raises a non-outage `DomainError`.
        """
        window = self._buckets[f"{bucket.value}.account"]
        await window.take(account)
        is_failed_attempt = False
        try:
            yield
        except DomainError as error:
            is_failed_attempt = not isinstance(error, UnavailableError)
            raise
        finally:
            # An outage must not lock anyone out.
            if bucket in FAILURE_COUNTED_BUCKETS and not is_failed_attempt:
                await window.release_permit(account)
