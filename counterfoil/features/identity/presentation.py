"""The approval summary of a manual email verification."""

from counterfoil.domain.user import User
from counterfoil.queries.presentation import ApprovalRequest, PresentationPolicy


class IdentityPresentation(PresentationPolicy):
    async def summarize_approval(self, action: str, request: ApprovalRequest) -> str | None:
        match action:
            case "user.vouch":
                user_name = await self.fetch_name(User, request["userId"])
                return f"Treat the address {user_name} as verified"
        return None
