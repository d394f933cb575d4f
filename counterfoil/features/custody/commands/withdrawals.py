"""Requesting, approving, cancelling and resolving withdrawals."""

from typing import ClassVar

from counterfoil.commands.accounting.payments import authorize_payment
from counterfoil.commands.privileged import Privileged, build_reason_data
from counterfoil.commands.write_path.unit_of_work import Command, UnitOfWork
from counterfoil.domain import hold
from counterfoil.domain.approval import ApprovalRequested
from counterfoil.domain.asset import Asset, derive_asset_id
from counterfoil.domain.errors import (
    ConflictError,
    DailyLimitReachedError,
    ForbiddenError,
    InsufficientFundsError,
    InvalidInputError,
)
from counterfoil.domain.model import Id
from counterfoil.domain.money import Digits, Unit
from counterfoil.domain.wallet import Wallet, format_main_wallet_alias
from counterfoil.features.chains import Address, Payment
from counterfoil.features.custody.commands.payouts import end_payout
from counterfoil.features.custody.commands.wallets import get_or_open_custody_wallet
from counterfoil.features.custody.domain.allowance import (
    AllowanceUsed,
    derive_allowance_id,
    get_used_allowance_minor,
)
from counterfoil.features.custody.domain.payout import (
    Claimant,
    Payout,
    PayoutStatus,
    WithdrawalCleared,
    WithdrawalFlagged,
    WithdrawalRequested,
    WithdrawalReviewed,
)


class Withdraw(Command):
    user: Id
    chain: str
    unit: Unit
    contract: Address
    hot: Address
    receiver: Address
    amount_minor: int
    daily_limit_minor: int
    threshold_minor: int | None
    """The daily total that needs no approval. With None, every withdrawal needs approval."""
    objection: InvalidInputError | None = None
    """Raised in `decide`, so that a retry replays its result even after a settings change."""

    def decide(self, unit_of_work: UnitOfWork) -> None:
        """Hold the amount, consume the daily allowance, and create a payout and any approval."""
        if self.objection:
            raise self.objection
        unit, amount_minor = self.unit, self.amount_minor
        get_or_open_custody_wallet(unit_of_work, self.chain, unit)
        authorize_payment(
            unit_of_work,
            self.user,
            unit_of_work.get(Asset, derive_asset_id(unit.code)),
            amount_minor,
        )
        if not (
            wallet := unit_of_work.find(Wallet, format_main_wallet_alias(self.user, unit.code))
        ):
            raise InsufficientFundsError(
                f"this account holds no {unit.code}", details={"currency": unit.code}
            )
        payout_id = unit_of_work.new_id()
        hold_id = unit_of_work.start(
            hold.place_hold(unit_of_work, wallet, amount_minor, controller=payout_id)
        )
        approval_id = (
            self._request_approval(unit_of_work, payout_id)
            if self._consume_allowance(unit_of_work)
            else None
        )
        payment = Payment(self.hot, self.receiver, self.contract, str(amount_minor), payout_id)
        claimant = Claimant(self.user, hold_id, approval_id)
        unit_of_work.start(
            WithdrawalRequested(self.chain, unit.code, payment, claimant), stream=payout_id
        )

    def _consume_allowance(self, unit_of_work: UnitOfWork) -> bool:
        """Add the amount to the daily total, and return whether it requires approval.

        The total is compared with the threshold, so that splitting cannot evade it.
        """
        allowance = derive_allowance_id(self.user, self.unit.code, unit_of_work.at)
        withdrawn_minor, limit_minor = (
            get_used_allowance_minor(unit_of_work, allowance),
            self.daily_limit_minor,
        )
        if withdrawn_minor + self.amount_minor > limit_minor:
            remaining = self.unit.to_major(max(limit_minor - withdrawn_minor, 0))
            raise DailyLimitReachedError(
                f"the daily limit is {self.unit.describe(limit_minor)}, of which"
                f" {remaining} is left until midnight UTC",
                field="amount",
                details={
                    "limit": self.unit.to_major(limit_minor),
                    "remaining": remaining,
                    "currency": self.unit.code,
                },
            )
        unit_of_work.extend(allowance, AllowanceUsed(str(self.amount_minor)))
        return (
            self.threshold_minor is None
            or withdrawn_minor + self.amount_minor > self.threshold_minor
        )

    def _request_approval(self, unit_of_work: UnitOfWork, payout_id: Id) -> Id:
        request = {
            "withdrawalId": payout_id,
            "userId": self.user,
            "amount": self.unit.to_major(self.amount_minor),
            "currency": self.unit.code,
            "address": self.receiver,
        }
        return unit_of_work.start(ApprovalRequested(ReleaseWithdrawal.action, request))


