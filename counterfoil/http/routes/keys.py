"""Service keys."""

from typing import Annotated

from msgspec import Meta
from msgspec.structs import astuple

from counterfoil.commands import fields
from counterfoil.commands.principals.services import (
    IssueKey,
    RevokeKey,
    build_key_limits,
    generate_api_key,
    hash_api_key,
)
from counterfoil.domain.approval import Approval
from counterfoil.domain.model import Id
from counterfoil.domain.service import DEFAULT_SCOPES, Limits, Scope, Service, format_service_alias
from counterfoil.domain.user import ADMINS
from counterfoil.http.access import SUPER_ADMINS
from counterfoil.http.approvals import ApprovalView, Reasoned, build_approval_view
from counterfoil.http.call import RequestContext
from counterfoil.http.paging import Listing, Page
from counterfoil.http.routing import Routes
from counterfoil.infra.keyring import Keyring
from counterfoil.infra.store.snapshots import SnapshotRepository
from counterfoil.views.keys import KeyView, build_key_views

routes = Routes("Service keys")


class NewKey(Reasoned):
    name: fields.Name
    scopes: Annotated[tuple[Scope, ...], Meta(min_length=1)] = DEFAULT_SCOPES
    wallet_prefix: fields.Name | None = None
    expires_at: fields.Name | None = None
    templates: fields.TemplateNames | None = None

    def __post_init__(self) -> None:
        self.name = fields.name(self.name, "name")
        self.parse_limits()

    def parse_limits(self) -> Limits:
        return build_key_limits(self.scopes, self.wallet_prefix, self.expires_at, self.templates)


class KeyRequest(ApprovalView, kw_only=True):
    key: str


@routes("POST /admin/keys", SUPER_ADMINS, status=202)
async def issue_key(call: RequestContext, body: NewKey, *, keyring: Keyring) -> KeyRequest:
    """Ask for a key for the named service account.

    Only this answer shows the key, which works once a second administrator has approved it.
    """
    secret = generate_api_key(keyring, call.key and f"{call.user.id} {call.key}")
    command = IssueKey(body.name, hash_api_key(keyring, secret), body.reason, body.parse_limits())
    result = await call.execute(command)
    return KeyRequest(*astuple(build_approval_view(result.state(Approval))), key=secret)


@routes("GET /admin/keys", ADMINS)
async def list_keys(
    call: RequestContext, query: Listing, *, snapshots: SnapshotRepository
) -> Page[KeyView]:
    """List the keys that have not been revoked."""
    return query.page(
        build_key_views(await snapshots.list_by_alias_prefix(Service, format_service_alias("")))
    )


@routes("DELETE /admin/keys/{key_id}", ADMINS)
async def revoke_key(call: RequestContext, key_id: Id) -> None:
    """Revoke a key, from the next request on."""
    await call.execute(RevokeKey(key_id))
