"""Registers the pages and static files with the application."""

from collections import defaultdict
from functools import partial
from types import SimpleNamespace

from falcon.asgi import App, Request, Response

from counterfoil.container import AsyncContainer
from counterfoil.domain.errors import NotFoundError
from counterfoil.http.access import ANYONE
from counterfoil.http.pages.catalog import list_pages
from counterfoil.http.pages.client import API_PREFIX
from counterfoil.http.pages.cookies import Cookies
from counterfoil.http.pages.rendering import STATIC_DIRECTORY
from counterfoil.http.pages.routing import Page, PageResponder
from counterfoil.http.pages.visit import PageContext
from counterfoil.http.throttle import Throttle

_COOKIE_API_PREFIX = "/get/"
"""Serves the API's GET routes with cookie authentication, for downloads and live events."""


def add_pages(app: App[Request, Response], container: AsyncContainer, throttle: Throttle) -> None:
    """Add to `app` the page routes, the static files and the 404 page for non-API paths."""
    resources: dict[str, SimpleNamespace] = defaultdict(SimpleNamespace)
    pages = list_pages(container.features)
    serve_page = PageResponder(app, container, throttle, pages).serve_page
    for page in pages:
        setattr(resources[page.path], f"on_{page.method.lower()}", partial(serve_page, page))
    for path, resource in resources.items():
        app.add_route(path, resource)
    app.add_static_route("/static", STATIC_DIRECTORY)
    not_found_responder = partial(serve_page, Page("GET", "", ANYONE, _raise_page_not_found, None))
    app.add_sink(not_found_responder, r"/(?!api(?:/|$)|static/)")


async def prepare_browser_request(
    container: AsyncContainer, request: Request, response: Response
) -> None:
    """Mark versioned static files as cacheable, and rewrite `/get/` requests as API requests."""
    if request.path.startswith("/static/") and request.query_string:
        response.set_header("Cache-Control", "max-age=31536000, immutable")
    elif request.path.startswith(_COOKIE_API_PREFIX) and request.method == "GET":
        request.path = f"{API_PREFIX}/{request.path.removeprefix(_COOKIE_API_PREFIX)}"
        _, token = await container.inject(Cookies)(request, response).authenticate_user()
        request.context.authorization = token and f"Bearer {token}"


async def _raise_page_not_found(context: PageContext) -> None:
    raise NotFoundError("there is no such page")