class FlagWithdrawal(Command):
    withdrawal: Id

    def decide(self, unit_of_work: UnitOfWork) -> None:
        """Record that the administrators were emailed. Raise if no alert is due."""
        if not unit_of_work.get(Payout, self.withdrawal).due_at():
            raise ConflictError(f"withdrawal {self.withdrawal} needs no alert")
        unit_of_work.record(self.withdrawal, WithdrawalFlagged())


def _check_actor_is_not_claimant(unit_of_work: UnitOfWork, payout: Payout) -> None:
    if payout.claimant and payout.claimant.user == unit_of_work.actor.id:
        raise ForbiddenError("another administrator must decide on your own withdrawal")


class ReleaseWithdrawal(Privileged):
    """Approve a withdrawal. The fields after `withdrawal_id` only inform the approver."""

    action: ClassVar[str] = "withdrawal.release"
    allows_any_requester: ClassVar[bool] = True
    withdrawal_id: Id
    user_id: Id
    amount: str
    currency: str
    address: Address

    def execute_action(self, unit_of_work: UnitOfWork) -> None:
        _check_actor_is_not_claimant(unit_of_work, unit_of_work.get(Payout, self.withdrawal_id))
        unit_of_work.record(self.withdrawal_id, WithdrawalReviewed(approved=True))

    def handle_rejection(self, unit_of_work: UnitOfWork) -> None:
        """Record the rejection. The payout worker releases the hold, as it knows of any restore."""
        unit_of_work.record(self.withdrawal_id, WithdrawalReviewed(approved=False))


class CancelWithdrawal(Command):
    withdrawal: Id
    restored_to: int

    def decide(self, unit_of_work: UnitOfWork) -> None:
        payout = unit_of_work.get(Payout, self.withdrawal)
        if payout.attempts or payout.ended_at:
            raise ConflictError(
                f"withdrawal {payout.id} is already {payout.status}",
                details={"resource": "withdrawal", "status": payout.status},
            )
        if payout.may_have_been_paid(self.restored_to):
            raise ConflictError(
                f"withdrawal {payout.id} may have been paid: an operator must check"
            )
        end_payout(unit_of_work, payout, PayoutStatus.CANCELLED)


class ResolveWithdrawal(Privileged):
    """Record the outcome of a withdrawal between a backup and its restore."""

    action: ClassVar[str] = "withdrawal.resolve"
    withdrawal_id: Id
    restored_to: int
    transaction: str | None
    """The chain transaction that paid it, or None if it was not paid."""
    coin: Unit
    fee: Digits

    def execute_action(self, unit_of_work: UnitOfWork) -> None:
        """Clear the withdrawal for signing, or complete it if `transaction` paid it."""
        payout = unit_of_work.get(Payout, self.withdrawal_id)
        _check_actor_is_not_claimant(unit_of_work, payout)
        if not payout.may_have_been_paid(self.restored_to):
            raise ConflictError(f"no restore has left withdrawal {payout.id} in doubt")
        if payout.attempts:
            raise ConflictError(
                f"withdrawal {payout.id} is SIGNED: the chain determines its outcome"
            )
        unit_of_work.record(
            payout.id, WithdrawalCleared(self.restored_to), build_reason_data(self.reason)
        )
        if self.transaction:
            end_payout(
                unit_of_work,
                payout,
                PayoutStatus.COMPLETED,
                self.transaction,
                (self.coin, int(self.fee)),
            )
