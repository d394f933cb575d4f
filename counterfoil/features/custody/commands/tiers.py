"""Planning payments between our own addresses: sweeps, their gas, and moves to cold storage."""

from counterfoil.commands.write_path.unit_of_work import Command, UnitOfWork
from counterfoil.domain.errors import ConflictError
from counterfoil.domain.model import Id
from counterfoil.domain.money import Unit
from counterfoil.features.chains import Address, Payment
from counterfoil.features.custody.commands.wallets import get_or_open_custody_wallet
from counterfoil.features.custody.domain.payout import (
    Payout,
    PayoutPlanned,
    Purpose,
    format_cold_alias,
    format_gas_alias,
)
from counterfoil.features.custody.domain.unswept_balance import TakingsCollected, UnsweptBalance


class PlanInternalPayout(Command):
    """Plan an internal payout: one at a time per sweep's gas, or per token's cold transfer."""

    purpose: Purpose
    chain: str
    unit: Unit
    contract: Address | None
    sender: Address
    receiver: Address
    amount_minor: int
    serves: Id | None = None

    def decide(self, unit_of_work: UnitOfWork) -> None:
        alias = format_gas_alias(self.serves) if self.serves else format_cold_alias(self.unit.code)
        if self.purpose is not Purpose.SWEEP and (
            pending_payout := unit_of_work.find(Payout, alias)
        ):
            raise ConflictError(
                f"payout {pending_payout.id} is already pending for the same purpose"
            )
        get_or_open_custody_wallet(unit_of_work, self.chain, self.unit)
        payout_id = unit_of_work.new_id()
        payment = Payment(
            self.sender, self.receiver, self.contract, str(self.amount_minor), payout_id
        )
        planned = PayoutPlanned(self.chain, self.unit.code, payment, self.purpose, self.serves)
        unit_of_work.start(planned, stream=payout_id)


class SweepBalance(Command):
    """Reduce an unswept balance, and plan its sweep if there is one."""

    takings: Id
    seen: int
    sweep: PlanInternalPayout | None
    """None if the balance is too small to justify the network fee."""
    is_incomplete: bool = False
    """Whether it leaves enough credited tokens for another sweep."""

    def decide(self, unit_of_work: UnitOfWork) -> None:
        unswept_balance = unit_of_work.get(UnsweptBalance, self.takings)
        if unswept_balance.version != self.seen:
            raise ConflictError(
                f"unswept balance {self.takings} has changed since version {self.seen}"
            )
        amount_minor = self.sweep.amount_minor if self.sweep else 0
        retry_at = unswept_balance.get_retry_time(unit_of_work.at) if self.is_incomplete else None
        unit_of_work.record(self.takings, TakingsCollected(str(amount_minor), retry_at))
        if self.sweep:
            self.sweep.decide(unit_of_work)
