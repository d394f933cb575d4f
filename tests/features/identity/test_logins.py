import re
import time
from pathlib import Path

import pyotp
import pytest
from redis import Redis

from tests.support.harness import (
    ROOT_EMAIL,
    ROOT_PASSWORD,
    get_mail_body,
    get_response_data,
    get_response_error,
    make_unique_name,
    wait_until,
)

INVALID_TOKEN, INVALID_CREDENTIALS = (401, "INVALID_TOKEN"), (401, "INVALID_CREDENTIALS")
NEW_PASSWORD = "another long one"


def post_auth(client, path, **body):
    return client.post(f"/auth/{path}", json=body)


def log_in(ledger, email, **extra_fields):
    return post_auth(
        ledger.client(), "login", **{"email": email, "password": ROOT_PASSWORD} | extra_fields
    )


def is_authenticated(client):
    return client.get("/accounts/me").is_success


def list_email_bodies(demo, email, subject):
    return [
        get_mail_body(message)
        for message in demo.mail(email)
        if message["Subject"].startswith(subject)
    ]


def wait_for_emailed_token(demo, email, subject):
    return re.search(r"eyJ\S+", wait_until(lambda: list_email_bodies(demo, email, subject))[-1])[0]


def register_unverified_user(demo):
    email = make_unique_name() + "@example.com"
    names = {"firstName": "A", "lastName": "B"}
    get_response_data(
        post_auth(demo.client(), "register", email=email, password=ROOT_PASSWORD, **names)
    )
    return demo.login(email, ROOT_PASSWORD), email


def test_transfer_by_email_requires_a_verified_address(demo, carol, open_user_wallet, asset_code):
    user, email = register_unverified_user(demo)
    open_user_wallet(user)
    source = open_user_wallet(carol, "5.00")
    responses = [
        carol.transfer(source, recipient, 1, asset_code)
        for recipient in (email, "nobody@example.com")
    ]
    assert get_response_error(responses[0]) == (404, "NOT_FOUND")
    assert responses[0].json()["error"] == responses[1].json()["error"]

    token = wait_for_emailed_token(demo, email, "Verify")
    assert get_response_error(post_auth(carol, "verify-email", token=token)) == INVALID_TOKEN
    assert (
        get_response_error(
            post_auth(demo.client(), "reset-password", token=token, password="x" * 8)
        )
        == INVALID_TOKEN
    )
    assert get_response_data(post_auth(user, "verify-email", token=token))["user"]["emailVerified"]

    get_response_data(carol.transfer(source, email, 1, asset_code))
    assert get_response_error(user.post("/auth/verify-email/resend")) == (409, "INVALID_STATE")


def test_payroll_recognizes_an_address_after_an_approved_vouch(
    demo, admin, root, open_user_wallet, asset_code
):
    (user, email), employer = register_unverified_user(demo), demo.corporate()
    payroll = {"employerWalletId": open_user_wallet(employer, "5.00"), "currency": asset_code}
    payroll |= {"items": [{"employeeEmail": email, "amount": 1}], "dryRun": True}

    def get_unknown_emails():
        return get_response_data(employer.command("/payroll/disburse", payroll))["unknownEmails"]

    approval_response = admin.post(f"/admin/users/{user.user['id']}/vouch", json={})
    assert get_unknown_emails() == [email]
    get_response_data(root.approve(approval_response))
    assert get_unknown_emails() == []


def test_password_reset_reclaims_an_address_registered_by_another(demo, run_concurrently):
    impostor, email = register_unverified_user(demo)
    assert get_response_error(post_auth(impostor, "totp/setup", password=ROOT_PASSWORD))[0] == 403
    assert (
        get_response_error(impostor.post("/webhooks", json={"url": "http://127.0.0.1:1/"}))[0]
        == 403
    )

    get_response_data(post_auth(demo.client(), "forgot-password", email=email))
    reset = {"token": wait_for_emailed_token(demo, email, "Reset"), "password": NEW_PASSWORD}
    responses = run_concurrently(2, lambda _: post_auth(demo.client(), "reset-password", **reset))

    assert sorted(response.status_code for response in responses) == [200, 401]
    assert not is_authenticated(impostor)
    assert (
        get_response_error(post_auth(impostor, "refresh", refreshToken=impostor.refresh_token))
        == INVALID_TOKEN
    )
    assert demo.login(email, NEW_PASSWORD).user["emailVerified"]


