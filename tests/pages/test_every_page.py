"""Opens every page in the table, and posts every form, on a populated demo."""

import re
from datetime import UTC, datetime
from uuid import uuid4

import pytest

from counterfoil.demo.cast import ADA, IRIS, STUDIO
from counterfoil.demo.setup import PASSWORDS
from counterfoil.domain.user import ADMINS, Role
from tests.support.browser import BrowserClient
from tests.support.catalogs import HAS_ESCROW, PAGES
from tests.support.crawler import crawl_site, find_page
from tests.support.harness import get_response_data
lazy from counterfoil.features.escrow.domain.rules import Stage

PUBLIC = {
    "/forgot-password",
    "/login",
    "/reference",
    "/reference/{subject}",
    "/register",
    "/reset-password",
    "/verify",
}
DEMO_EMAILS = {
    Role.SUPER_ADMIN: "superadmin@novapay.com",
    Role.ADMIN: "admin@novapay.com",
    Role.CORPORATE: "corporate@acmecorp.com",
    Role.CUSTOMER: "alice@example.com",
    Role.EMPLOYEE: "emp1@acmecorp.com",
}
MARKUP = """'"></textarea></title><x-typed x-typed=1>"""
TEXT_INPUTS = "input[type=text], input[type=search], input[type=email], input[type=url], textarea"
VALID_VALUES = {
    **dict.fromkeys(["[0].title", "[1].title"], MARKUP),
    **dict.fromkeys(["[0].amount", "[1].amount"], "1"),
    "milestones": "",
    **dict.fromkeys(["mail", "party"], "ben.sample@example.com"),
    "amount": "2",
    "currency": "USD",
}
"""Values that pass validation. The first key that is a substring of a field's name applies."""


@pytest.fixture(scope="module")
def ledger(new_module_ledger):
    ledger = new_module_ledger().start("--demo", workers=1)
    ledger.cli("demo", "populate")
    webhook = {"url": f"http://127.0.0.1:{ledger.port}/hook", "topics": ["deposit.detected"]}
    get_response_data(ledger.service.post("/webhooks", json=webhook))
    return ledger


def log_in_as(ledger, role, email=None):
    return BrowserClient(ledger).log_in(email or DEMO_EMAILS[role], PASSWORDS[role])


@pytest.fixture(scope="module")
def crawls(ledger):
    """For each of three demo users, their browser and the crawled documents by URL."""
    results = {}
    for persona in ADA, STUDIO, IRIS:
        browser, start_urls = log_in_as(ledger, persona.role, persona.email), ["/"]
        if persona is ADA:  # No link leads to a quote.
            browser.open("/exchange").submit("/exchange", sourceAmount="5")
            start_urls.append(browser.answer.url.path)
        results[persona] = browser, crawl_site(browser, *start_urls)
    return results


def build_sample_path(page):
    return re.sub(r"{\w+}", lambda name: "1" if "id" not in name[0] else str(uuid4()), page.path)


def test_populating_fills_the_queues_and_does_not_change_documented_users(ledger):
    admin, alice = ledger.admin(), ledger.login("alice@example.com")
    for queue in "/admin/approvals", "/admin/kyc", "/admin/sanctions/hits":
        assert get_response_data(admin.get(queue))
    balances = {code: wallet["balance"] for code, wallet in alice.own_wallets().items()}
    assert balances == {"USD": "1000.00", "EUR": "500.00"}
    days = {row["effectiveAt"][:10] for row in admin.all("/admin/transactions", limit=100)}
    assert len(days) >= 30
    assert max(days) <= f"{datetime.now(UTC):%F}"
    ledger.cli("audit", "verify")


@pytest.mark.requires("escrow")
def test_populating_creates_escrows_in_every_status_and_an_inquiry(ledger):
    admin = ledger.admin()
    assert {escrow["status"] for escrow in admin.all("/escrows")} == set(Stage)
    assert get_response_data(admin.get("/inquiries"))


def test_populating_again_adds_nothing(ledger):
    before = get_response_data(ledger.admin().get("/admin/stats"))
    assert "already populated" in ledger.cli("demo", "populate").stdout
    assert get_response_data(ledger.admin().get("/admin/stats")) == before


def test_a_stale_sanctions_verdict_shows_its_error(ledger):
    browser = log_in_as(ledger, Role.ADMIN).open("/admin/sanctions")
    action = browser.page.select_one("main form")["action"]
    browser.submit(action, 409, verdict="clear", version="99")
    assert "This hit was changed after you opened the page" in browser.text


def test_a_real_ledger_is_not_populated(new_ledger):
    production_ledger = new_ledger().init()
    before = production_ledger.head()
    assert "only a demo" in production_ledger.cli("demo", "populate", status=1).stderr
    assert production_ledger.head() == before


