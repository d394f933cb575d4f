import csv
import io
import random
from decimal import Decimal

import pytest

from tests.support.harness import (
    build_entries,
    get_response_data,
    get_response_error,
    make_unique_name,
)

INVALID = (400, "VALIDATION_ERROR")


def parse_csv_rows(response):
    assert response.headers["Content-Type"].startswith("text/csv"), response.text
    return list(csv.DictReader(io.StringIO(response.text, newline="")))


def get_statement(client, wallet, **query):
    return client.get(f"/accounts/wallets/{wallet}/statement", params=query)


@pytest.fixture
def shop(service, asset_code):
    """Post 100 effective now, then 20 backdated to February and 3 to January."""
    prefix = make_unique_name()
    bank = service.wallet(asset_code, name=f"{prefix}:bank", type="ASSET")
    sales_wallet = service.wallet(asset_code, name=f"{prefix}:shop:till")
    transaction = get_response_data(service.journal((bank, "-100"), (sales_wallet, "100")))
    for amount, day in (("20", "2020-02-01"), ("3", "2020-01-01")):
        get_response_data(
            service.journal(
                (bank, f"-{amount}"), (sales_wallet, amount), effectiveAt=f"{day}T00:00:00Z"
            )
        )
    return prefix, bank, sales_wallet, transaction["createdAt"]


def test_a_balance_is_as_of_effective_time(service, shop):
    _, bank, sales_wallet, created_at = shop
    get_response_data(service.command("/ledger/holds", {"walletId": sales_wallet, "amount": 7}))
    get_response_data(service.journal((sales_wallet, "-1"), (bank, "1")))

    expected = {"2019-12-31": "0.00", "2020-01-01": "3.00", "2020-02-01T00:00Z": "23.00"}
    for as_of, balance in (expected | {created_at: "123.00", "2999-01-01": "122.00"}).items():
        assert (
            service.balance(sales_wallet, asOf=as_of)
            == service.balance(bank, asOf=as_of)
            == balance
        )
    assert service.balance(sales_wallet, "held", asOf=created_at) == "0.00"
    assert service.balance(sales_wallet, "available", asOf="2999-01-01") == "115.00"


def test_the_trial_balance_rolls_up_by_prefix(service, shop, asset_code):
    prefix, *_ = shop
    report = get_response_data(service.get("/reports/trial-balance", params={"asOf": "2020-06-30"}))
    table = parse_csv_rows(service.get("/reports/trial-balance?format=csv"))

    assert report["balanced"]
    sums = {
        s["prefix"]: (s["debit"], s["credit"])
        for s in report["rollUps"]
        if s["currency"] == asset_code
    }
    assert sums == {prefix: ("23.00", "23.00"), f"{prefix}:shop": ("0.00", "23.00")}
    assert [(r["line"], r["debit"], r["credit"]) for r in table if r["currency"] == asset_code] == [
        ("wallet", "123.00", "0.00"),
        ("wallet", "0.00", "123.00"),
        ("roll-up", "123.00", "123.00"),
        ("roll-up", "0.00", "123.00"),
        ("total", "123.00", "123.00"),
    ]


def test_long_statements_agree_with_the_transactions(service, asset_code):
    rng = random.Random(4)
    wallet, other_wallet = (
        service.wallet(asset_code, overdraftLimit="unlimited") for _ in range(2)
    )
    for _ in range(3):
        batch = []
        for _ in range(800):
            payer, payee = rng.sample([wallet, other_wallet], 2)
            amount = str(rng.randint(1, 99))
            item = {
                "idempotencyKey": make_unique_name(),
                "entries": build_entries((payer, f"-{amount}"), (payee, amount)),
            }
            if rng.random() < 0.5:
                item["effectiveAt"] = f"2020-01-0{rng.randint(1, 3)}T00:00:00Z"
            batch.append(item)
        get_response_data(
            service.command("/ledger/transactions/batch", {"atomic": True, "transactions": batch})
        )
        last = get_response_data(service.journal((wallet, "-1"), (other_wallet, "1")))["createdAt"]
        get_response_data(
            service.journal((wallet, "-5"), (other_wallet, "3"), (wallet, "2"), effectiveAt=last)
        )
    movements = sorted(
        (
            transaction["effectiveAt"],
            transaction["position"],
            sum(
                Decimal(entry["amount"]) * (1 if entry["type"] == "CREDIT" else -1)
                for entry in transaction["entries"]
                if entry["walletId"] == wallet
            ),
        )
        for transaction in service.all("/transactions/history", walletId=wallet, limit=1000)
    )
    assert len(movements) == 2406

    for first, last in [
        (movements[a][0], movements[b][0]) for a, b in ((0, -1), (600, 1800), (1900, -1))
    ]:
        statement = get_response_data(get_statement(service, wallet, **{"from": first, "to": last}))
        balance = sum(amount for effective_at, _, amount in movements if effective_at < first)
        assert Decimal(statement["openingBalance"]) == balance
        expected = [
            (position, balance := balance + delta)
            for effective_at, position, delta in movements
            if first <= effective_at <= last
        ]
        assert [
            (line["position"], Decimal(line["balance"])) for line in statement["lines"]
        ] == expected
        assert (
            Decimal(statement["closingBalance"])
            == balance
            == Decimal(service.balance(wallet, asOf=last))
        )


