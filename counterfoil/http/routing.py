"""One declaration routes a request, authorises it, validates it and describes it."""

from collections.abc import Awaitable, Callable
from typing import Any, get_type_hints

from msgspec import Struct
from msgspec.structs import replace

from counterfoil.http.access import Access
from counterfoil.http.call import Key
from counterfoil.http.scopes import READ, WRITE, KeyRule
from counterfoil.infra.limits import Bucket

Handler = Callable[..., Awaitable[Any]]

PROBES = "/health", "/health/live", "/health/ready"
"""Health check paths, exempt from rate limits and country blocking for load balancers."""


class Document(Struct, frozen=True):
    """A response body that is not wrapped in the JSON envelope."""

    content: bytes
    media_type: str


class Guard(Struct, frozen=True):
    """A check of a required request header, after authentication and before the body is read."""

    check: Handler
    """Takes the request, the caller's `Principal` and keyword-only services. Raises to refuse."""
    header_name: str
    header_pattern: str
    """The regular expression that the OpenAPI document gives for the header's value."""


class Route(Struct, frozen=True):
    """A handler's `body`, `query` and return annotations are its schemas, and its docstring is
    its description. A path parameter whose name ends in `id` is a UUID. A keyword-only
    parameter receives the service of its type.

    A client may send a name as `wallet_id`. Annotated as `Id`, it is resolved before the handler
    runs. A write annotates it as `WalletReference` and resolves it in its command, so that a
    retry is replayed even after a rename."""

    method: str
    path: str
    tag: str
    access: Access
    status: int
    key: Key
    handler: Handler
    hints: dict[str, Any]
    shown_body: Any
    """The body's schema, for a handler that decodes part of the body itself."""
    keys: KeyRule
    bucket: Bucket | None
    before_totp: bool
    """Whether an administrator who has yet to set up TOTP may call it."""
    guard: Guard | None
    only_writes: bool
    """Whether it is open to services and responds from its command's result alone, so a key in
    steady use need only be checked by the writer."""

    @property
    def accepts_dry_run(self) -> bool:
        """Whether its body has `dryRun`, with which it needs no idempotency key and returns 200."""
        return "dry_run" in getattr(self.hints.get("body"), "__struct_fields__", ())


class Routes(list[Route]):
    """A list of routes, and the decorator that declares one.

    By default a service key needs `read` for a GET and `write` for other methods, and must have
    no wallet prefix. A key with templates is refused by every method but GET.
    """

    def __init__(
        self, tag: str, keys: KeyRule | None = None, *, guard: Guard | None = None
    ) -> None:
        self._tag = tag
        self._keys = keys
        self._guard = guard

    def __call__[H: Handler](
        self,
        line: str,
        access: Access,
        *,
        status: int = 200,
        key: Key | None = None,
        shown_body: Any = None,
        keys: KeyRule | None = None,
        bucket: Bucket | None = None,
        before_totp: bool = False,
        only_writes: bool = False,
    ) -> Callable[[H], H]:
        """Return a decorator that registers a handler for `line`, such as `GET /health`."""
        method, path = line.split()
        key = key or (Key.IGNORED if method == "GET" else Key.ACCEPTED)
        key_rule = keys or self._keys or (READ if method == "GET" else WRITE)
        if method != "GET" and key_rule.scope is not WRITE.scope:
            key_rule = replace(key_rule, admits_template_keys=False)

        def register_handler(handler: H) -> H:
            hints = get_type_hints(handler, include_extras=True)
            body = shown_body or hints.get("body")
            self.append(
                Route(
                    method,
                    path,
                    self._tag,
                    access,
                    status,
                    key,
                    handler,
                    hints,
                    body,
                    key_rule,
                    bucket,
                    before_totp,
                    self._guard,
                    only_writes,
                )
            )
            return handler

        return register_handler
