"""The ledger's status, and charts of the last five weeks."""

from datetime import date, timedelta
from typing import Any

from counterfoil.domain.user import ADMINS
from counterfoil.http.pages.console.charts import build_chart
from counterfoil.http.pages.routing import Pages
from counterfoil.http.pages.visit import PageContext

pages = Pages()

_CHART_WEEKS = 5


@pages("GET /admin", ADMINS)
async def show_overview(context: PageContext) -> None:
    """Render with eventual consistency, because this page must report a stalled projection."""

    async def fetch_eventual(path: str, **query: object) -> Any:
        return await context.fetch_data(path, consistency="eventual", **query)

    status, stats = await context.fetch_data("/admin/status"), await fetch_eventual("/admin/stats")
    today = date.fromisoformat(status["now"][:10])
    first_day = today - timedelta(today.weekday(), weeks=_CHART_WEEKS - 1)
    days = [first_day + timedelta(offset) for offset in range((today - first_day).days + 1)]
    daily_rows = await fetch_eventual("/reports/daily", **{"from": first_day, "to": today})
    currencies = [row["currency"] for row in stats["currencies"]]
    currency = context.param("currency") or _select_most_active_currency(currencies, daily_rows)
    currency_rows = [row for row in daily_rows if row["currency"] == currency]
    charts = [
        build_chart(title, currency, days, {row["date"]: row[field] for row in currency_rows})
        for title, field in (("Volume by day", "volume"), ("Fees by day", "fees"))
    ]
    await context.render(
        "console/overview.html",
        status=status,
        stats=stats,
        books=await fetch_eventual("/admin/ledger/verify"),
        currencies=currencies,
        currency=currency,
        charts=charts,
        days=days,
    )


def _select_most_active_currency(currencies: list[str], daily_rows: list[Any]) -> str:
    counts = dict.fromkeys(currencies, 0)
    for row in daily_rows:
        counts[row["currency"]] = counts.get(row["currency"], 0) + row["transactions"]
    return max(counts, key=counts.__getitem__, default="")
