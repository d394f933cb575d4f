"""Reading wallets and their balances."""

from collections.abc import Mapping
from dataclasses import dataclass

from counterfoil.domain.model import Id, make_not_found_error
from counterfoil.domain.wallet import Wallet, get_wallet_key, normalize_wallet_reference
from counterfoil.infra.store.snapshots import SnapshotRepository
from counterfoil.projections.balance_sums import WalletFilter
from counterfoil.projections.balances import Balances
from counterfoil.projections.reporting import Reporting
from counterfoil.reports.formats import parse_as_of
from counterfoil.views.wallets import (
    BalanceSumView,
    BalanceView,
    WalletView,
    make_balance_view,
    make_wallet_view,
)


@dataclass(frozen=True)
class WalletQueries:
    """Searches wallets, and fetches what their views need."""

    snapshots: SnapshotRepository
    balances: Balances
    reporting: Reporting

    async def fetch_wallet(self, reference: str) -> Wallet:
        """Return the wallet whose id or name is `reference`, or raise `NotFoundError`."""
        key = get_wallet_key(normalize_wallet_reference(reference, "walletId"))
        if wallet := await self.snapshots.find(Wallet, key):
            return wallet
        raise make_not_found_error(Wallet, reference)

    async def fetch_view(self, wallet: Wallet) -> WalletView:
        return make_wallet_view(wallet, await self.snapshots.fetch_unit(wallet.asset))

    async def fetch_balance(self, wallet: Wallet, as_of: str | None) -> BalanceView:
        """Return the balance now, or at the effective time `as_of`, which needs `HISTORY`."""
        if as_of is not None:
            wallet = await self.reporting.fetch_wallet_as_of(wallet, parse_as_of(as_of))
        return make_balance_view(wallet, await self.snapshots.fetch_unit(wallet.asset))

    async def sum_balances(
        self, wallet_filter: WalletFilter, as_of: str | None
    ) -> list[BalanceSumView]:
        """Return one sum for each currency. It needs `BALANCES`, and `HISTORY` with `as_of`."""
        at, views = None if as_of is None else parse_as_of(as_of), []
        for total in await self.reporting.sum_balances(wallet_filter, at):
            unit = await self.snapshots.fetch_unit(total.asset)
            balance_minor = total.credit_sign * total.net_minor
            amounts_minor = balance_minor, total.held_minor, balance_minor - total.held_minor
            views.append(
                BalanceSumView(
                    total.asset,
                    total.wallet_count,
                    "CREDIT" if total.credit_sign > 0 else "DEBIT",
                    *map(unit.to_major, amounts_minor),
                )
            )
        return views

    async def search_wallets(
        self,
        before_position: int,
        limit: int,
        *,
        prefix: str | None = None,
        owner_id: Id | None = None,
        currency: str | None = None,
        metadata: Mapping[str, str] | None = None,
    ) -> dict[int, WalletView]:
        """Return the newest `limit` matching wallets, by position. `BALANCES` must be current."""
        wallets = await self.balances.search_wallets(
            before_position, limit, prefix=prefix, owner=owner_id, asset=currency, metadata=metadata
        )
        return {position: await self.fetch_view(wallet) for position, wallet in wallets.items()}
