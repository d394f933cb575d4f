import re

import pyotp

from tests.support.browser import BrowserClient
from tests.support.harness import (
    ROOT_EMAIL,
    ROOT_PASSWORD,
    get_mail_body,
    get_response_data,
    make_unique_name,
    wait_until,
)


def wait_for_emailed_link(demo, email, path):
    """Wait for an email to `email` with a token link to `path`, and return the link."""
    pattern = rf"http://127\.0\.0\.1:{demo.port}{path}\?token=\S+"
    return wait_until(lambda: re.search(pattern, "".join(map(get_mail_body, demo.mail(email)))))[0]


def test_registration_verification_and_password_reset_by_email_links(demo):
    email, browser = make_unique_name() + "@example.com", BrowserClient(demo).open("/login")
    assert "alice@example.com" in browser.text
    form_values = {
        "email": email,
        "password": ROOT_PASSWORD,
        "firstName": "Ada",
        "lastName": "Test",
    }
    browser.open("/register").submit("/register", **form_values).log_in(email, ROOT_PASSWORD)
    browser.open(wait_for_emailed_link(demo, email, "/verify-email")).submit("/verify-email")
    assert get_response_data(browser.get("/get/accounts/me"))["emailVerified"]

    get_response_data(
        demo.client().post(
            "/auth/forgot-password", json={"email": email}, headers={"Host": "other.example.com"}
        )
    )
    anonymous_browser = BrowserClient(demo).open(
        wait_for_emailed_link(demo, email, "/reset-password")
    )
    anonymous_browser.submit("/reset-password", 400, password="short")
    anonymous_browser.submit("/reset-password", password="another long one").log_in(
        email, "another long one"
    )
    assert browser.get("/get/accounts/me").status_code == 401
    assert (
        "on its way"
        in anonymous_browser.open("/forgot-password").submit("/forgot-password", email=email).text
    )


def test_settings_forms_update_profile_documents_sessions_and_password(demo):
    user = demo.new_user()
    browser = BrowserClient(demo).log_in(user.user["email"], ROOT_PASSWORD).open("/settings")
    assert "reopens your identity check" not in browser.text
    browser.submit("/settings/profile", firstName="Grace")
    browser.submit("/settings/documents", files={"file": ("id.png", b"scan")}, type="PASSPORT")
    assert browser.get(browser.page.find("a", string="Passport")["href"]).content == b"scan"
    assert get_response_data(user.get("/accounts/me"))["firstName"] == "Grace"
    assert "reopens your identity check" in browser.text

    browser.submit(browser.page.select_one("form[action$='/end']")["action"])
    assert user.get("/accounts/me").status_code == 401

    browser.submit("/settings/password", 401, currentPassword="wrong", newPassword="a new long one")
    assert browser.page.select_one("[aria-invalid]")["name"] == "currentPassword"
    browser.submit(
        "/settings/password", currentPassword=ROOT_PASSWORD, newPassword="a new long one"
    )
    assert demo.login(user.user["email"], "a new long one").user["id"] == user.user["id"]


def test_new_administrator_completes_two_factor_setup(new_ledger):
    ledger = new_ledger().init().start(workers=1)
    browser = BrowserClient(ledger)
    assert "demo" not in browser.open("/login").text
    browser.log_in(ROOT_EMAIL, ROOT_PASSWORD).open("/")
    assert browser.answer.url.path == "/settings/two-factor"

    setup_code = ledger.create_setup_code(ROOT_EMAIL)
    browser.submit("/settings/two-factor", password=ROOT_PASSWORD, setupCode=setup_code)
    assert browser.page.select_one("svg path")["d"]
    authenticator = pyotp.TOTP(browser.page.find(id="secret").text)
    browser.submit("/settings/two-factor/confirm", 401, code="wrong")
    fields = browser.fields("/settings/two-factor/confirm") | {"code": authenticator.now()}
    browser.submit("/settings/two-factor/confirm", **fields)
    code, *_ = browser.page.find(id="codes").text.split()
    assert code in browser.post("/settings/two-factor/confirm", data=fields).text  # A double click.
    assert browser.open("/").answer.url.path == "/"

    browser.open("/settings/two-factor")
    browser.submit("/settings/two-factor/off", password=ROOT_PASSWORD, code=code)
    assert "It is off" in browser.text
