"""A ledger under survey: its server, its callers' headers and its placeholder values."""

import json
import secrets
from collections.abc import Iterator, Mapping
from contextlib import closing, contextmanager
from dataclasses import dataclass, field
from http.client import HTTPConnection, HTTPException
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from threading import Thread
from typing import Any
from uuid import uuid4

import msgspec

from benchmarks import listener
from benchmarks.ledger import API, HOST, Server, start_server
from benchmarks.measurement import InvalidRunError
from benchmarks.postgres import Database
from counterfoil.domain.money import Unit
from counterfoil.infra.limits import BUCKET_RATES, SERVICE_RATE

CHAIN, TOKEN = "ethereum", Unit("USDC.ETHEREUM", 6)


@dataclass(frozen=True)
class Request:
    caller: str
    line: str
    """Such as `GET /escrows/{escrow_id}`. Placeholders are expanded here and in `body`."""
    body: object = None
    """JSON, or the bytes of a CSV file."""
    base: str = API
    idempotency_key: str | None = None


@dataclass(frozen=True)
class Site:
    server: Server
    postgres: Database
    """Where more scratch databases can be made."""
    callers: dict[str, dict[str, str]]
    """Request headers by caller name."""
    names: dict[str, str] = field(default_factory=dict)

    @property
    def directory(self) -> Path:
        return self.server.cli.directory

    def expand_placeholders(self, value: Any) -> Any:
        """Substitute `names` into `value`, recursively. `{fresh}` becomes a unique token."""
        if isinstance(value, str):
            try:
                return value.format(**self.names, fresh=secrets.token_hex(6))
            except KeyError as error:
                raise InvalidRunError(f"the survey has no example of {error}") from None
        if isinstance(value, dict):
            return {key: self.expand_placeholders(item) for key, item in value.items()}
        return (
            [self.expand_placeholders(item) for item in value] if isinstance(value, list) else value
        )

    def send(self, request: Request) -> bytes:
        """Return the response body, or an event stream's first event. Raise on an error status."""
        method, path = self.expand_placeholders(request.line).split()
        key = request.idempotency_key or str(uuid4())
        headers, body = self.callers[request.caller] | {"Idempotency-Key": key}, None
        if isinstance(request.body, bytes):
            headers["Content-Type"], body = "text/csv", request.body
        elif request.body is not None:
            headers["Content-Type"] = "application/json"
            body = json.dumps(self.expand_placeholders(request.body)).encode()
        try:
            with closing(HTTPConnection(HOST, self.server.port, timeout=60)) as connection:
                connection.request(method, request.base + path, body, headers)
                response = connection.getresponse()
                if response.getheader("Content-Type", "").startswith("text/event-stream"):
                    return next(line for line in response if line.startswith(b"data:"))
                content = response.read()
        except (OSError, HTTPException, StopIteration) as error:
            raise InvalidRunError(
                f"{method} {path} returned an incomplete response: {error!r}"
            ) from error
        if response.status >= 300:
            raise InvalidRunError(
                f"{method} {path} returned {response.status}: {content[:300].decode()}"
            )
        return content

    def call(self, caller: str, line: str, body: object = None) -> Any:
        return json.loads(self.send(Request(caller, line, body)))["data"]


def make_bearer_header(token: str) -> dict[str, str]:
    return {"Authorization": f"Bearer {token}"}


def write_env_file(directory: Path, settings: Mapping[str, str]) -> None:
    (directory / ".env").write_text(
        "".join(f"{name}='{text}'\n" for name, text in settings.items())
    )


@contextmanager
def start_empty_site(postgres: Database, workers: int | None) -> Iterator[Site]:
    """Yield a new ledger with raised rate limits, a fake chain node and a webhook receiver."""
    with (
        postgres.create_scratch_database() as database,
        listener.serve_fake_node([b"", b""]) as node_url,
        _serve_webhook_receiver() as hook_url,
        start_server(
            database,
            workers,
            lambda directory: write_env_file(directory, _build_settings(node_url)),
        ) as server,
    ):
        callers = {"service": make_bearer_header(server.key), "anyone": {}}
        yield Site(server, postgres, callers, {"hook_url": hook_url})


def _build_settings(node_url: str) -> dict[str, str]:
    token = {"symbol": "USDC", "contract": listener.CONTRACT, "decimals": TOKEN.decimals}
    chain = {"name": CHAIN, "rpc": [node_url], "confirmations": 1, "tokens": [token]}
    return {
        "COUNTERFOIL_CHAINS": msgspec.toml.encode({"chains": [chain]}).decode(),
        "COUNTERFOIL_WEBHOOK_NETWORKS": f"{HOST}/32",
        "COUNTERFOIL_RATE_LIMIT": SERVICE_RATE,
        "COUNTERFOIL_ROUTE_LIMITS": ",".join(f"{name}={SERVICE_RATE}" for name in BUCKET_RATES),
    }


@contextmanager
def _serve_webhook_receiver() -> Iterator[str]:
    class Handler(BaseHTTPRequestHandler):
        def do_POST(self) -> None:
            self.rfile.read(int(self.headers["Content-Length"]))
            self.wfile.write(b"HTTP/1.0 204 No Content\r\n\r\n")

    with ThreadingHTTPServer((HOST, 0), Handler) as server:
        Thread(target=server.serve_forever, daemon=True).start()
        yield f"http://{HOST}:{server.server_port}"
        server.shutdown()