def test_kyc_requires_a_verified_email_address(demo, service):
    user, _ = register_unverified_user(demo)
    path = f"/admin/users/{user.user['id']}"

    def attempt_kyc():
        return (
            user.post("/kyc/documents", content=b"%PDF-1.7").status_code,
            service.patch(f"{path}/kyc", json={"status": "VERIFIED"}).status_code,
        )

    assert attempt_kyc() == (409, 409)
    assert not list(
        Path(demo.env["COUNTERFOIL_DATA_DIR"], "files/users", user.user["id"]).glob("*")
    )
    get_response_data(service.post(f"{path}/vouch", json={}))
    assert attempt_kyc() == (201, 200)


def test_the_operator_frees_an_address_that_another_registered(demo, service):
    impostor, email = register_unverified_user(demo)
    user_id, customer = impostor.user["id"], {"externalId": make_unique_name(), "email": email}
    registration = {"email": email, "password": ROOT_PASSWORD, "firstName": "A", "lastName": "B"}
    get_response_data(impostor.post("/accounts/wallets", json={"currency": "USD"}))
    assert user_id not in post_auth(demo.client(), "register", **registration).text
    assert f"user {user_id} registered" in service.post("/ledger/customers", json=customer).text

    assert user_id in demo.cli("users", "erase", email, "--yes").stdout

    assert not is_authenticated(impostor)
    assert "erased" in service.patch(f"/admin/users/{user_id}/kyc", json={"status": "PENDING"}).text
    new_user_id = get_response_data(service.post("/ledger/customers", json=customer), 201)["user"][
        "id"
    ]
    admin = demo.admin()
    wait_until(
        lambda: get_response_data(admin.get(f"/admin/users/{user_id}/erasure"))["finishedAt"]
    )
    assert get_response_data(admin.get(f"/admin/users/{new_user_id}"))["email"] == email


def test_forgot_password_reveals_nothing_and_skips_passwordless_customers(demo, service):
    passwordless_email, unknown_email = (make_unique_name() + "@example.com" for _ in range(2))
    get_response_data(
        service.post(
            "/ledger/customers",
            json={"externalId": make_unique_name(), "email": passwordless_email},
        )
    )
    emails = passwordless_email, unknown_email, "emp3@acmecorp.com"

    responses = [post_auth(demo.client(), "forgot-password", email=email) for email in emails]

    assert {(response.status_code, response.text) for response in responses} == {
        (200, responses[0].text)
    }
    wait_until(lambda: not demo.sql("SELECT 1 FROM counterfoil_token_requests"))
    assert [bool(list_email_bodies(demo, email, "Reset")) for email in emails] == [
        False,
        False,
        True,
    ]


def test_password_change_ends_other_sessions_and_notifies(demo):
    current_session = demo.new_user()
    email = current_session.user["email"]
    other_session = demo.login(email, ROOT_PASSWORD)
    change = {"currentPassword": ROOT_PASSWORD, "newPassword": NEW_PASSWORD}
    assert (
        get_response_error(
            post_auth(current_session, "change-password", **change | {"currentPassword": "x"})
        )
        == INVALID_CREDENTIALS
    )

    get_response_data(post_auth(current_session, "change-password", **change))

    assert [
        (is_authenticated(current_session), is_authenticated(other_session)) for _ in range(4)
    ] == [(True, False)] * 4
    assert [
        session["current"] for session in get_response_data(current_session.get("/auth/sessions"))
    ] == [True]
    get_response_data(
        post_auth(current_session, "refresh", refreshToken=current_session.refresh_token)
    )
    assert get_response_error(log_in(demo, email)) == INVALID_CREDENTIALS
    wait_until(lambda: list_email_bodies(demo, email, "Your password was changed"))


