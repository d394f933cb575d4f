"""The chart and template routes, and keys that are limited to templates."""

import pytest

from tests.support.harness import (
    build_entries,
    get_response_data,
    get_response_error,
    make_unique_name,
)
from tests.support.memory import make_movement

FORBIDDEN = (403, "FORBIDDEN")
TRANSACTIONS, HOLDS = "/ledger/transactions", "/ledger/holds"


class Shop:
    """Two wallets under `prefix`, and two equal templates that pay from one to the other."""

    def __init__(self, service, currency):
        self.prefix = prefix = make_unique_name("shop")
        self.payer = service.wallet(currency, "100", name=f"{prefix}:payer")
        self.payee = service.wallet(currency, name=f"{prefix}:payee")
        self.allowed, self.other = f"{prefix}-allowed", f"{prefix}-other"
        self.definition = {
            "parameters": {"total": "amount"},
            "movements": [make_movement("{total}", [self.payer], [self.payee], currency)],
        }
        self.movements = [make_movement("1000", [self.payer], [self.payee], currency)]
        for name in self.allowed, self.other:
            get_response_data(service.put(f"/ledger/templates/{name}", json=self.definition))

    def build_body(self, template=None, total="1", **fields):
        return {"template": template or self.allowed, "parameters": {"total": total}, **fields}


@pytest.fixture
def shop(service, asset_code):
    return Shop(service, asset_code)


@pytest.fixture
def client(new_key, shop):
    return new_key(scopes=["write"], templates=[shop.allowed])


def test_template_versions_are_stored_and_read(service, admin, shop):
    path = f"/ledger/templates/{shop.allowed}"
    first = get_response_data(service.put(path, json=shop.definition))
    second = get_response_data(service.put(path, json={"movements": shop.movements}))
    assert (first["version"], second["version"]) == (1, 2)
    assert first["movements"] == shop.definition["movements"]
    assert get_response_data(admin.get(path, params={"version": 1})) == first
    assert second in admin.all("/ledger/templates")
    assert get_response_error(service.get(path, params={"version": 3})) == (404, "NOT_FOUND")
    assert get_response_error(admin.put(path, json=shop.definition)) == FORBIDDEN


def test_stored_template_is_in_the_event_feed_and_has_a_name(service, admin, shop):
    events = get_response_data(service.get("/events?topics=template.stored&limit=1000"))
    (event,) = [event for event in events if event["data"]["name"] == shop.allowed]
    assert event["data"]["definition"] == shop.definition
    (subject,) = get_response_data(admin.get(f"/admin/names?ids={event['subjectId']}"))
    assert subject["name"] == shop.allowed


def test_invalid_configuration_is_refused_by_field(service, shop):
    for path, body, expected_field in (
        ("templates/a b", shop.definition, "name"),
        ("templates/a", shop.definition | {"parameters": {}}, "movements[0].amount"),
        ("chart", {"accounts": [{"pattern": "{a}"}, {"pattern": "{b}"}]}, "accounts[1].pattern"),
    ):
        response = service.put(f"/ledger/{path}", json=body)
        assert (response.status_code, response.json()["error"]["field"]) == (400, expected_field)
    assert get_response_data(service.get("/ledger/chart"))["version"] == 0


def test_template_key_posts_only_from_its_templates(service, client, shop):
    entries = build_entries((shop.payer, "-1"), (shop.payee, "1"))
    bodies = [shop.build_body(shop.other), {"entries": entries}, {"movements": shop.movements}]
    assert (
        get_response_error(client.command(TRANSACTIONS, bodies[2] | {"dryRun": True})) == FORBIDDEN
    )
    for body in bodies:
        for path in TRANSACTIONS, HOLDS:
            assert get_response_error(client.command(path, body)) == FORBIDDEN
    items = [body | {"idempotencyKey": make_unique_name()} for body in (shop.build_body(), *bodies)]
    batch = {"transactions": items, "atomic": False}
    results = get_response_data(client.post(f"{TRANSACTIONS}/batch", json=batch))
    assert [result.get("error", {}).get("code") for result in results] == [None, *["FORBIDDEN"] * 3]
    get_response_data(client.command(TRANSACTIONS, shop.build_body(total="2")))
    assert float(service.balance(shop.payee)) == 3


