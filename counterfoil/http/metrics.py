"""`/metrics`, for Prometheus."""

import asyncio
import hmac
import logging
from collections.abc import Iterable
from typing import Any

from falcon import HTTPError
from falcon.asgi import App, Request, Response
from prometheus_client import CONTENT_TYPE_PLAIN_0_0_4, Metric, generate_latest

from counterfoil.container import AsyncContainer
from counterfoil.domain.errors import ForbiddenError, UnauthenticatedError
from counterfoil.http import errors
from counterfoil.infra.telemetry.metric_files import MetricFiles
from counterfoil.infra.telemetry.metrics import REQUESTS
from counterfoil.workers.database_metrics import build_gauge, collect_database_gauges

PATH = "/metrics"
READ_TIMEOUT_S = 4

_METHODS = {"GET", "POST", "PUT", "PATCH", "DELETE"}

log = logging.getLogger(__name__)


def count_request(method: str, route: str | None, status: int, duration_s: float) -> None:
    """Record unrouted requests under one label, so that clients cannot create label values."""
    if route and status != 405 and method in _METHODS:
        REQUESTS.observe(duration_s, method, route, status)
    else:
        REQUESTS.observe(duration_s, "other", "other", status)


class Scrape:
    def __init__(self, container: AsyncContainer, files: MetricFiles) -> None:
        self._container = container
        self._files = files

    async def on_get(self, request: Request, response: Response) -> None:
        """Check the token and serve all metrics. If the database fails, omit its gauges."""
        check_metrics_token(request, self._container.settings.metrics_token)
        try:
            async with asyncio.timeout(READ_TIMEOUT_S):
                families = await collect_database_gauges(self._container)
        except Exception as error:  # This is when the other metrics are needed most.
            log.warning("metrics cannot be read from the database: %r", error)
            families = []
        families.append(
            build_gauge("database_up", "1 if this scrape could read the database.", bool(families))
        )
        response.content_type = CONTENT_TYPE_PLAIN_0_0_4
        response.data = await asyncio.to_thread(generate_latest, _Collector(self._files, families))


def check_metrics_token(request: Request, token: str | None) -> None:
    """Require `token`: a request through a local proxy can look exactly like a local one.

    A service key would not do: it is checked in the database, which may be unavailable.
    """
    if not token:
        raise ForbiddenError("to read metrics, set COUNTERFOIL_METRICS_TOKEN")
    authorization = request.get_header("Authorization", default="")
    if not hmac.compare_digest(authorization.encode(), f"Bearer {token}".encode()):
        raise UnauthenticatedError("send COUNTERFOIL_METRICS_TOKEN as Authorization: Bearer ...")


class _Collector:
    def __init__(self, files: MetricFiles, families: Iterable[Metric]) -> None:
        self._files, self._families = files, families

    def collect(self) -> list[Metric]:
        return [*self._files.collect(), *self._families]


def create_metrics_app(container: AsyncContainer, files: MetricFiles) -> App[Request, Response]:
    """Create an application with only `/metrics`, for a host that serves no API."""
    app = App(middleware=[_Lifespan(container)])
    app.add_error_handler(Exception, errors.write_error_response)
    app.add_error_handler(HTTPError, errors.write_error_response)
    app.add_route(PATH, Scrape(container, files))
    return app


class _Lifespan:
    def __init__(self, container: AsyncContainer) -> None:
        self._container = container

    async def process_startup(self, *_: Any) -> None:
        """Open the container's database connections."""
        await self._container.__aenter__()

    async def process_shutdown(self, *_: Any) -> None:
        """Close the container's services and connections."""
        await self._container.__aexit__()
