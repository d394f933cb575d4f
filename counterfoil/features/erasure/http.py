"""Erasing a user's personal data."""

from counterfoil.domain.errors import NotFoundError
from counterfoil.domain.model import Id, Time
from counterfoil.domain.user import ADMINS
from counterfoil.features.erasure.commands import EraseUser
from counterfoil.features.erasure.domain import Erasure, derive_erasure_id
from counterfoil.http.approvals import ApprovalView, respond_if_pending_approval
from counterfoil.http.call import RequestContext
from counterfoil.http.paging import Read
from counterfoil.http.routing import Routes
from counterfoil.infra.store.snapshots import SnapshotRepository
from counterfoil.projections.balances import BALANCES, Balances
from counterfoil.views.base import View

routes = Routes("Administration")


class ErasureView(View):
    user_id: Id
    begun_at: Time
    finished_at: Time | None


@routes("POST /admin/users/{user_id}/erasure", ADMINS, status=202)
async def erase_user(call: RequestContext, user_id: Id, *, balances: Balances) -> ApprovalView:
    """Ask a second administrator to erase a user who has no funds or open obligations."""
    await call.catch_up(Read(), BALANCES)
    wallet_ids = sorted(await balances.fetch_owned_wallet_ids(user_id))
    approval = respond_if_pending_approval(call, await call.execute(EraseUser(user_id, wallet_ids)))
    assert approval, "the route is restricted to administrators, who always need approval"
    return approval


@routes("GET /admin/users/{user_id}/erasure", ADMINS)
async def get_erasure(
    call: RequestContext, user_id: Id, *, snapshots: SnapshotRepository
) -> ErasureView:
    """Show when a user's erasure began, and when the last of their data was deleted."""
    if erasure := await snapshots.find(Erasure, derive_erasure_id(user_id)):
        return ErasureView(erasure.user, erasure.begun_at, erasure.finished_at)
    raise NotFoundError(f"user {user_id} has not been erased")
