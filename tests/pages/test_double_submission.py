"""A form that is submitted twice takes effect once, and both submissions get its result."""

from base64 import b64decode

import pyotp
import pytest
import redis
from bs4 import BeautifulSoup

from counterfoil.demo.setup import PASSWORDS
from counterfoil.domain.user import Role
from tests.pages.test_account import wait_for_emailed_link
from tests.support.browser import BrowserClient
from tests.support.harness import ROOT_PASSWORD, get_response_data, make_unique_name

NEW_PASSWORD = "another long one"


@pytest.fixture
def user(demo):
    return demo.new_user()


@pytest.fixture
def browser(demo, user):
    return BrowserClient(demo).log_in(user.user["email"], ROOT_PASSWORD)


def get_locations(responses):
    return [response.headers.get("Location") for response in responses]


def get_texts(responses, selector):
    pages = [BeautifulSoup(response.text, "html.parser") for response in responses]
    return {page.select_one(selector).text for page in pages}


def enable_totp(browser):
    """Return the recovery codes. Each form is submitted twice."""
    path = "/settings/two-factor"
    responses = browser.open(path).submit_twice(path, password=ROOT_PASSWORD)
    (secret,) = get_texts(responses, "#secret")
    browser.answer = responses[0]
    responses = browser.submit_twice(f"{path}/confirm", code=pyotp.TOTP(secret).now())
    (recovery_codes,) = get_texts(responses, "#codes")
    return recovery_codes.split()


def test_a_recovery_code_logs_in_one_browser_once(demo, servers, user, browser):
    recovery_codes = enable_totp(browser)
    typed = {"email": user.user["email"], "password": ROOT_PASSWORD, "code": recovery_codes[0]}
    second_browser = BrowserClient(demo).open("/login")
    values = second_browser.fields("/login") | typed
    assert get_locations(second_browser.submit_twice("/login", **typed)) == ["/", "/"]
    # This one carries the session cookie, which the form's token predates.
    assert second_browser.post("/login", data=values).url.path == "/"
    assert len(get_response_data(second_browser.get("/get/auth/sessions"))) == 2
    assert second_browser.post("/login", data=values | {"password": "wrong"}).status_code == 401

    third_browser = BrowserClient(demo).open("/login")
    assert third_browser.post("/login", data=values).status_code == 403
    third_browser.submit("/login", 401, _key=values["_key"], **typed)
    assert "counterfoil_session" not in third_browser.cookies

    with redis.Redis.from_url(servers.redis_url) as client:
        stored = [client.get(key) or b"" for key in client.scan_iter("counterfoil:submission:*")]
    assert stored
    assert not any(recovery_codes[1].encode() in value + b64decode(value) for value in stored)

    path = "/settings/two-factor"
    responses = browser.open(path).submit_twice(
        f"{path}/off", password=ROOT_PASSWORD, code=recovery_codes[1]
    )
    assert get_locations(responses) == [path, path]


def test_resubmitting_a_login_does_not_restore_an_ended_session(demo, user):
    browser = BrowserClient(demo).open("/login")
    typed = {"email": user.user["email"], "password": ROOT_PASSWORD}
    values = browser.fields("/login") | typed
    browser.submit("/login", **typed).submit("/logout")
    browser.answer = browser.post("/login", data=values)
    assert browser.answer.status_code == 401
    assert browser.submit("/login", **typed).answer.url.path == "/"


def test_a_password_is_changed_and_reset_once(demo, user, browser):
    responses = browser.open("/settings").submit_twice(
        "/settings/password", currentPassword=ROOT_PASSWORD, newPassword=NEW_PASSWORD
    )
    assert get_locations(responses) == ["/settings", "/settings"]

    email = user.user["email"]
    browser.open("/forgot-password").submit("/forgot-password", email=email)
    browser.open(wait_for_emailed_link(demo, email, "/reset-password"))
    responses = browser.submit_twice("/reset-password", password=ROOT_PASSWORD)
    assert get_locations(responses) == ["/login", "/login"]
    browser.log_in(email, ROOT_PASSWORD)


def test_a_session_is_ended_once(browser):
    action = browser.open("/settings").page.select_one("form[action$='/end']")["action"]
    assert get_locations(browser.submit_twice(action)) == ["/settings", "/settings"]


def test_both_responses_show_the_same_service_key(demo):
    browser = BrowserClient(demo).log_in("superadmin@novapay.com", PASSWORDS[Role.SUPER_ADMIN])
    name = make_unique_name("service")
    (key,) = get_texts(browser.open("/admin/keys").submit_twice("/admin/keys", name=name), "pre")
    assert key
    assert browser.open("/admin/keys").text.count(f"Give the service {name}") == 1
