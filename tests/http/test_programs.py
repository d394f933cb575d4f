"""Transactions and holds from movements and templates."""

import pytest

from tests.support.harness import get_response_data, get_response_error, make_unique_name
from tests.support.memory import make_movement

NOT_FOUND = 404, "NOT_FOUND"


@pytest.fixture
def prefix():
    return make_unique_name("shop")


@pytest.fixture
def wallet_ids(service, prefix, asset_code, carol):
    return {
        "credit": service.wallet(asset_code, "10", name=f"{prefix}:credit"),
        "cash": service.wallet(asset_code, "90", name=f"{prefix}:cash", ownerId=carol.user["id"]),
        "seller": service.wallet(asset_code, name=f"{prefix}:seller"),
    }


@pytest.fixture
def order(service, prefix, asset_code, wallet_ids):
    """The body of an order of 30 from a template, which takes `credit` and then `cash`."""
    sources = [f"{prefix}:credit", {"wallet": f"{prefix}:cash", "overdraft": "5"}]
    definition = {
        "parameters": {"total": "amount"},
        "movements": [make_movement("{total}", sources, [f"{prefix}:seller"], asset_code)],
    }
    get_response_data(service.put(f"/ledger/templates/{prefix}", json=definition))
    return {"template": prefix, "parameters": {"total": "30"}, "metadata": {"order": "7"}}


def send_twice(client, path, body):
    """Return the response's data, after asserting that a retry gets the same."""
    key = make_unique_name()
    first, retry = (get_response_data(client.command(path, body, key)) for _ in range(2))
    assert retry == first
    return first


def test_template_is_shown_to_the_operator_only(service, carol, order, wallet_ids):
    posted = send_twice(service, "/ledger/transactions", order | {"parameters": {"total": 104}})

    assert (posted["template"], posted["templateVersion"]) == (order["template"], 1)
    assert posted["parameters"] == {"total": "104"}
    assert posted["overdrafts"] == {wallet_ids["cash"]: "5.00"}
    user_view = get_response_data(carol.get(f"/transactions/{posted['id']}"))
    assert not user_view.keys() & {"template", "templateVersion", "parameters", "overdrafts"}


def test_false_condition_is_a_422(service, order, prefix):
    conditions = [{"wallet": f"{prefix}:cash", "field": "available", "gte": "70.01"}]
    response = service.command("/ledger/transactions", order | {"conditions": conditions})
    assert get_response_error(response) == (422, "CONDITION_FAILED")


def test_hold_is_increased_and_captured_in_parts(service, order, wallet_ids):
    hold = send_twice(service, "/ledger/holds", order)
    path, key = f"/ledger/holds/{hold['id']}", make_unique_name()

    increased = get_response_data(service.command(f"{path}/increase", {"amount": "20"}, key))
    part = {"parameters": {"total": "15"}, "final": False}
    keyless_response = service.post(f"{path}/capture", json=part)
    pending = send_twice(service, f"{path}/capture", part)
    captured = send_twice(service, f"{path}/capture", {"amount": "40"})

    assert hold["metadata"] == {"order": "7"}
    assert hold["sources"] == [
        {"walletId": wallet_ids["credit"], "remainingAmount": "10.00"},
        {"walletId": wallet_ids["cash"], "remainingAmount": "20.00"},
    ]
    assert get_response_error(keyless_response) == (400, "IDEMPOTENCY_KEY_REQUIRED")
    assert [
        (view["status"], view["amount"], view["capturedAmount"], view["remainingAmount"])
        for view in (increased, pending, captured)
    ] == [
        ("PENDING", "50.00", "0.00", "50.00"),
        ("PENDING", "50.00", "15.00", "35.00"),
        ("CAPTURED", "50.00", "55.00", "0.00"),
    ]
    assert get_response_data(service.command(f"{path}/increase", {"amount": 20}, key)) == increased
    assert service.balance(wallet_ids["seller"]) == "55.00"


def test_user_event_has_only_their_part_of_a_hold(demo, service, carol, order, wallet_ids):
    after = demo.head()
    get_response_data(service.command("/ledger/holds", order))

    response = carol.get("/events", params={"after": after, "topics": "hold.placed"})

    (view,) = [event["data"] for event in get_response_data(response)]
    assert view["sources"] == [{"walletId": wallet_ids["cash"], "remainingAmount": "20.00"}]
    assert not view.keys() & {"walletId", "amount", "metadata", "template", "parameters"}


def test_key_sees_a_hold_only_with_all_wallets_in_its_prefix(
    service, new_key, prefix, asset_code, order
):
    client, credit = new_key(walletPrefix=prefix), f"{prefix}:credit"
    outside = service.wallet(asset_code, "50")
    small_order = order | {"parameters": {"total": 1}}
    visible = [get_response_data(client.command("/ledger/holds", small_order)) for _ in range(2)]

    for movement in (
        make_movement(2, [{"wallet": credit, "max": 1}, outside], [f"{prefix}:seller"], asset_code),
        make_movement(1, [credit], [outside], asset_code),
    ):
        hold = get_response_data(service.command("/ledger/holds", {"movements": [movement]}))
        path, key = f"/ledger/holds/{hold['id']}", make_unique_name()
        assert get_response_error(client.get(path)) == NOT_FOUND
        assert get_response_error(client.command(f"{path}/void", None, key)) == NOT_FOUND
        get_response_data(service.command(f"{path}/void", None, key))
        assert client.command(f"{path}/void", None, key).status_code in (403, 404)

    assert client.all("/ledger/holds", walletId=credit, limit=1) == visible[::-1]


def test_transaction_is_found_by_its_callers_key(service, carol, new_key, order):
    key, item_key, batch_key = (make_unique_name("é/") for _ in range(3))
    posted = get_response_data(service.command("/ledger/transactions", order, key.encode()))
    items = [order | {"idempotencyKey": item_key + suffix} for suffix in ("", "2")]
    results = get_response_data(
        service.command("/ledger/transactions/batch", {"transactions": items}, batch_key.encode())
    )

    def look_up(client, key):
        return client.get("/transactions/lookup", params={"idempotencyKey": key})

    assert get_response_data(look_up(service, key)) == posted
    assert get_response_data(look_up(service, item_key))["id"] == results[0]["data"]["id"]
    assert get_response_error(look_up(service, batch_key)) == (400, "VALIDATION_ERROR")
    unused_error = look_up(service, "unused").json()["error"]
    assert unused_error["code"] == "NOT_FOUND"
    for client in carol, new_key(walletPrefix="elsewhere"):
        assert look_up(client, key).json()["error"] == unused_error
