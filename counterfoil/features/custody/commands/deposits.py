"""Crediting deposits. One that its owner cannot receive is quarantined, never rejected."""

from collections.abc import Iterable
from typing import ClassVar

from msgspec.structs import replace

from counterfoil.commands.accounting.wallets import (
    format_user_wallet_name,
    get_or_open_main_wallet,
    get_wallet,
    require_currency,
)
from counterfoil.commands.privileged import Privileged, build_reason_data
from counterfoil.commands.write_path.unit_of_work import Command, UnitOfWork, try_apply
from counterfoil.domain.asset import Asset, derive_asset_id, get_unit
from counterfoil.domain.compliance import check_party
from counterfoil.domain.errors import (
    AlreadyExistsError,
    ConflictError,
    ForbiddenError,
    InvalidInputError,
)
from counterfoil.domain.model import Id, LedgerState, derive_id
from counterfoil.domain.money import Unit
from counterfoil.domain.transfer import Kind, build_transfer
from counterfoil.domain.user import Actor
from counterfoil.domain.wallet import (
    Leg,
    Wallet,
    WalletOpened,
    WalletType,
    check_wallet_usable,
    format_main_wallet_alias,
    format_wallet_alias,
)
from counterfoil.features.chains import IncomingTransfer
from counterfoil.features.custody.commands.targets import find_deposit_target
from counterfoil.features.custody.commands.wallets import get_or_open_custody_wallet
from counterfoil.features.custody.domain.deposit import (
    Deposit,
    DepositDetected,
    DepositRecovered,
    DepositReleased,
    QuarantineReason,
    derive_deposit_id,
    format_quarantine_wallet_name,
)
from counterfoil.features.custody.domain.unswept_balance import (
    TakingsGrew,
    UnsweptBalance,
    derive_unswept_balance_id,
)

_QUARANTINE_CONTROLLER_ID = derive_id("deposit", "quarantine")
"""The controller id of the quarantine wallets, which keeps journal entries from debiting them."""


def _post_deposit(
    unit_of_work: UnitOfWork, deposit: Deposit, source: Wallet, credit_leg: Leg, link: Id
) -> None:
    legs = (source, -credit_leg[1]), credit_leg
    metadata = {"deposit": deposit.id}
    unit_of_work.start(
        build_transfer(
            unit_of_work,
            Kind.DEPOSIT,
            legs,
            deposit.arrival.transaction,
            metadata,
            link=link,
        )
    )


def _get_custody_wallet(unit_of_work: UnitOfWork, deposit: Deposit) -> Wallet:
    return get_or_open_custody_wallet(
        unit_of_work, deposit.chain, get_unit(unit_of_work, deposit.asset)
    )


def _get_or_open_quarantine_wallet(unit_of_work: UnitOfWork, asset: str) -> Wallet:
    name = format_quarantine_wallet_name(asset)
    if wallet := unit_of_work.find(Wallet, format_wallet_alias(name)):
        if wallet.controller != _QUARANTINE_CONTROLLER_ID:
            raise ConflictError(f"the name {name} belongs to wallet {wallet.id}")
        return wallet
    opened = WalletOpened(
        name, asset, WalletType.LIABILITY, "0", controller=_QUARANTINE_CONTROLLER_ID
    )
    return unit_of_work.get(Wallet, unit_of_work.start(opened))


def _quarantine_deposit(unit_of_work: UnitOfWork, deposit: Deposit) -> None:
    leg = _get_or_open_quarantine_wallet(unit_of_work, deposit.asset), int(deposit.arrival.amount)
    _post_deposit(
        unit_of_work,
        deposit,
        _get_custody_wallet(unit_of_work, deposit),
        leg,
        link=_QUARANTINE_CONTROLLER_ID,
    )


def _credit_deposit(unit_of_work: UnitOfWork, deposit: Deposit) -> None:
    """Credit `deposit`: first to any target, up to the amount due, and the rest to its user."""
    check_party(
        unit_of_work, deposit.user, unit_of_work.get(Asset, derive_asset_id(deposit.asset)), 0
    )
    wallet = get_or_open_main_wallet(unit_of_work, deposit.user, deposit.asset)
    amount_minor = int(deposit.arrival.amount)
    check_wallet_usable(unit_of_work, wallet)
    address = deposit.arrival.receiver
    unit_of_work.extend(
        derive_unswept_balance_id(deposit.asset, address),
        TakingsGrew(deposit.asset, address, str(amount_minor)),
    )
    found = find_deposit_target(unit_of_work, deposit.escrow) if deposit.escrow else None
    target_minor = 0
    if found:
        policy, target = found
        target_minor = min(
            amount_minor, policy.get_due_minor(target, wallet.asset, unit_of_work.at)
        )
    if excess_minor := amount_minor - target_minor:
        leg = wallet, excess_minor
        _post_deposit(
            unit_of_work, deposit, _get_custody_wallet(unit_of_work, deposit), leg, deposit.id
        )
    if target_minor:
        leg = unit_of_work.get(Wallet, policy.get_wallet_id(target)), target_minor
        _post_deposit(
            unit_of_work, deposit, _get_custody_wallet(unit_of_work, deposit), leg, target.id
        )
        policy.record_funding(unit_of_work, target, target_minor, deposit.id)


