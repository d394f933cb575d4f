import jwt
import pytest

from tests.support.harness import get_response_data, get_response_error, make_unique_name

UNKNOWN_ID = "00000000-0000-4000-8000-000000000000"


def build_registration(**changes):
    email = make_unique_name() + "@example.com"
    return {"email": email, "password": "long enough", "firstName": "A", "lastName": "B"} | changes


def test_a_customer_registers_logs_in_and_logs_out(demo):
    anonymous_client, body = demo.client(), build_registration()
    email = body["email"]

    response = anonymous_client.command(
        "/auth/register", body | {"email": f" {email.upper()} "}, key="once"
    )
    user = get_response_data(response, 201)["user"]
    assert (user["email"], user["role"]) == (email, "CUSTOMER")
    assert "password" not in response.text.lower()
    assert (
        get_response_data(anonymous_client.command("/auth/register", body, key="once"), 201)["user"]
        == user
    )
    assert get_response_error(anonymous_client.post("/auth/register", json=body)) == (
        409,
        "ALREADY_EXISTS",
    )

    client = demo.login(email.upper(), "long enough")
    assert get_response_data(client.get("/accounts/me")) == user
    get_response_data(client.post("/auth/logout"))
    for _ in range(6):  # Repeat to reach every worker.
        assert get_response_error(client.get("/accounts/me")) == (401, "INVALID_TOKEN")


def test_logout_does_not_end_other_sessions(demo):
    phone, laptop = demo.login("bob@example.com"), demo.login("bob@example.com")
    get_response_data(phone.post("/auth/logout"))
    assert get_response_data(laptop.get("/accounts/me"))["email"] == "bob@example.com"


@pytest.mark.parametrize(
    "change",
    [
        {"email": "nobody"},
        {"password": "short"},
        {"password": "é" * 37},
        {"firstName": "  "},
        {"lastName": "a\x00b"},
        {"role": "ADMIN"},
    ],
)
def test_invalid_registration_error_names_the_field(demo, change):
    response = demo.client().post("/auth/register", json=build_registration(**change))
    assert get_response_error(response) == (400, "VALIDATION_ERROR")
    assert next(iter(change)) in response.json()["error"]["message"]


def test_failed_login_does_not_reveal_whether_the_account_exists(demo, service):
    passwordless_email = make_unique_name() + "@example.com"
    get_response_data(
        service.post(
            "/ledger/customers",
            json={"externalId": make_unique_name(), "email": passwordless_email},
        )
    )
    responses = [
        demo.client().post("/auth/login", json={"email": email, "password": ""})
        for email in ("alice@example.com", "nobody@example.com", passwordless_email)
    ]
    assert {get_response_error(response) for response in responses} == {
        (401, "INVALID_CREDENTIALS")
    }
    assert len({response.json()["error"]["message"] for response in responses}) == 1


def test_only_a_token_signed_by_the_server_is_accepted(demo, carol):
    response = demo.client().get("/accounts/me")
    assert get_response_error(response) == (401, "MISSING_AUTH")
    assert response.headers["WWW-Authenticate"] == "Bearer"
    claims = jwt.decode(carol.token, options={"verify_signature": False})
    for token in (
        "junk",
        "cf_junk",
        jwt.encode(claims, jwt.Key.load("k" * 32, "HS256")),
        jwt.encode(claims, None, "none"),
    ):
        assert get_response_error(demo.client(token).get("/accounts/me")) == (401, "INVALID_TOKEN")


def test_a_user_changes_their_name_and_nothing_else(dave):
    changed = get_response_data(dave.patch("/accounts/me", json={"firstName": " Zoë "}))
    assert (
        changed == dave.user | {"firstName": "Zoë"} == get_response_data(dave.get("/accounts/me"))
    )
    for body in ({}, {"role": "ADMIN"}, {"email": "new@example.com"}):
        assert get_response_error(dave.patch("/accounts/me", json=body)) == (
            400,
            "VALIDATION_ERROR",
        )


@pytest.mark.parametrize(
    ("route", "allowed"),
    [
        ("GET /accounts/me", {"customer", "admin"}),
        ("POST /accounts/wallets", {"customer", "admin"}),
        ("POST /transactions/transfer", {"customer", "admin", "service"}),
        ("POST /ledger/customers", {"service"}),
        ("POST /ledger/wallets", {"service"}),
        ("POST /ledger/transactions", {"service"}),
        ("POST /ledger/transactions/batch", {"service"}),
        ("GET /admin/stats", {"admin", "service"}),
        ("GET /admin/ledger/verify", {"admin", "service"}),
        ("POST /admin/assets", {"admin", "service"}),
        ("PUT /admin/fees/x", {"admin", "service"}),
        ("PUT /admin/registration", {"admin", "service"}),
        ("GET /admin/keys", {"admin"}),
        (f"DELETE /admin/keys/{UNKNOWN_ID}", {"admin"}),
        ("POST /admin/keys", set()),
    ],
)
def test_a_route_admits_only_its_roles(demo, carol, admin, service, route, allowed):
    callers = {"customer": carol, "admin": admin, "service": service}
    statuses = {
        name: client.request(*route.split()).status_code for name, client in callers.items()
    }
    assert {name for name, status in statuses.items() if status != 403} == allowed
    assert get_response_error(demo.client().request(*route.split())) == (401, "MISSING_AUTH")


def test_a_service_key_is_stored_hashed_and_can_be_revoked(demo, root, admin):
    body, key = {"name": make_unique_name()}, make_unique_name()
    approval_response = root.command("/admin/keys", body, key)
    assert get_response_data(root.command("/admin/keys", body, key), 202) == get_response_data(
        approval_response
    )
    secret = get_response_data(approval_response)["key"]
    backend = demo.client(secret)
    assert get_response_error(backend.get("/assets/USD")) == (401, "INVALID_TOKEN")
    assert "key" not in get_response_data(admin.approve(approval_response))

    for _ in range(6):
        get_response_data(backend.get("/assets/USD"))
    (issued_key,) = (
        api_key for api_key in admin.all("/admin/keys") if api_key["name"] == body["name"]
    )
    stored_rows = demo.sql(
        "SELECT name || value FROM counterfoil_credentials"
        " UNION ALL SELECT encode(state, 'escape') FROM counterfoil_events"
    )
    assert secret not in str(stored_rows) + demo.log_path.read_text()

    get_response_data(admin.delete(f"/admin/keys/{issued_key['id']}"))
    for _ in range(6):
        assert get_response_error(backend.get("/assets/USD")) == (401, "INVALID_TOKEN")
    assert issued_key not in admin.all("/admin/keys")
    assert get_response_error(admin.delete(f"/admin/keys/{issued_key['id']}")) == (404, "NOT_FOUND")


def test_a_service_adds_customers_but_no_administrator(service):
    body = {"externalId": make_unique_name(), "role": "CORPORATE"}
    user = get_response_data(service.post("/ledger/customers", json=body), 201)["user"]
    assert (user["externalId"], user["role"], user["email"]) == (*body.values(), None)
    assert get_response_error(service.post("/ledger/customers", json=body)) == (
        409,
        "ALREADY_EXISTS",
    )
    for role in ("ADMIN", "SUPER_ADMIN", "SERVICE"):
        response = service.post(
            "/ledger/customers", json={"externalId": make_unique_name(), "role": role}
        )
        assert get_response_error(response) == (400, "VALIDATION_ERROR")
