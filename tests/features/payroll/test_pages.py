"""The payroll feature, through its forms."""

import pytest

from tests.support.forms import (
    build_upload,
    create_parties,
    log_in_browser,
)
from tests.support.harness import ROOT_PASSWORD, make_unique_name, wait_until

parties = pytest.fixture(create_parties, name="parties", scope="module")


@pytest.fixture(scope="module")
def employer(demo):
    """A CORPORATE user's API client and browser."""
    user = demo.new_user(USD="1000.00")
    demo.cli("users", "role", user.user["email"], "CORPORATE")
    return demo.login(user.user["email"], ROOT_PASSWORD), log_in_browser(demo, user)


def test_a_payroll_is_previewed_and_then_paid_once(parties, employer):
    user, browser = employer
    known_email, unknown_email = parties[1].user["email"], make_unique_name() + "@example.com"
    file = build_upload(
        f"email;amount\r\n{known_email};10,50\r\n{known_email};2,00\r\n{unknown_email};5,00\r\n".encode()
    )
    form_input = browser.open("/payroll").fields("/payroll")
    confirmations = []
    for _ in range(2):  # The preview is reloaded.
        browser.answer = browser.post("/payroll", data=form_input, files=file)
        confirmations.append(browser.fields("/payroll/confirm"))
    assert "Total 17.50 USD" in browser.text
    assert "email Email amount Amount" in browser.text
    assert f"stays with you. {unknown_email}" in browser.text
    assert f"will be paid. {known_email}" in browser.text
    assert user.all("/payroll/jobs") == []

    (path,) = {
        browser.post("/payroll/confirm", data=confirmation).url.path
        for confirmation in confirmations * 2
    }
    wait_until(lambda: not browser.open(path).page.select("[data-poll]"))
    assert "Paid 12.50 USD" in browser.text
    assert user.own_wallets()["USD"]["balance"] == "987.50"
    assert unknown_email in browser.get(browser.page.find("a", string="Download CSV")["href"]).text


def test_payroll_errors_are_listed_and_a_scheduled_payroll_can_be_cancelled(employer):
    _, browser = employer
    file = build_upload(b"email,amount\nnobody,1.00\nb@example.com,-2.00\n")
    table = browser.open("/payroll").submit("/payroll", 400, files=file).page.tbody
    cells = [[cell.text for cell in row("td")[:2]] for row in table("tr")]
    assert cells == [["2", "email"], ["3", "amount"]]
    file = build_upload(b"email,amount\nb@example.com,2.00\n")
    browser.submit("/payroll", files=file, payAt="2999-01-01T10:00").submit("/payroll/confirm")
    assert not browser.page.select("[data-poll]")
    assert "Cancelled" in browser.submit(f"{browser.answer.url.path}/cancel").text


def test_payroll_form_passes_the_file_options(employer):
    _, browser = employer
    file = build_upload(b"email,amount,Art\ne@example.com,2.00,Lohn\nf@example.com,3.00,Lohn\n")
    assert "ignore=Art" in browser.open("/payroll").submit("/payroll", 400, files=file).text
    options = {"layout.ignore": "Art", "layout.skip": "3"}
    assert "Total 2.00 USD" in browser.submit("/payroll", files=file, **options).text


def test_resent_payroll_offers_the_unpaid_rows(employer):
    _, browser = employer
    first_file = build_upload(b"email,amount\nc@example.com,2.00\n")
    second_file = build_upload(b"email,amount\nc@example.com,2.00\nd@example.com,3.00\n")

    def preview_file(file, status=200, **fields):
        fields["payAt"] = "2998-01-01T10:00"
        return browser.open("/payroll").submit("/payroll", status, files=file, **fields)

    preview_file(first_file).submit("/payroll/confirm")
    assert "Schedule only the unpaid rows: 3.00 USD" in preview_file(second_file).text
    assert "Skipped 1" in browser.submit("/payroll/confirm").text
    assert 'select "Pay employees again" to pay' in preview_file(second_file, 409).text
    preview_file(second_file, payAgain="on")
    assert "Total 5.00 USD" in browser.submit("/payroll/confirm").text
