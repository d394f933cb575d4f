"""Freezing wallets, and changing their overdraft limits."""

from typing import Literal

from counterfoil.commands.accounting.wallets import Limit, SetFrozen, SetLimit, parse_limit
from counterfoil.commands.write_path.batch import CommandResult
from counterfoil.domain.model import Id
from counterfoil.domain.movement import WalletReference
from counterfoil.domain.user import OPERATORS
from counterfoil.domain.wallet import Wallet
from counterfoil.http.approvals import ApprovalView, Reasoned, respond_if_pending_approval
from counterfoil.http.call import RequestContext
from counterfoil.http.routing import Routes
from counterfoil.queries.wallets import WalletQueries
from counterfoil.views.base import View
from counterfoil.views.wallets import WalletView

routes = Routes("Administration")


class WalletStatusChange(Reasoned):
    status: Literal["ACTIVE", "FROZEN"]


class LimitChange(Reasoned):
    overdraft_limit: Limit

    def __post_init__(self) -> None:
        self.overdraft_limit = parse_limit(self.overdraft_limit)


class WalletControls(View):
    id: Id
    status: str
    overdraft_limit: str


async def _fetch_controls(wallets: WalletQueries, result: CommandResult) -> WalletControls:
    """Return the wallet's status and limit. A replayed `result` lacks the balance."""
    view = await wallets.fetch_view(result.state(Wallet))
    return WalletControls(view.id, view.status, view.overdraft_limit)


@routes("GET /admin/wallets/{wallet_id}", OPERATORS)
async def get_any_wallet(
    call: RequestContext, wallet_id: Id, *, wallets: WalletQueries
) -> WalletView:
    """Show a wallet, with its balance, status and limit."""
    return await wallets.fetch_view(await call.get_aggregate(Wallet, wallet_id))


@routes("PATCH /admin/wallets/{wallet_id}/status", OPERATORS)
async def set_wallet_status(
    call: RequestContext,
    wallet_id: WalletReference,
    body: WalletStatusChange,
    *,
    wallets: WalletQueries,
) -> WalletControls:
    """Freeze a wallet, so that no money enters or leaves it, or unfreeze it."""
    command = SetFrozen(wallet_id, body.status == "FROZEN", body.reason)
    return await _fetch_controls(wallets, await call.execute(command))


@routes("PATCH /admin/wallets/{wallet_id}/limit", OPERATORS)
async def set_wallet_limit(
    call: RequestContext, wallet_id: WalletReference, body: LimitChange, *, wallets: WalletQueries
) -> WalletControls | ApprovalView:
    """Change a wallet's overdraft limit. A higher one waits for a second administrator."""
    result = await call.execute(SetLimit(wallet_id, body.overdraft_limit, reason=body.reason))
    return respond_if_pending_approval(call, result) or await _fetch_controls(wallets, result)
