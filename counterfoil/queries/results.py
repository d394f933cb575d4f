"""The views of a command's result, which may be that of a dry run."""

from dataclasses import dataclass

from counterfoil.commands.write_path.batch import CommandResult
from counterfoil.commands.write_path.dry_run import DryRunResult
from counterfoil.domain.hold import Hold
from counterfoil.queries.holds import HoldQueries
from counterfoil.queries.transactions import TransactionQueries
from counterfoil.views.dry_runs import (
    WalletPredicate,
    make_dry_run_hold_view,
    make_dry_run_transaction_view,
)
from counterfoil.views.holds import HoldView
from counterfoil.views.transactions import TransactionView


@dataclass(frozen=True)
class ResultQueries:
    """`may_read` selects the wallets whose balances a dry run shows. By default, all."""

    transactions: TransactionQueries
    holds: HoldQueries

    async def fetch_transaction_view(
        self, result: CommandResult, is_dry_run: bool, may_read: WalletPredicate = lambda _: True
    ) -> TransactionView:
        """Return the posted or simulated transaction. `may_read` filters dry-run balances."""
        if isinstance(result, DryRunResult):
            return make_dry_run_transaction_view(result, may_read)
        view = await self.transactions.fetch_view(result.recorded_events[-1])
        if is_dry_run:  # Its idempotency key is used, so the request would change no balance.
            view.dry_run, view.balances = True, []
        return view

    async def fetch_hold_view(
        self, result: CommandResult, is_dry_run: bool, may_read: WalletPredicate = lambda _: True
    ) -> HoldView:
        """Return the stored or simulated hold. `may_read` filters dry-run balances."""
        if isinstance(result, DryRunResult):
            return make_dry_run_hold_view(result, may_read)
        view = await self.holds.fetch_view(result.state(Hold))
        if is_dry_run:
            view.dry_run, view.balances = True, []
        return view
