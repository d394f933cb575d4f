"""Calls every route in the table as every kind of caller."""

import re
from http.client import HTTPConnection
from pathlib import Path
from uuid import uuid4

import pytest
from falcon.inspect import inspect_routes

from counterfoil.bootstrap import make_async_container
from counterfoil.cli import environment
from counterfoil.demo.setup import PASSWORDS
from counterfoil.domain.money import Unit
from counterfoil.domain.service import Scope
from counterfoil.domain.user import OPERATOR_ACTOR, OPERATORS, Role
from counterfoil.features.custody.commands.wallets import OpenCustody
from counterfoil.features.custody.commands.withdrawals import Withdraw
from counterfoil.http.app import create_app
from counterfoil.http.routing import PROBES
from counterfoil.infra.settings import Settings
from tests.support.catalogs import HAS_ESCROW, ROUTES
from tests.support.harness import get_response_data, get_response_error, make_unique_name
lazy from tests.features.escrow.support import create_disputed_escrow

PUBLIC = {
    "POST /auth/register",
    "POST /auth/login",
    "POST /auth/refresh",
    "POST /auth/forgot-password",
    "POST /auth/reset-password",
    "POST /kyc/sumsub/webhook",
    "GET /audit/anchors",
    "GET /audit/checkpoint",
    "GET /audit/consistency",
    "GET /health",
    "GET /health/live",
    "GET /health/ready",
    "GET /openapi.json",
}

PATH_VALUES = {"action": "accept", "number": "1", "name": "tip"}
"""Values of the path parameters that are not ids."""

BODIES = {
    "POST /inquiries/{inquiry_id}/messages": {"text": "Hello"},
    "POST /webhooks/{webhook_id}/skip": {"position": 1},
    "POST /webhooks/{webhook_id}/replay": {"position": 1},
    "POST /ledger/holds/{hold_id}/increase": {"amount": 1},
    "PATCH /ledger/wallets/{wallet_id}": {"metadata": {}},
    "POST /ledger/holds/{hold_id}/capture": {"receiverWalletId": str(uuid4())},
}
"""Valid bodies for routes that would reject `{}` before looking up the resource."""


@pytest.fixture(scope="module")
def businesses(demo):
    users = demo.new_user(USD="100"), demo.new_user()
    for user in users:
        get_response_data(
            demo.service.patch(f"/admin/users/{user.user['id']}/role", json={"role": "CORPORATE"})
        )
    return users


def create_withdrawal(demo, owner):
    """Create a withdrawal through the command bus: the demo has no chain, so no route can."""
    secret = Path(demo.env["COUNTERFOIL_DATA_DIR"], "secret").read_text().strip()
    settings = Settings(database_url=demo.env["DATABASE_URL"], secret=secret)
    unit = Unit("TEST.TRON", 2)

    def execute(command):
        return environment.run_with_container(
            settings, lambda engine: engine.bus.execute(OPERATOR_ACTOR, command)
        )

    execute(OpenCustody("tron", unit))
    wallet = get_response_data(owner.post("/accounts/wallets", json={"currency": unit.code}))["id"]
    demo.service.fund(wallet, "1", unit.code)
    command = Withdraw(owner.user["id"], "tron", unit, "token", "hot", "outside", 1, 1, 1)
    return execute(command).subject.id


def create_escrow_ids(owner, seller):
    """Create an offered escrow and an inquiry with evidence, and return their ids by parameter."""
    escrow = {"title": "Held", "amount": 1, "currency": "USD", "sellerEmail": seller.user["email"]}
    _, inquiry = create_disputed_escrow(owner, seller, amount=1)
    get_response_data(owner.post(f"/inquiries/{inquiry}/evidence", content=b"%PDF-1.7"))
    escrow_id = get_response_data(owner.post("/escrows", json=escrow))["id"]
    return {"escrow_id": escrow_id, "inquiry_id": inquiry}


