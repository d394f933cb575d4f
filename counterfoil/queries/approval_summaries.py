"""Human-readable summaries of approval requests, with amounts in major units."""

from msgspec import convert

from counterfoil.domain.approval import Approval
from counterfoil.domain.refund import OriginalTransaction
from counterfoil.domain.service import DEFAULT_SCOPES
from counterfoil.domain.transfer import Kind
from counterfoil.domain.user import User
from counterfoil.domain.wallet import Wallet
from counterfoil.injection import Policies
from counterfoil.queries.presentation import (
    ApprovalRequest,
    PresentationPolicy,
    format_decimal,
    format_enum_name,
    format_limit,
    format_percent,
)


class _CoreSummaries(PresentationPolicy):
    async def summarize_approval(self, action: str, request: ApprovalRequest) -> str | None:
        match action:
            case "asset.set_fee":
                return await self._summarize_fee(request)
            case "asset.set_threshold":
                limit_text = format_limit(request["amount"], request["currency"])
                return f"Let one administrator reverse or rule on up to {limit_text} alone"
            case "service.issue_key":
                return await self._summarize_key(request)
            case "transaction.reverse":
                return await self._summarize_reversal(request)
            case "user.set_role":
                user_name = await self.fetch_name(User, request["userId"])
                return f"Change the role of {user_name} to {format_enum_name(request['role'])}"
            case "user.set_status":
                verb = "Reactivate" if request["status"] == "ACTIVE" else "Suspend"
                return f"{verb} {await self.fetch_name(User, request['userId'])}"
            case "wallet.set_limit":
                wallet = await self.snapshots.find(Wallet, request["walletId"])
                assert wallet
                name = await self.fetch_name(Wallet, wallet.id)
                limit_text = format_limit(request["overdraftLimit"], wallet.asset)
                return f"Let {name} be overdrawn by {limit_text}"
        return None

    async def _summarize_fee(self, request: ApprovalRequest) -> str:
        code, terms = request["currency"], request["terms"]
        flat, percentage = (
            format_decimal(terms.get("flat", 0)),
            format_percent(terms.get("basisPoints", 0)),
        )
        wallet = terms.get("walletId")
        wallet_clause = f", paid into {await self.fetch_name(Wallet, wallet)}" if wallet else ""
        return f"Charge {flat} {code} plus {percentage} on each {code} transfer{wallet_clause}"

    async def _summarize_key(self, request: ApprovalRequest) -> str:
        limits = request.get("limits", {})
        scopes = ", ".join(limits.get("scopes", DEFAULT_SCOPES))
        prefix, expiry = limits.get("walletPrefix"), limits.get("expiresAt")
        templates = ", ".join(limits.get("templates") or ())
        return (
            f"Give the service {request['name']} a key to {scopes},"
            f" for {f'the wallets under {prefix}' if prefix else 'every wallet'},"
            f"{f' writing only from the templates {templates},' if templates else ''}"
            f" {f'until {expiry}' if expiry else 'with no expiry'}"
        )

    async def _summarize_reversal(self, request: ApprovalRequest) -> str:
        original = convert(request["original"], OriginalTransaction)
        total_text = " and ".join(
            [
                await self.format_amount(amount_minor, code)
                for code, amount_minor in original.compute_totals().items()
            ]
        )
        amount, first_posting = request.get("amount"), original.postings[0]
        part = "all that is left" if amount is None else format_limit(amount, first_posting.asset)
        fee = ", and refund any fee" if request.get("refundFee") else ", but keep any fee"
        if original.kind is not Kind.TRANSFER:  # A commission in any other kind is refunded too.
            fee = ""
        payers = [posting.wallet for posting in original.postings if int(posting.amount) < 0]
        payer = await self.fetch_name(Wallet, payers[0]) + (" and others" if payers[1:] else "")
        return f"Reverse {part} of a transaction that took {total_text} from {payer}{fee}"


class ApprovalSummaries:
    def __init__(self, core: _CoreSummaries, policies: Policies[PresentationPolicy]) -> None:
        self._policies = [core, *policies]

    async def summarize_approval(self, approval: Approval) -> str:
        """Return a one-sentence summary of the action that `approval` requests."""
        for policy in self._policies:
            if summary := await policy.summarize_approval(approval.action, approval.request):
                return f"{summary}."
        return f"Execute the action {approval.action}."
