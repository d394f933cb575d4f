from datetime import UTC, datetime, timedelta

import pytest

from tests.support.harness import (
    build_entries,
    get_response_data,
    get_response_error,
    make_unique_name,
    wait_until,
)

FORBIDDEN, NOT_FOUND = (403, "FORBIDDEN"), (404, "NOT_FOUND")


@pytest.fixture
def prefix():
    return make_unique_name("shop")


@pytest.fixture
def prefixed_client(new_key, prefix):
    return new_key(walletPrefix=prefix)


@pytest.fixture
def inside_wallets(prefixed_client, prefix, asset_code):
    return [
        prefixed_client.wallet(asset_code, name=f"{prefix}:{n}", overdraftLimit=100)
        for n in range(2)
    ]


@pytest.fixture
def outside_wallet(service, prefix, asset_code):
    return service.wallet(asset_code, "5", name=f"{prefix}2:near")


def test_cli_creates_and_lists_key_limits(demo):
    name = make_unique_name()
    limits = "--scope", "audit", "--scope", "read", "--prefix", "a : b", "--expires", "2999-01-31"
    client = demo.client(demo.cli("keys", "create", "--name", name, *limits).stdout.strip())
    (listed_key,) = [api_key for api_key in demo.report("keys", "list") if api_key["name"] == name]
    assert (listed_key["scopes"], listed_key["walletPrefix"]) == (["read", "audit"], "a:b:")
    assert listed_key["expiresAt"] == "2999-01-31T23:59:59.999999Z"
    assert get_response_data(client.get("/ledger/wallets")) == []


@pytest.mark.parametrize(
    "limits",
    [
        *({"scopes": scopes} for scopes in ([], ["admin"], None)),
        *({"walletPrefix": prefix} for prefix in ("", " ", ":", "a::b")),
        *({"expiresAt": time} for time in ("", "soon", "2020-01-01")),
    ],
)
def test_invalid_limits_are_rejected(root, limits):
    assert get_response_error(root.post("/admin/keys", json={"name": "x", **limits}))[0] == 400


def test_key_is_rejected_after_its_expiry(new_key):
    expiry = datetime.now(UTC) + timedelta(seconds=2)
    client = new_key(expiresAt=expiry.isoformat())
    wait_until(lambda: client.get("/assets/USD").is_error)
    assert datetime.now(UTC) >= expiry
    assert get_response_error(client.get("/assets/USD")) == (401, "INVALID_TOKEN")


def test_expiring_key_cannot_create_a_webhook(new_key):
    client = new_key(expiresAt="2999-01-01")
    get_response_data(client.get("/admin/stats"))
    assert get_response_error(client.post("/webhooks", json={})) == FORBIDDEN


def test_prefixed_key_works_within_its_prefix_and_pays_fees(
    service, prefixed_client, inside_wallets, asset_code
):
    a, b = inside_wallets
    fee_wallet = get_response_data(service.put(f"/admin/fees/{asset_code}", json={"flat": 1}))[
        "walletId"
    ]
    transfer = get_response_data(prefixed_client.transfer(a, b, "5", asset_code))
    journal = get_response_data(prefixed_client.journal((a, "-1"), (b, "1"), metadata={"k": "v"}))
    hold = get_response_data(prefixed_client.command("/ledger/holds", {"walletId": b, "amount": 2}))
    assert [listed["id"] for listed in prefixed_client.all("/ledger/holds", walletId=b)] == [
        hold["id"]
    ]
    get_response_data(
        prefixed_client.command(f"/ledger/holds/{hold['id']}/capture", {"receiverWalletId": a})
    )

    assert (
        prefixed_client.balance(a),
        prefixed_client.balance(b),
        service.balance(fee_wallet),
    ) == ("-5.00", "4.00", "1.00")
    assert prefixed_client.all("/transactions/history", walletId=a)[1:] == [journal, transfer]
    get_response_data(prefixed_client.get(f"/transactions/{journal['id']}/receipt"))
    assert get_response_error(prefixed_client.journal((fee_wallet, "-1"), (a, "1"))) == NOT_FOUND
    assert (
        get_response_error(prefixed_client.transfer(fee_wallet, a, "50", asset_code)) == NOT_FOUND
    )


