"""An in-process API client, so that pages need no business rules or queries of their own."""

from collections.abc import Mapping
from typing import Any
from urllib.parse import urlencode

import msgspec
from falcon.asgi import App, Request, Response
from msgspec import Struct

from counterfoil.http.versions import SUPPORTED
from counterfoil.infra.telemetry import logs

API_PREFIX = f"/api/{SUPPORTED}"


class ApiError(Exception):
    """An error response from the API."""

    def __init__(self, status: int, error: Mapping[str, Any]) -> None:
        super().__init__(error["message"])
        self.status = status
        self.code: str = error["code"]
        self.field: str | None = error.get("field")
        self.details: dict[str, Any] = error.get("details", {})
        self.faults: list[dict[str, Any]] = error.get("faults", [])


class ApiResponse(Struct):
    status: int = 0
    headers: dict[str, str] = msgspec.field(default_factory=dict)
    body: bytearray = msgspec.field(default_factory=bytearray)

    @property
    def json(self) -> Any:
        return msgspec.json.decode(self.body)


class InProcessClient:
    def __init__(
        self, app: App[Request, Response], page_request: Request, token: str | None
    ) -> None:
        self._app = app
        self._page_request = page_request
        self._headers = {
            "authorization": token and f"Bearer {token}",
            "x-forwarded-for": page_request.get_header("X-Forwarded-For"),
            "x-request-id": logs.request.get()[0],
        }

    async def send_request(
        self,
        request_line: str,
        query: Mapping[str, object],
        body: bytes = b"",
        headers: Mapping[str, str | None] | None = None,
    ) -> ApiResponse:
        """Send `request_line`, such as `GET /accounts/me`, omitting None and "" from `query`.

        Raise `ApiError` for a status of 400 or above.
        """
        method, _, path = request_line.partition(" ")
        request_headers = {**self._headers, **(headers or {}), "content-length": str(len(body))}
        non_empty_query = {name: value for name, value in query.items() if value not in (None, "")}
        scope = self._page_request.scope | {
            "method": method,
            "path": API_PREFIX + path,
            "raw_path": (API_PREFIX + path).encode(),
            "query_string": urlencode(non_empty_query, doseq=True).encode(),
            "headers": [
                (name.encode(), value.encode()) for name, value in request_headers.items() if value
            ],
        }
        response = ApiResponse()

        async def receive() -> dict[str, Any]:
            return {"type": "http.request", "body": body}

        async def send(message: Mapping[str, Any]) -> None:
            response.status = message.get("status", response.status)
            response.headers |= {
                name.decode(): value.decode("latin-1") for name, value in message.get("headers", ())
            }
            response.body += message.get("body", b"")

        await self._app(scope, receive, send)
        if response.status >= 400:
            raise ApiError(response.status, response.json["error"])
        return response