def test_a_refresh_token_works_once_and_its_reuse_ends_the_session(demo, run_concurrently):
    first = demo.login("emp2@acmecorp.com", "Employee@123!")

    def refresh_session(token):
        return post_auth(demo.client(), "refresh", refreshToken=token)

    for forged in ("", "é.é.é", first.token, first.refresh_token.replace(".0.", ".1.")):
        assert get_response_error(refresh_session(forged)) == INVALID_TOKEN
    new_tokens = get_response_data(refresh_session(first.refresh_token))
    second = demo.client(new_tokens["token"])
    assert is_authenticated(second)

    assert get_response_error(refresh_session(first.refresh_token)) == INVALID_TOKEN

    assert not is_authenticated(second)
    assert get_response_error(refresh_session(new_tokens["refreshToken"])) == INVALID_TOKEN
    concurrent_session = demo.login("emp2@acmecorp.com", "Employee@123!")
    assert (
        get_response_data(concurrent_session.get("/notifications"))[0]["title"]
        == "One of your sessions was ended"
    )
    assert (
        sum(
            response.is_success
            for response in run_concurrently(
                6, lambda _: refresh_session(concurrent_session.refresh_token)
            )
        )
        <= 1
    )
    assert not is_authenticated(concurrent_session)


def test_a_user_lists_and_ends_only_their_own_sessions(demo, carol):
    names = ["tablet", "phone", "laptop"]
    tablet, phone, laptop = (
        demo.login("emp1@acmecorp.com", "Employee@123!", device=name) for name in names
    )
    sessions = get_response_data(laptop.get("/auth/sessions"))[:3]
    assert [session["device"] for session in sessions] == names[::-1]
    path = f"/auth/sessions/{sessions[1]['id']}"
    assert get_response_error(carol.delete(path)) == (404, "NOT_FOUND")

    get_response_data(laptop.delete(path))
    assert [is_authenticated(session) for session in (tablet, phone, laptop)] == [True, False, True]
    get_response_data(laptop.delete("/auth/sessions"))
    assert [is_authenticated(session) for session in (tablet, laptop)] == [False, True]


def test_totp_code_is_single_use_under_concurrency_and_after_redis_data_loss(
    demo, run_concurrently
):
    user = demo.new_user()
    email = user.user["email"]
    totp, recovery_codes = user.enable_totp()
    code = totp.at(int(time.time()) + 30)
    assert get_response_error(log_in(demo, email)) == (401, "TOTP_REQUIRED")

    for login_code in (code, recovery_codes[0].upper()):
        responses = run_concurrently(
            3, lambda _, login_code=login_code: log_in(demo, email, code=login_code)
        )
        assert sorted(response.status_code for response in responses) == [200, 401, 401]
    with Redis.from_url(demo.env["REDIS_URL"]) as redis:  # Redis is shared: only this user's keys.
        redis.delete(*redis.keys(f"counterfoil:*{user.user['id']}"))
    for login_code in (code, recovery_codes[0]):
        assert get_response_error(log_in(demo, email, code=login_code)) == INVALID_CREDENTIALS

    stored_rows = demo.sql(
        "SELECT value FROM counterfoil_credentials"
        " UNION ALL SELECT state FROM counterfoil_snapshots"
        " UNION ALL SELECT encode(state, 'escape') FROM counterfoil_events"
    )
    stored_text = str(stored_rows) + demo.log_path.read_text()
    assert not any(secret in stored_text for secret in (totp.secret, *recovery_codes))
    assert get_response_data(user.get("/notifications"))[0]["body"].startswith("You have 9 left.")
    get_response_data(
        post_auth(user, "totp/disable", password=ROOT_PASSWORD, code=recovery_codes[1])
    )
    get_response_data(log_in(demo, email))


