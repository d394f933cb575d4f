"""Funds an escrow from the deposits to its address."""

from counterfoil.commands.write_path.unit_of_work import UnitOfWork
from counterfoil.domain.model import Id, Time
from counterfoil.features.custody import DepositTargetPolicy
from counterfoil.features.escrow.commands.transitions import fund_from_deposits
from counterfoil.features.escrow.domain.escrow import Escrow, EscrowPrepaid


class EscrowDeposits(DepositTargetPolicy[Escrow]):
    aggregate_type = Escrow

    def get_payer_id(self, target: Escrow) -> Id:
        return target.buyer

    def get_wallet_id(self, target: Escrow) -> Id:
        return target.wallet

    def get_due_minor(self, target: Escrow, asset: str, now: Time) -> int:
        return target.get_due_minor(now) if asset == target.asset else 0

    def record_funding(
        self, unit_of_work: UnitOfWork, target: Escrow, amount_minor: int, deposit_id: Id
    ) -> None:
        """Add `amount_minor` to the prepaid balance, and fund the parts that it covers."""
        unit_of_work.record(target.id, EscrowPrepaid(str(amount_minor), deposit_id))
        fund_from_deposits(unit_of_work, target.id)
