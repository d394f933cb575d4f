import pytest

from tests.support.harness import (
    build_entries,
    get_response_data,
    get_response_error,
    make_unique_name,
)

BATCH = "/ledger/transactions/batch"


@pytest.fixture
def wallet_pair(service, asset_code):
    """A wallet with 10.00, and an empty one."""
    return service.wallet(asset_code, "10"), service.wallet(asset_code)


def build_batch_item(sender, receiver, amount):
    return {
        "idempotencyKey": make_unique_name(),
        "entries": build_entries((sender, f"-{amount}"), (receiver, amount)),
    }


def test_a_journal_moves_several_assets_and_adds_no_fee(service):
    dollars, yen = service.wallet("USD", "10"), service.wallet("JPY", "1500")
    a, b, c = service.wallet("USD"), service.wallet("USD"), service.wallet("JPY")
    legs = (dollars, "-10"), (a, "7.5"), (b, "2.5"), (yen, "-1500"), (c, "1500")
    fields = {"description": "Swap", "reference": "r-1", "metadata": {"order": "7"}}

    transaction = get_response_data(
        service.journal(*legs, effectiveAt="2020-01-01T01:00:00+01:00", **fields), 201
    )

    assert fields.items() <= transaction.items()
    assert transaction["effectiveAt"] == "2020-01-01T00:00:00.000000Z"
    assert [service.balance(wallet) for wallet, _ in legs] == ["0.00", "7.50", "2.50", "0", "1500"]
    assert get_response_data(service.get(f"/transactions/{transaction['id']}")) == transaction


def test_each_asset_must_balance_separately(service, wallet_pair):
    assert get_response_error(
        service.journal((wallet_pair[0], "-5"), (wallet_pair[1], "4.99"))
    ) == (
        422,
        "UNBALANCED",
    )
    euros = service.wallet("EUR")
    assert get_response_error(service.journal((wallet_pair[0], "-5"), (euros, "5"))) == (
        422,
        "UNBALANCED",
    )


def test_entries_on_one_wallet_are_netted_before_the_funds_check(service, wallet_pair):
    funded_wallet, empty_wallet = wallet_pair
    response = service.journal((funded_wallet, "-6"), (funded_wallet, "-6"), (empty_wallet, "12"))
    assert get_response_error(response) == (422, "INSUFFICIENT_FUNDS")
    get_response_data(
        service.journal((empty_wallet, "-6"), (empty_wallet, "7"), (funded_wallet, "-1"))
    )
    assert [
        len(service.all("/transactions/history", walletId=wallet)) for wallet in wallet_pair
    ] == [2, 1]


def test_a_user_sees_only_their_own_entries(
    carol, dave, admin, service, wallet_pair, open_user_wallet
):
    carol_wallet, dave_wallet = open_user_wallet(carol), open_user_wallet(dave)
    legs = (wallet_pair[0], "-10"), (carol_wallet, "3"), (dave_wallet, "7")
    transaction = get_response_data(service.journal(*legs, metadata={"total": "10"}))

    user_view = get_response_data(carol.get(f"/transactions/{transaction['id']}"))

    assert [(entry["walletId"], entry["amount"]) for entry in user_view["entries"]] == [
        (carol_wallet, "3.00")
    ]
    assert not {"metadata", "amount"} & user_view.keys()
    assert get_response_data(carol.get("/transactions/history"))[0] == user_view
    assert carol.all("/transactions/history", walletId=carol_wallet) == [user_view]
    assert get_response_data(admin.get(f"/transactions/{transaction['id']}")) == transaction


@pytest.mark.parametrize(
    ("fields", "expected_message"),
    [
        ({"metadata": {str(n): "" for n in range(65)}}, "64"),
        ({"metadata": dict.fromkeys("abc", "é" * 2000)}, "8 KiB"),
        ({"metadata": {"count": 1}}, "metadata"),
        ({"reference": "line\n"}, "reference: Expected text without control characters"),
        ({"description": "a\x00"}, "description"),
        ({"effectiveAt": "2020-01-01T00:00:00"}, "effectiveAt"),
        ({"effectiveAt": "9999-01-01T00:00:00Z"}, "effectiveAt"),
    ],
)
def test_invalid_field_error_names_the_field(service, wallet_pair, fields, expected_message):
    response = service.journal((wallet_pair[0], "-1"), (wallet_pair[1], "1"), **fields)
    assert get_response_error(response) == (400, "VALIDATION_ERROR")
    assert expected_message in response.json()["error"]["message"]


def test_transaction_is_limited_to_1000_entries(service, wallet_pair):
    legs = [(wallet_pair[0], "-0.01"), (wallet_pair[1], "0.01")] * 500
    assert "1000" in service.journal(*legs, *legs[:2]).json()["error"]["message"]
    get_response_data(service.journal(*legs))
    assert service.balance(wallet_pair[1]) == "5.00"


def test_atomic_batch_commits_all_items_or_none(service, wallet_pair):
    funded_wallet, empty_wallet = wallet_pair
    items = [
        build_batch_item(funded_wallet, empty_wallet, "10"),
        build_batch_item(empty_wallet, funded_wallet, "4"),
        build_batch_item(empty_wallet, funded_wallet, "7"),
    ]

    response = service.post(BATCH, json={"atomic": True, "transactions": items})
    assert get_response_error(response) == (422, "INSUFFICIENT_FUNDS")
    assert response.json()["error"]["index"] == 2
    assert service.balance(empty_wallet) == "0.00"

    first, second = get_response_data(
        service.post(BATCH, json={"atomic": True, "transactions": items[:2]}), 200
    )
    assert second["data"]["position"] == first["data"]["position"] + 1
    assert service.balance(empty_wallet) == "6.00"


def test_non_atomic_batch_items_succeed_or_fail_independently(service, wallet_pair):
    first_item = build_batch_item(*wallet_pair, "6")
    keyless_item = {"entries": first_item["entries"]}
    conflicting_item = build_batch_item(*wallet_pair, "1") | {
        "idempotencyKey": first_item["idempotencyKey"]
    }
    items = [
        first_item,
        build_batch_item(*wallet_pair, "5"),
        {"colour": "red"},
        keyless_item,
        first_item,
        conflicting_item,
        build_batch_item(*wallet_pair, "4"),
    ]

    results = get_response_data(
        service.post(BATCH, json={"atomic": False, "transactions": items}), 200
    )

    assert [result["success"] or result["error"]["code"] for result in results] == [
        True,
        "INSUFFICIENT_FUNDS",
        "VALIDATION_ERROR",
        "IDEMPOTENCY_KEY_REQUIRED",
        True,
        "IDEMPOTENCY_KEY_MISMATCH",
        True,
    ]
    assert results[4] == results[0]
    assert service.balance(wallet_pair[1]) == "10.00"


def test_batch_is_limited_to_10000_transactions(service):
    response = service.post(BATCH, json={"transactions": [{}] * 10_001})
    assert get_response_error(response) == (400, "VALIDATION_ERROR")
    assert "10000" in response.json()["error"]["message"]
