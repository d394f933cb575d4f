"""Wallets and their balances."""

from typing import Literal

from msgspec.structs import asdict

from counterfoil.domain.model import Id, Time
from counterfoil.domain.money import Unit
from counterfoil.domain.movement import UNLIMITED
from counterfoil.domain.wallet import Wallet, WalletType
from counterfoil.views.base import View


class WalletSummary(View):
    id: Id
    name: str
    currency: str
    type: WalletType
    status: str
    owner_id: Id | None
    created_at: Time


class WalletView(WalletSummary):
    balance: str
    overdraft_limit: str
    metadata: dict[str, str] | None = None


class ChangedWalletView(WalletSummary):
    """It has no balance, which the response to a retry could not reproduce."""

    metadata: dict[str, str] | None = None


class BalanceSumView(View):
    currency: str
    wallet_count: int
    normal_side: Literal["DEBIT", "CREDIT"]
    """The side that raises `balance`. It is DEBIT only if every wallet is an ASSET or EXPENSE."""
    balance: str
    held: str
    available: str


class BalanceView(View):
    wallet_id: Id
    currency: str
    balance: str
    held: str
    available: str


def make_wallet_summary(wallet: Wallet) -> WalletSummary:
    status = "CLOSED" if wallet.closed else "FROZEN" if wallet.frozen else "ACTIVE"
    return WalletSummary(
        wallet.id, wallet.name, wallet.asset, wallet.kind, status, wallet.owner, wallet.opened_at
    )


def make_wallet_view(wallet: Wallet, unit: Unit) -> WalletView:
    limit = UNLIMITED if wallet.overdraft_minor is None else unit.to_major(wallet.overdraft_minor)
    summary = asdict(make_wallet_summary(wallet))
    return WalletView(
        **summary,
        balance=unit.to_major(wallet.balance_minor),
        overdraft_limit=limit,
        metadata=wallet.metadata,
    )


def make_changed_wallet_view(wallet: Wallet) -> ChangedWalletView:
    return ChangedWalletView(**asdict(make_wallet_summary(wallet)), metadata=wallet.metadata)


def make_balance_view(wallet: Wallet, unit: Unit) -> BalanceView:
    amounts = wallet.balance_minor, wallet.held_minor, wallet.available_minor
    return BalanceView(wallet.id, wallet.asset, *map(unit.to_major, amounts))
