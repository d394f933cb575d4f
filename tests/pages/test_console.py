from datetime import date

import pytest

from counterfoil.demo.setup import PASSWORDS
from counterfoil.domain.user import Role
from counterfoil.http.pages.console.charts import build_chart
from tests.support.browser import BrowserClient
from tests.support.harness import get_response_data, make_unique_name, wait_until


@pytest.fixture(scope="module")
def admin(demo):
    return BrowserClient(demo).log_in("admin@novapay.com", PASSWORDS[Role.ADMIN])


@pytest.fixture(scope="module")
def root(demo):
    return BrowserClient(demo).log_in("superadmin@novapay.com", PASSWORDS[Role.SUPER_ADMIN])


@pytest.fixture
def asset_code(service):
    code = make_unique_name("T").upper()
    get_response_data(service.post("/admin/assets", json={"code": code, "decimals": 2}))
    return code


def decide_approval(browser, summary, decision="approve"):
    """Submit `decision` for the pending approval whose title contains `summary`."""
    cards = browser.open("/admin/approvals").page.select("section.card")
    (card,) = [section for section in cards if summary in section.strong.text]
    return browser.submit(card.select_one(f"form[action$={decision}]")["action"])


def test_bars_are_scaled_to_the_maximum_with_a_minimum_height():
    days = [date(2026, 1, day) for day in range(1, 6)]
    amounts = dict(zip(map(str, days), ["900.00", "1000.00", "0.01", "-5.00"], strict=False))
    result = build_chart("Fees", "USD", days, amounts)
    assert (result.highest, [bar.height for bar in result.bars]) == ("1000.00", [90, 100, 1, 0, 0])


def test_the_overview_charts_one_currency(admin, service, asset_code):
    service.wallet(asset_code, "1234.50")
    wait_until(lambda: f"1,234.50 {asset_code}" in admin.open(f"/admin?currency={asset_code}").text)
    assert "Balanced" in admin.text
    assert len(admin.page.select("svg rect")) == 1


def test_fee_change_is_summarised_and_approved_by_a_second_administrator(
    admin, root, service, asset_code
):
    admin.open("/admin/fees").submit(
        "/admin/fees/transfer", 400, currency=asset_code, basisPoints="1.5"
    )
    assert admin.page.select_one("[aria-invalid]")["name"] == "basisPoints"
    admin.submit("/admin/fees/transfer", flat="1.25", basisPoints="30")
    decide_approval(root, f"Charge 1.25 {asset_code} plus 0.3% on each {asset_code} transfer.")
    assert get_response_data(service.get(f"/assets/{asset_code}"))["fee"]["basisPoints"] == 30
    admin.submit("/admin/fees/threshold", currency=asset_code, amount="50")
    decide_approval(admin, f"up to 50 {asset_code} alone", "reject")
    assert (
        "is made"
        in admin.open("/admin/fees")
        .submit("/admin/fees/kyc-threshold", currency=asset_code, amount="9")
        .text
    )


def test_console_parses_formatted_amounts(admin, root, service, asset_code):
    wallet = f"/admin/wallets/{service.wallet(asset_code)}"
    for page, form, name in [
        ("/admin/fees", "transfer", "flat"),
        ("/admin/fees", "threshold", "amount"),
        ("/admin/fees", "kyc-threshold", "amount"),
        (wallet, "limit", "overdraftLimit"),
    ]:
        admin.open(page).submit(f"{page}/{form}", 400, currency=asset_code, **{name: "1e3"})
        assert admin.page.select_one("[aria-invalid]")["name"] == name
    assert "Limit in" in admin.page.select_one(".wrong").text
    admin.submit(f"{wallet}/limit", overdraftLimit="1,000.50")
    decide_approval(root, f"overdrawn by 1000.50 {asset_code}", "reject")
    admin.submit(f"{wallet}/limit", overdraftLimit=" Unlimited")
    decide_approval(root, f"overdrawn by unlimited {asset_code}", "reject")


def test_reversal_summary_uses_major_units(demo, root, service, asset_code):
    requester = demo.admin()
    transaction = get_response_data(
        service.transfer(
            service.wallet(asset_code, "20"), service.wallet(asset_code), "12.50", asset_code
        )
    )
    get_response_data(
        requester.command(f"/admin/transactions/{transaction['id']}/reverse", {"reason": "Twice"}),
        202,
    )
    decide_approval(
        root, f"Reverse all that is left of a transaction that took 12.50 {asset_code}", "reject"
    )


def test_search_redirects_to_a_single_match(demo, admin, service, asset_code):
    user, name, reference = demo.new_user().user, make_unique_name("find:"), make_unique_name()
    wallet = service.wallet(asset_code, "5", name=name)
    transaction = get_response_data(
        service.journal((wallet, "-1"), (service.wallet(asset_code), "1"), reference=reference)
    )
    for text, path in {
        user["email"].upper(): f"/admin/users/{user['id']}",
        name: f"/admin/wallets/{wallet}",
        wallet.upper(): f"/admin/wallets/{wallet}",
        reference: f"/transactions/{transaction['id']}",
        transaction["id"]: f"/transactions/{transaction['id']}",
    }.items():
        assert admin.open(f"/admin/search?q={text}").answer.url.path == path
    assert "Nothing has" in admin.open(f"/admin/search?q={make_unique_name()}").text
    assert name in admin.open(f"/admin/transactions?reference={reference}").text


