"""End-to-end flows in a real browser. Every page must pass axe-core and log no error."""

import os
import shutil

import pyotp
import pytest
from axe_playwright_python.sync_playwright import Axe
from playwright.sync_api import expect, sync_playwright

from counterfoil.demo.setup import PASSWORDS
from counterfoil.domain.user import Role
from tests.support.crawler import find_page
from tests.support.harness import ROOT_PASSWORD, get_response_data, make_unique_name

expect.set_options(timeout=30_000)


class Tab:
    """One user's browser page. Each navigation runs the accessibility check."""

    def __init__(self, page, checked_pages):
        self.page = page
        self._checked_pages = checked_pages

    def open(self, path):
        assert self.page.goto(path).ok
        return self._check_accessibility()

    def click_and_navigate(self, label, role="button", section_text=None):
        scope = self.page.locator("section", has_text=section_text) if section_text else self.page
        with self.page.expect_navigation():
            scope.get_by_role(role, name=label).first.click()
        return self._check_accessibility()

    def fill(self, **field_values):
        for name, value in field_values.items():
            self.page.locator(f"[name={name}]:visible").fill(value)
        return self

    def choose_file(self, file):
        self.page.set_input_files("[type=file]", file)
        return self

    def download(self, label, directory):
        with self.page.expect_download() as download_info:
            self.page.get_by_text(label).click()
        download_info.value.save_as(path := directory / download_info.value.suggested_filename)
        return path

    def expect_text(self, *texts):
        for text in texts:
            expect(self.page.locator("main")).to_contain_text(text)
        return self

    @property
    def path(self):
        return "/" + self.page.url.split("/", 3)[3]

    def _check_accessibility(self):
        """Run axe-core once per page and set of buttons, because it is slow."""
        page_key = find_page(self.path), *self.page.locator("main button").all_text_contents()
        if page_key not in self._checked_pages:
            self._checked_pages.add(page_key)
            violations = Axe().run(self.page).response["violations"]
            serious = [
                violation
                for violation in violations
                if violation["impact"] in ("serious", "critical")
            ]
            assert not [
                (violation["id"], violation["nodes"][0]["html"]) for violation in serious
            ], self.path
        return self


@pytest.fixture(scope="module")
def chromium():
    """A Chromium browser, and the set of pages that axe-core has checked."""
    if not (executable := shutil.which("chromium")):
        assert not os.environ.get("CI"), "CI must have chromium on its PATH"
        pytest.skip("there is no chromium on the PATH")
    with (
        sync_playwright() as playwright,
        playwright.chromium.launch(executable_path=executable) as browser,
    ):
        yield browser, set()


@pytest.fixture
def browse(chromium, demo):
    """A factory that opens a `Tab` with no cookies, logged in if `email` is passed."""
    (browser, checked_pages), contexts, errors = chromium, [], []

    def open_tab(email=None, password=ROOT_PASSWORD):
        contexts.append(browser.new_context(base_url=f"http://127.0.0.1:{demo.port}"))
        page = contexts[-1].new_page()
        page.on("console", lambda message: message.type == "error" and errors.append(message.text))
        page.on("pageerror", lambda error: errors.append(error))
        tab = Tab(page, checked_pages)
        if email:
            tab.open("/login").fill(email=email, password=password).click_and_navigate("Log in")
        return tab

    yield open_tab
    logged_errors = list(errors)
    for context in contexts:
        context.close()
    assert not logged_errors


def get_usd_balance(user):
    return user.own_wallets()["USD"]["balance"]


def test_transfer_produces_a_verifiable_receipt(demo, browse, tmp_path):
    sender, receiver = demo.new_user(USD="100"), demo.new_user(USD=None)
    tab = browse(sender.user["email"]).click_and_navigate("Send", "link")
    tab.fill(receiverEmail=receiver.user["email"], amount="25.50", description="Lunch")
    tab.click_and_navigate("Review").expect_text("2.00 USD", "27.50 USD")
    assert get_usd_balance(sender) == "100.00"
    receipt = (
        tab.click_and_navigate("Send 25.50 USD")
        .expect_text("Lunch")
        .download("Download receipt", tmp_path)
    )
    tab.page.reload()
    assert (get_usd_balance(sender), get_usd_balance(receiver)) == ("72.50", "25.50")

    anonymous_tab = (
        browse()
        .open("/verify")
        .choose_file(receipt)
        .click_and_navigate("Check")
        .expect_text("25.50 USD", "Lunch")
    )
    receipt.write_text(receipt.read_text().replace("2550", "9550"))
    anonymous_tab.choose_file(receipt).click_and_navigate("Check")
    expect(anonymous_tab.page.locator(".alert.bad")).to_be_visible()


