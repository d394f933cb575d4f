from concurrent.futures import ThreadPoolExecutor
from decimal import Decimal

import pytest
from hypothesis import given
from hypothesis import strategies as st

from counterfoil.demo.setup import PASSWORDS
from counterfoil.domain.errors import InvalidInputError
from counterfoil.domain.user import Role
from counterfoil.http.pages.amounts import parse_form_amount
from counterfoil.http.pages.forms import Form
from tests.support.browser import BrowserClient
from tests.support.harness import (
    ROOT_PASSWORD,
    get_response_data,
    get_response_error,
    make_unique_name,
)


def log_in_browser(demo, user):
    return BrowserClient(demo).log_in(user.user["email"], ROOT_PASSWORD)


def fetch_balances(user):
    return {currency: wallet["balance"] for currency, wallet in user.own_wallets().items()}


def parse_amount(raw_amount):
    return parse_form_amount(Form("", {"amount": raw_amount}))


@pytest.mark.parametrize(
    "raw_amount",
    ["10,50", "1,000", "1.000,50", "0,500.00", "1,00.5", "1e3", "1_0", "1 0", "-5", ""],
)
def test_ambiguous_amount_is_rejected(raw_amount):
    with pytest.raises(InvalidInputError, match="a point for decimals"):
        parse_amount(raw_amount)


@given(st.decimals(0, 10**12, places=2))
def test_an_amount_is_read_with_or_without_commas(amount):
    assert Decimal(parse_amount(f" {amount:,} ")) == Decimal(parse_amount(str(amount))) == amount


def test_the_fee_is_shown_first_and_a_double_click_or_a_reload_pays_once(demo):
    payer, payee = demo.new_user(USD="5000.00"), demo.new_user(USD=None)
    browser = log_in_browser(demo, payer).open("/send")
    terms = {"receiverEmail": payee.user["email"], "description": "<b>Rent</b>"}
    browser.submit("/send", 400, amount="10,50", **terms)
    assert browser.page.select_one("[aria-invalid]")["value"] == "10,50"

    browser.submit("/send", amount="1,000.50")
    assert "They receive 1,000.50 USD Fee 2.00 USD You pay 1,002.50 USD" in browser.text
    assert fetch_balances(payer) == {"USD": "5000.00"}

    confirmation = browser.fields("/send")
    with ThreadPoolExecutor(2) as executor:
        responses = list(executor.map(lambda _: browser.post("/send", data=confirmation), range(2)))
    browser.submit("/send")
    assert {response.url for response in responses} == {browser.answer.url}
    assert (fetch_balances(payer), fetch_balances(payee)) == (
        {"USD": "3997.50"},
        {"USD": "1000.50"},
    )

    assert "<b>Rent</b>" in browser.text
    assert (
        "<b>Rent</b>"
        in get_response_data(browser.get(browser.page.select_one("[download]")["href"]))["private"]
    )
    assert "\N{MINUS SIGN}1,002.50 USD" in browser.open("/transactions?type=TRANSFER").text
    assert "3,997.50 USD" in browser.open("/").text


def test_a_fee_that_changed_after_the_review_is_not_charged(demo, service):
    code = make_unique_name("F").upper()
    get_response_data(service.post("/admin/assets", json={"code": code, "decimals": 2}))
    payer, receiver = demo.new_user(**{code: "100.00"}), service.wallet(code)
    browser = log_in_browser(demo, payer).open("/send")
    assert "Fee 0.00" in browser.submit("/send", receiverEmail=receiver, amount="10").text

    get_response_data(service.put(f"/admin/fees/{code}", json={"flat": "3.00"}))
    assert f"The fee is now 3.00 {code}" in browser.submit("/send", 409).text
    assert fetch_balances(payer) == {code: "100.00"}

    assert "You pay 13.00" in browser.submit("/send").text
    browser.submit("/send")
    assert fetch_balances(payer) == {code: "87.00"}


def test_preview_fails_with_the_same_error_as_the_transfer(demo, service):
    body = {"amount": "9", "currency": "USD", "receiverWalletId": service.wallet()}
    response = demo.new_user(USD="10.00").post("/transactions/transfer/preview", json=body)
    assert get_response_error(response) == (422, "INSUFFICIENT_FUNDS")


def test_a_quote_counts_down_and_is_used_once(demo):
    user = demo.new_user(USD="100.00")
    browser = log_in_browser(demo, user).submit("/wallets", currency="eur").open("/exchange")
    browser.submit("/exchange", fromCurrency="USD", toCurrency="EUR", sourceAmount="50")
    assert 0 < int(browser.page.select_one("[data-countdown]")["data-countdown"]) <= 60
    quote = browser.answer.url.path
    fields = browser.fields(quote)
    assert browser.post(quote, data=fields).url == browser.post(quote, data=fields).url
    assert fetch_balances(user) == {"USD": "50.00", "EUR": "46.00"}
    assert "has been used" in browser.open(quote).text


def test_a_quote_by_target_amount_is_renewed_by_target_amount(demo):
    user = demo.new_user(USD="100.00", EUR=None)
    browser = log_in_browser(demo, user).open("/exchange")
    browser.submit("/exchange", fromCurrency="USD", toCurrency="EUR", targetAmount="50")
    assert "target=50.00" in browser.page.find("a", string="Get a new quote")["href"]
    browser.submit(browser.answer.url.path)
    assert fetch_balances(user) == {"USD": "45.65", "EUR": "50.00"}


