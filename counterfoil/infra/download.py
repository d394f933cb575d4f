"""HTTP requests to external services, with a timeout and a response size limit."""

import asyncio
import logging
from collections.abc import Mapping
from datetime import UTC, datetime
from functools import cache
from ssl import SSLContext
from typing import Any

import httpx

from counterfoil.infra.retry_after import parse_retry_after
from counterfoil.infra.telemetry.tracing import trace_external_call

MAX_BYTES = 8 * 2**20

for _library in ("httpx", "httpcore"):  # Below this level they log URLs, which may hold a key.
    logging.getLogger(_library).setLevel(logging.WARNING)


class RequestFailedError(Exception):
    """The request failed. The message omits the request and response, which may hold a key."""


class RequestTimeoutError(RequestFailedError):
    """The request timed out. The service may still have processed it."""


class ResponseTooLargeError(RequestFailedError):
    pass


class HttpStatusError(RequestFailedError):
    def __init__(self, status: int, retry_after_s: float | None = None) -> None:
        super().__init__(f"the response was HTTP {status}")
        self.status, self.retry_after_s = status, retry_after_s


def create_http_client() -> httpx.AsyncClient:
    """Create a client that follows no redirects. The first call blocks to load certificates."""
    return httpx.AsyncClient(verify=_get_ssl_context(), timeout=None)


async def download(
    url: str,
    timeout_s: float,
    query: Mapping[str, str] | None = None,
    headers: Mapping[str, str] | None = None,
    *,
    body: bytes | None = None,
    service: str = "download",
) -> bytes:
    """Send a GET, or a POST if `body` is set, on a new connection. Return the response body."""
    headers = {"Accept-Encoding": "identity", **(headers or {})}
    with trace_external_call(service):
        async with await asyncio.to_thread(create_http_client) as client:
            status, content = await send_request(
                client, url, body, timeout_s, MAX_BYTES, params=query, headers=headers
            )
        if status != httpx.codes.OK:
            raise HttpStatusError(status)
    return bytes(content)


async def send_request(
    client: httpx.AsyncClient,
    url: str,
    body: bytes | None,
    timeout_s: float,
    max_bytes: int,
    **options: Any,
) -> tuple[int, bytearray]:
    """Send one request, and return the response's status and body.

    The body is decompressed only if `Accept-Encoding` allows compression.
    Raise `HttpStatusError` for HTTP 429, and for 503 with `Retry-After`.
    """
    content = bytearray()
    try:
        async with (
            asyncio.timeout(timeout_s),  # httpx's timeout restarts with every byte.
            client.stream("POST" if body else "GET", url, content=body, **options) as response,
        ):
            retry_after = response.headers.get("Retry-After", "").encode()
            retry_after_s = parse_retry_after(retry_after, datetime.now(UTC))
            if response.status_code == 429 or (response.status_code == 503 and retry_after_s):
                raise HttpStatusError(response.status_code, retry_after_s)
            is_uncompressed = response.request.headers["Accept-Encoding"] == "identity"
            async for chunk in response.aiter_raw() if is_uncompressed else response.aiter_bytes():
                content += chunk
                if len(content) > max_bytes:
                    raise ResponseTooLargeError(
                        f"the response is over the limit of {max_bytes // 2**20} MiB"
                    )
    except TimeoutError:
        raise RequestTimeoutError(f"the response took more than {timeout_s:g} seconds") from None
    except (httpx.HTTPError, httpx.InvalidURL) as error:
        raise RequestFailedError(f"the request failed with {type(error).__name__}") from None
    return response.status_code, content


@cache
def _get_ssl_context() -> SSLContext:
    return httpx.create_ssl_context()
