"""Sends POST requests to an untrusted URL.

It uses httpcore, the layer under httpx, which allows choosing the address to connect to, and does
not handle proxy variables, redirects, cookies or compression.
"""

import asyncio
import socket
import ssl
from collections.abc import Iterable, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from datetime import UTC, datetime
from functools import cache
from urllib.parse import urlsplit

import httpcore
from msgspec import Struct

from counterfoil.infra.ip_networks import Network, is_permitted
from counterfoil.infra.retry_after import parse_retry_after

TIMEOUT_S = 15.0
_CONNECT_TIMEOUT_S = 4.0
_MAX_RESPONSE_BYTES = 64 * 1024

# A DNS lookup cannot be cancelled, and a few slow ones would exhaust the default executor.
_dns_executor = ThreadPoolExecutor(128, "resolver")
_tls = cache(ssl.create_default_context)


class NoResponseError(Exception):
    """No response arrived. The message is shown and logged, so it omits the URL and any data."""


class Response(Struct, frozen=True):
    status: int
    retry_after_s: float


class Endpoint:
    def __init__(self, url: str, allowed: Sequence[Network], timeout_s: float = TIMEOUT_S) -> None:
        self._url = url
        self._timeout_s = timeout_s
        self._headers = {
            "host": urlsplit(url).netloc,
            "content-type": "application/json",
            "user-agent": "Counterfoil",
        }
        self._pool = httpcore.AsyncConnectionPool(
            _tls(),
            max_connections=None,
            network_backend=_AddressCheckingBackend(allowed),
        )

    async def post(self, headers: Mapping[str, str], body: bytes) -> Response:
        """Return the response once its headers are received, even if reading its body fails."""
        response = None
        request_headers = list({**self._headers, **headers}.items())
        try:
            async with (
                asyncio.timeout(self._timeout_s),
                self._pool.stream(
                    "POST", self._url, headers=request_headers, content=body
                ) as raw_response,
            ):
                response_headers = {name.lower(): value for name, value in raw_response.headers}
                retry_after = response_headers.get(b"retry-after", b"0")
                response = Response(
                    raw_response.status, parse_retry_after(retry_after, datetime.now(UTC)) or 0
                )
                await _drain_response(raw_response)
        except (OSError, httpcore.NetworkError, httpcore.ProtocolError) as error:
            if response is None:
                raise NoResponseError(self._describe_error(error)) from None
        return response

    async def aclose(self) -> None:
        await self._pool.aclose()

    def _describe_error(self, error: Exception) -> str:
        if isinstance(error, TimeoutError):
            return f"no response within {self._timeout_s:g} seconds"
        if isinstance(error, httpcore.ConnectError):  # The backend reports pre-TLS errors.
            return "TLS failed: check the certificate"
        return "the connection ended without an HTTP response"


async def _drain_response(response: httpcore.Response) -> None:
    """Read the body of `response`, up to a limit, so that its connection can be reused."""
    size = 0
    async for chunk in response.aiter_stream():
        if (size := size + len(chunk)) > _MAX_RESPONSE_BYTES:
            return


class _AddressCheckingBackend(httpcore.AsyncNetworkBackend):
    """Connects to the same IP address that it checked, which prevents DNS rebinding."""

    def __init__(self, allowed: Sequence[Network]) -> None:
        self._allowed_networks = allowed

    async def connect_tcp(
        self,
        host: str,
        port: int,
        timeout: float | None = None,  # noqa: ASYNC109
        local_address: str | None = None,
        socket_options: Iterable[httpcore.SOCKET_OPTION] | None = None,
    ) -> httpcore.AsyncNetworkStream:
        """Connect to a public or allowed address of `host`, or raise `NoResponseError`."""
        addresses = [
            address
            for address in await _resolve_host(host)
            if is_permitted(address, self._allowed_networks)
        ]
        if not addresses:
            raise NoResponseError(
                "the host's address is not public, and the operator does not allow it"
            )
        for address in addresses:
            with suppress(httpcore.ConnectError, httpcore.ConnectTimeout):
                return await httpcore.AnyIOBackend().connect_tcp(address, port, _CONNECT_TIMEOUT_S)
        raise NoResponseError("could not connect")


async def _resolve_host(host: str) -> list[str]:
    try:
        address_infos = await asyncio.get_running_loop().run_in_executor(
            _dns_executor, socket.getaddrinfo, host, None, socket.AF_UNSPEC, socket.SOCK_STREAM
        )
    except socket.gaierror:
        raise NoResponseError("the host's name was not found") from None
    return [str(address[0]) for *_, address in address_infos]
