import pytest

from tests.support.harness import (
    build_entries,
    get_response_data,
    get_response_error,
    make_unique_name,
)

HISTORY = "/transactions/history"
INVALID = (400, "VALIDATION_ERROR")


@pytest.fixture
def post_payments(service, asset_code):
    """Return a function that pays `wallet` `count` times and returns the ids, newest first.

    The payments share one commit, so their timestamps are equal.
    """
    source = service.wallet(asset_code, overdraftLimit="unlimited")

    def post_batch(wallet, count):
        legs = build_entries((source, "-1"), (wallet, "1"))
        items = [{"idempotencyKey": make_unique_name(), "entries": legs} for _ in range(count)]
        results = get_response_data(
            service.post("/ledger/transactions/batch", json={"transactions": items})
        )
        return [result["data"]["id"] for result in reversed(results)]

    return post_batch


def test_each_row_is_returned_once_during_concurrent_writes(
    service, asset_code, post_payments, run_concurrently
):
    wallet = service.wallet(asset_code)
    transaction_ids = post_payments(wallet, 45)
    first_page = service.get(HISTORY, params={"walletId": wallet})
    cursor = first_page.json()["meta"]["nextCursor"]
    assert len(get_response_data(first_page)) == 20

    def read_or_write(n):
        if n:
            return [post_payments(wallet, 2) for _ in range(5)]
        return service.all(HISTORY, walletId=wallet, cursor=cursor, limit=3)

    remaining_rows, *_ = run_concurrently(3, read_or_write)
    assert [row["id"] for row in get_response_data(first_page) + remaining_rows] == transaction_ids


def test_a_cursor_keeps_the_first_pages_filters(carol, post_payments, open_user_wallet):
    wallet, other = open_user_wallet(carol), open_user_wallet(carol)
    post_payments(other, 2)
    transaction_ids = post_payments(wallet, 4)
    meta = carol.get(HISTORY, params={"walletId": wallet, "limit": 2}).json()["meta"]
    assert meta["hasNextPage"]

    last_page = carol.get(HISTORY, params={"cursor": meta["nextCursor"], "limit": 2})

    assert [row["id"] for row in get_response_data(last_page)] == transaction_ids[2:]
    assert last_page.json()["meta"] == {"nextCursor": None, "hasNextPage": False}
    changed_filter_response = carol.get(
        HISTORY, params={"cursor": meta["nextCursor"], "walletId": other}
    )
    assert get_response_error(changed_filter_response) == INVALID


def test_a_cursor_grants_no_access(carol, service, asset_code, post_payments):
    wallet = service.wallet(asset_code)
    post_payments(wallet, 2)
    meta = service.get(HISTORY, params={"walletId": wallet, "limit": 1}).json()["meta"]
    assert get_response_error(carol.get(HISTORY, params={"cursor": meta["nextCursor"]})) == (
        404,
        "NOT_FOUND",
    )


def test_transfer_between_own_wallets_is_listed_once(carol, asset_code, open_user_wallet):
    main, savings = open_user_wallet(carol, "5"), open_user_wallet(carol)
    transfer = get_response_data(carol.transfer(main, savings, "1", asset_code))
    assert carol.all(HISTORY, limit=7).count(transfer) == 1
    assert [w["id"] for w in carol.all("/accounts/wallets", limit=1)][:2] == [savings, main]


def test_limits_depend_on_the_caller(carol, service, open_user_wallet):
    wallet = open_user_wallet(carol)
    for caller, max_limit in ((carol, 100), (service, 1000)):
        get_response_data(caller.get(HISTORY, params={"walletId": wallet, "limit": max_limit}))
        response = caller.get(HISTORY, params={"walletId": wallet, "limit": max_limit + 1})
        assert get_response_error(response) == INVALID
        assert str(max_limit) in response.json()["error"]["message"]
    assert get_response_error(service.get(HISTORY)) == INVALID


@pytest.mark.parametrize(
    "query",
    ["limit=0", "limit=x", "limit=1&limit=2", "cursor=é", "cursor=e30", "consistency=no", "page=2"],
)
def test_invalid_query_error_names_the_parameter(carol, query):
    response = carol.get(f"{HISTORY}?{query}")
    assert get_response_error(response) == INVALID
    assert query.partition("=")[0] in response.json()["error"]["message"]


def test_reads_include_all_acknowledged_writes(service, asset_code, post_payments):
    wallet = service.wallet(asset_code)
    for n in range(1, 11):
        (transaction_id,) = post_payments(wallet, 1)
        assert service.balance(wallet) == f"{n}.00"
        assert (
            get_response_data(service.get(HISTORY, params={"walletId": wallet}))[0]["id"]
            == transaction_id
        )
    assert service.balance(wallet, consistency="eventual") == "10.00"
