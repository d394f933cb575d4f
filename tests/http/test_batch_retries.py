import http.client

from tests.support.harness import (
    build_entries,
    get_response_data,
    get_response_error,
    make_unique_name,
)

BATCH = "/ledger/transactions/batch"


def build_batch_item(sender, receiver, amount, key=None):
    legs = build_entries((sender, f"-{amount}"), (receiver, amount))
    return {"idempotencyKey": key or make_unique_name(), "entries": legs}


def test_a_retry_of_a_whole_batch_posts_nothing_new(service):
    sender, receiver, key = service.wallet(balance="10"), service.wallet(), make_unique_name()
    body = {
        "atomic": False,
        "transactions": [
            build_batch_item(sender, receiver, "5"),
            build_batch_item(sender, receiver, "50"),
        ],
    }
    first = get_response_data(service.command(BATCH, body, key))
    service.fund(sender, "100")

    retry = get_response_data(service.command(BATCH, body, key))

    assert [result["success"] for result in retry] == [True, False]
    assert retry[0] == first[0]
    assert service.balance(receiver) == "5.00"


def test_batch_and_item_cannot_share_an_idempotency_key(service):
    sender, receiver, key = service.wallet(balance="10"), service.wallet(), make_unique_name()

    response = service.command(
        BATCH, {"transactions": [build_batch_item(sender, receiver, "5", key)]}, key
    )

    assert get_response_error(response) == (400, "VALIDATION_ERROR")
    assert service.balance(receiver) == "0.00"


def test_large_requests_reuse_one_connection(demo, service):
    connection = http.client.HTTPConnection("127.0.0.1", demo.port)
    for _ in range(40):
        headers = {"Authorization": f"Bearer {service.token}"}
        connection.request("POST", f"/api/v1{BATCH}", b"{" + b" " * 200_000 + b"}", headers)
        assert b"transactions" in connection.getresponse().read()
    connection.close()
