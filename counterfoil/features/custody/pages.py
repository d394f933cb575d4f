"""Deposit addresses, deposits and withdrawals."""

from typing import Any

from counterfoil.features.chains import ChainRegistry
from counterfoil.http.access import USERS
from counterfoil.http.pages.amounts import parse_form_amount
from counterfoil.http.pages.client import ApiError
from counterfoil.http.pages.navigation import NON_ADMINS, NavigationLink, Section
from counterfoil.http.pages.routing import Pages
from counterfoil.http.pages.visit import PageContext
from counterfoil.http.pages.wallets import fetch_own_wallets

pages = Pages()


def _has_chains(*, chains: ChainRegistry) -> bool:
    return bool(chains)


NAVIGATION = [
    NavigationLink(Section.ACCOUNT, 60, "/custody", "Deposit, withdraw", NON_ADMINS, _has_chains)
]


@pages("GET /custody", USERS)
async def show_custody(context: PageContext) -> None:
    chains = await context.fetch_data("/chains")
    token_currencies = {token["currency"] for chain in chains for token in chain["tokens"]}
    wallet_currencies = {
        wallet["currency"] for wallet in (await fetch_own_wallets(context)).values()
    }
    list_name = "withdrawals" if context.param("list") == "withdrawals" else "deposits"
    await context.render(
        "custody/custody.html",
        addresses={
            chain["name"]: await _fetch_deposit_address(context, chain["name"]) for chain in chains
        },
        currencies=sorted(token_currencies & wallet_currencies),
        shown=list_name,
        found=await context.fetch_page(f"/{list_name}"),
    )


async def _fetch_deposit_address(context: PageContext, chain: str) -> Any:
    """Return the address, or None if `chain` is unavailable, so that other chains still render."""
    try:
        return (await context.fetch_data("/deposit-addresses", chain=chain))[0]
    except ApiError as error:
        if error.code != "UNAVAILABLE":
            raise
        return None


@pages("POST /custody", USERS, form_handler=show_custody)
async def submit_withdrawal(context: PageContext) -> None:
    """Show the review step, return to the form, or request the reviewed withdrawal."""
    form = context.form
    if "change" in form.values:
        await show_custody(context)
        return
    terms = form.get_non_empty("currency", "address") | {"amount": parse_form_amount(form)}
    if "reviewed" in form.values:
        await context.send_request("POST /withdrawals", terms)
        context.redirect("/custody?list=withdrawals", "The withdrawal has been requested.")
    else:
        await context.render("custody/review.html", terms=terms)


@pages("POST /withdrawals/{withdrawal_id}/cancel", USERS, form_handler=show_custody)
async def cancel_withdrawal(context: PageContext, withdrawal_id: str) -> None:
    await context.send_request(f"POST /withdrawals/{withdrawal_id}/cancel")
    context.redirect("/custody?list=withdrawals", "The withdrawal is cancelled.")
