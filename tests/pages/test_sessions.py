import pytest

from tests.support.browser import BrowserClient
from tests.support.harness import ROOT_PASSWORD

ALICE = {"email": "alice@example.com", "password": "Customer@123!"}


@pytest.fixture
def browser(demo):
    return BrowserClient(demo).open("/login")


def test_the_session_is_a_cookie_that_scripts_and_other_sites_cannot_use(browser):
    response = browser.post("/login", data=browser.fields("/login") | ALICE, follow_redirects=False)
    (cookie,) = [
        header for header in response.headers.get_list("Set-Cookie") if "_session" in header
    ]
    assert "HttpOnly" in cookie
    assert "SameSite=Lax" in cookie
    policy = browser.answer.headers["Content-Security-Policy"]
    assert "default-src 'none'" in policy
    assert "unsafe" not in policy

    assert browser.get("/get/accounts/me").json()["data"]["email"] == ALICE["email"]
    assert browser.get("/api/v1/accounts/me").status_code == 401
    assert browser.post("/get/auth/logout").status_code == 404
    bearer_headers = {"Authorization": f"Bearer {browser.cookies['counterfoil_session']}"}
    assert browser.get("/api/v1/accounts/me", headers=bearer_headers).status_code == 401


def test_cookies_are_secure_on_a_non_loopback_host(demo):
    cookie = (
        BrowserClient(demo).get("/login", headers={"Host": "pay.example.com"}).headers["Set-Cookie"]
    )
    assert cookie.startswith("__Host-")
    assert "Secure" in cookie


def test_cross_site_form_is_rejected(demo, browser):
    own_fields, foreign_fields = (
        browser.fields("/login"),
        BrowserClient(demo).open("/login").fields("/login"),
    )
    for fields, site in [
        ({}, "none"),
        (foreign_fields, "none"),
        (own_fields, "cross-site"),
        (own_fields, "same-site"),
    ]:
        response = browser.post("/login", data=fields | ALICE, headers={"Sec-Fetch-Site": site})
        assert response.status_code == 403
    assert "counterfoil_session" not in browser.cookies


def test_validation_error_marks_its_field_and_preserves_input(browser):
    raw_email = '"><b>x'
    browser.submit("/login", 400, email=raw_email, password="kept secret")
    field = browser.page.select_one("[aria-invalid]")
    assert (field["name"], field["value"]) == ("email", raw_email)
    assert "email address" in browser.page.find(id=field["aria-describedby"]).text
    assert "kept secret" not in browser.answer.text


@pytest.mark.parametrize("next_url", ["//example.com", "/\\example.com", "https://example.com"])
def test_login_does_not_redirect_to_another_site(browser, next_url):
    fields = browser.fields("/login") | ALICE | {"next": next_url}
    assert browser.post("/login", data=fields, follow_redirects=False).headers["Location"] == "/"


def test_logging_out_ends_the_session_for_every_copy_of_the_cookie(demo):
    browser = BrowserClient(demo).log_in(demo.new_user().user["email"], ROOT_PASSWORD)
    second_browser = BrowserClient(demo)
    second_browser.cookies.update(browser.cookies)
    assert second_browser.get("/get/accounts/me").status_code == 200
    assert "logged out" in browser.open("/nowhere", 404).submit("/logout").text
    assert second_browser.get("/get/accounts/me").status_code == 401


def test_a_notice_is_shown_once_and_cleared_cookies_are_removed(browser):
    browser.submit("/login", **ALICE).submit("/logout")
    assert browser.page.select_one(".alert.good").text == "You have logged out."
    assert not browser.open("/login").page.select(".alert")
    assert not {"counterfoil_notice", "counterfoil_session"} & set(browser.cookies)
