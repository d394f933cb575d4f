"""Holds, and how much of one a user may see."""

from collections.abc import Container

from counterfoil.domain.hold import Hold, HoldStatus
from counterfoil.domain.model import Id, Time
from counterfoil.domain.money import Unit
from counterfoil.views.base import View
from counterfoil.views.transactions import EntryView
from counterfoil.views.wallets import BalanceView


class HoldSourceView(View):
    wallet_id: Id
    remaining_amount: str


class HoldView(View):
    id: Id
    wallet_id: Id
    """The first of `sources`."""
    currency: str
    amount: str
    captured_amount: str
    remaining_amount: str
    """What is still held."""
    sources: list[HoldSourceView]
    status: HoldStatus
    expires_at: Time | None
    created_at: Time
    reference: str | None = None
    transaction_id: Id | None = None
    """The latest capture."""
    metadata: dict[str, str] | None = None
    template: str | None = None
    template_version: int | None = None
    parameters: dict[str, str] | None = None
    dry_run: bool | None = None
    entries: list[EntryView] | None = None
    """Of a capture's dry run, what it would post."""
    balances: list[BalanceView] | None = None
    """Of a dry run, the resulting balances that the caller may read."""


class SharedHoldView(View):
    """A user's part of a hold that has other owners' wallets too. It has no totals."""

    id: Id
    currency: str
    sources: list[HoldSourceView]
    status: HoldStatus
    expires_at: Time | None
    created_at: Time
    reference: str | None = None
    transaction_id: Id | None = None


def make_hold_view(hold: Hold, unit: Unit) -> HoldView:
    view = HoldView(
        hold.id,
        hold.wallet,
        hold.asset,
        unit.to_major(hold.amount_minor),
        unit.to_major(hold.captured_minor),
        unit.to_major(hold.remaining_minor),
        [
            HoldSourceView(wallet_id, unit.to_major(held_minor))
            for wallet_id, held_minor in hold.reserved_minor.items()
        ],
        hold.status,
        hold.expires_at,
        hold.placed_at,
        hold.reference,
        hold.transaction,
        hold.metadata,
    )
    if hold.plan and (use := hold.plan.template):
        view.template, view.template_version, view.parameters = (
            use.name,
            use.version,
            use.parameters,
        )
    return view


def make_user_hold_view(
    hold: Hold, unit: Unit, own_wallets: Container[Id]
) -> HoldView | SharedHoldView:
    """Return the view for the owner of `own_wallets`, without the operator's data."""
    view = make_hold_view(hold, unit)
    view.metadata = view.template = view.template_version = view.parameters = None
    own_sources = [source for source in view.sources if source.wallet_id in own_wallets]
    if own_sources == view.sources:
        return view
    return SharedHoldView(
        hold.id,
        hold.asset,
        own_sources,
        hold.status,
        hold.expires_at,
        hold.placed_at,
        hold.reference,
        hold.transaction,
    )
