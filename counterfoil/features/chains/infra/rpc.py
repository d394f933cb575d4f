"""RPC endpoints with health checks and failover. Their URLs contain API keys: never log one."""

import asyncio
import logging
import re
from collections.abc import Awaitable, Callable, Sequence
from math import inf
from statistics import median_high
from time import monotonic
from typing import Any

import httpx
import msgspec

from counterfoil.features.chains.infra.adapter import ChainUnavailableError, RangeTooWideError
from counterfoil.features.chains.infra.rate_limits import Backoff, RateLimitedError
from counterfoil.features.chains.settings import Chain
from counterfoil.infra.download import (
    HttpStatusError,
    RequestFailedError,
    RequestTimeoutError,
    ResponseTooLargeError,
    create_http_client,
    send_request,
)
from counterfoil.infra.telemetry.tracing import trace_external_call

MAX_RESPONSE_BYTES = 64 << 20
MAX_LEAD_BLOCKS = 1_000_000
_HEIGHT_TTL_S = 60
_COOLDOWN_POLLS = 10
_MAX_INLINE_BACKOFF_S = 1.0
_TRONGRID_SUSPENSION = re.compile(rb"suspended for (\d+) ?s")
_PARSE_ERRORS = (LookupError, TypeError, ValueError, AttributeError, msgspec.MsgspecError)

log = logging.getLogger(__name__)


class RpcError(ChainUnavailableError):
    """The node returned a JSON-RPC error."""

    def __init__(self, code: int, message: str, data: Any = None) -> None:
        super().__init__(f"{message} ({code})")
        self.rpc_code, self.message, self.data = code, message, data


class RpcTimeoutError(ChainUnavailableError):
    """The request timed out. The node may still have executed it."""


_ERROR_TYPES: dict[type[RequestFailedError], type[ChainUnavailableError]] = {
    RequestTimeoutError: RpcTimeoutError,
    ResponseTooLargeError: RangeTooWideError,
}


class Endpoint:
    def __init__(
        self, url: str, client: httpx.AsyncClient, timeout_s: float, trongrid_key: str | None = None
    ) -> None:
        self.height = 0
        self.seen_at = self.failed_at = -inf
        self.fault: str | None = None
        """Why the last health check excluded this endpoint."""
        self._url, self._client, self._timeout_s = url, client, timeout_s
        self._backoff = Backoff()
        self._headers = {"Content-Type": "application/json"}
        if trongrid_key:
            self._headers["TRON-PRO-API-KEY"] = trongrid_key

    async def call(self, method: str, *params: Any) -> Any:
        request = {"jsonrpc": "2.0", "id": 1, "method": method, "params": params}
        status, response = await self._exchange("", request)
        if isinstance(response, dict):
            # Providers send these under any HTTP status.
            if isinstance(error := response.get("error"), dict):
                message = self._redact_url(str(error.get("message")))
                raise RpcError(int(error.get("code", 0)), message, error.get("data"))
            if status == 200 and "result" in response:
                return response["result"]
        raise ChainUnavailableError(f"it gave no result, with HTTP {status}")

    async def post(self, path: str, body: Any) -> Any:
        status, response = await self._exchange(path, body)
        if status != 200 or response is None:
            raise ChainUnavailableError(f"it gave no result, with HTTP {status}")
        return response

    async def _exchange(self, path: str, body: Any) -> tuple[int, Any]:
        """Send no request during a backoff. Wait for a short one, and retry once.

        Otherwise an operation with more calls than a per-second limit allows would never finish.
        """
        for _ in range(2):
            if (remaining_s := self._backoff.get_remaining_s()) > _MAX_INLINE_BACKOFF_S:
                break
            if remaining_s:
                await asyncio.sleep(remaining_s)
            try:
                response = await self._send_request(path, body)
            except RateLimitedError as error:
                self._backoff.record_rate_limit(error.retry_after_s)
            else:
                self._backoff.record_success()
                return response
        raise RateLimitedError("its rate limit is exceeded (HTTP 429 or equivalent)")

    async def _send_request(self, path: str, body: Any) -> tuple[int, Any]:
        base, separator, query = self._url.partition("?")
        url = f"{base.rstrip('/')}/{path.lstrip('/')}{separator}{query}" if path else self._url
        request_body = msgspec.json.encode(body)
        try:
            with trace_external_call("chain"):
                status, content = await send_request(
                    self._client,
                    url,
                    request_body,
                    self._timeout_s,
                    MAX_RESPONSE_BYTES,
                    headers=self._headers,
                )
        except HttpStatusError as error:
            raise RateLimitedError(str(error), error.retry_after_s) from None
        except RequestFailedError as error:
            raise _ERROR_TYPES.get(type(error), ChainUnavailableError)(str(error)) from None
        if status != 200 and (suspension := _TRONGRID_SUSPENSION.search(content)):
            raise RateLimitedError(f"suspended with HTTP {status}", float(suspension[1]))
        try:
            return status, msgspec.json.decode(content)
        except msgspec.DecodeError:
            return status, None

    def _redact_url(self, message: str) -> str:
        """Remove URLs and parts of this endpoint's URL from `message`: it may quote the API key."""
        message = re.sub(r"\w+://\S+", "...", message[:2000])
        for part in re.findall(r"[^/:@?&=]{6,}", self._url):
            message = message.replace(part, "...")
        return message[:300]


