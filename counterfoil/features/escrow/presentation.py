"""Event views and approval summaries of escrows."""

from counterfoil.domain.user import User
from counterfoil.features.escrow.domain.escrow import Escrow
from counterfoil.features.escrow.domain.inquiry import Inquiry
from counterfoil.infra.store.snapshots import SnapshotRepository
from counterfoil.queries.presentation import (
    ApprovalRequest,
    PresentationPolicy,
    ViewBuilders,
    format_limit,
    format_percent,
)
lazy from counterfoil.features.escrow.queries import EscrowQueries


class EscrowPresentation(PresentationPolicy):
    def __init__(self, snapshots: SnapshotRepository, queries: EscrowQueries) -> None:
        super().__init__(snapshots)
        self._queries = queries

    def get_view_builders(self) -> ViewBuilders:
        return {
            Escrow: self._queries.fetch_view,
            Inquiry: self._queries.fetch_inquiry_summary,
        }

    async def summarize_approval(self, action: str, request: ApprovalRequest) -> str | None:
        match action:
            case "escrow.fee":
                return f"Charge {format_percent(request['basisPoints'])} on new escrows"
            case "escrow.force_close":
                escrow, description = await self._describe_escrow(request)
                buyer, seller = [
                    await self.fetch_name(User, user_id)
                    for user_id in (escrow.buyer, escrow.seller)
                ]
                return (
                    f"Close {description}: {format_limit(request['buyerAmount'], escrow.asset)}"
                    f" to the buyer, {buyer},"
                    f" and {format_limit(request['sellerAmount'], escrow.asset)}, before any fee,"
                    f" to the seller, {seller}"
                )
            case "escrow.return_funds":
                escrow, description = await self._describe_escrow(request)
                buyer = await self.fetch_name(User, escrow.buyer)
                return f"Return what is held for {description} to the buyer, {buyer}"
        return None

    async def _describe_escrow(self, request: ApprovalRequest) -> tuple[Escrow, str]:
        """Return the escrow that `request` names, and a noun phrase for it or its milestone."""
        escrow = await self.snapshots.find(Escrow, request["escrow"])
        assert escrow
        part = f"milestone {request['milestone']} of " if request.get("milestone") else ""
        return (
            escrow,
            f"{part}an escrow of {await self.format_amount(escrow.total_minor, escrow.asset)}",
        )