def test_prefixed_key_cannot_write_outside_its_prefix(
    service,
    prefixed_client,
    inside_wallets,
    outside_wallet,
    prefix,
    asset_code,
    carol,
    open_user_wallet,
):
    a, b = inside_wallets
    open_user_wallet(carol)
    hold = get_response_data(
        prefixed_client.command("/ledger/holds", {"walletId": a, "amount": 1})
    )["id"]
    batch = [
        {"idempotencyKey": make_unique_name(), "entries": build_entries((a, "-1"), (receiver, "1"))}
        for receiver in (b, outside_wallet)
    ]
    for response in (
        prefixed_client.transfer(outside_wallet, a, "500", asset_code),
        prefixed_client.transfer(a, outside_wallet, "1", asset_code),
        prefixed_client.journal((outside_wallet, "-1"), (a, "1")),
        prefixed_client.command("/ledger/holds", {"walletId": outside_wallet, "amount": 1}),
        prefixed_client.command(
            f"/ledger/holds/{hold}/capture", {"receiverWalletId": outside_wallet}
        ),
        prefixed_client.post("/ledger/transactions/batch", json={"transactions": batch}),
    ):
        assert get_response_error(response) == NOT_FOUND
    assert (
        get_response_error(prefixed_client.transfer(a, carol.user["email"], "1", asset_code))
        == NOT_FOUND
    )
    for wallet in (
        {"name": f"{prefix}2:near"},
        {"name": f"{prefix}2:new"},
        {"name": f"{prefix}:hers", "ownerId": carol.user["id"]},
    ):
        assert (
            get_response_error(
                prefixed_client.post("/ledger/wallets", json={"currency": asset_code, **wallet})
            )
            == FORBIDDEN
        )
    assert (service.balance(outside_wallet), service.balance(a)) == ("5.00", "0.00")


def test_prefixed_key_reads_only_within_its_prefix(
    service, prefixed_client, inside_wallets, outside_wallet, prefix
):
    a, _ = inside_wallets
    transaction_id = get_response_data(
        service.journal((outside_wallet, "-1"), (a, "1"), metadata={"k": "v"})
    )["id"]
    view = get_response_data(prefixed_client.get(f"/transactions/{transaction_id}"))
    assert [entry["walletId"] for entry in view["entries"]] == [a]
    assert "metadata" not in view
    assert prefixed_client.all("/transactions/history", walletId=a) == [view]
    assert (
        get_response_error(prefixed_client.get(f"/transactions/{transaction_id}/receipt"))
        == NOT_FOUND
    )
    for path in "/transactions/history", "/ledger/holds":
        assert (
            get_response_error(prefixed_client.get(path, params={"walletId": outside_wallet}))
            == NOT_FOUND
        )
        assert get_response_error(prefixed_client.get(path))[0] == 400
    for query in {}, {"prefix": prefix}, {"prefix": prefix[:3]}:
        assert {wallet["id"] for wallet in prefixed_client.all("/ledger/wallets", **query)} == set(
            inside_wallets
        )
    assert prefixed_client.all("/ledger/wallets", prefix=f"{prefix}2") == []


def test_replay_is_returned_only_within_the_key_prefix(
    service, prefixed_client, inside_wallets, outside_wallet
):
    a, b = inside_wallets
    for receiver, allowed in (b, True), (outside_wallet, False):
        key, legs = make_unique_name(), ((a, "-1"), (receiver, "1"))
        first, retry = (client.journal(*legs, key=key) for client in (service, prefixed_client))
        item = {"idempotencyKey": make_unique_name(), "entries": build_entries(*legs)}
        batch = {"atomic": False, "transactions": [item]}
        original_results, retried_results = (
            get_response_data(client.post("/ledger/transactions/batch", json=batch))
            for client in (service, prefixed_client)
        )
        if allowed:
            assert (get_response_data(retry), retried_results) == (
                get_response_data(first),
                original_results,
            )
        else:
            assert (get_response_error(retry), retried_results[0]["error"]["code"]) == (
                FORBIDDEN,
                "FORBIDDEN",
            )
