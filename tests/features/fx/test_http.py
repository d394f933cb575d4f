from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from datetime import UTC, datetime, timedelta

import pytest

from tests.support.harness import (
    build_clock_offset_sql,
    get_response_data,
    get_response_error,
    make_unique_name,
    wait_until,
)
from tests.support.publisher import Publisher

UNAVAILABLE = (503, "FX_PROVIDER_UNAVAILABLE")
FX_CONFIG = {
    "source": "TABLE",
    "spreadBasisPoints": 0,
    "maxRateAgeSeconds": 3600,
    "limits": {"USD": "unlimited", "JPY": "unlimited"},
}


def request_quote(client, amount, from_currency="USD", to_currency="EUR", key=None):
    body = {"fromCurrency": from_currency, "toCurrency": to_currency, "sourceAmount": amount}
    return client.command("/fx/quote", body, key)


def execute_quote(client, quote, sender, receiver, key=None):
    body = {"quoteId": quote["quoteId"], "senderWalletId": sender, "receiverWalletId": receiver}
    return client.command("/fx/transfer", body, key)


def count_outcomes(responses):
    return Counter(
        201 if response.is_success else get_response_error(response)[1] for response in responses
    )


def build_ecb_csv(days_old=0):
    day = datetime.now(UTC) - timedelta(days_old)
    return f"Date, USD, JPY, \n{day:%d %B %Y}, 1.25, 200, \n".encode()


@pytest.fixture(scope="module")
def rate_provider():
    with Publisher() as publisher:
        yield publisher


@pytest.fixture(scope="module")
def fx_ledger(new_module_ledger, rate_provider):
    """A dedicated ledger, because these tests change the ledger-wide FX configuration."""
    ledger = (
        new_module_ledger(COUNTERFOIL_ECB_URL=rate_provider.url, no_proxy="127.0.0.1")
        .init()
        .start()
    )
    assert get_response_data(ledger.service.get("/admin/fx")) == {"enabled": False}
    assert get_response_error(request_quote(ledger.service, 1)) == UNAVAILABLE
    return ledger


@pytest.fixture
def fx_client(fx_ledger):
    get_response_data(fx_ledger.service.put("/admin/fx", json=FX_CONFIG))
    get_response_data(
        fx_ledger.service.put("/admin/fx/rates", json={"base": "usd", "rates": {" jpy ": 150}})
    )
    return fx_ledger.service


def test_a_user_sends_dollars_that_arrive_as_euros_with_no_fee(demo, service, dave):
    user = demo.new_user(USD="200.00", EUR=None)
    quote = get_response_data(request_quote(user, 200, "usd", " eur"), 201)
    assert (quote["rate"], quote["targetAmount"], quote["rateSource"]) == (
        "0.92",
        "184.00",
        "TABLE",
    )
    assert (quote["status"], quote["secondsRemaining"]) == ("ACTIVE", 60)
    body = {"quoteId": quote["quoteId"], "receiverEmail": user.user["email"]}
    assert get_response_error(dave.get(f"/fx/quote/{quote['id']}")) == (404, "NOT_FOUND")
    for other_client in (dave, service):
        assert get_response_error(other_client.post("/fx/transfer", json=body)) == (
            404,
            "NOT_FOUND",
        )

    transfer = get_response_data(user.post("/fx/transfer", json=body), 201)
    assert [transfer[name] for name in ("type", "amount", "fee", "rate")] == [
        "FX",
        "200.00",
        "0.00",
        "0.92",
    ]
    user_wallets, fx_wallet_ids = (
        user.own_wallets(),
        get_response_data(service.get("/admin/fx"))["walletIds"],
    )
    assert [tuple(entry.values()) for entry in transfer["entries"]] == [
        (user_wallets["USD"]["id"], "DEBIT", "200.00", "USD"),
        (fx_wallet_ids["USD"], "CREDIT", "200.00", "USD"),
        (fx_wallet_ids["EUR"], "DEBIT", "184.00", "EUR"),
        (user_wallets["EUR"]["id"], "CREDIT", "184.00", "EUR"),
    ]
    assert (user_wallets["USD"]["balance"], user_wallets["EUR"]["balance"]) == ("0.00", "184.00")
    assert get_response_data(user.get(f"/transactions/{transfer['id']}")) == transfer
    used_quote = get_response_data(user.get(f"/fx/quote/{quote['id']}"))
    assert (used_quote["status"], used_quote["transactionId"]) == ("USED", transfer["id"])

    get_response_data(
        service.post(f"/admin/transactions/{transfer['id']}/reverse", json={"reason": "Mistake"})
    )
    assert user.balance(user_wallets["USD"]["id"]) == "200.00"
    assert get_response_error(user.post("/fx/transfer", json=body)) == (
        422,
        "FX_QUOTE_ALREADY_USED",
    )


