import itertools
import random

import pytest

from tests.support.harness import (
    build_entries,
    get_response_data,
    get_response_error,
    make_unique_name,
)

SEARCH_PATH = "/admin/transactions"


def get_ids(items):
    return [item["id"] for item in items]


def test_wallets_are_found_by_prefix_owner_and_currency(service, carol, asset_code, new_asset):
    prefix, other_asset = make_unique_name(), new_asset()
    first = service.wallet(asset_code, name=f"{prefix}:a%", ownerId=carol.user["id"])
    second = service.wallet(asset_code, name=f"{prefix}:ab")
    third = service.wallet(other_asset, name=f"{prefix}:c")

    def find_wallet_ids(**query):
        return get_ids(service.all("/ledger/wallets", limit=1, **query))

    assert find_wallet_ids(prefix=prefix) == [third, second, first]
    assert (
        find_wallet_ids(prefix=f"{prefix}:a%")
        == find_wallet_ids(currency=asset_code, ownerId=carol.user["id"])
        == [first]
    )
    assert find_wallet_ids(prefix=prefix, currency=other_asset.lower()) == [third]


def test_every_filter_combination_matches_a_full_scan(service, asset_code):
    rng, run_id = random.Random(7), make_unique_name()
    wallets = [service.wallet(asset_code, overdraftLimit="unlimited") for _ in range(4)]
    batch = []
    for _ in range(150):
        payer, payee = rng.sample(wallets, 2)
        item = {
            "idempotencyKey": make_unique_name(),
            "entries": build_entries((payer, "-1"), (payee, "1")),
            "reference": rng.choice("abc"),
            "metadata": {"run": run_id, "size": rng.choice("SML")},
            "effectiveAt": rng.choice([None, "2020-01-01T12:00:00Z", "2020-02-01T12:00:00Z"]),
        }
        batch.append(item)
    get_response_data(
        service.command("/ledger/transactions/batch", {"atomic": True, "transactions": batch})
    )
    transactions = service.all(SEARCH_PATH, limit=100, **{"metadata[run]": run_id})
    assert len(transactions) == 150
    predicates = {
        ("walletId", wallets[0]): lambda t: wallets[0] in [e["walletId"] for e in t["entries"]],
        ("reference", "a"): lambda t: t["reference"] == "a",
        ("metadata[size]", "S"): lambda t: t["metadata"]["size"] == "S",
        ("from", "2020-02-01"): lambda t: t["effectiveAt"] >= "2020-02",
        ("to", "2020-02-01"): lambda t: t["effectiveAt"] < "2020-03",
        ("type", "JOURNAL"): lambda t: True,
    }

    for combination in itertools.combinations(predicates, 3):
        expected = [
            transaction
            for transaction in transactions
            if all(predicates[query_filter](transaction) for query_filter in combination)
        ]
        assert get_ids(
            service.all(SEARCH_PATH, limit=9, **{"metadata[run]": run_id}, **dict(combination))
        ) == get_ids(expected)
    assert service.all(SEARCH_PATH, type="REFUND", walletId=wallets[0]) == []


def test_a_cursor_keeps_its_filters(admin, service, asset_code):
    payer, payee, order = (
        service.wallet(asset_code, "9"),
        service.wallet(asset_code),
        make_unique_name(),
    )
    transactions = [
        get_response_data(service.journal((payer, "-1"), (payee, "1"), metadata={"order": value}))
        for value in (order, "other", order)
    ]
    query = {"metadata[order]": order, "from": "2020-01-01", "limit": 1}
    cursor = admin.get(SEARCH_PATH, params=query).json()["meta"]["nextCursor"]

    assert get_ids(get_response_data(admin.get(SEARCH_PATH, params={"cursor": cursor}))) == [
        transactions[0]["id"]
    ]
    assert (
        admin.get(SEARCH_PATH, params={"cursor": cursor, "metadata[order]": "other"}).status_code
        == 400
    )
    assert (
        get_ids(get_response_data(admin.get(SEARCH_PATH, params={"limit": 3})))
        == get_ids(transactions)[::-1]
    )


def test_a_user_searches_only_what_they_may_see(service, carol, dave, open_user_wallet, asset_code):
    payer, reference = service.wallet(asset_code, "9"), make_unique_name()
    carol_transaction, _ = (
        get_response_data(
            service.journal((payer, "-1"), (open_user_wallet(user), "1"), reference=reference)
        )
        for user in (carol, dave)
    )

    (result,) = carol.all("/transactions/history", reference=reference)

    assert (result["id"], len(result["entries"])) == (carol_transaction["id"], 1)
    for path in (SEARCH_PATH, "/ledger/wallets", "/transactions/history?metadata[a]=b"):
        assert get_response_error(carol.get(path)) == (403, "FORBIDDEN")


@pytest.mark.parametrize(
    "query", ["type=x", "from=soon", "metadata=a", "metadata[a]=1&metadata[a]=2", "reference=%00"]
)
def test_an_invalid_filter_is_rejected(service, query):
    assert get_response_error(service.get(f"{SEARCH_PATH}?{query}")) == (400, "VALIDATION_ERROR")
