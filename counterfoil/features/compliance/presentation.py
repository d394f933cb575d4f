"""Approval summaries of KYC and sanctions decisions."""

from counterfoil.domain.user import User
from counterfoil.features.compliance.domain.kyc_usage import KYC_WINDOW_DAYS
from counterfoil.queries.presentation import (
    ApprovalRequest,
    PresentationPolicy,
    format_enum_name,
    format_limit,
)


class CompliancePresentation(PresentationPolicy):
    async def summarize_approval(self, action: str, request: ApprovalRequest) -> str | None:
        match action:
            case "asset.set_kyc_threshold":
                if request["amount"] is None:
                    return f"Let unverified users pay any amount of {request['currency']}"
                limit_text = format_limit(request["amount"], request["currency"])
                return f"Let unverified users pay up to {limit_text} in {KYC_WINDOW_DAYS} days"
            case "sanctions.review_hit":
                user_name = await self.fetch_name(User, request["userId"])
                status = format_enum_name(request["status"])
                return f"Mark the sanctions hit on {user_name} as {status}"
            case "user.override_kyc":
                user_name = await self.fetch_name(User, request["userId"])
                return f"Set the KYC status of {user_name} to {format_enum_name(request['status'])}"
        return None
