import pytest

from tests.support.harness import (
    ROOT_PASSWORD,
    get_response_data,
    get_response_error,
    make_unique_name,
)

SUSPENDED = (403, "ACCOUNT_SUSPENDED")


def create_customer(service, **fields):
    return get_response_data(
        service.post("/ledger/customers", json={"externalId": make_unique_name(), **fields})
    )["user"]


def test_users_are_listed_searched_and_shown(admin, service, asset_code):
    last_name = make_unique_name("Ñú")
    ann, ben, cy = (
        create_customer(
            service,
            firstName=name,
            lastName=last_name,
            role=role,
            email=f"{make_unique_name()}@x.org",
        )
        for name, role in (("Ann", "CUSTOMER"), ("Ben", "EMPLOYEE"), ("100%", "CUSTOMER"))
    )
    wallet = service.wallet(asset_code, "7", ownerId=ann["id"])

    assert get_response_data(admin.get("/admin/users?limit=3")) == [cy, ben, ann]
    assert admin.all("/admin/users", search=last_name.upper(), limit=2) == [cy, ben, ann]
    assert admin.all("/admin/users", search=last_name, role="EMPLOYEE") == [ben]
    assert admin.all("/admin/users", search=f"% {last_name}") == [cy]
    assert admin.all("/admin/users", search=ann["email"][3:]) == [ann]
    assert admin.all("/admin/users", search=ben["externalId"]) == [ben]
    for search_text in ("(", ".*[", "\\d", "***:", "ß" * 255, "\\é{1"):
        assert admin.all("/admin/users", search=search_text) == []
    detail = get_response_data(admin.get(f"/admin/users/{ann['id']}"))
    assert [
        (wallet_view["id"], wallet_view["balance"]) for wallet_view in detail.pop("wallets")
    ] == [(wallet, "7.00")]
    assert detail == ann
    assert get_response_error(admin.get(f"/admin/users/{wallet}")) == (404, "NOT_FOUND")


def test_suspension_applies_immediately_on_every_worker(
    demo, admin, service, asset_code, open_user_wallet
):
    user = demo.new_user()
    user_wallet, shop = open_user_wallet(user, "10"), service.wallet(asset_code)
    path = f"/admin/users/{user.user['id']}/status"
    get_response_data(user.transfer(user_wallet, shop, "1", asset_code))

    assert (
        get_response_data(admin.patch(path, json={"status": "SUSPENDED"}), 200)["status"]
        == "SUSPENDED"
    )
    for _ in range(6):
        assert get_response_error(user.transfer(user_wallet, shop, "1", asset_code)) == SUSPENDED
        assert get_response_error(user.get("/accounts/me")) == SUSPENDED
    login = {"email": user.user["email"], "password": ROOT_PASSWORD}
    assert get_response_error(demo.client().post("/auth/login", json=login)) == SUSPENDED
    assert user.user["id"] in [
        listed_user["id"] for listed_user in admin.all("/admin/users", status="SUSPENDED")
    ]
    get_response_data(service.transfer(shop, user_wallet, "1", asset_code))

    get_response_data(admin.patch(path, json={"status": "ACTIVE"}), 200)
    get_response_data(user.transfer(user_wallet, shop, "10", asset_code))


def test_granting_and_revoking_admin_role_requires_approval(demo, root, admin, service):
    user = demo.new_user()
    path = f"/admin/users/{user.user['id']}"
    assert (
        get_response_data(admin.patch(f"{path}/role", json={"role": "CORPORATE"}), 200)["role"]
        == "CORPORATE"
    )
    for caller in (admin, service, user):
        assert get_response_error(caller.patch(f"{path}/role", json={"role": "ADMIN"})) == (
            403,
            "FORBIDDEN",
        )

    approval_response = root.patch(f"{path}/role", json={"role": "ADMIN"})
    assert (
        get_response_error(user.approve(approval_response))
        == get_response_error(root.approve(approval_response))
        == (403, "FORBIDDEN")
    )
    get_response_data(admin.approve(approval_response))
    get_response_data(user.get("/admin/stats"))

    for caller in (admin, service):
        assert (
            get_response_error(caller.patch(f"{path}/status", json={"status": "SUSPENDED"}))[0]
            == 403
        )
    get_response_data(admin.approve(root.patch(f"{path}/role", json={"role": "CUSTOMER"})))
    assert get_response_error(user.get("/admin/stats")) == (403, "FORBIDDEN")


def test_frozen_wallet_rejects_debits_and_credits(admin, service, asset_code):
    wallet, other = service.wallet(asset_code, "5"), service.wallet(asset_code, "5")
    path, key = f"/admin/wallets/{wallet}/status", make_unique_name()
    first, retry = (
        get_response_data(admin.command(path, {"status": "FROZEN"}, key, "PATCH")) for _ in range(2)
    )
    assert first == retry == {"id": wallet, "status": "FROZEN", "overdraftLimit": "0.00"}
    for pair in ((wallet, other), (other, wallet)):
        assert get_response_error(service.transfer(*pair, "1", asset_code)) == (
            422,
            "WALLET_FROZEN",
        )
    get_response_data(admin.patch(path, json={"status": "ACTIVE"}))
    get_response_data(service.transfer(wallet, other, "1", asset_code))