def test_exported_text_stays_text_and_amounts_stay_numbers(service, asset_code):
    payer, payee = service.wallet(asset_code, "50"), service.wallet(asset_code)
    texts = ["=1+1", "+1", "-1+2", "@SUM(A1)", "\t=1", "\r=1"]
    for text in [*texts, 'a,"b"\nc']:
        get_response_data(service.journal((payer, "-1.50"), (payee, "1.50"), description=text))

    opening, _, *lines, closing = parse_csv_rows(get_statement(service, payer, format="csv"))

    assert [line["description"] for line in lines] == [*(f"'{t}" for t in texts), 'a,"b"\nc']
    assert {line["amount"] for line in lines} == {"-1.50"}
    assert (opening["balance"], closing["balance"]) == ("0.00", "39.50")


def test_a_user_sees_only_their_own_side(service, carol, dave, open_user_wallet, asset_code):
    carol_wallet, dave_wallet, payer = (
        open_user_wallet(carol),
        open_user_wallet(dave),
        service.wallet(asset_code, "100"),
    )
    get_response_data(
        service.journal(
            (payer, "-77.31"),
            (carol_wallet, "10"),
            (dave_wallet, "67.31"),
            metadata={"pay": "high"},
        )
    )

    response = get_statement(carol, carol_wallet)

    assert [line["amount"] for line in get_response_data(response)["lines"]] == ["10.00"]
    assert not any(secret in response.text for secret in (dave_wallet, "67.31", "high"))
    assert get_response_error(get_statement(carol, dave_wallet)) == (404, "NOT_FOUND")
    for path in ("trial-balance", "daily", "beancount"):
        assert get_response_error(carol.get(f"/reports/{path}")) == (403, "FORBIDDEN")


def test_daily_report_and_stats_list_refunds_separately(service, asset_code):
    get_response_data(service.put(f"/admin/fees/{asset_code}", json={"flat": 2, "basisPoints": 0}))
    payer, payee = service.wallet(asset_code, "100"), service.wallet(asset_code)
    first, second = (
        get_response_data(service.transfer(payer, payee, "30", asset_code))["id"] for _ in range(2)
    )
    get_response_data(
        service.command(f"/admin/transactions/{first}/reverse", {"reason": "r", "refundFee": True})
    )
    get_response_data(
        service.command(f"/admin/transactions/{second}/reverse", {"reason": "r", "amount": 5})
    )
    get_response_data(
        service.journal((payer, "-1"), (payee, "1"), effectiveAt="2020-03-04T23:59:59Z")
    )

    backdated_day, *recent_days = get_response_data(
        service.get("/reports/daily", params={"currency": asset_code.lower()})
    )
    stats = get_response_data(service.get("/admin/stats"))["currencies"]

    assert (backdated_day["date"], backdated_day["transactions"], backdated_day["volume"]) == (
        "2020-03-04",
        1,
        "1.00",
    )
    names = "transactions", "volume", "refunds", "fees"
    assert [sum(Decimal(day[name]) for day in recent_days) for name in names] == [5, 160, 35, 2]
    assert {"currency": asset_code, "volume": "161.00", "refunds": "35.00", "fees": "2.00"} in stats
    filtered_rows = parse_csv_rows(
        service.get(f"/reports/daily?currency={asset_code}&to=2020-03-04&format=csv")
    )
    assert [day["date"] for day in filtered_rows] == ["2020-03-04"]


def test_beancount_export_escapes_names_and_text(service, asset_code):
    prefix = make_unique_name("b")
    bank = service.wallet(asset_code, name=f"assets:{prefix}", type="ASSET")
    cafe = service.wallet(asset_code, name=f"{prefix}:café one")
    colliding_wallet = service.wallet(asset_code, name=f"{prefix}:cafe_one")
    get_response_data(
        service.journal((bank, "-5"), (cafe, "2"), (colliding_wallet, "3"), description='a "b"\n\\')
    )

    text, prefix = service.get("/reports/beancount").text, prefix.capitalize()

    assert '* "a \\"b\\" \\\\"\n' in text
    assert f"  Assets:{prefix}  5.00 {asset_code}\n" in text
    assert f" balance Liabilities:{prefix}:Cafe-one -2.00 ~ 0 {asset_code}\n" in text
    assert (
        f" balance Liabilities:{prefix}:Cafe-one-{colliding_wallet} -3.00 ~ 0 {asset_code}\n"
        in text
    )


def test_cli_statement_matches_the_api(demo, service, shop):
    prefix, _, sales_wallet, _ = shop
    cli_statement = demo.report(
        "report", "statement", f"{prefix}:shop:till", "--from", "2020-02-01"
    )

    assert cli_statement == get_response_data(
        get_statement(service, sales_wallet, **{"from": "2020-02-01"})
    )
    assert (cli_statement["openingBalance"], cli_statement["closingBalance"]) == ("3.00", "123.00")


@pytest.mark.parametrize(
    "query",
    [
        "trial-balance?asOf=",
        "trial-balance?format=pdf",
        "beancount?asOf=0001-01-01T00:00:00%2B23:59",
        "daily?from=2021-01-01&to=2020-01-01",
        "daily?currency=%00",
    ],
)
def test_an_invalid_query_is_rejected(service, query):
    assert get_response_error(service.get(f"/reports/{query}")) == INVALID
