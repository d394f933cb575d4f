from collections import Counter

import pytest

from tests.support.harness import get_response_data, get_response_error, make_unique_name


def test_concurrent_requests_open_one_wallet_per_currency(carol, asset_code, run_concurrently):
    body = {"currency": f" {asset_code.lower()} "}
    responses = run_concurrently(6, lambda _: carol.post("/accounts/wallets", json=body))
    assert Counter(response.status_code for response in responses) == {201: 1, 409: 5}
    wallet = carol.own_wallets()[asset_code]
    assert (wallet["type"], wallet["balance"], wallet["status"]) == ("LIABILITY", "0.00", "ACTIVE")


def test_other_users_wallet_is_indistinguishable_from_a_nonexistent_one(
    carol, dave, admin, service, asset_code, open_user_wallet
):
    wallet, unknown_id = open_user_wallet(carol, "5"), "00000000-0000-4000-8000-000000000000"
    expected_fields = {
        "currency": asset_code,
        "balance": "5.00",
        "held": "0.00",
        "available": "5.00",
    }
    for caller in (carol, admin, service):
        view = get_response_data(caller.get(f"/accounts/wallets/{wallet.upper()}/balance"))
        assert view == {"walletId": wallet, **expected_fields}
    for send_request in (
        lambda wallet_id: dave.get(f"/accounts/wallets/{wallet_id}/balance"),
        lambda wallet_id: dave.get("/transactions/history", params={"walletId": wallet_id}),
        lambda wallet_id: dave.transfer(wallet_id, carol.user["email"], "1", asset_code),
    ):
        assert get_response_error(send_request(wallet)) == (404, "NOT_FOUND")
        error = str(send_request(wallet).json()["error"])
        assert error.replace(wallet, unknown_id) == str(send_request(unknown_id).json()["error"])


@pytest.mark.parametrize(
    ("wallet_type", "expected_balance"),
    [("ASSET", "-7"), ("EXPENSE", "-7"), ("LIABILITY", "7"), ("EQUITY", "7"), ("INCOME", "7")],
)
def test_sign_of_a_credit_depends_on_the_wallet_type(service, wallet_type, expected_balance):
    wallet = service.wallet("JPY", "7", type=wallet_type, overdraftLimit="unlimited")
    assert service.balance(wallet) == expected_balance


def test_balance_cannot_exceed_the_overdraft_limit(service, asset_code):
    wallet, other = service.wallet(asset_code, overdraftLimit=10.5), service.wallet(asset_code)
    get_response_data(service.transfer(wallet, other, "10.50", asset_code))
    assert get_response_error(service.transfer(wallet, other, "0.01", asset_code)) == (
        422,
        "INSUFFICIENT_FUNDS",
    )
    assert service.balance(wallet) == "-10.50"


def test_a_wallets_name_is_unique(service):
    body = {"name": make_unique_name("assets:bank:"), "currency": "USD"}
    get_response_data(service.post("/ledger/wallets", json=body), 201)
    duplicate_response = service.post("/ledger/wallets", json=body | {"currency": "EUR"})
    assert get_response_error(duplicate_response) == (409, "ALREADY_EXISTS")


def test_retry_may_format_the_overdraft_limit_differently(service):
    body, key = {"name": make_unique_name(), "currency": "USD"}, make_unique_name()
    first = get_response_data(
        service.command("/ledger/wallets", body | {"overdraftLimit": 10}, key)
    )
    retry = get_response_data(
        service.command("/ledger/wallets", body | {"overdraftLimit": "10.00"}, key)
    )
    assert retry == first


@pytest.mark.parametrize(
    "change",
    [
        {"name": "a::b"},
        {"currency": "NOPE"},
        {"type": "CASH"},
        *({"overdraftLimit": limit} for limit in ("-1", "0.001", "NaN", "lots", True, None, [1])),
    ],
)
def test_invalid_wallet_error_names_the_field(service, change):
    response = service.post(
        "/ledger/wallets", json={"name": make_unique_name(), "currency": "USD"} | change
    )
    assert get_response_error(response) == (400, "VALIDATION_ERROR")
    assert next(iter(change)) in response.json()["error"]["message"]


def test_an_assets_decimals_never_change(service, asset_code):
    for code in (asset_code, "usd"):
        response = service.post("/admin/assets", json={"code": code, "decimals": 6})
        assert get_response_error(response) == (409, "ALREADY_EXISTS")
    too_precise_response = service.post(
        "/admin/assets", json={"code": make_unique_name(), "decimals": 19}
    )
    assert get_response_error(too_precise_response) == (400, "VALIDATION_ERROR")
    decimals = [
        get_response_data(service.get(f"/assets/{code}"))["decimals"]
        for code in (asset_code, "jpy", "KWD")
    ]
    assert decimals == [2, 0, 3]
    assert get_response_error(service.get("/assets/NOPE")) == (404, "NOT_FOUND")
