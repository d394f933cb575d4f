"""The sections of a user's dashboard. The core's section is their newest wallets."""

from dataclasses import dataclass
from typing import ClassVar

from counterfoil.domain.user import User
from counterfoil.infra.store.snapshots import SnapshotRepository
from counterfoil.projections.balances import Balances
from counterfoil.views.base import View
from counterfoil.views.wallets import WalletView, make_wallet_view

MAX_POSITION = 2**63 - 1
_MAX_WALLETS = 100


class DashboardSection:
    """A policy that adds fields to the response of `GET /dashboard`."""

    view_type: ClassVar[type[View]] = View

    async def fetch_view(self, user: User) -> View:
        """Return the section for `user`, as an instance of `view_type`."""
        return View()


class WalletsView(View):
    wallets: list[WalletView]
    has_more_wallets: bool


@dataclass(frozen=True)
class WalletsSection(DashboardSection):
    view_type = WalletsView
    balances: Balances
    snapshots: SnapshotRepository

    async def fetch_view(self, user: User) -> WalletsView:
        wallets = await self.balances.search_wallets(MAX_POSITION, _MAX_WALLETS + 1, owner=user.id)
        views = [
            make_wallet_view(wallet, await self.snapshots.fetch_unit(wallet.asset))
            for wallet in wallets.values()
        ]
        return WalletsView(views[:_MAX_WALLETS], len(views) > _MAX_WALLETS)
