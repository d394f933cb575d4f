"""The wallet tree, the trial balance, and one wallet's controls."""

import re
from urllib.parse import urlencode

from counterfoil.domain.user import ADMINS
from counterfoil.http.pages.amounts import parse_form_amount
from counterfoil.http.pages.console.naming import fetch_links
from counterfoil.http.pages.console.preconditions import check_unchanged
from counterfoil.http.pages.pending_approvals import list_pending_approvals
from counterfoil.http.pages.routing import Pages
from counterfoil.http.pages.visit import PageContext

pages = Pages()

_TRAILING_UUID = re.compile(r":([0-9a-f]{8}(?:-[0-9a-f]{4}){3}-[0-9a-f]{12}):$")
"""Matches the name of a user's wallet group, which is then labelled with its owner."""


async def _render_level(context: PageContext, template: str) -> None:
    """Render `template` with the trial balance level that the query's `prefix` selects."""
    filters = {name: context.param(name) for name in ("currency", "asOf") if context.param(name)}
    level = await context.fetch_data(
        "/reports/trial-balance/level",
        prefix=context.param("prefix"),
        offset=context.param("offset"),
        **filters,
    )

    def build_level_url(prefix: str, **extra_query: int) -> str:
        return "?" + urlencode({**filters, "prefix": prefix, **extra_query})

    for line in level["lines"]:
        line["about"] = (match := _TRAILING_UUID.search(line["name"])) and match[1]
    names = await fetch_links(context, level["lines"], "about")
    await context.render(template, level=level, at=build_level_url, names=names)


@pages("GET /admin/wallets", ADMINS)
async def show_wallet_tree(context: PageContext) -> None:
    await _render_level(context, "console/tree.html")


@pages("GET /admin/trial-balance", ADMINS)
async def show_trial_balance(context: PageContext) -> None:
    await _render_level(context, "console/trial_balance.html")


@pages("GET /admin/wallets/{wallet_id}", ADMINS, subject_type="Wallet")
async def show_wallet(context: PageContext, wallet_id: str) -> None:
    wallet = await context.fetch_data(f"/admin/wallets/{wallet_id}")
    balance = await context.fetch_data(f"/accounts/wallets/{wallet_id}/balance")
    names = await fetch_links(context, [wallet], "ownerId")
    pending_approvals = await list_pending_approvals(context, "wallet.", subject_id=wallet["id"])
    await context.render(
        "console/wallet.html",
        wallet=wallet,
        money=balance,
        names=names,
        pending_approvals=pending_approvals,
    )


@pages("POST /admin/wallets/{wallet_id}/status", ADMINS, form_handler=show_wallet)
async def set_status(context: PageContext, wallet_id: str) -> None:
    path = f"/admin/wallets/{wallet_id}"
    result = await context.send_request(
        f"PATCH {path}/status", context.form.get_non_empty("status", "reason")
    )
    context.redirect(path, f"The wallet is {result['status'].lower()}.")


@pages("POST /admin/wallets/{wallet_id}/limit", ADMINS, form_handler=show_wallet)
async def set_limit(context: PageContext, wallet_id: str) -> None:
    path = f"/admin/wallets/{wallet_id}"
    limit = context.form.values.get("overdraftLimit", "").strip().lower()
    if limit != "unlimited":
        limit = parse_form_amount(context.form, "overdraftLimit")
    body = context.form.get_non_empty("reason") | {"overdraftLimit": limit}
    await check_unchanged(context, path, "overdraftLimit")
    result = await context.send_request(f"PATCH {path}/limit", body)
    context.redirect_after_action(path, result, "The limit is changed.")