class CreditDeposit(Command):
    chain: str
    unit: Unit
    arrival: IncomingTransfer
    owner: Id
    """The user or the deposit target that owns the receiving address."""
    doubt: QuarantineReason | None = None

    def get_prefetch_keys(self, ledger_state: LedgerState, actor: Actor) -> Iterable[str]:
        yield from (derive_deposit_id(self.chain, self.arrival), self.owner)
        yield derive_unswept_balance_id(self.unit.code, self.arrival.receiver)
        yield format_main_wallet_alias(self.owner, self.unit.code)
        yield format_wallet_alias(format_user_wallet_name(self.owner, self.unit.code))

    def decide(self, unit_of_work: UnitOfWork) -> None:
        """Record the deposit once: credit it, or quarantine it on `doubt` or a failed credit."""
        stream = derive_deposit_id(self.chain, self.arrival)
        if unit_of_work.find(Deposit, stream):
            raise AlreadyExistsError(f"deposit {stream} is already recorded")
        get_or_open_custody_wallet(unit_of_work, self.chain, self.unit)
        user_id, target_id = self.owner, None
        if found := find_deposit_target(unit_of_work, self.owner):
            policy, target = found
            user_id, target_id = policy.get_payer_id(target), target.id
        deposit = Deposit(
            id=stream,
            chain=self.chain,
            asset=self.unit.code,
            arrival=self.arrival,
            user=user_id,
            escrow=target_id,
            doubt=None,
            booked=False,
            detected_at=unit_of_work.at,
        )
        quarantine_reason = self.doubt
        if not quarantine_reason and (
            error := try_apply(unit_of_work, lambda work_unit: _credit_deposit(work_unit, deposit))
        ):
            quarantine_reason = (
                QuarantineReason.TOO_LARGE
                if isinstance(error, InvalidInputError)
                else QuarantineReason.CANNOT_RECEIVE
            )
        is_booked = not (
            quarantine_reason
            and try_apply(unit_of_work, lambda work_unit: _quarantine_deposit(work_unit, deposit))
        )
        detected = DepositDetected(
            self.chain,
            deposit.asset,
            self.arrival,
            deposit.user,
            deposit.escrow,
            quarantine_reason,
            is_booked,
        )
        unit_of_work.start(detected, stream=stream)


class ReleaseDeposit(Privileged, kw_only=True):
    action: ClassVar[str] = "deposit.release"
    deposit: Id
    wallet: str | None = None

    def decide(self, unit_of_work: UnitOfWork) -> None:
        """An approval stores the wallet's id, so that a rename cannot redirect it."""
        wallet_id = self.wallet and get_wallet(unit_of_work, self.wallet, "walletId").id
        Privileged.decide(replace(self, wallet=wallet_id), unit_of_work)

    def execute_action(self, unit_of_work: UnitOfWork) -> None:
        """Move the quarantined deposit to `wallet`, or to its owner if that is None."""
        deposit = unit_of_work.get(Deposit, self.deposit)
        if not deposit.doubt:
            raise ConflictError(f"deposit {deposit.id} is not in quarantine")
        target_wallet = unit_of_work.get(Wallet, self.wallet) if self.wallet else None
        if unit_of_work.actor.id in (deposit.user, target_wallet and target_wallet.owner):
            raise ForbiddenError("an administrator cannot release a deposit that concerns them")
        amount = int(deposit.arrival.amount)
        if target_wallet:
            leg = require_currency(target_wallet, deposit.asset), amount
            _post_deposit(
                unit_of_work,
                deposit,
                _get_custody_wallet(unit_of_work, deposit),
                leg,
                link=deposit.id,
            )
        else:
            _credit_deposit(unit_of_work, deposit)
        if deposit.booked:  # A separate transfer: one cannot also post to an escrow's wallet.
            leg = _get_custody_wallet(unit_of_work, deposit), amount
            _post_deposit(
                unit_of_work,
                deposit,
                _get_or_open_quarantine_wallet(unit_of_work, deposit.asset),
                leg,
                link=_QUARANTINE_CONTROLLER_ID,
            )
        unit_of_work.record(
            deposit.id, DepositReleased(self.wallet), build_reason_data(self.reason)
        )


class RecoverDeposit(Privileged, kw_only=True):
    """Sweeps a diverted deposit, and any credited tokens left at its address, to the hot wallet.

    It posts nothing: the custody wallet covers both addresses.
    """

    action: ClassVar[str] = "deposit.recover"
    deposit: Id

    def execute_action(self, unit_of_work: UnitOfWork) -> None:
        deposit = unit_of_work.get(Deposit, self.deposit)
        if deposit.doubt:
            raise ConflictError(f"deposit {deposit.id} is QUARANTINED: release it first")
        address = deposit.arrival.receiver
        stream = derive_unswept_balance_id(deposit.asset, address)
        unswept_balance = unit_of_work.find(UnsweptBalance, stream)
        if not (deposit.is_retained or (unswept_balance and unswept_balance.unswept_minor)):
            raise ConflictError(f"{address} has no {deposit.asset} that is waiting for a sweep")
        amount = deposit.arrival.amount if deposit.is_retained else "0"
        unit_of_work.extend(stream, TakingsGrew(deposit.asset, address, amount, forced=True))
        unit_of_work.record(deposit.id, DepositRecovered(), build_reason_data(self.reason))
