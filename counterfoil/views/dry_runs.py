"""What a dry run shows: the view that the request would get, and the resulting balances."""

from collections.abc import Callable

from counterfoil.commands.write_path.dry_run import DryRunResult
from counterfoil.domain.hold import Hold
from counterfoil.domain.transfer import TransferPosted
from counterfoil.domain.wallet import Wallet
from counterfoil.views.holds import HoldView, make_hold_view
from counterfoil.views.transactions import TransactionView, make_transaction_view
from counterfoil.views.wallets import BalanceView, make_balance_view

NIL_ID = "00000000-0000-0000-0000-000000000000"
"""The id of a transaction or a hold that exists only in a dry run."""

type WalletPredicate = Callable[[Wallet], bool]


def make_dry_run_transaction_view(
    result: DryRunResult, may_read: WalletPredicate
) -> TransactionView:
    """A wallet that is not open yet has no id, so its name takes the id's place."""
    view, names = (
        make_transaction_view(result.recorded_events[-1], result.units),
        result.unopened_names,
    )
    view.id, view.position = NIL_ID, 0
    view.dry_run, view.balances = True, _make_balance_views(result, may_read)
    for entry in view.entries:
        entry.wallet_id = names.get(entry.wallet_id, entry.wallet_id)
    if view.overdrafts:
        view.overdrafts = {names.get(key, key): limit for key, limit in view.overdrafts.items()}
    return view


def make_dry_run_hold_view(result: DryRunResult, may_read: WalletPredicate) -> HoldView:
    """Return the simulated hold with balances. A new hold or transaction has `NIL_ID`."""
    hold, names = result.state(Hold), result.unopened_names
    view = make_hold_view(hold, result.units[hold.asset])
    view.dry_run, view.balances = True, _make_balance_views(result, may_read)
    view.wallet_id = names.get(view.wallet_id, view.wallet_id)
    for source in view.sources:
        source.wallet_id = names.get(source.wallet_id, source.wallet_id)
    if hold.version == 1:
        view.id = NIL_ID
    if isinstance(result.recorded_events[-1].event, TransferPosted):
        view.transaction_id = NIL_ID
        view.entries = make_dry_run_transaction_view(result, may_read).entries
    return view


def _make_balance_views(result: DryRunResult, may_read: WalletPredicate) -> list[BalanceView]:
    views = []
    for wallet in filter(may_read, result.wallets):
        views.append(view := make_balance_view(wallet, result.units[wallet.asset]))
        view.wallet_id = result.unopened_names.get(wallet.id, wallet.id)
    return views
