"""The ASGI application."""

import re
from collections import defaultdict
from collections.abc import Callable
from itertools import count
from secrets import token_hex
from time import perf_counter
from types import SimpleNamespace
from typing import Any

from falcon import CORSMiddleware, HTTPError
from falcon.asgi import App, Request, Response

from counterfoil.container import AsyncContainer
from counterfoil.http import errors, metrics, versions
from counterfoil.http.access import Authenticator
from counterfoil.http.catalog import list_routes
from counterfoil.http.origins import Origins
from counterfoil.http.pages.site import add_pages, prepare_browser_request
from counterfoil.http.push import Pusher
from counterfoil.http.responding import Responder
from counterfoil.http.routing import PROBES
from counterfoil.http.throttle import Throttle
from counterfoil.http.wallet_paths import preserve_encoded_slashes
from counterfoil.infra.settings import parse_cors_origins
from counterfoil.infra.telemetry import logs, tracing
from counterfoil.infra.telemetry.metric_files import MetricFiles
lazy from counterfoil.http.spans import TracingMiddleware  # It needs the extra `otel`.

_IS_REQUEST_ID = re.compile(r"[\w.:-]{1,64}", re.ASCII).fullmatch
_HEADERS = (
    ("API-Version", versions.SUPPORTED),
    ("Vary", versions.VARY),
    ("Cache-Control", "no-store"),
    ("X-Content-Type-Options", "nosniff"),
)
_PAGE_HEADERS = (
    ("Content-Security-Policy", "default-src 'none'; frame-ancestors 'none'"),
    ("X-Frame-Options", "DENY"),
    ("Referrer-Policy", "no-referrer"),
    ("Strict-Transport-Security", "max-age=31536000"),
)
"""For responses that a browser could open or frame: those to requests with no bearer token."""
_HEALTH_PATHS = {*PROBES, *(f"/api/{versions.SUPPORTED}{path}" for path in PROBES)}
_CORS_EXPOSED_HEADERS = (
    "API-Version",
    "API-Version-Fallback",
    "Content-Disposition",
    "Idempotent-Replayed",
    "Retry-After",
    "X-Request-Id",
)


def create_app(
    engine: AsyncContainer, is_stopping: Callable[[], bool], metric_files: MetricFiles | None = None
) -> App[Request, Response]:
    """Build the application. Event streams end once `is_stopping` returns True."""
    throttle = engine.get(Throttle)
    app = App(middleware=[_RequestMiddleware(engine, throttle.origins)])
    if tracing.tracer:
        app.add_middleware(TracingMiddleware(tracing.tracer))
    if cors_origins := parse_cors_origins(engine.settings.cors_origins):
        app.add_middleware(CORSMiddleware(cors_origins, expose_headers=_CORS_EXPOSED_HEADERS))
    app.req_options.strip_url_path_trailing_slash = True
    app.add_error_handler(Exception, errors.write_error_response)
    app.add_error_handler(HTTPError, errors.write_error_response)
    authenticator = engine.get(Authenticator)
    pusher = Pusher(engine, authenticator, is_stopping)
    resources: dict[str, SimpleNamespace] = defaultdict(SimpleNamespace)
    for route in list_routes(engine.features):
        respond = Responder(route, engine, authenticator, pusher, throttle).respond
        setattr(resources[route.path], f"on_{route.method.lower()}", respond)
    for path in PROBES:  # Uptime monitors send HEAD.
        resources[path].on_head = resources[path].on_get
    for path, resource in resources.items():
        app.add_route(f"/api/{versions.SUPPORTED}{path}", resource)
    for path in PROBES:  # Load balancers' default paths.
        app.add_route(path, resources[path])
    if metric_files:
        app.add_route(metrics.PATH, metrics.Scrape(engine, metric_files))
    add_pages(app, engine, throttle)
    return app


class _RequestMiddleware:
    """Middleware for request ids, version negotiation, country blocking and the access log."""

    def __init__(self, engine: AsyncContainer, origins: Origins) -> None:
        self._engine = engine
        self._origins = origins
        self._access_log = logs.AccessLog()
        self._metrics_enabled = engine.settings.metrics_enabled
        prefix = token_hex(6)
        self._request_ids = (f"{prefix}-{n:x}" for n in count(1))

    async def process_startup(self, *_: Any) -> None:
        """Open the container's database connections."""
        await self._engine.__aenter__()

    async def process_shutdown(self, *_: Any) -> None:
        """Close the container's services and connections."""
        await self._engine.__aexit__()

    async def process_request(self, request: Request, response: Response) -> None:
        """Set the request id and default headers, rewrite the path, and check the country."""
        request.context.started_s = perf_counter()
        client_request_id = request.get_header("X-Request-Id")
        request_id = (
            client_request_id
            if client_request_id and _IS_REQUEST_ID(client_request_id)
            else next(self._request_ids)
        )
        logs.request.set((request_id, None))
        response.set_headers((*_HEADERS, ("X-Request-Id", request_id)))
        if "/wallets/" in request.path:
            preserve_encoded_slashes(request)
        if not request.get_header("Authorization", default="").startswith("Bearer "):
            response.set_headers(_PAGE_HEADERS)
            await prepare_browser_request(self._engine, request, response)
        if versions.negotiate_version(request):
            response.set_header("API-Version-Fallback", "true")
        if self._origins.blocked and request.path not in _HEALTH_PATHS:
            self._origins.check_country(request)

    async def process_response(self, request: Request, response: Response, *_: Any) -> None:
        """Write the access log entry and, if enabled, the request metrics."""
        duration_s = perf_counter() - request.context.started_s
        method, route, status = request.method, request.uri_template, response.status_code
        self._access_log.write(method, route, status, duration_s)
        if self._metrics_enabled:
            metrics.count_request(method, route, status, duration_s)
