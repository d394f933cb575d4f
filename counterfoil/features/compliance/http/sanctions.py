"""The active sanctions list, and the review queue of hits."""

from typing import Annotated

from msgspec import Meta

from counterfoil.domain.errors import NotFoundError
from counterfoil.domain.model import Id, Time
from counterfoil.domain.user import ADMINS
from counterfoil.features.compliance.commands.sanctions import ReviewHit
from counterfoil.features.compliance.domain.sanctions import (
    Hit,
    HitStatus,
    SanctionsMatch,
    derive_hit_id,
)
from counterfoil.features.compliance.infra.lists import Sanctions
from counterfoil.http.approvals import ApprovalView, Reasoned, respond_if_pending_approval
from counterfoil.http.call import RequestContext
from counterfoil.http.paging import Listing, Page
from counterfoil.http.routing import Routes
from counterfoil.views.base import View

routes = Routes("Sanctions")


class ListView(View):
    digest: str
    entries: int
    loaded_at: Time
    screened_at: Time | None


class HitsQuery(Listing):
    status: HitStatus | None = None


class Review(Reasoned):
    version: Annotated[int, Meta(ge=1, description="Of the hit, as you read it.")]


class HitView(View):
    user_id: Id
    version: int
    status: HitStatus
    matches: tuple[SanctionsMatch, ...]
    cleared_matches: tuple[SanctionsMatch, ...]
    raised_at: Time
    reviewed_by: Id | None


def _build_hit_view(hit: Hit) -> HitView:
    return HitView(
        hit.user, hit.version, hit.status, hit.matches, hit.cleared, hit.raised_at, hit.reviewer
    )


async def _get_user_hit(call: RequestContext, user_id: Id) -> Hit:
    try:
        return await call.get_aggregate(Hit, derive_hit_id(user_id))
    except NotFoundError:
        raise NotFoundError(f"there is no hit on user {user_id}") from None


async def _review_hit(
    call: RequestContext, user_id: Id, new_status: HitStatus, body: Review
) -> HitView | ApprovalView:
    await _get_user_hit(call, user_id)
    result = await call.execute(ReviewHit(user_id, new_status, body.version, reason=body.reason))
    return respond_if_pending_approval(call, result) or _build_hit_view(result.state(Hit))


@routes("GET /admin/sanctions/list", ADMINS)
async def get_sanctions_list(call: RequestContext, *, sanctions: Sanctions) -> ListView:
    """Show which list is in force, and when everyone had been screened against it."""
    if active_list := await sanctions.get_active_list():
        return ListView(
            active_list.digest, active_list.entries, active_list.loaded_at, active_list.screened_at
        )
    raise NotFoundError("no sanctions list has been loaded")


@routes("GET /admin/sanctions/hits", ADMINS)
async def list_hits(call: RequestContext, query: HitsQuery) -> Page[HitView]:
    """List the users whose names are like a listed one. `status=PENDING` is the queue."""
    hits = await call.list_aggregates(query, Hit, query.status)
    return query.page({position: _build_hit_view(hit) for position, hit in hits.items()})


@routes("GET /admin/sanctions/hits/{user_id}", ADMINS)
async def get_hit(call: RequestContext, user_id: Id) -> HitView:
    """Show what one user has matched."""
    return _build_hit_view(await _get_user_hit(call, user_id))


@routes("POST /admin/sanctions/hits/{user_id}/clear", ADMINS)
async def clear_hit(call: RequestContext, user_id: Id, body: Review) -> HitView | ApprovalView:
    """Unblock a user. If the hit was confirmed, it waits for a second administrator."""
    return await _review_hit(call, user_id, HitStatus.CLEARED, body)


@routes("POST /admin/sanctions/hits/{user_id}/confirm", ADMINS)
async def confirm_hit(call: RequestContext, user_id: Id, body: Review) -> HitView | ApprovalView:
    """Take a hit off the queue, and leave the user blocked."""
    return await _review_hit(call, user_id, HitStatus.CONFIRMED, body)
