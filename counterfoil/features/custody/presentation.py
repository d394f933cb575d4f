"""Event views and approval summaries of deposits and withdrawals."""

from counterfoil.domain.model import Id
from counterfoil.domain.money import Unit
from counterfoil.domain.user import User
from counterfoil.domain.wallet import Wallet
from counterfoil.features.custody.domain.deposit import Deposit
from counterfoil.features.custody.domain.payout import Payout
from counterfoil.features.custody.queries import CustodyQueries
from counterfoil.queries.presentation import (
    ApprovalRequest,
    PresentationPolicy,
    ViewBuilders,
    format_limit,
)


class CustodyPresentation(PresentationPolicy):
    def __init__(self, queries: CustodyQueries) -> None:
        super().__init__(queries.snapshots)
        self._queries = queries

    def get_view_builders(self) -> ViewBuilders:
        return {
            Deposit: self._queries.fetch_deposit_view,
            Payout: self._queries.fetch_payout_view,
        }

    async def summarize_approval(self, action: str, request: ApprovalRequest) -> str | None:
        match action:
            case "deposit.recover":
                amount = await self._format_deposit_amount(request["deposit"])
                return f"Sweep a deposit of {amount} to the hot wallet"
            case "deposit.release":
                amount = await self._format_deposit_amount(request["deposit"])
                wallet = request.get("wallet")
                recipient_name = (
                    await self.fetch_name(Wallet, wallet)
                    if wallet
                    else "the account it was sent to"
                )
                return f"Release a quarantined deposit of {amount} to {recipient_name}"
            case "withdrawal.release":
                amount = format_limit(request["amount"], request["currency"])
                user_name = await self.fetch_name(User, request["userId"])
                return f"Send {amount} from {user_name} to the address {request['address']}"
            case "withdrawal.resolve":
                withdrawal = f"withdrawal {request['withdrawalId']}"
                if request["transaction"] is None:
                    return f"Record that {withdrawal} was not paid before the restore"
                fee = Unit(**request["coin"]).describe(int(request["fee"]))
                transaction = request["transaction"]
                return f"Record that {transaction} paid {withdrawal}, at a network fee of {fee}"
        return None

    async def _format_deposit_amount(self, deposit_id: Id) -> str:
        deposit = await self.snapshots.find(Deposit, deposit_id)
        assert deposit
        return await self.format_amount(int(deposit.arrival.amount), deposit.asset)