@pytest.fixture(scope="module")
def owned_ids(demo, businesses):
    """Map each path parameter to a value; the ids are of the first business's resources."""
    owner, _ = businesses
    wallet = owner.own_wallets()["USD"]["id"]
    seller = demo.new_user(USD=None)
    payee = seller.user["email"]
    items = [{"employeeEmail": payee, "amount": 1}]
    payroll = {"employerWalletId": wallet, "currency": "USD", "items": items}
    quote = {"fromCurrency": "USD", "toCurrency": "EUR", "sourceAmount": 1}
    webhook = {"url": "https://hooks.invalid/", "topics": ["wallet.freeze_set"]}
    hold = {"walletId": wallet, "amount": 1}
    ids = {
        **(create_escrow_ids(owner, seller) if HAS_ESCROW else {}),
        "withdrawal_id": create_withdrawal(demo, owner),
        "user_id": owner.user["id"],
        "session_id": get_response_data(owner.get("/auth/sessions"))[0]["id"],
        "sha256": get_response_data(owner.post("/kyc/documents", content=b"%PDF-1.7"))["sha256"],
        "wallet_id": wallet,
        "transaction_id": get_response_data(owner.transfer(None, payee, "1"))["id"],
        "hold_id": get_response_data(demo.service.command("/ledger/holds", hold))["id"],
        "job_id": get_response_data(owner.command("/payroll/disburse", payroll))["jobId"],
        "quote_id": get_response_data(owner.command("/fx/quote", quote))["id"],
        "webhook_id": get_response_data(owner.post("/webhooks", json=webhook))["id"],
    }
    yield ids | PATH_VALUES
    get_response_data(owner.delete(f"/webhooks/{ids['webhook_id']}"))


def format_route(route):
    return f"{route.method} {route.path}"


def get_id_parameters(route):
    return re.findall(r"{(\w*id)}", route.path)


@pytest.fixture
def probe_routes(demo):
    """Return a function that maps each route to "admitted" or the error status, for `token`.

    It sends an unknown parameter, which is rejected after authorization and before any effect.
    """

    def call_all(token):
        connection, results = HTTPConnection("127.0.0.1", demo.port), {}
        headers = {"Idempotency-Key": "k"} | ({"Authorization": f"Bearer {token}"} if token else {})
        for route in ROUTES:
            path = re.sub(
                r"{(\w+)}", lambda name: PATH_VALUES.get(name[1], str(uuid4())), route.path
            )
            connection.request(route.method, f"/api/v1{path}?unheardOf=1", headers=headers)
            response = connection.getresponse()
            admission_marker = b"MISSING_BUSINESS_ID" if route.guard else b"unheardOf"
            results[format_route(route)] = (
                "admitted" if admission_marker in response.read() else response.status
            )
        connection.close()
        return results

    return call_all


def build_expected_results(is_admitted, error_status=403):
    return {
        format_route(r): "admitted" if r.access is None or is_admitted(r) else error_status
        for r in ROUTES
    }


def test_only_declared_routes_are_served():
    settings = Settings(database_url="dbname=unused", redis_url="redis://", secret="s" * 32)
    served = {
        f"{method.method} {route.path.removeprefix('/api/v1')}"
        for route in inspect_routes(create_app(make_async_container(settings), lambda: False))
        for method in route.methods
        if method.function_name == "respond"
    }
    assert served == {format_route(route) for route in ROUTES} | {f"HEAD {path}" for path in PROBES}


def test_every_route_has_an_access_rule_that_matches_its_path():
    assert {format_route(route) for route in ROUTES if route.access is None} == PUBLIC
    for route in ROUTES:
        assert route.access is None or route.access, format_route(route)
        if route.path.startswith(("/admin/", "/ledger/", "/reports/")):
            assert route.access <= OPERATORS, format_route(route)
        if route.path.startswith("/auth/") and route.access is None:
            assert route.bucket, format_route(route)


@pytest.mark.parametrize("token", [None, "cf_unknown", "not.a.token"])
def test_unauthenticated_caller_reaches_only_public_routes(probe_routes, token):
    assert probe_routes(token) == build_expected_results(lambda route: False, error_status=401)