def test_quote_is_used_once_under_concurrency(service, run_concurrently):
    dollars, euros, quote = (
        service.wallet("USD", "1000"),
        service.wallet("EUR"),
        get_response_data(request_quote(service, 10)),
    )
    responses = run_concurrently(20, lambda _: execute_quote(service, quote, dollars, euros))
    assert count_outcomes(responses) == {201: 1, "FX_QUOTE_ALREADY_USED": 19}
    assert (service.balance(dollars), service.balance(euros)) == ("990.00", "9.20")


def test_concurrent_retries_all_get_the_first_response(service, run_concurrently):
    dollars, euros, quote = (
        service.wallet("USD", "1000"),
        service.wallet("EUR"),
        get_response_data(request_quote(service, 10)),
    )
    key = make_unique_name()
    first, *others = run_concurrently(
        8, lambda _: get_response_data(execute_quote(service, quote, dollars, euros, key), 201)
    )
    assert others == [first] * 7
    assert service.balance(dollars) == "990.00"


def test_concurrent_exchanges_convert_exactly_and_never_overdraw(fx_client, run_concurrently):
    dollars, yen = fx_client.wallet("USD", "100"), fx_client.wallet("JPY")
    quotes = run_concurrently(
        30, lambda _: get_response_data(request_quote(fx_client, "10.00", to_currency="JPY"))
    )
    assert {quote["targetAmount"] for quote in quotes} == {"1500"}
    responses = run_concurrently(30, lambda n: execute_quote(fx_client, quotes[n], dollars, yen))
    assert count_outcomes(responses) == {201: 10, "INSUFFICIENT_FUNDS": 20}
    assert (fx_client.balance(dollars), fx_client.balance(yen)) == ("0.00", "15000")
    statuses = Counter(
        get_response_data(fx_client.get(f"/fx/quote/{quote['id']}"))["status"] for quote in quotes
    )
    assert statuses == {"USED": 10, "ACTIVE": 20}
    assert get_response_data(fx_client.get("/admin/ledger/verify"))["balanced"]


def test_concurrent_exchanges_stop_at_the_fx_wallet_limit(fx_client, run_concurrently):
    config = get_response_data(
        fx_client.put("/admin/fx", json=FX_CONFIG | {"limits": {"USD": "unlimited", "KWD": 9}})
    )
    get_response_data(
        fx_client.put("/admin/fx/rates", json={"base": "USD", "rates": {"KWD": "0.3"}})
    )
    dollars, dinars = fx_client.wallet("USD", "1000"), fx_client.wallet("KWD")
    responses = run_concurrently(
        12,
        lambda _: execute_quote(
            fx_client,
            get_response_data(request_quote(fx_client, 10, to_currency="KWD")),
            dollars,
            dinars,
        ),
    )
    assert count_outcomes(responses) == {201: 3, "INSUFFICIENT_FUNDS": 9}
    assert fx_client.balance(config["walletIds"]["KWD"]) == "-9.000"


def test_a_json_number_is_exchanged_exactly(fx_client):
    fx_client.put("/admin/fx/rates", content='{"base": "USD", "rates": {"JPY": 150.1}}')
    body = '{"fromCurrency": "USD", "toCurrency": "JPY", "sourceAmount": 9007199254740993.01}'
    quote = get_response_data(fx_client.post("/fx/quote", content=body))
    dollars, yen = fx_client.wallet("USD", overdraftLimit="unlimited"), fx_client.wallet("JPY")
    get_response_data(execute_quote(fx_client, quote, dollars, yen))
    assert fx_client.balance(dollars) == "-9007199254740993.01"
    assert fx_client.balance(yen) == "1351980608136623050"