@pytest.mark.requires("escrow")
@pytest.mark.slow
def test_disputed_escrow_is_split_after_a_second_approval(demo, browse):
    buyer, seller, reason = (
        demo.new_user(USD="2000"),
        demo.new_user(),
        make_unique_name("Half done "),
    )
    buyer_tab = browse(buyer.user["email"]).open("/escrows/new")
    buyer_tab.fill(title="A kitchen", otherParty=seller.user["email"], amount="1500")
    escrow = buyer_tab.click_and_navigate("Offer the escrow").path
    seller_tab = browse(seller.user["email"]).open(escrow).click_and_navigate("Accept the terms")
    buyer_tab.open(escrow).click_and_navigate("Fund 1,500.00 USD")
    seller_tab.open(escrow).click_and_navigate("Start the work").click_and_navigate(
        "Mark as delivered"
    )
    buyer_tab.open(escrow).page.get_by_text("Open a dispute").click()
    buyer_tab.fill(reason="No doors").click_and_navigate("Open the dispute")
    seller_tab.open(escrow).fill(text="They are on order").click_and_navigate("Send the message")
    buyer_tab.expect_text("They are on order")  # With no reload.

    first_admin = browse("admin@novapay.com", PASSWORDS[Role.ADMIN]).open("/admin/disputes")
    first_admin.click_and_navigate("A kitchen", "link").fill(
        buyerAmount="500", sellerAmount="1000", reason=reason
    )
    first_admin.click_and_navigate("Decide the dispute").expect_text("second administrator")
    assert get_usd_balance(buyer) == "500.00"
    second_admin = browse("superadmin@novapay.com", PASSWORDS[Role.SUPER_ADMIN]).open(
        "/admin/approvals"
    )
    second_admin.click_and_navigate("Approve", section_text=reason)
    buyer_tab.open(escrow).expect_text("Resolved", reason)
    assert (get_usd_balance(buyer), get_usd_balance(seller)) == ("1000.00", "990.00")


@pytest.mark.slow
def test_payroll_is_paid_from_a_csv_file(demo, browse, tmp_path):
    employer, staff = demo.new_user(USD="500"), [demo.new_user(), demo.new_user()]
    role = f"/admin/users/{employer.user['id']}/role"
    get_response_data(demo.service.patch(role, json={"role": "CORPORATE"}))
    emails = [*(user.user["email"] for user in staff), "nobody@example.com"]
    file = tmp_path / "wages.csv"
    file.write_text("Email,Net pay\n" + "".join(f"{email},120.25\n" for email in emails))
    tab = (
        browse(employer.user["email"])
        .click_and_navigate("Payroll", "link")
        .choose_file(file)
        .click_and_navigate("Preview")
    )
    tab.expect_text("Unknown addresses: 1", emails[-1]).click_and_navigate(
        "Pay 360.75 USD"
    ).expect_text("3 of 3 processed")
    assert [get_usd_balance(user) for user in (employer, *staff)] == ["259.50", "120.25", "120.25"]


@pytest.mark.slow
def test_attestation_is_verified_on_the_public_page(demo, browse, tmp_path):
    file = tmp_path / "sales.csv"
    file.write_text(
        "id,date,amount,currency\nshown,2025-03-04,70.10,USD\nkept,2025-03-05,1200,USD\n"
    )
    tab = browse(demo.new_user().user["email"]).click_and_navigate("Attestations", "link")
    tab.fill(name="Sample Bakery").click_and_navigate("Create the business")
    tab.page.select_option("[name=recordsFrom]", "file")
    tab.fill(period="2025-03").choose_file(file).click_and_navigate("Attest").fill(
        recordIds="shown"
    )
    bundle = tab.download("Download the bundle", tmp_path)
    lender = browse().open("/verify").choose_file(bundle).click_and_navigate("Check")
    lender.expect_text("Sample Bakery", "1,270.10", "shown")
    expect(lender.page.locator("main")).not_to_contain_text("1,200.00")


def test_an_address_in_the_console_wraps_only_before_its_at_sign(demo, browse):
    email = make_unique_name("accounts.payable.") + "@subsidiary.example.com"
    get_response_data(
        demo.service.post(
            "/ledger/customers", json={"externalId": make_unique_name(), "email": email}
        )
    )
    page = browse("admin@novapay.com", PASSWORDS[Role.ADMIN]).page
    page.set_viewport_size({"width": 390, "height": 800})
    page.goto(f"/admin/users?search={email}")
    line_counts = page.get_by_role("link", name=email.partition("@")[0]).evaluate("""
        (link) => [...link.childNodes].filter((node) => node.data).map((text) => {
            const range = new Range();
            range.selectNode(text);
            return range.getClientRects().length;
        })""")
    assert line_counts == [1, 1]


def test_a_double_click_does_not_hide_the_recovery_codes(demo, browse):
    page = browse(demo.new_user().user["email"]).page
    page.goto("/settings/two-factor")
    page.fill("[name=password]", ROOT_PASSWORD)
    page.click("text=Set it up")
    page.fill("[name=code]", pyotp.TOTP(page.inner_text("#secret")).now())
    # The second click comes after the first request is sent, and before its response.
    page.evaluate("""() => {
        const button = document.querySelector("button.primary");
        button.click();
        setTimeout(() => button.click(), 5);
    }""")
    expect(page.locator("#codes")).to_be_visible()