@pytest.mark.parametrize("role", Role)
def test_role_reaches_only_its_routes(demo, probe_routes, carol, admin, root, businesses, role):
    caller = {
        Role.CUSTOMER: lambda: carol,
        Role.EMPLOYEE: lambda: demo.login("emp1@acmecorp.com", PASSWORDS[Role.EMPLOYEE]),
        Role.CORPORATE: lambda: businesses[0],
        Role.ADMIN: lambda: admin,
        Role.SUPER_ADMIN: lambda: root,
        Role.SERVICE: lambda: demo.service,
    }[role]()
    assert probe_routes(caller.token) == build_expected_results(
        lambda route: (
            role in route.access and (role, route.keys.scope) != (Role.SERVICE, Scope.CLOSE)
        )
    )


@pytest.mark.parametrize("prefix", [None, "elsewhere"])
@pytest.mark.parametrize("scope", Scope)
def test_key_scope_reaches_only_its_routes(probe_routes, new_key, scope, prefix):
    results = probe_routes(new_key(scopes=[scope], walletPrefix=prefix).token)
    assert results == build_expected_results(
        lambda route: (
            Role.SERVICE in route.access
            and route.keys.scope is scope
            and (route.keys.honours_prefix or not prefix)
        )
    )
    writes = {
        format_route(r)
        for r in ROUTES
        if r.method != "GET" and results[format_route(r)] == "admitted"
    }
    if scope not in (Scope.WRITE, Scope.CLOSE):
        assert writes - PUBLIC <= {"POST /ledger/wallets/{wallet_id}/reconcile"}


def test_template_key_reaches_only_the_writes_that_take_a_template(probe_routes, new_key):
    results = probe_routes(new_key(scopes=list(Scope), templates=["tip"]).token)
    admitted = {name for name, result in results.items() if result == "admitted"} - PUBLIC
    assert {name for name in admitted if not name.startswith("GET ")} == {
        "POST /ledger/transactions",
        "POST /ledger/transactions/batch",
        "POST /ledger/holds",
        "POST /ledger/holds/{hold_id}/increase",
        "POST /ledger/holds/{hold_id}/capture",
        "POST /ledger/holds/{hold_id}/void",
    }
    assert not admitted & {"GET /webhooks", "GET /ledger/chart", "GET /ledger/templates"}


def assert_resources_hidden(client, routes, owned_ids):
    """Assert that `client` gets the same 404 for `owned_ids` as for nonexistent ids."""
    for route in filter(get_id_parameters, routes):
        assert set(get_id_parameters(route)) <= set(owned_ids), (
            f"add an example for {format_route(route)} to `owned_ids`"
        )
        messages = []
        for ids in owned_ids, {name: str(uuid4()) for name in owned_ids} | PATH_VALUES:
            path = re.sub(r"{(\w+)}", lambda name, ids=ids: ids.get(name[1], "0"), route.path)
            body = BODIES.get(format_route(route), {}) if "body" in route.hints else None
            response = client.command(path, body, method=route.method)
            assert get_response_error(response) == (404, "NOT_FOUND"), format_route(route)
            messages.append(re.sub(r"[0-9a-f-]{36}", "", response.json()["error"]["message"]))
        assert messages[0] == messages[1], format_route(route)


def test_other_users_resources_are_indistinguishable_from_nonexistent_ones(businesses, owned_ids):
    owner, other_user = businesses
    routes = [route for route in ROUTES if (route.access or OPERATORS) - OPERATORS]
    routes = [route for route in routes if not route.guard]  # See test_tenancy.py.
    assert_resources_hidden(other_user, routes, owned_ids)
    for route in filter(get_id_parameters, routes):
        if route.method == "GET":
            path = re.sub(r"{(\w+)}", lambda name: owned_ids[name[1]], route.path)
            assert owner.get(path).is_success, format_route(route)


def test_resources_outside_the_key_prefix_are_hidden(new_key, owned_ids):
    routes = [route for route in ROUTES if route.keys.honours_prefix]
    assert_resources_hidden(new_key(walletPrefix=make_unique_name()), routes, owned_ids)
