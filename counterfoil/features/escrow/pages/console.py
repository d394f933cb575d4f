"""The escrow fee and the escrow charts, on the console's pages."""

from collections import defaultdict
from datetime import date
from decimal import Decimal, localcontext
from functools import partial
from typing import Any

from counterfoil.domain.money import MAX_DIGITS
from counterfoil.domain.user import ADMINS
from counterfoil.http.pages.console.charts import Chart, build_chart
from counterfoil.http.pages.console.fees import parse_basis_points, put_setting, show_fees
from counterfoil.http.pages.fragments import Fragment, TemplateValues
from counterfoil.http.pages.pending_approvals import list_pending_approvals
from counterfoil.http.pages.routing import Pages
from counterfoil.http.pages.visit import PageContext

pages = Pages()


@pages("POST /admin/fees/escrow", ADMINS, form_handler=show_fees)
async def set_escrow_fee(context: PageContext) -> None:
    await put_setting(context, "/admin/escrow-fee", parse_basis_points(context))


async def _load_escrow_fee(context: PageContext, values: TemplateValues) -> None:
    values["escrow_fee"] = await context.fetch_data("/escrow-fee")
    values["pending_approvals"] += await list_pending_approvals(context, "escrow.fee")


async def _load_charts(context: PageContext, values: TemplateValues) -> None:
    """Add the GMV and dispute charts for the overview's `currency` and `days`."""
    if not values["currency"]:
        return
    currency, days = values["currency"], values["days"]
    period = {"from": days[0], "to": days[-1]}
    fetch_report = partial(context.fetch_data, "/reports/escrows", consistency="eventual", **period)
    daily_rows = await fetch_report()
    currency_rows = [row for row in daily_rows if row["currency"] == currency]
    chain = next((row["chain"] for row in currency_rows), None)
    chain_label = f"on {chain.capitalize()}" if chain else "off chain"
    gmv_by_date = {row["period"]: row["gmv"] for row in currency_rows}
    values["chains"] = _sum_gmv_by_chain(daily_rows)
    values["charts"] += [
        build_chart(f"Escrow GMV by day, {chain_label}", currency, days, gmv_by_date),
        *_build_dispute_charts(days[::7], await fetch_report(by="week", currency=currency)),
    ]


def _build_dispute_charts(weeks: list[date], weekly_rows: list[Any]) -> list[Chart]:
    def scale_field(field: str, factor: Decimal) -> dict[str, str]:
        non_null_rows = (row for row in weekly_rows if row[field] is not None)
        return {row["period"]: f"{Decimal(row[field]) * factor:.1f}" for row in non_null_rows}

    hours = scale_field("meanResolutionSeconds", 1 / Decimal(3600))
    return [
        build_chart("Dispute rate by week", "%", weeks, scale_field("disputeRate", Decimal(100))),
        build_chart("Mean time to resolve, by week", "hours", weeks, hours),
    ]


def _sum_gmv_by_chain(escrow_rows: list[Any]) -> list[tuple[str, str, str]]:
    sums: dict[tuple[str, str], Decimal] = defaultdict(Decimal)
    with localcontext(prec=2 * MAX_DIGITS):
        for row in escrow_rows:
            sums[row["chain"] or "off chain", row["currency"]] += Decimal(row["gmv"])
    return [(chain, currency, f"{gmv:f}") for (chain, currency), gmv in sorted(sums.items())]


FRAGMENTS = [
    Fragment("console/fees.html", "escrows/fees_fragment.html", _load_escrow_fee),
    Fragment("console/overview.html", "escrows/overview_fragment.html", _load_charts),
]
