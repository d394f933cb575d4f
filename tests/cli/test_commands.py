import socket

import pytest

from tests.support.harness import (
    ROOT_EMAIL,
    ROOT_PASSWORD,
    find_free_port,
    get_response_data,
    get_response_error,
)

INIT = ("init", "--email", ROOT_EMAIL, "--password-stdin")


@pytest.fixture(scope="module")
def production_ledger(new_module_ledger):
    """An initialised non-demo ledger whose server is not running."""
    return new_module_ledger().init()


def test_init_creates_one_administrator_with_no_fee_or_registration(new_ledger):
    ledger = new_ledger().init().start(workers=1)
    root = ledger.login(ROOT_EMAIL, ROOT_PASSWORD)
    root.enable_totp()
    registration = {"email": "a@example.com", "password": ROOT_PASSWORD}
    registration |= {"firstName": "Test", "lastName": "User"}
    sender, receiver = ledger.service.wallet(balance="5.00"), ledger.service.wallet()

    get_response_data(ledger.service.transfer(sender, receiver, "5.00"))

    assert ledger.service.balance(sender) == "0.00"
    assert root.user["role"] == "SUPER_ADMIN"
    assert get_response_data(root.get("/admin/stats"))["users"] == 1
    assert get_response_error(ledger.client().post("/auth/register", json=registration)) == (
        403,
        "FORBIDDEN",
    )


def test_init_rejects_an_existing_ledger(production_ledger):
    assert "already a ledger" in production_ledger.cli(*INIT, stdin=ROOT_PASSWORD, status=1).stderr


def test_init_rejects_a_weak_password_and_an_invalid_email(new_ledger):
    ledger = new_ledger(embedded=True)

    assert "password" in ledger.cli(*INIT, stdin="short", status=1).stderr
    assert "--email" in ledger.cli("init", "--email", "nobody", status=2).stderr
    assert not (ledger.folder / "data").exists()


def test_serve_requires_an_initialised_ledger(new_ledger):
    embedded_ledger, external_ledger = new_ledger(embedded=True), new_ledger()

    for ledger in (embedded_ledger, external_ledger):
        assert "counterfoil init" in ledger.cli("serve", status=1).stderr
        assert not (ledger.folder / "data").exists()
    assert external_ledger.sql("SELECT tablename FROM pg_tables WHERE schemaname = 'public'") == []


def test_a_demo_and_a_real_ledger_are_never_served_as_each_other(production_ledger, demo):
    assert "a real ledger" in production_ledger.cli("serve", "--demo", status=1).stderr
    assert "a demo ledger" in demo.cli("serve", "--port", find_free_port(), status=1).stderr


def test_a_demo_listens_only_on_loopback(new_ledger):
    ledger = new_ledger(embedded=True)

    assert "loopback" in ledger.cli("serve", "--demo", "--host", "0.0.0.0", status=2).stderr
    assert not (ledger.folder / "data").exists()


def test_a_port_in_use_is_named(production_ledger):
    with socket.create_server(("127.0.0.1", production_ledger.port)):
        assert f"(PORT) {production_ledger.port}" in production_ledger.cli("serve", status=2).stderr


def test_another_host_needs_the_ledgers_own_secret(production_ledger, tmp_path):
    host_env = {"COUNTERFOIL_DATA_DIR": str(tmp_path)}
    wrong_env = host_env | {"COUNTERFOIL_SECRET": "x" * 32}
    correct_env = host_env | {
        "COUNTERFOIL_SECRET": (production_ledger.folder / "data" / "secret").read_text().strip()
    }

    assert (
        "COUNTERFOIL_SECRET is not set"
        in production_ledger.cli("serve", env=host_env, status=2).stderr
    )
    assert "is not the secret" in production_ledger.cli("serve", env=wrong_env, status=2).stderr
    production_ledger.cli("keys", "list", env=correct_env)
    assert list(tmp_path.iterdir()) == []


@pytest.mark.parametrize(
    ("name", "value"),
    [
        ("PORT", "http"),
        ("DATABASE_URL", "postgresql:///books?host={}"),
        ("REDIS_URL", "unix://{}/x"),
    ],
)
def test_invalid_setting_aborts_startup_and_is_named(production_ledger, tmp_path, name, value):
    assert (
        name in production_ledger.cli("serve", env={name: value.format(tmp_path)}, status=2).stderr
    )


def test_a_key_is_printed_once_stored_hashed_and_works_until_revoked(demo):
    stdout = demo.cli("keys", "create", "--name", "short-lived").stdout
    (key,) = stdout.splitlines()
    assert demo.client(key).get("/admin/stats").is_success
    (listed_key,) = [row for row in demo.report("keys", "list") if row["name"] == "short-lived"]
    assert key not in str([listed_key, demo.sql("SELECT * FROM counterfoil_credentials")])

    demo.cli("keys", "revoke", listed_key["id"])

    assert get_response_error(demo.client(key).get("/admin/stats")) == (401, "INVALID_TOKEN")
    assert "already revoked" in demo.cli("keys", "revoke", listed_key["id"], status=1).stderr


def test_database_url_prints_the_url_in_use(production_ledger):
    assert (
        production_ledger.cli("database-url").stdout == production_ledger.env["DATABASE_URL"] + "\n"
    )


@pytest.mark.parametrize(
    "arguments", [("keys", "create", "--name", " "), ("projections", "rebuild", "nothing")]
)
def test_usage_error_exits_with_2(production_ledger, arguments):
    assert production_ledger.cli(*arguments, status=2).stdout == ""


def test_status_reports_an_unreachable_redis(demo):
    result = demo.cli(
        "status", status=1, env={"REDIS_URL": f"redis://127.0.0.1:{find_free_port()}"}
    )

    assert "Redis: REDIS_URL leads to no server" in result.stdout
    assert "Nothing has stopped" not in result.stdout