def test_quote_expires_after_a_minute_and_stale_rates_are_rejected(fx_ledger, fx_client):
    dollars, yen = fx_client.wallet("USD", "100"), fx_client.wallet("JPY")
    used_quote, expired_quote = (
        get_response_data(request_quote(fx_client, 10, to_currency="JPY")) for _ in range(2)
    )
    get_response_data(fx_client.put("/admin/fx/rates", json={"base": "USD", "rates": {"JPY": 1}}))
    assert (
        get_response_data(execute_quote(fx_client, used_quote, dollars, yen))["targetAmount"]
        == "1500"
    )
    fx_ledger.sql(build_clock_offset_sql("62 seconds"))
    quote_view = get_response_data(fx_client.get(f"/fx/quote/{expired_quote['id']}"))
    assert (quote_view["status"], quote_view["secondsRemaining"]) == ("EXPIRED", 0)
    expiry = expired_quote["expiresAt"]
    # A sole writer reads the clock only once per second.
    wait_until(
        lambda: get_response_data(fx_client.journal((yen, "-1"), (yen, "1")))["createdAt"] > expiry
    )
    assert get_response_error(execute_quote(fx_client, expired_quote, dollars, yen)) == (
        422,
        "FX_QUOTE_EXPIRED",
    )
    get_response_data(fx_client.put("/admin/fx", json=FX_CONFIG | {"maxRateAgeSeconds": 60}))
    assert get_response_error(request_quote(fx_client, 10, to_currency="JPY")) == UNAVAILABLE
    assert "last 60 seconds" in fx_ledger.cli("fx", "show", status=1).stderr


def test_disabling_fx_blocks_issued_quotes(fx_client):
    quote = get_response_data(request_quote(fx_client, 10, to_currency="JPY"))
    assert get_response_data(fx_client.delete("/admin/fx")) == {"enabled": False}
    assert (
        get_response_error(
            execute_quote(fx_client, quote, fx_client.wallet("USD", "10"), fx_client.wallet("JPY"))
        )
        == UNAVAILABLE
    )


def test_a_provider_that_is_down_or_stale_gives_no_quote(fx_ledger, fx_client, rate_provider):
    ecb_config = {"source": "ECB", "spreadBasisPoints": 100, "maxRateAgeSeconds": 2 * 86400}
    get_response_data(fx_client.put("/admin/fx", json=FX_CONFIG | ecb_config))
    rate_provider.publish(build_ecb_csv())
    first = get_response_data(request_quote(fx_client, 10, to_currency="JPY", key="first"))
    assert (first["rate"], first["targetAmount"]) == ("158.4", "1584")  # 200 / 1.25, less 1%
    head = fx_ledger.head()
    for provider_response in (
        (build_ecb_csv(3), 200),
        (build_ecb_csv(-3), 200),
        (build_ecb_csv(), 503),
    ):
        rate_provider.publish(*provider_response)
        assert get_response_error(request_quote(fx_client, 10, to_currency="JPY")) == UNAVAILABLE
    assert fx_ledger.head() == head
    assert get_response_data(request_quote(fx_client, 10, to_currency="JPY", key="first")) == first


def test_slow_provider_gives_no_quote_and_blocks_no_write(fx_client, rate_provider):
    get_response_data(fx_client.put("/admin/fx", json=FX_CONFIG | {"source": "ECB"}))
    rate_provider.flowing.clear()
    request_count = rate_provider.asked
    with ThreadPoolExecutor() as pool:
        quote_future = pool.submit(request_quote, fx_client, 10, to_currency="JPY")
        wait_until(lambda: rate_provider.asked > request_count)
        assert fx_client.balance(fx_client.wallet("USD", "5")) == "5.00"
        assert get_response_error(quote_future.result()) == UNAVAILABLE


def test_cli_configures_fx_and_the_log_verifies(fx_ledger, fx_client):
    limits = ("--limit", "usd=unlimited", "--limit", "CHF=50")
    fx_ledger.cli(
        "fx", "enable", "--source", "table", "--spread", 25, "--max-rate-age", 600, *limits
    )
    fx_ledger.cli("fx", "set-rates", "USD", "CHF=0.80")
    assert (
        get_response_data(request_quote(fx_client, 100, to_currency="CHF"))["targetAmount"]
        == "79.80"
    )
    report = fx_ledger.report("fx", "show")
    assert (report["limits"]["CHF"], report["latest"]["rates"]) == ("50.00", {"CHF": "0.8"})
    fx_ledger.cli("audit", "verify")