def test_administrator_partially_reverses_a_split_payment(demo, service):
    payer, seller = service.wallet(balance="10"), service.wallet()
    journal = service.journal((payer, "-10"), (seller, "8"), (service.wallet(), "2"))
    path = f"/transactions/{get_response_data(journal)['id']}"
    admin = BrowserClient(demo).log_in("admin@novapay.com", PASSWORDS[Role.ADMIN]).open(path)
    admin.submit(f"{path}/reverse", reason="Returned", amount="5", reference="R1")
    assert "Refunded 5.00 USD" in admin.text
    assert service.balance(seller) == "4.00"


def test_transaction_page_shows_wallet_names_template_and_overdraft(demo, service):
    name, user = make_unique_name("debtor"), demo.new_user(USD=None)
    service.wallet(name=name)
    movement = {
        "currency": "USD",
        "amount": "{total}",
        "from": [{"wallet": name, "overdraft": "unlimited"}],
        "to": [{"wallet": user.own_wallets()["USD"]["id"]}],
    }
    template = {"parameters": {"total": "amount"}, "movements": [movement]}
    get_response_data(service.put(f"/ledger/templates/{name}", json=template))
    body = {"template": name, "parameters": {"total": "7.50"}}
    hold = get_response_data(service.command("/ledger/holds", body))
    capture = get_response_data(service.command(f"/ledger/holds/{hold['id']}/capture", {}))
    path = f"/transactions/{capture['transactionId']}"

    admin = BrowserClient(demo).log_in("admin@novapay.com", PASSWORDS[Role.ADMIN]).open(path)
    assert f"Template {name}, version 1" in admin.text
    assert "Parameters total 7.50" in admin.text
    assert f"{name} Authorised overdraft: unlimited 7.50 USD" in admin.text
    assert admin.page.select_one(f"a[href='/admin/events/{hold['id']}']")
    assert name not in log_in_browser(demo, user).open(path).text


def test_a_statement_is_for_its_owner_and_downloads(demo):
    user = demo.new_user(USD="1234.00")
    path = f"/wallets/{user.own_wallets()['USD']['id']}"
    browser = log_in_browser(demo, user).open(f"{path}?from=2020-01-01")
    assert "Opening balance 0.00 USD Closing balance 1,234.00 USD" in browser.text
    assert "1234.00" in browser.get(browser.page.find("a", string="Download CSV")["href"]).text
    assert "No money moved" in browser.open(f"{path}?to=2020-01-01").text
    browser.open(f"{path}?from=soon", 400).open("/transactions/history", 404)
    log_in_browser(demo, demo.new_user()).open(path, 404)


def test_administrator_partially_reverses_a_transfer(demo, service):
    payer = demo.new_user(USD="100.00")
    path = (
        f"/transactions/{get_response_data(payer.transfer(None, service.wallet(), '30.00'))['id']}"
    )
    assert "Reverse" not in log_in_browser(demo, payer).open(path).text
    admin = BrowserClient(demo).log_in("admin@novapay.com", PASSWORDS[Role.ADMIN]).open(path)
    admin.submit(f"{path}/reverse", reason="Overpaid", amount="10", refundFee="on")
    assert "Partially reversed" in admin.text
    assert fetch_balances(payer) == {"USD": "80.00"}


def test_notifications_are_marked_read_and_turned_off(demo, service):
    user = demo.new_user(USD=None)
    get_response_data(service.transfer(service.wallet(balance="20.00"), user.user["email"], "7.00"))
    browser = log_in_browser(demo, user).open("/notifications")
    assert "7.00 USD" in browser.page.select_one("[data-live]").text
    browser.submit("/notifications/read")
    assert get_response_data(user.get("/notifications/unread")) == {"unread": 0}

    fields = browser.open("/notifications/preferences").fields("/notifications/preferences")
    del fields["payments.email"]
    browser.post("/notifications/preferences", data=fields)
    preferences = get_response_data(user.get("/notifications/preferences"))["preferences"]
    assert preferences["payments"] == {"inApp": True, "email": False}


def list_entry_rows(browser):
    """Return each entry's first word, and whether it is a debit."""
    rows = [row("td") for row in browser.page.select("tbody tr")]
    return [(wallet.text.split()[0], bool(debit.text)) for wallet, debit, _ in rows]


def test_a_refunds_sender_is_the_wallet_that_pays_it(demo, service):
    payer = demo.new_user(USD="100.00")
    transaction = get_response_data(payer.transfer(None, service.wallet(), "30.00"))
    body = {"reason": "Returned", "refundFee": True}
    refund = get_response_data(
        service.command(f"/admin/transactions/{transaction['id']}/reverse", body)
    )
    browser = log_in_browser(demo, payer).open(f"/transactions/{refund['id']}")
    assert list_entry_rows(browser) == [("Your", False), ("Sender", True), ("Fee", True)]
    assert "Fee refunded 2.00 USD" in browser.text


def test_an_exchange_is_received_only_by_its_receiver(demo, service):
    payer, payee = demo.new_user(USD="100.00"), demo.new_user(EUR=None)
    browser = log_in_browser(demo, payer).submit("/wallets", currency="EUR").open("/exchange")
    browser.submit("/exchange", fromCurrency="USD", toCurrency="EUR", sourceAmount="50")
    path = browser.submit(
        browser.answer.url.path, receiverEmail=payee.user["email"]
    ).answer.url.path
    assert "Paid to the receiver 46.00 EUR" in browser.text
    assert "You received 46.00 EUR" in log_in_browser(demo, payee).open(path).text

    refund = get_response_data(service.command(f"/admin{path}/reverse", {"reason": "Mistake"}))
    browser.open(f"/transactions/{refund['id']}")
    assert list_entry_rows(browser)[::3] == [("Your", False), ("Sender", True)]
    assert browser.get(browser.page.select_one("[download]")["href"]).status_code == 200