def test_only_a_repeat_of_the_confirmation_gets_the_recovery_codes_again(demo, run_concurrently):
    user = demo.new_user()
    totp = pyotp.parse_uri(
        get_response_data(post_auth(user, "totp/setup", password=ROOT_PASSWORD))["uri"]
    )
    code, next_code = totp.now(), totp.at(int(time.time()) + 30)

    def confirm_totp(client, code):
        return post_auth(client, "totp/confirm", code=code)

    first, *others = map(
        get_response_data,
        [*run_concurrently(3, lambda _: confirm_totp(user, code)), confirm_totp(user, code)],
    )
    assert others == [first] * 3
    assert [
        notification["type"] for notification in get_response_data(user.get("/notifications"))
    ] == ["user.totp_enabled"]

    other_session = demo.login(user.user["email"], ROOT_PASSWORD, code=next_code)
    for client, submitted_code in (
        (user, next_code),
        (other_session, code),
        (other_session, next_code),
    ):
        assert get_response_error(confirm_totp(client, submitted_code)) == (409, "INVALID_STATE")


def test_ten_wrong_codes_trigger_the_rate_limit(demo):
    user = demo.new_user()
    get_response_data(post_auth(user, "totp/setup", password=ROOT_PASSWORD))
    errors = [get_response_error(post_auth(user, "totp/confirm", code="é")) for _ in range(11)]
    assert errors == [INVALID_CREDENTIALS] * 10 + [(429, "RATE_LIMITED")]


@pytest.fixture
def production_ledger(new_ledger):
    return new_ledger().init().start(workers=1)


def test_administrator_of_a_production_ledger_requires_totp(production_ledger):
    root, earlier_session = (production_ledger.login(ROOT_EMAIL, ROOT_PASSWORD) for _ in range(2))
    assert get_response_error(root.get("/admin/stats")) == (403, "TOTP_SETUP_REQUIRED")
    assert get_response_error(post_auth(root, "forgot-password", email=ROOT_EMAIL)) == (
        409,
        "INVALID_STATE",
    )

    assert get_response_error(post_auth(root, "totp/setup", password=ROOT_PASSWORD)) == (
        403,
        "TOTP_SETUP_REQUIRED",
    )
    assert (
        get_response_error(post_auth(root, "totp/setup", password=ROOT_PASSWORD, setupCode="wrong"))
        == INVALID_CREDENTIALS
    )
    setup_code = production_ledger.create_setup_code(ROOT_EMAIL)

    _, recovery_codes = root.enable_totp()

    get_response_data(root.get("/admin/stats"))
    assert get_response_error(earlier_session.get("/admin/stats")) == INVALID_TOKEN
    get_response_data(
        post_auth(root, "totp/disable", password=ROOT_PASSWORD, code=recovery_codes[0])
    )
    other_session = production_ledger.login(ROOT_EMAIL, ROOT_PASSWORD)
    assert (
        get_response_error(post_auth(other_session, "totp/setup", password=ROOT_PASSWORD))[0] == 403
    )
    response = post_auth(other_session, "totp/setup", password=ROOT_PASSWORD, setupCode=setup_code)
    assert get_response_error(response) == INVALID_CREDENTIALS
    get_response_data(post_auth(root, "totp/setup", password=ROOT_PASSWORD))
    root.enable_totp()
    assert "Setup code" in production_ledger.cli("users", "reset-totp", ROOT_EMAIL).stdout
    assert get_response_error(root.get("/admin/stats")) == INVALID_TOKEN
    production_ledger.cli(
        "users", "reset-password", ROOT_EMAIL, "--password-stdin", stdin=NEW_PASSWORD
    )
    assert get_response_data(log_in(production_ledger, ROOT_EMAIL, password=NEW_PASSWORD))[
        "totpSetupRequired"
    ]