class EndpointPool:
    """A failover pool. `identify` fetches an endpoint's chain id, and `height` its block height."""

    def __init__(
        self,
        chain: Chain,
        identify: Callable[[Endpoint], Awaitable[int | str]],
        height: Callable[[Endpoint], Awaitable[int]],
        max_lag: int,
    ) -> None:
        self._chain, self._fetch_chain_id, self._fetch_height, self._max_lag = (
            chain,
            identify,
            height,
            max_lag,
        )
        self._client = create_http_client()
        self._endpoints = [
            Endpoint(url, self._client, chain.timeout_seconds, chain.trongrid_keys.get(url))
            for url in chain.rpc
        ]
        self._health_check_lock = asyncio.Lock()
        self._health_checked_at = -inf
        self._tip = 0
        self._confirmed_tip = 0
        """A tip that two endpoints confirmed, or a plausible successor of one."""

    async def call_with_failover[T](self, operation: Callable[[Endpoint], Awaitable[T]]) -> T:
        """Run all of `operation` on one healthy endpoint, failing over to the next on an error."""
        failures: dict[Endpoint, ChainUnavailableError] = {}
        for endpoint in await self._list_healthy():
            try:
                return await _convert_parse_errors(operation(endpoint))
            except ChainUnavailableError as error:
                failures[endpoint] = error
                endpoint.failed_at = monotonic()
        causes = "; ".join(
            f"endpoint {number}: {failures.get(endpoint, endpoint.fault)}"
            for number, endpoint in enumerate(self._endpoints, 1)
        )
        is_range_too_wide = any(isinstance(error, RangeTooWideError) for error in failures.values())
        raise (RangeTooWideError if is_range_too_wide else ChainUnavailableError)(
            f"{self._chain.name}: {causes}"
        )

    async def close(self) -> None:
        await self._client.aclose()

    async def _list_healthy(self) -> list[Endpoint]:
        """Refresh stale health checks, and return the fault-free endpoints, preferred first."""
        async with self._health_check_lock:
            is_stale = monotonic() - self._health_checked_at > self._chain.poll_seconds
            if is_stale or all(endpoint.fault for endpoint in self._endpoints):
                await self._run_health_checks()
                self._health_checked_at = monotonic()
        return sorted(
            (endpoint for endpoint in self._endpoints if not endpoint.fault),
            key=lambda endpoint: (
                endpoint.height > self._tip + self._max_lag,
                self._is_in_cooldown(endpoint),
            ),
        )

    def _is_in_cooldown(self, endpoint: Endpoint) -> bool:
        return monotonic() - endpoint.failed_at < _COOLDOWN_POLLS * self._chain.poll_seconds

    async def _run_health_checks(self) -> None:
        """Check due endpoints, update the tip, and set `fault` on those too far from it."""
        previous_faults = [endpoint.fault for endpoint in self._endpoints]
        # While any endpoint is healthy, one that hangs must not delay every health check.
        due_endpoints = [
            endpoint
            for endpoint in self._endpoints
            if not (endpoint.fault and self._is_in_cooldown(endpoint))
        ]
        await asyncio.gather(
            *map(self._check_endpoint, self._endpoints if all(previous_faults) else due_endpoints)
        )
        # The height of an endpoint that just failed still reveals that another lags.
        heights = sorted(
            endpoint.height
            for endpoint in self._endpoints
            if monotonic() - endpoint.seen_at < _HEIGHT_TTL_S
        )
        if (
            len(heights) > 1
            and heights[-1] > max(heights[-2], self._confirmed_tip) + MAX_LEAD_BLOCKS
        ):
            heights.pop()
        if heights:
            self._tip = median_high(heights)
            if len(heights) > 1 or self._tip <= self._confirmed_tip + MAX_LEAD_BLOCKS:
                self._confirmed_tip = self._tip
        for number, (endpoint, previous_fault) in enumerate(
            zip(self._endpoints, previous_faults, strict=True), 1
        ):
            if not endpoint.fault and endpoint.height < self._tip - self._max_lag:
                endpoint.fault = "it lags behind the others"
            elif not endpoint.fault and endpoint.height > self._tip + MAX_LEAD_BLOCKS:
                endpoint.fault = (
                    f"it claims to be over {MAX_LEAD_BLOCKS:,} blocks ahead of the others"
                )
            if endpoint.fault and endpoint.fault != previous_fault:
                log.warning(
                    "%s: endpoint %d is not used: %s", self._chain.name, number, endpoint.fault
                )

    async def _check_endpoint(self, endpoint: Endpoint) -> None:
        """Update `endpoint.height`, or set its `fault` on an error or a wrong chain id."""
        try:
            if (
                chain_id := await _convert_parse_errors(self._fetch_chain_id(endpoint))
            ) != self._chain.chain_id:
                endpoint.seen_at = -inf
                raise ChainUnavailableError(
                    f"it serves chain {chain_id!s:.64}, not {self._chain.chain_id}"
                )
            endpoint.height = await _convert_parse_errors(self._fetch_height(endpoint))
            endpoint.seen_at, endpoint.fault = monotonic(), None
        except ChainUnavailableError as error:
            endpoint.failed_at, endpoint.fault = monotonic(), str(error)


async def fetch_concurrently[K, T](
    keys: Sequence[K], fetch_value: Callable[[K], Awaitable[T]], at_once: int
) -> dict[K, T]:
    """Map `keys` to their `fetch_value` results, with at most `at_once` concurrent calls."""
    results: list[T] = []
    for start in range(0, len(keys), at_once):
        results += await asyncio.gather(*map(fetch_value, keys[start : start + at_once]))
    return dict(zip(keys, results, strict=True))


async def _convert_parse_errors[T](operation: Awaitable[T]) -> T:
    """Await `operation`, converting errors from a malformed response to `ChainUnavailableError`."""
    try:
        return await operation
    except _PARSE_ERRORS as error:
        raise ChainUnavailableError(
            f"its response is malformed ({type(error).__name__})"
        ) from error
