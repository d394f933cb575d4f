"""The approval summary of an erasure."""

from counterfoil.domain.user import User
from counterfoil.queries.presentation import ApprovalRequest, PresentationPolicy


class ErasurePresentation(PresentationPolicy):
    async def summarize_approval(self, action: str, request: ApprovalRequest) -> str | None:
        match action:
            case "user.erase":
                user_name = await self.fetch_name(User, request["userId"])
                return f"Erase the personal data of {user_name}, for good"
        return None
