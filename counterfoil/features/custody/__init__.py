"""Deposits and withdrawals on blockchains."""

from counterfoil.feature import Feature
from counterfoil.features.custody.domain import (
    allowance,
    deposit,
    in_flight,
    payout,
    unswept_balance,
)
lazy from counterfoil.features.custody.cli import chains as chains_command
lazy from counterfoil.features.custody.commands.deposits import RecoverDeposit, ReleaseDeposit
lazy from counterfoil.features.custody.commands.targets import DepositTargetPolicy
lazy from counterfoil.features.custody.commands.withdrawals import (
    ReleaseWithdrawal,
    ResolveWithdrawal,
)
lazy from counterfoil.features.custody.http.deposits import routes as deposits_routes
lazy from counterfoil.features.custody.http.withdrawals import routes as withdrawals_routes
lazy from counterfoil.features.custody.lifecycle import CustodyLifecycle
lazy from counterfoil.features.custody.monitoring import CustodyMonitoring
lazy from counterfoil.features.custody.pages import NAVIGATION
lazy from counterfoil.features.custody.pages import pages as custody_pages
lazy from counterfoil.features.custody.presentation import CustodyPresentation
lazy from counterfoil.features.custody.queries import CustodyQueries
lazy from counterfoil.features.custody.settings import CustodySettings
lazy from counterfoil.features.custody.tasks.alerts import MAIL
lazy from counterfoil.features.custody.tasks.gas import BOOK_FUNDING
lazy from counterfoil.features.custody.tasks.listener import LISTEN
lazy from counterfoil.features.custody.tasks.payouts import SEND
lazy from counterfoil.features.custody.tasks.tiers import SWEEP
lazy from counterfoil.features.custody.views.deposits import AddressView
lazy from counterfoil.features.custody.wordings import NOTIFICATION_TEMPLATES

__all__ = [
    "AddressView",
    "CustodyQueries",
    "DepositTargetPolicy",
    "feature",
]

feature = Feature(
    name="custody",
    requires=["chains"],
    aggregates=[
        allowance.Allowance,
        deposit.Deposit,
        in_flight.InFlight,
        payout.Payout,
        unswept_balance.UnsweptBalance,
    ],
    events=[
        allowance.AllowanceUsed,
        deposit.DepositDetected,
        deposit.DepositRecovered,
        deposit.DepositReleased,
        payout.PayoutDelayed,
        payout.PayoutEnded,
        payout.PayoutLapsed,
        payout.PayoutPlanned,
        payout.PayoutSigned,
        payout.WithdrawalCleared,
        payout.WithdrawalFlagged,
        payout.WithdrawalRequested,
        payout.WithdrawalReviewed,
        unswept_balance.TakingsCollected,
        unswept_balance.TakingsGrew,
    ],
    commands=lambda: [RecoverDeposit, ReleaseDeposit, ReleaseWithdrawal, ResolveWithdrawal],
    routes=lambda: [*deposits_routes, *withdrawals_routes],
    pages=lambda: custody_pages,
    template_package=__name__,
    navigation=lambda: NAVIGATION,
    tasks=lambda: [SEND, MAIL, SWEEP, BOOK_FUNDING, LISTEN],
    cli_commands={"chains": lambda: chains_command},
    policies=lambda: [CustodyPresentation, CustodyMonitoring, CustodyLifecycle],
    notifications=lambda: NOTIFICATION_TEMPLATES,
    settings=lambda: [CustodySettings],
)