def test_raising_an_overdraft_limit_requires_approval_and_lowering_does_not(
    root, admin, service, asset_code
):
    wallet, shop = service.wallet(asset_code), service.wallet(asset_code)

    def set_limit(amount):
        return admin.patch(f"/admin/wallets/{wallet}/limit", json={"overdraftLimit": amount})

    approval_response = set_limit("50.25")
    assert (
        get_response_error(service.transfer(wallet, shop, "20", asset_code))[1]
        == "INSUFFICIENT_FUNDS"
    )
    get_response_data(root.approve(approval_response))
    get_response_data(service.transfer(wallet, shop, "20", asset_code))
    assert get_response_data(set_limit(20), 200)["overdraftLimit"] == "20.00"
    assert get_response_error(set_limit("19.99")) == (422, "INSUFFICIENT_FUNDS")
    assert set_limit("20.01").status_code == set_limit("unlimited").status_code == 202


def test_raising_a_threshold_requires_approval_and_lowering_does_not(root, admin, asset_code):
    def set_threshold(amount):
        return admin.put(f"/admin/thresholds/{asset_code}", json={"amount": amount})

    get_response_data(root.approve(set_threshold(100)))
    assert get_response_data(admin.get("/admin/assets?limit=1"))[0]["threshold"] == "100.00"
    assert set_threshold("100.01").status_code == 202
    assert get_response_data(set_threshold(99), 200)["threshold"] == "99.00"
    assert get_response_data(set_threshold(None), 200)["threshold"] is None
    assert set_threshold(0).status_code == 202


def test_fee_change_requires_approval(root, admin, asset_code):
    approval_response = admin.put(
        f"/admin/fees/{asset_code}", json={"flat": "0.30", "basisPoints": 290}
    )
    assert get_response_data(admin.get(f"/assets/{asset_code}"))["fee"] is None
    assert get_response_error(admin.approve(approval_response)) == (403, "FORBIDDEN")
    get_response_data(root.approve(approval_response))
    fee = get_response_data(admin.get(f"/assets/{asset_code}"))["fee"]
    assert (fee["flat"], fee["basisPoints"]) == ("0.30", 290)


def test_earlier_partial_refunds_and_fees_count_towards_the_threshold(admin, service, asset_code):
    get_response_data(service.put(f"/admin/thresholds/{asset_code}", json={"amount": 100}), 200)
    get_response_data(service.put(f"/admin/fees/{asset_code}", json={"flat": 40}), 200)
    payment = get_response_data(
        service.transfer(
            service.wallet(asset_code, "140"), service.wallet(asset_code), "100", asset_code
        )
    )

    def request_refund(amount, **extra_fields):
        body = {"reason": "returned", "amount": amount, **extra_fields}
        return admin.command(f"/admin/transactions/{payment['id']}/reverse", body).status_code

    assert [request_refund(10, refundFee=True), request_refund(50), request_refund("0.01")] == [
        201,
        201,
        202,
    ]


@pytest.mark.parametrize("amount", ["-1", "0.001", "NaN", "sNaN", "1e999999999", "x", [], True])
def test_invalid_amount_is_rejected_without_an_approval_request(admin, service, asset_code, amount):
    path = f"/admin/wallets/{service.wallet(asset_code)}/limit"
    for response in (
        admin.patch(path, json={"overdraftLimit": amount}),
        admin.put(f"/admin/thresholds/{asset_code}", json={"amount": amount}),
        admin.put("/admin/thresholds/CHF", json={"amount": amount}),
        admin.put(f"/admin/fees/{asset_code}", json={"flat": amount}),
    ):
        assert get_response_error(response) == (400, "VALIDATION_ERROR")


def test_unassignable_roles_are_rejected(root, service):
    path = f"/admin/users/{create_customer(service)['id']}/role"
    for role in ("SERVICE", "ADMIN", "KING"):
        assert get_response_error(root.patch(path, json={"role": role})) == (
            400,
            "VALIDATION_ERROR",
        )


def test_audit_log_records_actor_action_and_reason(demo, root, admin, service, asset_code, carol):
    wallet, reason = service.wallet(asset_code, "5"), make_unique_name("because ")
    body = {"overdraftLimit": 3, "reason": reason}
    approval_response = admin.patch(f"/admin/wallets/{wallet}/limit", json=body)
    get_response_data(root.approve(approval_response))
    get_response_data(service.transfer(wallet, service.wallet(asset_code), "1", asset_code))
    get_response_data(carol.post("/accounts/wallets", json={"currency": asset_code}))
    get_response_data(service.patch(f"/admin/wallets/{wallet}/status", json={"status": "FROZEN"}))

    audit_entries = get_response_data(admin.get("/admin/audit-logs?limit=4"))
    assert [
        (entry["action"], entry["actorRole"], entry.get("reason")) for entry in audit_entries
    ] == [
        ("wallet.freeze_set", "SERVICE", None),
        ("approval.decided", "SUPER_ADMIN", None),
        ("wallet.limit_set", "SUPER_ADMIN", reason),
        ("approval.requested", "ADMIN", reason),
    ]
    assert audit_entries[2]["details"] == {"overdraft": "300"}
    assert admin.all("/admin/audit-logs", subjectId=wallet, limit=1) == [
        audit_entries[0],
        audit_entries[2],
    ]
    filters = {"actorId": root.user["id"], "action": "wallet.limit_set"}
    assert admin.all("/admin/audit-logs", **filters)[0] == audit_entries[2]
    assert reason not in str(demo.sql("SELECT encode(state, 'escape') FROM counterfoil_events"))
    assert get_response_error(carol.get("/admin/audit-logs")) == (403, "FORBIDDEN")
