"""The standing orders of a real Czech bank, from the PKDD'99 Discovery Challenge."""

import csv
import json
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from decimal import Decimal
from http.client import HTTPConnection

import pytest

from tests.support.harness import build_entries, get_response_data

CONNECTION_COUNT = 8


def send_requests(ledger, requests):
    """Send the `(path, body)` `requests` over keep-alive connections, as there are thousands."""
    headers = {"Authorization": f"Bearer {ledger.service.token}"}
    responses = [None] * len(requests)

    def send_partition(start_index):
        with closing(HTTPConnection("127.0.0.1", ledger.port)) as connection:
            for index in range(start_index, len(requests), CONNECTION_COUNT):
                path, body = requests[index]
                content = body and json.dumps(body).encode()
                connection.request("POST" if body else "GET", f"/api/v1{path}", content, headers)
                responses[index] = json.load(connection.getresponse())
                assert responses[index]["success"], responses[index]

    with ThreadPoolExecutor(CONNECTION_COUNT) as pool:
        list(pool.map(send_partition, range(CONNECTION_COUNT)))
    return responses


@pytest.mark.slow
def test_real_orders_add_up_run_once_and_survive_a_rebuild(public_data, new_ledger):
    with (public_data / "berka" / "order.asc").open() as file:
        orders = list(csv.DictReader(file, delimiter=";"))
    ledger = new_ledger().start("--demo")
    service = ledger.service
    payers = sorted({f"payers:{order['account_id']}" for order in orders})
    banks = sorted({f"banks:{order['bank_to']}" for order in orders})
    assert (len(orders), len(payers), len(banks)) == (6471, 3758, 13)
    sampled_names = banks + payers[::20]
    wallet_fields = {"currency": "CZK", "overdraftLimit": "unlimited"}
    wallet_responses = send_requests(
        ledger, [("/ledger/wallets", {"name": n, **wallet_fields}) for n in payers + banks]
    )
    ids = {response["data"]["name"]: response["data"]["id"] for response in wallet_responses}
    transactions = [
        {
            "idempotencyKey": order["order_id"],
            "reference": order["order_id"],
            "entries": build_entries(
                (ids[f"payers:{order['account_id']}"], f"-{order['amount']}"),
                (ids[f"banks:{order['bank_to']}"], order["amount"]),
            ),
        }
        for order in orders
    ]

    def post_batch():
        return get_response_data(
            service.post("/ledger/transactions/batch", json={"transactions": transactions})
        )

    def fetch_balances_and_history():
        """Return every balance, and the histories of the banks and of every 20th payer."""
        wallets = service.all("/ledger/wallets", currency="CZK", limit=1000)
        paths = [f"/transactions/history?walletId={ids[name]}&limit=1000" for name in sampled_names]
        pages = send_requests(ledger, [(path, None) for path in paths])
        return {wallet["name"]: Decimal(wallet["balance"]) for wallet in wallets}, pages

    results, head = post_batch(), ledger.head()
    assert post_batch() == results
    assert ledger.head() == head

    balance_by_name, pages = fetch_balances_and_history()
    assert balance_by_name["banks:AB"] == Decimal("1707389.50")
    assert sum(balance_by_name[name] for name in banks) == Decimal("21228993.60")
    assert sum(balance_by_name[name] for name in payers) == Decimal("-21228993.60")
    order_counts = Counter(f"banks:{order['bank_to']}" for order in orders)
    order_counts.update(f"payers:{order['account_id']}" for order in orders)
    assert [len(page["data"]) for page in pages] == [order_counts[name] for name in sampled_names]
    totals = {
        "currency": "CZK",
        "debits": "21228993.60",
        "credits": "21228993.60",
        "balanced": True,
    }
    assert totals in get_response_data(service.get("/admin/ledger/verify"))["currencies"]

    ledger.cli("projections", "rebuild")
    assert fetch_balances_and_history() == (balance_by_name, pages)
