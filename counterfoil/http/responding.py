"""Handle a request as its route declares: authorise, decode, call the handler and encode."""

from functools import cached_property
from typing import Any, get_args

import msgspec
from falcon.asgi import Request, Response

from counterfoil.commands.fields import is_uuid
from counterfoil.commands.write_path.idempotency import MAX_KEY_LENGTH
from counterfoil.commands.write_path.unit_of_work import Input
from counterfoil.container import AsyncContainer
from counterfoil.domain.errors import (
    ForbiddenError,
    IdempotencyKeyRequiredError,
    InvalidInputError,
    NotFoundError,
    UnauthenticatedError,
)
from counterfoil.domain.model import Id
from counterfoil.domain.service import DEFAULT_LIMITS
from counterfoil.http.access import ANONYMOUS_PRINCIPAL, Authenticator, Principal, get_authorization
from counterfoil.http.admission import SMALL_BODY_BYTES
from counterfoil.http.call import Key, RequestContext
from counterfoil.http.decoding import MAX_BODY_BYTES, make_json_decoder, read_body
from counterfoil.http.paging import Page, Read, parse_query
from counterfoil.http.push import Feed, Pusher
from counterfoil.http.routing import PROBES, Document, Handler, Route
from counterfoil.http.streaming import Stream
from counterfoil.http.throttle import Throttle
from counterfoil.http.uploads import receive_upload
from counterfoil.http.versions import QUERY_NAMES
from counterfoil.http.wallet_paths import (
    WALLET_PARAMETER,
    parse_wallet_parameter,
    resolve_wallet_id,
)
from counterfoil.infra.limits import Bucket

_encode = msgspec.json.Encoder().encode


class _DryRunField(msgspec.Struct, rename="camel"):
    dry_run: bool = False


_decode_dry_run_field = make_json_decoder(_DryRunField)


class Responder:
    def __init__(
        self,
        route: Route,
        engine: AsyncContainer,
        authenticator: Authenticator,
        pusher: Pusher,
        throttle: Throttle,
    ) -> None:
        self._route = route
        self._engine = engine
        self._authenticator = authenticator
        self._pusher = pusher
        self._throttle = throttle
        self._name = f"{route.method} {route.path}"
        self._decode_body = (
            make_json_decoder(route.hints["body"]) if "body" in route.hints else None
        )
        # Unauthenticated clients must not exhaust the memory budget for large bodies.
        self._limit_bytes = SMALL_BODY_BYTES if route.access is None else MAX_BODY_BYTES
        self._query_type = route.hints.get("query")
        self._resolves_wallet_id = route.hints.get(WALLET_PARAMETER) is Id
        self._has_upload = "upload" in route.hints
        self._accepts_default_key = not route.keys.describe_refusal(DEFAULT_LIMITS)
        # A feed outlives the check that the replica is caught up.
        self._may_use_replica = (
            engine.replica is not None
            and route.method == "GET"
            and issubclass(self._query_type or Input, Read)
            and route.hints["return"] is not Feed
        )

    @cached_property
    def _handler(self) -> Handler:
        """The route's handler with its services, which are created on its first request."""
        return self._engine.inject(self._route.handler)

    @cached_property
    def _replica_handler(self) -> Handler:
        return self._engine.on_replica.inject(self._route.handler)

    async def respond(self, request: Request, response: Response, **path: Any) -> None:
        """Authorise, rate-limit and parse `request`, call the handler, and write its result."""
        route, principal = self._route, await self._authorise_request(request)
        bucket = route.bucket if principal.user or principal is ANONYMOUS_PRINCIPAL else None
        if bucket:
            await self._throttle.limit_address(bucket, request)
        if route.guard:
            await self._engine.inject(route.guard.check)(request, principal)

        key = _read_idempotency_key(request, route.key)
        raw_body = None
        if key is None and route.key is Key.REQUIRED:
            raw_body = await self._read_dry_run_body(request)
        path = path and {
            name: _parse_path_parameter(name, path[name], route.hints[name]) for name in path
        }
        has_query = self._query_type or request.query_string
        arguments = self._parse_query(request, principal) if has_query else {}
        if self._decode_body:
            raw_body = raw_body or await read_body(request, self._limit_bytes)
            arguments["body"] = self._decode_body(raw_body)
            del raw_body  # It may be megabytes, and the handler may wait for a commit.
        elif route.method != "GET" and route.access and not self._has_upload:
            # An anonymous route, such as a provider's callback, may read the raw body itself.
            _reject_dry_run(await read_body(request, self._limit_bytes))

        response.status = route.status
        call = RequestContext(
            self._engine, principal, request, response, key, (self._name, path, arguments)
        )
        if self._resolves_wallet_id:  # A copy: the fingerprint keeps the name that was sent.
            path = path | {WALLET_PARAMETER: await resolve_wallet_id(call, path[WALLET_PARAMETER])}
        if self._may_use_replica and await call.switch_to_replica(arguments["query"]):
            handler = self._replica_handler
        else:
            handler = self._handler
        if self._has_upload:
            async with receive_upload(request, *get_args(route.hints["upload"])[1:]) as upload:
                call.fingerprint_inputs += (upload.sha256,)
                result = await handler(call, **path, **arguments, upload=upload)
        elif bucket and (account := _get_account_key(bucket, principal, arguments.get("body"))):
            async with self._throttle.limit_account(bucket, account):
                result = await handler(call, **path, **arguments)
        else:
            result = await handler(call, **path, **arguments)
        if call.database_started_at:
            call.check_database_not_restarted()

        if type(result) is Stream:
            await result.send(request, response)
        elif type(result) is Feed:
            await self._pusher.send(result, request, response)
        else:
            _encode_response(result, response)

    async def _authorise_request(self, request: Request) -> Principal:
        """Authenticate and authorise `request`. Rejected requests count toward rate limits too."""
        route, authenticator, throttle = self._route, self._authenticator, self._throttle
        if route.access is None:
            if not route.bucket and route.path not in PROBES:
                await throttle.limit_anonymous(request)
            return ANONYMOUS_PRINCIPAL
        try:
            authorization = get_authorization(request)
            cached_principal = (
                authenticator.get_cached_service(authorization) if route.only_writes else None
            )
            principal = cached_principal or await authenticator.authenticate_request(authorization)
        except UnauthenticatedError:
            await throttle.limit_anonymous(request)
            raise
        limiter = throttle.user_limiter if principal.user else throttle.service_limiter
        await limiter.take(principal.actor.id)
        if principal.actor.role not in route.access:
            roles = sorted(route.access)
            raise ForbiddenError(f"this route is for {', '.join(roles)}", details={"roles": roles})
        if principal.user and not route.before_totp:
            await authenticator.check_setup_complete(principal.user)
        if not principal.user:
            limits = principal.limits or DEFAULT_LIMITS
            is_accepted = limits is DEFAULT_LIMITS and self._accepts_default_key
            if not is_accepted and (refusal := route.keys.describe_refusal(limits)):
                raise ForbiddenError(refusal)
        return principal

    async def _read_dry_run_body(self, request: Request) -> bytes:
        """Return the body of a request that lacks its required key. Only a dry run may."""
        if self._route.accepts_dry_run:
            raw_body = await read_body(request, self._limit_bytes)
            if _decode_dry_run_field(raw_body).dry_run:
                return raw_body
        raise IdempotencyKeyRequiredError(
            "a request that moves or holds money needs an Idempotency-Key header"
        )

    def _parse_query(self, request: Request, principal: Principal) -> dict[str, Any]:
        """Return the handler's `query` argument. Reject parameters if the route declares none."""
        raw_params = {
            name: value for name, value in request.params.items() if name not in QUERY_NAMES
        }
        query = parse_query(raw_params, self._query_type or Input, principal.actor.role)
        return {"query": query} if self._query_type else {}


