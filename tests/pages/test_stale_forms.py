"""Console forms whose subject has changed, or already has a pending approval."""

from uuid import uuid4

import pytest

from counterfoil.demo.setup import PASSWORDS
from counterfoil.domain.user import Role
from tests.support.browser import BrowserClient
from tests.support.harness import get_response_data, make_unique_name

STALE = "changed after you opened"


@pytest.fixture(scope="module")
def admin(demo):
    return BrowserClient(demo).log_in("admin@novapay.com", PASSWORDS[Role.ADMIN])


@pytest.fixture(scope="module")
def colleague(demo):
    return demo.super_admin()


@pytest.fixture
def asset_code(service):
    code = make_unique_name("T").upper()
    get_response_data(service.post("/admin/assets", json={"code": code, "decimals": 2}))
    return code


def get_error(browser):
    (alert,) = browser.page.select("[role=alert]")
    return alert.text


def list_pending(browser):
    return [alert.text for alert in browser.page.select(".alert:-soup-contains('Waiting for')")]


def test_a_stale_kyc_or_role_form_keeps_the_colleagues_decision(demo, admin, colleague):
    path = f"/admin/users/{demo.new_user().user['id']}"
    admin.open(path)
    get_response_data(colleague.patch(f"{path}/kyc", json={"status": "REJECTED"}))
    assert STALE in get_error(admin.submit(f"{path}/kyc", 409, status="VERIFIED"))
    assert "KYC Rejected" in admin.text
    assert "KYC Verified" in admin.submit(f"{path}/kyc", status="VERIFIED").text

    get_response_data(colleague.patch(f"{path}/role", json={"role": "EMPLOYEE"}))
    assert STALE in get_error(admin.submit(f"{path}/role", 409, role="CORPORATE"))
    assert "Role Employee" in admin.text
    values = admin.fields(f"{path}/role") | {"role": "CORPORATE"}
    assert [admin.post(f"{path}/role", data=values).status_code for _ in range(2)] == [200, 200]


def test_a_stale_overdraft_form_is_refused_and_a_pending_one_shown(admin, service, asset_code):
    path = f"/admin/wallets/{service.wallet(asset_code)}"
    admin.open(path)
    get_response_data(service.patch(f"{path}/limit", json={"overdraftLimit": "50"}))
    assert STALE in get_error(admin.submit(f"{path}/limit", 409, overdraftLimit="20"))
    assert "Overdraft limit 50.00" in admin.text
    (pending,) = list_pending(admin.submit(f"{path}/limit", overdraftLimit="70"))
    assert f"overdrawn by 70 {asset_code}" in pending


@pytest.mark.parametrize(
    ("values", "expected"),
    [
        ({"verdict": "clear", "version": "none"}, "Version must be a whole number"),
        ({"verdict": "", "version": "1"}, "Verdict must be chosen"),
    ],
)
def test_an_error_is_shown_when_its_field_is_not_on_the_page(admin, values, expected):
    hidden_values = admin.open("/admin/sanctions").fields("/logout")
    admin.answer = admin.post(f"/admin/sanctions/{uuid4()}", data=hidden_values | values)
    assert expected in get_error(admin)


def test_a_pending_reversal_is_shown_and_not_queued_twice(admin, colleague, service, asset_code):
    sender, receiver = service.wallet(asset_code, "20"), service.wallet(asset_code)
    path, other_path = (
        "/transactions/"
        + get_response_data(service.transfer(sender, receiver, "5", asset_code))["id"]
        for _ in range(2)
    )
    admin.open(path).submit(f"{path}/reverse", reason="Duplicate")
    assert "already waiting" in get_error(admin.submit(f"{path}/reverse", 409, reason="Again"))
    (pending,) = list_pending(admin.open(path))
    assert f"Reverse all that is left of a transaction that took 5.00 {asset_code}" in pending
    assert list_pending(admin.open(other_path)) == []

    approval, *_ = get_response_data(colleague.get("/admin/approvals?status=PENDING"))
    expiry_label = admin.open("/admin/approvals").page.find("dt", string="Expires")
    assert approval["expiresAt"][:10] in str(expiry_label.find_next("dd"))
    get_response_data(colleague.post(f"/admin/approvals/{approval['id']}/reject", json={}))
    assert list_pending(admin.open(path)) == []


def test_pending_user_changes_and_fees_are_shown(demo, admin, asset_code):
    path = f"/admin/users/{demo.new_user().user['id']}"
    (pending,) = list_pending(admin.open(path).submit(f"{path}/erasure"))
    assert "Erase the personal data" in pending

    admin.open("/admin/fees").submit("/admin/fees/transfer", currency=asset_code, flat="1")
    assert f"Charge 1 {asset_code}" in list_pending(admin)[0]