def test_only_the_listed_pages_are_public_and_the_console_is_for_administrators():
    assert {page.path for page in PAGES if page.access is None} == PUBLIC
    assert all(page.access <= ADMINS for page in PAGES if page.path.startswith("/admin"))


@pytest.mark.parametrize("role", [None, *DEMO_EMAILS])
def test_each_page_enforces_its_roles_and_rejects_cross_site_forms(ledger, role):
    browser = log_in_as(ledger, role) if role else BrowserClient(ledger)
    token = browser.open("/login" if role is None else "/").page.select_one("[name=_token]")
    browser.follow_redirects = False
    for page in PAGES:
        path, is_allowed = build_sample_path(page), page.access is None or role in page.access
        response = browser.request(page.method, path, data={"x": "y"})
        if not is_allowed and role is None:
            assert response.headers["Location"].startswith("/login"), page
        elif not is_allowed:
            assert (response.status_code, "your role" in response.text) == (403, True), page
        elif page.method == "GET":
            assert response.status_code in (200, 303, *([404] if "{" in page.path else [])), page
            assert "default-src 'none'" in response.headers["Content-Security-Policy"]
        else:
            cross_site_headers = {"Sec-Fetch-Site": "cross-site"}
            forged = browser.post(path, data={"_token": token["value"]}, headers=cross_site_headers)
            for rejected in response, forged:
                assert (rejected.status_code, "another site" in rejected.text) == (403, True), page


def test_links_reach_every_page_with_a_path_parameter(crawls):
    reached = {find_page(url).path for _, documents in crawls.values() for url in documents}
    parameterised_paths = {page.path for page in PAGES if page.method == "GET" and "{" in page.path}
    assert parameterised_paths - PUBLIC <= reached


def test_user_cannot_access_another_users_resources(ledger, crawls):
    other_user = log_in_as(ledger, Role.CORPORATE)
    token = other_user.open("/").page.select_one("[name=_token]")["value"]
    posted = set()
    for _, documents in crawls[ADA], crawls[STUDIO]:
        for url, document in documents.items():
            if "{" in find_page(url).path:
                assert other_user.get(url).status_code == 404, url
            for form in document.select("main form[method=post]"):
                action = form["action"]
                if "_id}" in find_page(action, "POST").path and action not in posted:
                    posted.add(action)
                    form_values = fill_form(form, "Some text", VALID_VALUES) | {"_token": token}
                    assert other_user.post(action, data=form_values).is_client_error, action
    assert posted


def fill_form(form, text, valid_values):
    """Return the values of `form`, with `text` in text inputs that have no valid value."""
    values = BrowserClient.get_form_values(form)
    for field in form.select(TEXT_INPUTS):
        name = field["name"]
        matches = (value for part, value in valid_values.items() if part in name.lower())
        values[name] = next(matches, (valid_values and values[name]) or text)
    return values


def assert_markup_escaped(response):
    assert response.status_code < 500, response.url
    assert "<x-typed" not in response.text, response.url
    assert "'\"&gt;" not in response.text, f"{response.url} escapes no quotes"


def test_markup_in_any_field_is_escaped(ledger, crawls):
    """Must run last, since an administrator's forms suspend users and freeze wallets.

    Each form is sent with markup in every field, and then only where it might be stored.
    """
    anonymous_browser = BrowserClient(ledger)
    public_crawl = (
        anonymous_browser,
        crawl_site(anonymous_browser, *(path for path in PUBLIC if "{" not in path)),
    )
    submitted_forms, paths_with_markup = set(), set()
    for group in [public_crawl, crawls[ADA], crawls[STUDIO]], [crawls[IRIS]]:
        for browser, documents in group:
            for url, document in documents.items():
                for form in document.select("main form"):
                    action = form.get("action", url.partition("?")[0])
                    method, fields = form.get("method", "get").upper(), form.select(TEXT_INPUTS)
                    form_key = (
                        method,
                        find_page(action, method).path,
                        *(field["name"] for field in fields),
                    )
                    if not fields or form_key in submitted_forms:
                        continue
                    submitted_forms.add(form_key)
                    argument_name = "params" if method == "GET" else "data"
                    for valid_values in {}, VALID_VALUES:
                        values = fill_form(form, MARKUP, valid_values)
                        assert_markup_escaped(
                            browser.request(method, action, **{argument_name: values})
                        )
        for browser, _ in crawls.values() if public_crawl in group else group:
            for url, document in crawl_site(browser, "/").items():
                assert not document.select("x-typed, [x-typed]"), url
                if MARKUP in document.text:
                    paths_with_markup.add(find_page(url).path)
    assert {"/", "/admin/users"} <= paths_with_markup
    if HAS_ESCROW:
        assert "/escrows" in paths_with_markup
