"""Page declarations: each sets a page's route, access rule and CSRF check."""

from collections.abc import Awaitable, Callable, Collection
from inspect import signature
from urllib.parse import urlencode

from falcon.asgi import App, Request, Response
from msgspec import Struct, to_builtins

from counterfoil.container import AsyncContainer
from counterfoil.domain.errors import ForbiddenError
from counterfoil.http import errors
from counterfoil.http.access import Access
from counterfoil.http.pages.client import ApiError, InProcessClient
from counterfoil.http.pages.cookies import Cookies
from counterfoil.http.pages.deduplication import FormDeduplicator
from counterfoil.http.pages.forms import Form, read_form
from counterfoil.http.pages.rendering import PageRenderer
from counterfoil.http.pages.visit import PageContext
from counterfoil.http.throttle import Throttle

Handler = Callable[..., Awaitable[None]]

_HEADERS = {
    "Content-Security-Policy": (
        "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self';"
        " connect-src 'self'; form-action 'self'; base-uri 'none'; frame-ancestors 'none'"
    ),
}
TWO_FACTOR_PATH = "/settings/two-factor"


class Page(Struct, frozen=True):
    method: str
    path: str
    access: Access
    """The allowed roles. The API also applies its own rules to each call that the page makes."""
    handler: Handler
    form_handler: Handler | str | None
    """Re-renders the form, with its submitted values, if `handler` raises an error.

    A string is the path of the page that has the form, for a page of another feature.
    """
    subject_type: str | None = None
    """The aggregate type whose id ends `path`. The console links such subjects to this page."""


class Pages(list[Page]):
    def __call__[H: Handler](
        self,
        request_line: str,
        access: Access,
        form_handler: Handler | str | None = None,
        subject_type: str | None = None,
    ) -> Callable[[H], H]:
        """Return a decorator that registers a page. `form_handler` re-renders a failed form."""

        def register_page(handler: H) -> H:
            method, path = request_line.split()
            self.append(Page(method, path, access, handler, form_handler, subject_type))
            return handler

        return register_page


class PageResponder:
    """Serves the pages of `app`, and calls its API for them."""

    def __init__(
        self,
        app: App[Request, Response],
        container: AsyncContainer,
        throttle: Throttle,
        pages: Collection[Page],
    ) -> None:
        self._app, self._container, self._throttle = app, container, throttle
        self._renderer = PageRenderer(container.features, container)
        self._handlers_by_path = {page.path: page.handler for page in pages if page.method == "GET"}
        self._paths_by_subject_type = {
            page.subject_type: page.path.rpartition("/")[0] for page in pages if page.subject_type
        }

    async def serve_page(
        self, page: Page, request: Request, response: Response, /, **path_parameters: str
    ) -> None:
        """Authenticate `request`, and respond with `page` or an error page."""
        response.set_headers(_HEADERS)
        context = PageContext(
            renderer=self._renderer,
            deduplicator=self._container.get(FormDeduplicator),
            paths_by_subject_type=self._paths_by_subject_type,
            request=request,
            response=response,
            cookies=self._container.inject(Cookies)(request, response),
            client=InProcessClient(self._app, request, None),
            user=None,
            form=Form(""),
        )
        try:
            context.user, token = await context.cookies.authenticate_user()
            if context.user is None:
                await self._throttle.limit_anonymous(request)
            context.client = InProcessClient(self._app, request, token)
            await self._dispatch_page(page, context, path_parameters)
        except Exception as error:
            await _render_error(context, _convert_to_api_error(error))

    async def _dispatch_page(
        self, page: Page, context: PageContext, path_parameters: dict[str, str]
    ) -> None:
        """Check the role and CSRF token, and run the handler. On an error, re-render its form."""
        if page.access is not None:
            if context.user is None:
                return _redirect_to_login(context)
            if context.user.role not in page.access:
                raise ForbiddenError("this page is not open to your role")
        if page.method == "POST":
            form = await read_form(context.request, public=page.access is None)
            context.cookies.check_form_token(
                form.values.get("_token", ""), public=page.access is None
            )
            context.form = form
        try:
            await self._container.inject(page.handler)(context, **path_parameters)
        except Exception as error:
            api_error = _convert_to_api_error(error)
            form_handler = page.form_handler
            if isinstance(form_handler, str):
                form_handler = self._handlers_by_path.get(form_handler)
            if form_handler is None:
                raise api_error from None
            context.form.refusal, context.response.status = api_error, api_error.status
            accepted_names = signature(form_handler).parameters
            await self._container.inject(form_handler)(
                context,
                **{
                    name: path_parameters[name]
                    for name in path_parameters
                    if name in accepted_names
                },
            )


def _convert_to_api_error(error: Exception) -> ApiError:
    if isinstance(error, ApiError):
        return error
    status, problem = errors.convert_exception(error)
    return ApiError(status, to_builtins(problem))


def _redirect_to_login(context: PageContext) -> None:
    """Redirect to `/login`, passing the URL of a GET request as `next`."""
    request = context.request
    should_return = request.method == "GET" and request.path != "/"
    context.redirect(
        f"/login?{urlencode({'next': request.relative_uri})}" if should_return else "/login"
    )


async def _render_error(context: PageContext, api_error: ApiError) -> None:
    """Render the error page, or redirect to two-factor setup if `api_error` requires it."""
    if api_error.code == "TOTP_SETUP_REQUIRED" and context.request.path != TWO_FACTOR_PATH:
        context.redirect(TWO_FACTOR_PATH, "An administrator must set up two-factor login first.")
    else:
        context.response.status = api_error.status
        await context.render("refusal.html", refusal=api_error)
