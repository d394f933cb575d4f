from tests.support.harness import get_response_data, get_response_error, make_unique_name


def get_currency_row(report, currency):
    (row,) = (candidate for candidate in report["currencies"] if candidate["currency"] == currency)
    return row


def test_stats_count_users_wallets_and_transactions(admin, service, asset_code):
    before = get_response_data(admin.get("/admin/stats"))
    get_response_data(service.post("/ledger/customers", json={"externalId": make_unique_name()}))
    get_response_data(service.put(f"/admin/fees/{asset_code}", json={"flat": 2}))
    get_response_data(
        service.transfer(
            service.wallet(asset_code, "100"), service.wallet(asset_code), "30", asset_code
        )
    )

    after = get_response_data(admin.get("/admin/stats"))

    assert [after[n] - before[n] for n in ("users", "wallets", "transactions")] == [1, 4, 2]
    assert get_currency_row(after, asset_code) == {
        "currency": asset_code,
        "volume": "130.00",
        "refunds": "0.00",
        "fees": "2.00",
    }


def test_verification_totals_each_currency_separately(admin, service, asset_code, new_asset):
    token = new_asset(18)
    service.wallet(token, "10.5")
    get_response_data(
        service.transfer(
            service.wallet(asset_code, "100"), service.wallet(asset_code), "30", asset_code
        )
    )

    report = get_response_data(admin.get("/admin/ledger/verify"))

    assert report["balanced"]
    assert (
        get_currency_row(report, asset_code)["debits"],
        get_currency_row(report, asset_code)["credits"],
    ) == ("130.00", "130.00")
    assert get_currency_row(report, token)["debits"] == "10.500000000000000000"


def test_an_administrator_closes_registration(demo, admin):
    body = {
        "email": "late@example.com",
        "password": "long enough",
        "firstName": "A",
        "lastName": "B",
    }
    try:
        assert get_response_data(admin.put("/admin/registration", json={"open": False})) == {
            "open": False
        }
        assert get_response_error(demo.client().post("/auth/register", json=body)) == (
            403,
            "FORBIDDEN",
        )
    finally:
        get_response_data(admin.put("/admin/registration", json={"open": True}))
