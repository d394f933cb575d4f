"""Currency exchange: requesting a quote, and executing it before it expires."""

from counterfoil.http.access import USERS
from counterfoil.http.pages.amounts import parse_form_amount
from counterfoil.http.pages.client import ApiError
from counterfoil.http.pages.fragments import Fragment
from counterfoil.http.pages.navigation import NON_ADMINS, NavigationLink, Section
from counterfoil.http.pages.routing import Pages
from counterfoil.http.pages.visit import PageContext
from counterfoil.http.pages.wallets import fetch_own_wallets

pages = Pages()
NAVIGATION = [NavigationLink(Section.ACCOUNT, 40, "/exchange", "Exchange", NON_ADMINS)]
FRAGMENTS = [Fragment("wallets/home.html", "exchange/home_fragment.html")]


@pages("GET /exchange", USERS)
async def show_exchange_form(context: PageContext) -> None:
    currencies = {wallet["currency"] for wallet in (await fetch_own_wallets(context)).values()}
    await context.render("exchange/form.html", currencies=sorted(currencies))


@pages("POST /exchange", USERS, form_handler=show_exchange_form)
async def request_quote(context: PageContext) -> None:
    terms = context.form.get_non_empty("fromCurrency", "toCurrency")
    for name in context.form.get_non_empty("sourceAmount", "targetAmount"):
        terms[name] = parse_form_amount(context.form, name)
    quote = await context.send_request("POST /fx/quote", terms)
    context.redirect(f"/exchange/{quote['id']}{'?fixed=target' if 'targetAmount' in terms else ''}")


@pages("GET /exchange/{quote_id}", USERS)
async def show_quote(context: PageContext, quote_id: str) -> None:
    quote = await context.fetch_data(f"/fx/quote/{quote_id}")
    await context.render(
        "exchange/quote.html", quote=quote, wallets=await fetch_own_wallets(context)
    )


@pages("POST /exchange/{quote_id}", USERS, form_handler=show_quote)
async def execute_quote(context: PageContext, quote_id: str) -> None:
    form = context.form
    receiver = form.get_non_empty("receiverEmail") or form.get_non_empty("receiverWalletId")
    body = form.get_non_empty("senderWalletId") | receiver | {"quoteId": quote_id}
    transaction = await context.send_request("POST /fx/transfer", body)
    context.redirect(f"/transactions/{transaction['id']}", "The money has been exchanged.")


def select_error_text(error: ApiError) -> str | None:
    return {
        "sameCurrency": "choose two different currencies",
        "oneAmountRequired": "enter either the amount to pay or the amount to receive",
    }.get(error.details.get("cause", ""))