def test_template_key_cannot_replay_the_request_of_another_key(new_key, client, shop):
    body, key = shop.build_body(shop.other), make_unique_name()
    get_response_data(new_key().command(TRANSACTIONS, body, key))
    assert get_response_error(client.command(TRANSACTIONS, body, key)) == FORBIDDEN


def test_template_key_changes_only_holds_from_its_templates(service, client, shop):
    for body in shop.build_body(shop.other), {"walletId": shop.payer, "amount": "1"}:
        path = f"{HOLDS}/{get_response_data(service.command(HOLDS, body))['id']}"
        for action, terms in ("increase", {"amount": 1}), ("capture", {}), ("void", None):
            assert get_response_error(client.command(f"{path}/{action}", terms)) == FORBIDDEN
    captured, voided = (
        f"{HOLDS}/{get_response_data(client.command(HOLDS, shop.build_body()))['id']}"
        for _ in range(2)
    )
    for terms in {"receiverWalletId": shop.payee}, {"entries": build_entries((shop.payee, "1"))}:
        assert get_response_error(client.command(f"{captured}/capture", terms)) == FORBIDDEN
    get_response_data(client.command(f"{captured}/increase", {"amount": 1}))
    assert get_response_data(client.command(f"{captured}/capture"))["status"] == "CAPTURED"
    assert get_response_data(client.command(f"{voided}/void"))["status"] == "VOIDED"


def test_template_key_needs_the_read_scope_to_learn_a_balance(new_key, client, shop):
    conditions = [{"wallet": shop.payer, "field": "balance", "eq": 0}]
    conditional, excessive = shop.build_body(conditions=conditions), shop.build_body(total="877")
    assert get_response_error(client.command(TRANSACTIONS, conditional)) == FORBIDDEN
    error = client.command(TRANSACTIONS, excessive).json()["error"]
    assert error["message"] == "the sources have insufficient funds"
    assert error["details"].keys() == {"template", "templateField"}
    dry_run = shop.build_body(dryRun=True)
    for path, body in (
        (TRANSACTIONS, dry_run),
        (HOLDS, dry_run),
        (f"{TRANSACTIONS}/batch", {"transactions": [shop.build_body()], "dryRun": True}),
    ):
        assert get_response_error(client.command(path, body)) == FORBIDDEN

    reader = new_key(templates=[shop.allowed])
    assert get_response_data(reader.command(TRANSACTIONS, dry_run))["balances"]
    assert get_response_error(reader.command(TRANSACTIONS, conditional)) == (
        422,
        "CONDITION_FAILED",
    )


def test_key_with_a_prefix_and_templates_obeys_both(new_key, shop):
    inside, outside = (
        new_key(walletPrefix=prefix, templates=[shop.allowed]) for prefix in (shop.prefix, "other")
    )
    get_response_data(inside.command(TRANSACTIONS, shop.build_body()))
    assert (
        get_response_error(inside.command(TRANSACTIONS, shop.build_body(shop.other))) == FORBIDDEN
    )
    assert get_response_error(outside.command(TRANSACTIONS, shop.build_body()))[0] == 404


def test_templates_of_a_key_are_validated_and_listed(demo, root):
    response = root.post("/admin/keys", json={"name": "tests", "templates": []})
    assert response.json()["error"]["field"] == "templates"
    name = make_unique_name()
    demo.cli("keys", "create", "--name", name, "--template", "b", "--template", "a")
    keys = root.all("/admin/keys")
    assert [key["templates"] for key in keys if key["name"] == name] == [["a", "b"]]


def test_error_of_a_sweep_does_not_disclose_the_balance(service, client, shop, asset_code):
    targets = [{"wallet": shop.payee, "fixed": "{total}"}]
    movements = [make_movement("all", [shop.payer], targets, asset_code)]
    definition = shop.definition | {"movements": movements}
    get_response_data(service.put(f"/ledger/templates/{shop.allowed}", json=definition))
    for total, comparison in ("877", "more"), ("7", "less"):
        error = client.command(TRANSACTIONS, shop.build_body(total=total)).json()["error"]
        assert error["message"].endswith(f"{asset_code}, which is {comparison} than the amount")
