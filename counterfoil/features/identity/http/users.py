"""Verifying a user's email address on their behalf."""

from counterfoil.domain.model import Id
from counterfoil.domain.user import OPERATORS, User
from counterfoil.features.identity.commands.credentials import Vouch
from counterfoil.http.approvals import ApprovalView, Reasoned, respond_if_pending_approval
from counterfoil.http.call import RequestContext
from counterfoil.http.routing import Routes
from counterfoil.views.users import UserView, build_user_view

routes = Routes("Administration")


@routes("POST /admin/users/{user_id}/vouch", OPERATORS)
async def vouch_for_user(
    call: RequestContext, user_id: Id, body: Reasoned
) -> UserView | ApprovalView:
    """Vouch that a user's email address is theirs. An administrator waits for a second one."""
    result = await call.execute(Vouch(user_id, reason=body.reason))
    return respond_if_pending_approval(call, result) or build_user_view(result.state(User))