def _reject_dry_run(raw_body: bytes) -> None:
    """Raise if `raw_body` sets `dryRun`. A route that takes no body would ignore it, and write."""
    try:
        is_dry_run = bool(raw_body) and _decode_dry_run_field(raw_body).dry_run
    except InvalidInputError as error:
        is_dry_run = error.field == "dryRun"
    if is_dry_run:
        raise InvalidInputError.for_field("dryRun", "is not supported by this route")


def _encode_response(result: object, response: Response) -> None:
    """Write `result` to `response` in the JSON envelope, or unwrapped if it is a `Document`."""
    if type(result) is Document:
        response.data, response.content_type = result.content, result.media_type
    elif type(result) is Page:
        response.data = _encode({"success": True, "data": result.data, "meta": result.meta})
    else:
        response.data = _encode({"success": True, "data": result})


def _get_account_key(bucket: Bucket, principal: Principal, body: object) -> str | None:
    """Return the account's rate limit key: the user id, or the email in `body`.

    An unregistered email is counted too, so a 429 does not reveal whether it has an account.
    """
    if principal.user:
        return principal.user.id
    # The login route limits failures itself, with `LoginLimiter`.
    return None if bucket is Bucket.LOGIN else getattr(body, "email", None)


def _read_idempotency_key(request: Request, policy: Key) -> str | None:
    """Return the length-checked header, or None if it is absent or `policy` ignores it."""
    key = None if policy is Key.IGNORED else request.get_header("Idempotency-Key") or None
    if key and len(key) > MAX_KEY_LENGTH:
        raise InvalidInputError(
            f"Idempotency-Key is over the limit of {MAX_KEY_LENGTH} characters",
            details={"limit": MAX_KEY_LENGTH},
        )
    return key


def _parse_path_parameter(name: str, value: str, value_type: Any) -> object:
    """Convert path parameter `name` to `value_type`, or raise `NotFoundError`. Ids are UUIDs."""
    if name == WALLET_PARAMETER:
        return parse_wallet_parameter(value)
    if not name.endswith("id"):
        try:
            return msgspec.convert(value, value_type, strict=False)
        except msgspec.ValidationError:
            raise NotFoundError(f"there is no such {name}") from None
    if not is_uuid(value):
        raise NotFoundError(f"{name} is not a valid UUID")
    return value.lower()