def test_one_administrator_cannot_set_rates_or_terms(demo, admin, service, carol):
    second_admin, original_config = demo.super_admin(), get_response_data(service.get("/admin/fx"))
    config = {name: original_config[name] for name in FX_CONFIG}
    table = {"base": "USD", "rates": {"EUR": "0.92"}}
    assert get_response_error(carol.put("/admin/fx/rates", json=table)) == (403, "FORBIDDEN")
    older_approval = get_response_data(
        admin.put("/admin/fx/rates", json={"base": "USD", "rates": {"EUR": 5}}), 202
    )
    assert get_response_data(request_quote(service, 1))["rate"] == "0.92"
    for path, body in (("/admin/fx", config), ("/admin/fx/rates", table)):
        approval = get_response_data(admin.put(path, json=body), 202)
        assert get_response_error(admin.post(f"/admin/approvals/{approval['id']}/approve")) == (
            403,
            "FORBIDDEN",
        )
        get_response_data(second_admin.post(f"/admin/approvals/{approval['id']}/approve"))
    assert get_response_data(service.get("/admin/fx")) == original_config
    assert get_response_data(service.get("/admin/fx/rates"))["asOf"] == approval["createdAt"]
    assert get_response_error(
        second_admin.post(f"/admin/approvals/{older_approval['id']}/approve")
    ) == (
        409,
        "INVALID_STATE",
    )
    get_response_data(second_admin.post(f"/admin/approvals/{older_approval['id']}/reject"))


@pytest.mark.parametrize(
    ("path", "invalid_fields", "expected_message"),
    [
        ("/fx/quote", {"sourceAmount": "0"}, "sourceAmount"),
        ("/fx/quote", {"sourceAmount": None}, "exactly one"),
        ("/fx/quote", {"targetAmount": "1"}, "exactly one"),
        ("/fx/quote", {"sourceAmount": None, "targetAmount": "0"}, "targetAmount"),
        ("/fx/quote", {"sourceAmount": None, "targetAmount": "1.5"}, "targetAmount"),
        ("/fx/quote", {"sourceAmount": "1.001"}, "sourceAmount"),
        ("/fx/quote", {"sourceAmount": "9" * 36}, "38 digits"),
        ("/fx/quote", {"fromCurrency": "JPY", "toCurrency": "USD"}, "less than 0.01 USD"),
        ("/fx/quote", {"toCurrency": "usd"}, "differ"),
        ("/fx/quote", {"toCurrency": "GBP"}, "only JPY, USD"),
        ("/admin/fx/rates", {"rates": {"JPY": "1,5"}}, "rates.JPY"),
        ("/admin/fx/rates", {"rates": {"JPY": 0}}, "rates.JPY"),
        ("/admin/fx/rates", {"rates": {"JPY": 1, "jpy": 2}}, "twice"),
        ("/admin/fx/rates", {"rates": {"USD": 2}}, "base"),
        ("/admin/fx/rates", {"rates": {"YEN": 2}}, "YEN"),
        ("/admin/fx", {"spreadBasisPoints": 10_000}, "spreadBasisPoints"),
        ("/admin/fx", {"limits": {"USD": [], "JPY": 1}}, "limits.USD"),
        ("/admin/fx", {"limits": {"USD": "unlimited", "JPY": -1}}, "limits.JPY"),
    ],
)
def test_invalid_input_error_names_the_field(fx_client, path, invalid_fields, expected_message):
    method, valid_body = {
        "/fx/quote": ("POST", {"fromCurrency": "USD", "toCurrency": "JPY", "sourceAmount": 1}),
        "/admin/fx/rates": ("PUT", {"base": "USD"}),
        "/admin/fx": ("PUT", FX_CONFIG),
    }[path]
    response = fx_client.request(method, path, json=valid_body | invalid_fields)
    assert get_response_error(response) == (400, "VALIDATION_ERROR")
    assert expected_message in response.json()["error"]["message"]
