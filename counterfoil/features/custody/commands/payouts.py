"""Payout state transitions. Each checks the version, so only one worker can apply it."""

from counterfoil.commands.accounting.wallets import get_or_open_system_wallet
from counterfoil.commands.write_path.unit_of_work import Command, UnitOfWork
from counterfoil.domain import hold
from counterfoil.domain.approval import Approval, ApprovalDecided, ApprovalStatus
from counterfoil.domain.asset import Asset, derive_asset_id, get_unit
from counterfoil.domain.compliance import check_party
from counterfoil.domain.errors import ConflictError, ForbiddenError, WalletFrozenError
from counterfoil.domain.hold import Hold, HoldStatus
from counterfoil.domain.model import Id
from counterfoil.domain.money import Unit
from counterfoil.domain.transfer import Kind, build_transfer
from counterfoil.domain.wallet import LimitSet, Wallet, WalletType, check_wallet_usable
from counterfoil.features.chains import SignedTransaction
from counterfoil.features.custody.commands.gas import fund_fee
from counterfoil.features.custody.commands.wallets import get_or_open_custody_wallet
from counterfoil.features.custody.domain.allowance import AllowanceUsed, derive_allowance_id
from counterfoil.features.custody.domain.in_flight import get_in_flight, get_in_flight_key
from counterfoil.features.custody.domain.payout import (
    Claimant,
    Obstacle,
    Payout,
    PayoutDelayed,
    PayoutEnded,
    PayoutLapsed,
    PayoutSigned,
    PayoutStatus,
    Purpose,
)
from counterfoil.features.custody.domain.unswept_balance import (
    TakingsCollected,
    UnsweptBalance,
    derive_unswept_balance_id,
)


def end_payout(
    unit_of_work: UnitOfWork,
    payout: Payout,
    status: PayoutStatus,
    transaction: str | None = None,
    fee: tuple[Unit, int] | None = None,
) -> None:
    """End `payout` with `status`, and post its on-chain result even to a frozen wallet."""
    is_paid = status is PayoutStatus.COMPLETED
    if payout.claimant:
        (_capture_withdrawal if is_paid else _release_withdrawal)(
            unit_of_work, payout, payout.claimant
        )
    elif payout.purpose is Purpose.SWEEP and not is_paid:
        unswept_balance = unit_of_work.get(
            UnsweptBalance, derive_unswept_balance_id(payout.asset, payout.payment.sender)
        )
        # A failed sweep is not retried, because each attempt costs a fee.
        needs_retry = status is PayoutStatus.CANCELLED and not unswept_balance.due_at()
        retry_at = unswept_balance.get_retry_time(unit_of_work.at) if needs_retry else None
        unit_of_work.record(
            unswept_balance.id, TakingsCollected(str(-payout.amount_minor), retry_at)
        )
    coin, fee_minor = fee or (None, 0)
    if coin:
        _post_fee(unit_of_work, payout, transaction, coin, fee_minor)
    unit_of_work.record(payout.id, PayoutEnded(status, transaction, str(fee_minor)))


def _post_fee(
    unit_of_work: UnitOfWork, payout: Payout, transaction: str | None, coin: Unit, fee_minor: int
) -> None:
    """Post a nonzero `fee_minor` as a network expense, booking any shortfall as gas funding."""
    if fee_minor:
        custody = fund_fee(unit_of_work, payout.chain, coin, fee_minor)
        name = f"expenses:network:{coin.code.lower()}"
        expense = get_or_open_system_wallet(unit_of_work, name, coin.code, WalletType.EXPENSE)
        legs = [(expense, -fee_minor), (custody, fee_minor)]
        unit_of_work.start(
            build_transfer(
                unit_of_work, Kind.NETWORK_FEE, legs, transaction, link=payout.id, done=True
            )
        )


def _prepare_custody_wallet(
    unit_of_work: UnitOfWork, payout: Payout, unit: Unit, amount_minor: int
) -> Wallet:
    """Return the custody wallet, removing its overdraft limit if it lacks `amount_minor`.

    That happens if the operator has added tokens without recording them.
    """
    custody = get_or_open_custody_wallet(unit_of_work, payout.chain, unit)
    if custody.overdraft_minor is not None and custody.balance_minor < amount_minor:
        unit_of_work.record(custody.id, LimitSet(None))
    return custody


def _capture_withdrawal(unit_of_work: UnitOfWork, payout: Payout, claimant: Claimant) -> None:
    """Capture the hold, post it to the custody wallet, and reject any pending approval."""
    stored_hold, amount_minor, transaction_id = (
        unit_of_work.get(Hold, claimant.hold),
        payout.amount_minor,
        unit_of_work.new_id(),
    )
    custody = _prepare_custody_wallet(
        unit_of_work, payout, get_unit(unit_of_work, payout.asset), amount_minor
    )
    unit_of_work.record(
        stored_hold.id,
        hold.release_hold(stored_hold, HoldStatus.CAPTURED, amount_minor, transaction_id),
    )
    legs = [(unit_of_work.get(Wallet, stored_hold.wallet), -amount_minor), (custody, amount_minor)]
    unit_of_work.start(
        build_transfer(unit_of_work, Kind.WITHDRAWAL, legs, link=payout.id, done=True),
        stream=transaction_id,
    )
    _reject_pending_approval(unit_of_work, claimant)


