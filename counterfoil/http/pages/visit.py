"""The context passed to a page handler: the user, an API client, and response methods."""

from collections.abc import AsyncIterator, Awaitable, Callable, Mapping
from typing import Any
from urllib.parse import quote, unquote, urlencode

import msgspec
from falcon.asgi import Request, Response
from msgspec import Struct

from counterfoil.domain.user import ADMINS, User
from counterfoil.http.pages.client import ApiError, InProcessClient
from counterfoil.http.pages.cookies import Cookies
from counterfoil.http.pages.deduplication import FormDeduplicator
from counterfoil.http.pages.forms import Form
from counterfoil.http.pages.rendering import PageRenderer

_NOTICE_COOKIE = "counterfoil_notice"
_PAGE_SIZE = 25
_MAX_API_ROWS = 100
_DEDUPLICATED_PATHS = ("/auth/", "/admin/work/retry")
"""Prefixes of the API routes that change state but ignore `Idempotency-Key`."""


class RowPage(Struct, frozen=True):
    rows: list[Any]
    older: str | None
    """The relative URL of the next page, or None on the last page."""


class PageContext(Struct):
    renderer: PageRenderer
    deduplicator: FormDeduplicator
    paths_by_subject_type: Mapping[str, str]
    """The path of each subject type's page, without the subject's id."""
    request: Request
    response: Response
    cookies: Cookies
    client: InProcessClient
    user: User | None
    form: Form
    """The posted form, or else an empty one."""
    business: str | None = None
    """Once set, it is sent as `x-business-id`."""

    def param(self, name: str, default: str = "") -> str:
        """Return query parameter `name` stripped, or `default` if it is missing or empty."""
        return (self.request.get_param(name) or default).strip()

    async def fetch_data(self, path: str, **query: object) -> Any:
        """GET `path` from the API, and return the response's `data`."""
        return (
            await self.client.send_request(f"GET {path}", query, headers=self._tenant_headers)
        ).json["data"]

    async def fetch_optional(self, path: str) -> Any:
        """Like `fetch_data`, but return None on a 404."""
        try:
            return await self.fetch_data(path)
        except ApiError as error:
            if error.status != 404:
                raise
            return None

    async def fetch_page(self, path: str, **query: object) -> RowPage:
        """Return one page of the list at `path`, starting at this request's `cursor`."""
        query = {"limit": _PAGE_SIZE, "cursor": self.param("cursor"), **query}
        page = (
            await self.client.send_request(f"GET {path}", query, headers=self._tenant_headers)
        ).json
        next_query = {**self.request.params, "cursor": page["meta"]["nextCursor"]}
        has_next_page = page["meta"]["hasNextPage"]
        return RowPage(
            page["data"], f"?{urlencode(next_query, doseq=True)}" if has_next_page else None
        )

    async def iterate_rows(self, path: str, **query: object) -> AsyncIterator[Any]:
        """Yield every row of a paginated list."""
        query["limit"] = _MAX_API_ROWS
        while True:
            page = (
                await self.client.send_request(f"GET {path}", query, headers=self._tenant_headers)
            ).json
            for row in page["data"]:
                yield row
            if not page["meta"]["hasNextPage"]:
                return
            query["cursor"] = page["meta"]["nextCursor"]

    async def run_once(self, name: str, operation: Callable[[], Awaitable[Any]]) -> Any:
        """Run `operation` once for identical submissions of the form from this browser."""
        submission = self.cookies.get_browser_id(), self.form.action, self.form.values, name
        return await self.deduplicator.run_once(submission, operation)

    async def send_request(
        self, request_line: str, body: object = None, media_type: str | None = None, **query: object
    ) -> Any:
        """Call the API with the form's idempotency key, and return the response's `data`.

        `body` is encoded as JSON, unless it is a file's bytes of `media_type`.
        """
        content = body if isinstance(body, bytes) else msgspec.json.encode(body or {})
        headers = {"idempotency-key": self.form.values.get("_key"), "content-type": media_type}

        async def call_api() -> Any:
            response = await self.client.send_request(
                request_line, query, content, headers | self._tenant_headers
            )
            return response.json["data"]

        if request_line.partition(" ")[2].startswith(_DEDUPLICATED_PATHS):
            return await self.run_once(request_line, call_api)
        return await call_api()

    async def render(self, template: str, **values: object) -> None:
        """Write `template` to the response as HTML, showing and clearing the notice cookie."""
        if notice := self.cookies.get(_NOTICE_COOKIE):
            self.cookies.set(_NOTICE_COOKIE, "")
        self.response.content_type = "text/html; charset=utf-8"
        values |= {
            "visit": self,
            "user": self.user,
            "is_admin": self.user is not None and self.user.role in ADMINS,
            "notice": unquote(notice),
        }
        self.response.text = await self.renderer.render_page(self, template, values)

    def redirect(self, path: str, notice: str | None = None) -> None:
        """Respond 303 to `path`, so that a reload does not resubmit, and show `notice` there."""
        if notice:
            self.cookies.set(_NOTICE_COOKIE, quote(notice[:300]))
        self.response.status, self.response.location = 303, path

    def redirect_after_action(
        self, path: str, result: Mapping[str, Any] | None, notice: str
    ) -> None:
        """Redirect with `notice`, or with an approval notice if `result` is a pending approval."""
        needs_approval = isinstance(result, Mapping) and "approvalId" in result
        self.redirect(
            path, "A second administrator must now approve this." if needs_approval else notice
        )

    def form_for(self, action: str) -> Form:
        """Return the posted form if it was posted to `action`, or else an empty form."""
        return self.form if action == self.form.action else Form(action)

    def query_form(self) -> Form:
        """Return a form that holds the request's query parameters."""
        return Form("query", {name: self.param(name) for name in self.request.params})

    @property
    def _tenant_headers(self) -> dict[str, str | None]:
        return {"x-business-id": self.business}
