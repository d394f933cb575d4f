"""Approval summaries of exchange terms and rates."""

from counterfoil.queries.presentation import (
    ApprovalRequest,
    PresentationPolicy,
    format_decimal,
    format_limit,
    format_percent,
)


class FxPresentation(PresentationPolicy):
    async def summarize_approval(self, action: str, request: ApprovalRequest) -> str | None:
        match action:
            case "fx.enable":
                terms = request["terms"]
                limits = ", ".join(
                    format_limit(limit, code) for code, limit in terms["limits"].items()
                )
                return (
                    f"Offer exchange at {terms['source']} rates"
                    f" up to {terms['maxRateAgeSeconds']} seconds"
                    f" old, with a spread of {format_percent(terms['spreadBasisPoints'])},"
                    f" going short by at most {limits}"
                )
            case "fx.set_rates":
                table = request["table"]
                rates = ", ".join(
                    f"{format_decimal(rate)} {code}" for code, rate in table["rates"].items()
                )
                return f"Set the worth of 1 {table['base']} to {rates}"
        return None
