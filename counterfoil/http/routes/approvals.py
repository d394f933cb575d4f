"""Actions that require a second administrator's approval."""

from msgspec.structs import astuple

from counterfoil.commands.approvals import Approve, Reject
from counterfoil.domain.approval import Approval, ApprovalStatus
from counterfoil.domain.model import Id
from counterfoil.domain.user import ADMINS
from counterfoil.http.approvals import ApprovalView, Reasoned, build_approval_view
from counterfoil.http.call import RequestContext
from counterfoil.http.paging import Listing, Page
from counterfoil.http.routing import Routes
from counterfoil.queries.approval_summaries import ApprovalSummaries

routes = Routes("Approvals")


class ApprovalsQuery(Listing):
    status: ApprovalStatus | None = None


class ApprovalDetail(ApprovalView, kw_only=True):
    summary: str


async def _build_approval_detail(
    summaries: ApprovalSummaries, approval: Approval
) -> ApprovalDetail:
    summary = await summaries.summarize_approval(approval)
    return ApprovalDetail(*astuple(build_approval_view(approval)), summary=summary)


@routes("GET /admin/approvals", ADMINS)
async def list_approvals(
    call: RequestContext, query: ApprovalsQuery, *, summaries: ApprovalSummaries
) -> Page[ApprovalDetail]:
    """List what administrators have asked each other to approve, each with a summary in words."""
    approvals = await call.list_aggregates(query, Approval, query.status)
    return await query.build_page_concurrently(
        approvals, lambda approval: _build_approval_detail(summaries, approval)
    )


@routes("GET /admin/approvals/{approval_id}", ADMINS)
async def get_approval(call: RequestContext, approval_id: Id) -> ApprovalView:
    """Show one request for approval."""
    return build_approval_view(await call.get_aggregate(Approval, approval_id))


@routes("POST /admin/approvals/{approval_id}/approve", ADMINS)
async def approve(call: RequestContext, approval_id: Id) -> ApprovalView:
    """Carry out what another administrator asked for. If it is refused, it goes on waiting."""
    return build_approval_view((await call.execute(Approve(approval_id))).state(Approval))


@routes("POST /admin/approvals/{approval_id}/reject", ADMINS)
async def reject(call: RequestContext, approval_id: Id, body: Reasoned) -> ApprovalView:
    """Turn a request down, or withdraw your own."""
    return build_approval_view(
        (await call.execute(Reject(approval_id, body.reason))).state(Approval)
    )