def _release_withdrawal(unit_of_work: UnitOfWork, payout: Payout, claimant: Claimant) -> None:
    """Void the hold, restore the daily allowance, and reject any pending approval."""
    unit_of_work.record(
        claimant.hold, hold.release_hold(unit_of_work.get(Hold, claimant.hold), HoldStatus.VOIDED)
    )
    allowance = derive_allowance_id(claimant.user, payout.asset, payout.created_at)
    unit_of_work.record(allowance, AllowanceUsed(str(-payout.amount_minor)))
    _reject_pending_approval(unit_of_work, claimant)


def _reject_pending_approval(unit_of_work: UnitOfWork, claimant: Claimant) -> None:
    approval = unit_of_work.get(Approval, claimant.approval) if claimant.approval else None
    if approval and approval.status is ApprovalStatus.PENDING:
        unit_of_work.record(approval.id, ApprovalDecided(ApprovalStatus.REJECTED))


def _is_compliant(unit_of_work: UnitOfWork, payout: Payout) -> bool:
    """Return whether the claimant of `payout`, if any, still passes the compliance checks."""
    if claimant := payout.claimant:
        asset = unit_of_work.get(Asset, derive_asset_id(payout.asset))
        try:
            check_party(unit_of_work, claimant.user, asset, payout.amount_minor)
            check_wallet_usable(
                unit_of_work, unit_of_work.get(Wallet, unit_of_work.get(Hold, claimant.hold).wallet)
            )
        except ForbiddenError, WalletFrozenError:
            return False
    return True


class _PayoutTransition(Command):
    payout: Id
    seen: int
    """The version that the payout had when the chain was queried."""

    def decide(self, unit_of_work: UnitOfWork) -> None:
        """Call `apply_transition`, or raise if the payout has ended or changed since `seen`."""
        payout = unit_of_work.get(Payout, self.payout)
        if payout.version != self.seen or payout.ended_at:
            raise ConflictError(
                f"payout {payout.id} has ended or changed since version {self.seen}"
            )
        self.apply_transition(unit_of_work, payout)

    def apply_transition(self, unit_of_work: UnitOfWork, payout: Payout) -> None:
        raise NotImplementedError


class RecordPayoutAttempt(_PayoutTransition):
    """Record a signed attempt. It is broadcast only after this has committed."""

    signed: SignedTransaction
    max_fee_minor: int = 0
    counted_payout_ids: frozenset[Id] = frozenset()
    """The sender's payouts in flight that a first attempt's balance check allowed for."""
    final_nonce: int | None = None
    """The sender's next nonce in the final block, on a chain that has nonces."""

    def apply_transition(self, unit_of_work: UnitOfWork, payout: Payout) -> None:
        """Record `signed`, or cancel the payout if its first attempt fails compliance checks."""
        if payout.status is PayoutStatus.AWAITING_APPROVAL:
            raise ConflictError(f"payout {payout.id} has not been approved")
        self._check_reservation(unit_of_work, payout)
        if payout.attempts or _is_compliant(unit_of_work, payout):
            unit_of_work.record(payout.id, PayoutSigned(self.signed, str(self.max_fee_minor)))
        else:
            end_payout(unit_of_work, payout, PayoutStatus.CANCELLED)

    def _check_reservation(self, unit_of_work: UnitOfWork, payout: Payout) -> None:
        """Raise `ConflictError` for a wrong nonce or an in-flight payout that was not counted."""
        sender = payout.payment.sender
        in_flight = get_in_flight(unit_of_work.states[get_in_flight_key(payout.chain, sender)])
        if payout.attempts:
            expected_nonce = payout.attempts[-1].bound
        elif uncounted_ids := in_flight.get_payout_ids() - self.counted_payout_ids:
            raise ConflictError(f"{sender} has since signed payout {min(uncounted_ids)}")
        elif self.final_nonce is None:
            return
        else:
            expected_nonce = in_flight.get_next_nonce(self.final_nonce)
        if (nonce := self.signed.bound) != expected_nonce:
            raise ConflictError(f"payout {payout.id} has nonce {nonce}, expected {expected_nonce}")


class DelayPayout(_PayoutTransition):
    obstacle: Obstacle

    def apply_transition(self, unit_of_work: UnitOfWork, payout: Payout) -> None:
        unit_of_work.record(payout.id, PayoutDelayed(self.obstacle))


class ExpirePayoutAttempts(_PayoutTransition):
    def apply_transition(self, unit_of_work: UnitOfWork, payout: Payout) -> None:
        unit_of_work.record(payout.id, PayoutLapsed())


class AbortPayout(_PayoutTransition):
    status: PayoutStatus

    def apply_transition(self, unit_of_work: UnitOfWork, payout: Payout) -> None:
        if payout.attempts:
            raise ConflictError(f"payout {payout.id} has an attempt that may still be confirmed")
        end_payout(unit_of_work, payout, self.status)


class SettlePayout(_PayoutTransition):
    """End a payout, one of whose attempts is in a final block."""

    paid: bool
    transaction: str
    coin: Unit
    fee_minor: int

    def apply_transition(self, unit_of_work: UnitOfWork, payout: Payout) -> None:
        status = PayoutStatus.COMPLETED if self.paid else PayoutStatus.FAILED
        end_payout(unit_of_work, payout, status, self.transaction, (self.coin, self.fee_minor))


class RequeuePayout(_PayoutTransition):
    """Its only attempt failed in a final block: book the fee, and let it be signed again."""

    transaction: str
    coin: Unit
    fee_minor: int

    def apply_transition(self, unit_of_work: UnitOfWork, payout: Payout) -> None:
        _post_fee(unit_of_work, payout, self.transaction, self.coin, self.fee_minor)
        unit_of_work.record(payout.id, PayoutLapsed())