def test_level_sums_its_descendants_now_and_at_a_date(admin, service, asset_code):
    prefix = make_unique_name("tree")
    bank = service.wallet(asset_code, name=f"{prefix}:a", type="ASSET")
    first_wallet, second_wallet = (
        service.wallet(asset_code, name=f"{prefix}:a:{suffix}") for suffix in ("1", "2:deep")
    )
    get_response_data(
        service.journal((bank, "-3"), (first_wallet, "3"), effectiveAt="2026-01-05T00:00:00Z")
    )
    get_response_data(service.journal((bank, "-4"), (second_wallet, "4")))

    def fetch_level(**query):
        report = get_response_data(
            service.get("/reports/trial-balance/level", params={"prefix": prefix, **query})
        )
        lines = report["lines"] + report["totals"]
        return [
            (line["name"].removeprefix(prefix), line["wallets"], line["debit"], line["credit"])
            for line in lines
        ]

    expected_rows = [
        (":a", 1, "7.00", "0.00"),
        (":a:", 2, "0.00", "7.00"),
        (":", 3, "7.00", "7.00"),
    ]
    assert fetch_level() == fetch_level(asOf="2999-01-01") == expected_rows
    assert fetch_level(offset=1) == expected_rows[1:]
    assert fetch_level(asOf="2026-01-05")[-1] == (":", 3, "3.00", "3.00")
    assert (
        f"2 \N{SINGLE RIGHT-POINTING ANGLE QUOTATION MARK} 1 4.00 {asset_code} Credit"
        in admin.open(f"/admin/wallets?prefix={prefix}:a").text
    )
    assert "Debits equal credits" in admin.open("/admin/trial-balance?asOf=2026-01-05").text


def test_wallet_history_shows_the_freeze_reason(admin, root, service, asset_code):
    wallet = service.wallet(asset_code)
    page_path = f"/admin/wallets/{wallet}"
    assert (
        "is frozen" in admin.open(page_path).submit(f"{page_path}/status", reason="<b>Stolen").text
    )
    admin.submit(f"{page_path}/limit", overdraftLimit="75.5")
    decide_approval(root, f"be overdrawn by 75.5 {asset_code}.")
    history_text = admin.open(f"/admin/events/{wallet}").text
    assert "<b>Stolen" in history_text
    assert '"overdraft_minor": 7550' in history_text
    newest = admin.get("/get/admin/events?limit=3").json()
    older = admin.get(f"/get/admin/events?limit=3&cursor={newest['meta']['nextCursor']}").json()
    positions = [event["position"] for event in newest["data"] + older["data"]]
    assert positions == list(range(positions[0], positions[0] - 6, -1))


def test_a_user_is_verified_suspended_and_erased(demo, admin, root):
    user = demo.new_user()
    get_response_data(user.post("/kyc/documents", content=b"%PDF-1.7"))
    page_path, email = f"/admin/users/{user.user['id']}", user.user["email"]
    assert email in admin.open("/admin/kyc").text
    assert (
        admin.get(admin.open(page_path).page.select_one("a[href^='/get/kyc']")["href"]).content
        == b"%PDF-1.7"
    )
    admin.post(f"{page_path}/kyc", data=admin.fields(f"{page_path}/kyc") | {"status": "VERIFIED"})
    admin.submit(f"{page_path}/role", role="EMPLOYEE")
    assert "Status Suspended Role Employee KYC Verified" in admin.submit(f"{page_path}/status").text
    assert email not in admin.get(f"/get/admin/events/{user.user['id']}").text
    admin.submit(f"{page_path}/erasure")
    decide_approval(root, f"Erase the personal data of {email}")
    assert email not in admin.open(page_path).text


def test_a_key_is_shown_once_and_revoked(demo, admin, root):
    name = make_unique_name("svc")
    key = root.open("/admin/keys").submit("/admin/keys", name=name).page.pre.text
    decide_approval(
        admin, f"Give the service {name} a key to read, for every wallet, with no expiry."
    )
    assert demo.client(key).get("/admin/status").status_code == 200
    assert key not in root.open("/admin/keys").answer.text
    root.submit(root.page.select_one(f"tr:-soup-contains('{name}') form")["action"])
    assert demo.client(key).get("/admin/status").status_code == 401


def test_a_key_is_limited_to_templates(admin, root):
    name = make_unique_name("svc")
    root.open("/admin/keys").submit("/admin/keys", name=name, templates="tip, order")
    decide_approval(
        admin,
        f"Give the service {name} a key to read, for every wallet,"
        " writing only from the templates order, tip, with no expiry.",
    )
    row = root.open("/admin/keys").page.select_one(f"tr:-soup-contains('{name}')")
    assert "Writes only from order, tip" in row.text


def test_markup_in_an_email_address_is_escaped(demo, admin):
    email = f"<b>{make_unique_name()}@<i>example.com"
    get_response_data(
        demo.service.post(
            "/ledger/customers", json={"externalId": make_unique_name(), "email": email}
        )
    )
    assert admin.open("/admin/users").page.find("a", string=email)


def test_failed_work_is_retried(demo, admin):
    task = make_unique_name("task")
    demo.sql(
        "INSERT INTO counterfoil_failures VALUES (%s, 'it', 99, 'Broke', '2999-01-01')", [task]
    )
    try:
        assert "Broke" in admin.open("/admin/work").text
        assert "1 will be tried" in admin.submit("/admin/work/retry", task=task).text
        assert "2999" not in admin.page.select_one("tr:-soup-contains('Broke')").text
    finally:
        demo.sql("DELETE FROM counterfoil_failures WHERE task = %s", [task])
