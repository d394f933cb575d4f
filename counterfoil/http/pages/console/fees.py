"""Fees and thresholds."""

from typing import Any

from counterfoil.domain.asset import BASIS_POINTS
from counterfoil.domain.user import ADMINS
from counterfoil.http.pages.amounts import parse_form_amount
from counterfoil.http.pages.pending_approvals import list_pending_approvals
from counterfoil.http.pages.reading import parse_integer
from counterfoil.http.pages.routing import Pages
from counterfoil.http.pages.visit import PageContext
from counterfoil.http.routes.assets import parse_path_currency

pages = Pages()


@pages("GET /admin/fees", ADMINS)
async def show_fees(context: PageContext) -> None:
    page = await context.fetch_page("/admin/assets")
    selected_asset = next(
        (row for row in page.rows if row["code"] == context.param("currency")), None
    )
    await context.render(
        "console/fees.html",
        found=page,
        chosen=selected_asset or {},
        pending_approvals=await list_pending_approvals(context, "asset."),
    )


async def put_setting(context: PageContext, path: str, body: dict[str, Any]) -> None:
    """PUT `body` and the form's `reason` to API `path`, and redirect to the fees page."""
    result = await context.send_request(f"PUT {path}", body | context.form.get_non_empty("reason"))
    context.redirect_after_action("/admin/fees", result, "The change is made.")


def _parse_currency(context: PageContext) -> str:
    return parse_path_currency(context.form.values.get("currency", ""))


def parse_basis_points(context: PageContext) -> dict[str, int]:
    """Return the form's integer `basisPoints` as a field of an API request body."""
    return {
        "basisPoints": parse_integer(
            context.form.values.get("basisPoints"), "basisPoints", 0, BASIS_POINTS
        )
    }


async def put_threshold(context: PageContext, path: str) -> None:
    """PUT the form's `amount`, or null if it is empty, to API `path` under the form's currency."""
    currency = _parse_currency(context)
    amount = parse_form_amount(context.form) if context.form.get_non_empty("amount") else None
    await put_setting(context, f"{path}/{currency}", {"amount": amount})


@pages("POST /admin/fees/transfer", ADMINS, form_handler=show_fees)
async def set_fee(context: PageContext) -> None:
    body = {"flat": parse_form_amount(context.form, "flat"), **parse_basis_points(context)}
    await put_setting(context, f"/admin/fees/{_parse_currency(context)}", body)


@pages("POST /admin/fees/threshold", ADMINS, form_handler=show_fees)
async def set_threshold(context: PageContext) -> None:
    await put_threshold(context, "/admin/thresholds")
