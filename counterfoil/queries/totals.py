"""Ledger-wide sums and counts."""

from dataclasses import dataclass

from counterfoil.infra.store.snapshots import SnapshotRepository
from counterfoil.projections.balances import Balances
from counterfoil.projections.reporting import Reporting
from counterfoil.projections.stats import Stats
from counterfoil.views.base import View


class CurrencyTotals(View):
    currency: str
    debits: str
    credits: str
    balanced: bool


class Verification(View):
    balanced: bool
    currencies: list[CurrencyTotals]


class CurrencyStats(View):
    currency: str
    volume: str
    refunds: str
    fees: str


class LedgerStats(View):
    users: int
    wallets: int
    transactions: int
    currencies: list[CurrencyStats]


@dataclass(frozen=True)
class TotalsQueries:
    """Sums the read models over all wallets."""

    snapshots: SnapshotRepository
    balances: Balances
    reporting: Reporting
    stats: Stats

    async def verify_balances(self) -> Verification:
        """Compare the debits and credits of each currency. `BALANCES` must be current."""
        currencies = []
        for totals in await self.balances.fetch_totals():
            to_major = (await self.snapshots.fetch_unit(totals.asset)).to_major
            debits, credits_ = to_major(totals.debits_minor), to_major(totals.credits_minor)
            currencies.append(CurrencyTotals(totals.asset, debits, credits_, debits == credits_))
        return Verification(all(currency.balanced for currency in currencies), currencies)

    async def fetch_stats(self) -> LedgerStats:
        """Return counts and turnover. `STATS` and `REPORTING` must be current."""
        currencies = []
        for asset, total in (await self.reporting.fetch_total_turnovers()).items():
            to_major = (await self.snapshots.fetch_unit(asset)).to_major
            amounts_minor = total.volume_minor, total.refunds_minor, total.fees_minor
            currencies.append(CurrencyStats(asset, *map(to_major, amounts_minor)))
        counts = await self.stats.fetch_counts()
        users, wallets, transactions = counts["users"], counts["wallets"], counts["transactions"]
        return LedgerStats(users, wallets, transactions, currencies)
