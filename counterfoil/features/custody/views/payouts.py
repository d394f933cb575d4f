"""Views of withdrawals and other outgoing on-chain payments."""

from counterfoil.domain.model import Id, Time
from counterfoil.domain.money import Unit
from counterfoil.features.chains import Address, Chain
from counterfoil.features.custody.domain.payout import (
    Obstacle,
    Payout,
    PayoutStatus,
    Purpose,
)
from counterfoil.views.base import View


class PayoutView(View):
    id: Id
    type: Purpose
    status: PayoutStatus
    chain: str
    currency: str
    amount: str
    address: Address
    created_at: Time
    user_id: Id | None = None
    transaction_hash: str | None = None
    explorer_url: str | None = None
    ended_at: Time | None = None
    approval_id: Id | None = None
    sender: Address | None = None
    waiting_for: Obstacle | None = None


def describe_payout(
    payout: Payout, unit: Unit, chain: Chain | None, *, operator: bool
) -> PayoutView:
    """Build the view. Set `approval_id`, `sender` and `waiting_for` only if `operator`."""
    claimant = payout.claimant
    view = PayoutView(
        payout.id,
        payout.purpose,
        payout.status,
        payout.chain,
        payout.asset,
        unit.to_major(payout.amount_minor),
        payout.payment.receiver,
        payout.created_at,
        claimant.user if claimant else None,
        payout.transaction,
        chain.format_explorer_url(payout.transaction) if chain and payout.transaction else None,
        payout.ended_at,
    )
    if operator:
        view.approval_id = claimant.approval if claimant else None
        view.sender, view.waiting_for = payout.payment.sender, payout.obstacle
    return view
