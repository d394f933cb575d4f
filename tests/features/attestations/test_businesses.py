import pytest

from tests.support.harness import (
    build_clock_offset_sql,
    get_mail_body,
    get_response_data,
    get_response_error,
    make_unique_name,
    wait_until,
)


@pytest.fixture(scope="module")
def ledger(new_module_ledger):
    """A dedicated ledger, because these tests advance its clock."""
    return new_module_ledger().start("--demo")


def test_business_is_created_read_and_updated(ledger):
    owner = ledger.new_user()
    assert get_response_error(owner.get("/businesses/me")) == (404, "NOT_FOUND")
    assert get_response_error(owner.patch("/businesses/me", json={"name": "B"})) == (
        404,
        "NOT_FOUND",
    )
    business = get_response_data(owner.post("/businesses", json={"name": " Bakery "}), 201)
    assert (business["name"], business["reportingTimezone"]) == ("Bakery", "UTC")
    assert business["nextReminderAt"].endswith("-01T00:00:00.000000Z")
    assert get_response_data(owner.get("/businesses/me")) == business
    assert get_response_error(owner.post("/businesses", json={"name": "Two"})) == (
        409,
        "ALREADY_EXISTS",
    )

    for field, value in [
        ("name", " "),
        ("reportingPeriod", "daily"),
        ("reportingTimezone", "New York"),
        ("reportingTimezone", ""),
        ("status", "ACTIVE"),
    ]:
        response = owner.patch("/businesses/me", json={field: value})
        assert get_response_error(response) == (400, "VALIDATION_ERROR")
        assert field in response.json()["error"]["message"]
    updated_business = get_response_data(
        owner.patch("/businesses/me", json={"reportingTimezone": "Asia/Kolkata"})
    )
    assert updated_business["name"] == "Bakery"
    assert updated_business["nextReminderAt"].endswith("T18:30:00.000000Z")


def test_suspended_business_is_read_only_until_reactivated(ledger):
    owner, admin = ledger.new_user(), ledger.admin()
    business = get_response_data(owner.post("/businesses", json={"name": "Bakery"}))["id"]
    path, suspension = (
        f"/admin/businesses/{business}/status",
        {"status": "SUSPENDED", "reason": "Odd"},
    )
    assert get_response_data(admin.patch(path, json=suspension))["nextReminderAt"] is None
    assert get_response_error(admin.patch(path, json=suspension)) == (409, "INVALID_STATE")
    assert [listed["id"] for listed in admin.all("/admin/businesses", status="SUSPENDED")] == [
        business
    ]
    assert get_response_data(owner.get("/businesses/me"))["status"] == "SUSPENDED"
    assert get_response_error(owner.patch("/businesses/me", json={"name": "B"})) == (
        403,
        "BUSINESS_SUSPENDED",
    )
    assert (
        get_response_data(owner.get("/notifications"))[0]["title"] == "Your business is suspended"
    )
    get_response_data(admin.patch(path, json={"status": "ACTIVE"}))
    get_response_data(owner.patch("/businesses/me", json={"name": "B"}))

    admin_business = get_response_data(admin.post("/businesses", json={"name": "Mine"}))["id"]
    assert (
        get_response_error(
            admin.patch(f"/admin/businesses/{admin_business}/status", json=suspension)
        )[0]
        == 403
    )


def test_erasure_removes_all_past_business_names(ledger):
    owner, name = ledger.new_user(), make_unique_name("Bakery")
    business = get_response_data(owner.post("/businesses", json={"name": name}))["id"]
    get_response_data(owner.patch("/businesses/me", json={"name": name + " and Sons"}))
    name_query = "SELECT 1 FROM counterfoil_private_parts WHERE position(%s::bytea IN part) > 0"
    assert len(ledger.sql(name_query, [name.encode()])) == 2

    approval_response = ledger.admin().post(f"/admin/users/{owner.user['id']}/erasure", json={})
    get_response_data(ledger.super_admin().approve(approval_response))
    wait_until(lambda: not ledger.sql(name_query, [name.encode()]))
    erased_business = get_response_data(ledger.service.get(f"/admin/businesses/{business}"))
    assert (
        erased_business["name"],
        erased_business["status"],
        erased_business["nextReminderAt"],
    ) == ("", "CLOSED", None)


def test_reminder_is_emailed_once_and_the_ledger_verifies(ledger):
    owner = ledger.new_user()
    body = {"name": "Bakery & Co", "reportingPeriod": "weekly"}
    path = f"/admin/businesses/{get_response_data(owner.post('/businesses', json=body))['id']}"
    ledger.sql(build_clock_offset_sql("7 days"))

    def list_reminders():
        return [
            message
            for message in ledger.mail(owner.user["email"])
            if "attest" in message["Subject"]
        ]

    (reminder,) = wait_until(list_reminders)
    period = get_response_data(ledger.service.get(path))["lastRemindedPeriod"]
    assert reminder["Subject"] == f"Time to attest your revenue for {period}"
    assert "Bakery & Co" in get_mail_body(reminder)
    ledger.cli("audit", "verify")
    assert len(list_reminders()) == 1
