import pytest

from tests.support.harness import (
    build_entries,
    get_response_data,
    get_response_error,
    make_unique_name,
)

MISMATCH = (409, "IDEMPOTENCY_KEY_MISMATCH")


@pytest.fixture
def wallet_pair(service, asset_code):
    return service.wallet(asset_code, "100"), service.wallet(asset_code)


def backdate_key(demo, position, hours):
    """Move the timestamp of the idempotency key first used at `position` back by `hours`."""
    updated_rows = demo.sql(
        "UPDATE counterfoil_idempotency SET at = at - make_interval(hours => %s)"
        " WHERE first = %s RETURNING 1",
        [hours, position],
    )
    assert updated_rows


def test_retry_gets_the_first_response(service, wallet_pair, asset_code):
    key = make_unique_name()
    first, retry = (service.transfer(*wallet_pair, "100", asset_code, key) for _ in range(2))
    assert get_response_data(retry, 201) == get_response_data(first, 201)
    assert "Idempotent-Replayed" not in first.headers
    assert retry.headers["Idempotent-Replayed"] == "true"
    assert service.balance(wallet_pair[1]) == "100.00"


def test_concurrent_identical_requests_execute_once(
    service, wallet_pair, asset_code, run_concurrently
):
    key = make_unique_name()
    responses = run_concurrently(
        12, lambda _: service.transfer(*wallet_pair, "10", asset_code, key)
    )
    assert all(
        get_response_data(response, 201) == get_response_data(responses[0])
        for response in responses
    )
    assert sum("Idempotent-Replayed" not in response.headers for response in responses) == 1
    assert service.balance(wallet_pair[1]) == "10.00"


def test_one_of_concurrent_payloads_with_the_same_key_executes(
    service, wallet_pair, asset_code, run_concurrently
):
    key = make_unique_name()
    responses = run_concurrently(
        12, lambda n: service.transfer(*wallet_pair, n + 1, asset_code, key)
    )
    (transfer,) = (get_response_data(response) for response in responses if response.is_success)
    assert {get_response_error(response) for response in responses if response.is_error} == {
        MISMATCH
    }
    assert service.balance(wallet_pair[1]) == transfer["amount"]


def test_expired_key_reports_its_result_and_never_executes_again(
    demo, service, wallet_pair, asset_code
):
    key = make_unique_name()
    transfer = get_response_data(service.transfer(*wallet_pair, "10", asset_code, key))
    backdate_key(demo, transfer["position"], hours=23)
    assert get_response_data(service.transfer(*wallet_pair, "10", asset_code, key)) == transfer
    backdate_key(demo, transfer["position"], hours=7)
    expired_response = service.transfer(*wallet_pair, "10", asset_code, key)
    assert get_response_error(expired_response) == (410, "IDEMPOTENCY_KEY_EXPIRED")
    assert transfer["id"] in expired_response.json()["error"]["message"]
    assert service.balance(wallet_pair[1]) == "10.00"


def test_a_batch_items_key_does_not_expire(demo, service, wallet_pair):
    item = {
        "idempotencyKey": make_unique_name(),
        "entries": build_entries((wallet_pair[0], "-1"), (wallet_pair[1], "1")),
    }
    first = get_response_data(
        service.post("/ledger/transactions/batch", json={"transactions": [item]})
    )
    backdate_key(demo, first[0]["data"]["position"], hours=10_000)
    assert (
        get_response_data(service.post("/ledger/transactions/batch", json={"transactions": [item]}))
        == first
    )


def test_a_key_is_bound_to_its_payload_and_its_route(service, wallet_pair, asset_code):
    key = make_unique_name()
    get_response_data(service.transfer(*wallet_pair, "10", asset_code, key))
    assert get_response_error(service.transfer(*wallet_pair, "11", asset_code, key)) == MISMATCH
    assert (
        get_response_error(
            service.journal((wallet_pair[0], "-10"), (wallet_pair[1], "10"), key=key)
        )
        == MISMATCH
    )
    assert service.balance(wallet_pair[1]) == "10.00"


def test_a_key_is_bound_to_the_values_in_its_path(service, new_asset):
    key = make_unique_name()
    get_response_data(service.command(f"/admin/fees/{new_asset()}", {"flat": 1}, key, "PUT"))
    assert (
        get_response_error(service.command(f"/admin/fees/{new_asset()}", {"flat": 1}, key, "PUT"))
        == MISMATCH
    )


def test_equivalent_payloads_have_the_same_fingerprint(service, wallet_pair, asset_code):
    key = make_unique_name()
    first = get_response_data(service.transfer(*wallet_pair, "10.00", asset_code, key))
    assert (
        get_response_data(
            service.transfer(wallet_pair[0].upper(), wallet_pair[1], 10, asset_code.lower(), key)
        )
        == first
    )


def test_a_key_belongs_to_its_caller(carol, dave, service, asset_code, open_user_wallet):
    key, shop = make_unique_name(), service.wallet(asset_code)
    for user in (carol, dave):
        open_user_wallet(user, "10")
        assert "Idempotent-Replayed" not in user.transfer(None, shop, "10", asset_code, key).headers
    assert service.balance(shop) == "20.00"


def test_key_is_shared_by_the_credentials_of_one_account(
    demo, root, admin, wallet_pair, asset_code
):
    key, body = make_unique_name(), {"name": make_unique_name()}
    responses = [root.post("/admin/keys", json=body) for _ in range(2)]
    for response in responses:
        get_response_data(admin.approve(response))
    old_client, new_client = (
        demo.client(get_response_data(response)["key"]) for response in responses
    )
    assert get_response_data(
        old_client.transfer(*wallet_pair, "10", asset_code, key)
    ) == get_response_data(new_client.transfer(*wallet_pair, "10", asset_code, key))


def test_rejected_request_leaves_the_key_unused(service, wallet_pair, asset_code):
    key = make_unique_name()
    assert get_response_error(service.transfer(*wallet_pair, "101", asset_code, key)) == (
        422,
        "INSUFFICIENT_FUNDS",
    )
    get_response_data(service.transfer(*wallet_pair, "100", asset_code, key), 201)


def test_a_replay_shows_the_wallet_as_it_was_opened(service, asset_code):
    key, body = make_unique_name(), {"name": make_unique_name(), "currency": asset_code}
    opened = get_response_data(service.command("/ledger/wallets", body, key))
    service.fund(opened["id"], "5", asset_code)
    assert get_response_data(service.command("/ledger/wallets", body, key), 201) == opened


def test_posting_requires_an_idempotency_key(service, wallet_pair, asset_code):
    for path in ("/transactions/transfer", "/ledger/transactions"):
        assert get_response_error(service.post(path, json={})) == (400, "IDEMPOTENCY_KEY_REQUIRED")
    assert get_response_error(service.transfer(*wallet_pair, "1", asset_code, "k" * 256)) == (
        400,
        "VALIDATION_ERROR",
    )


def test_revoked_api_key_can_neither_write_nor_replay(demo, admin, asset_code):
    name = make_unique_name()
    client = demo.client(demo.cli("keys", "create", "--name", name).stdout.strip())
    (key_id,) = [api_key["id"] for api_key in admin.all("/admin/keys") if api_key["name"] == name]
    sender, receiver = client.wallet(asset_code, "100.00"), client.wallet(asset_code)
    for n in range(6):
        get_response_data(client.transfer(sender, receiver, "1", asset_code, key=f"k{n}"))

    get_response_data(admin.delete(f"/admin/keys/{key_id}"))

    for n in range(3, 9):
        response = client.transfer(sender, receiver, "1", asset_code, key=f"k{n}")
        assert get_response_error(response) == (401, "INVALID_TOKEN")
    assert demo.service.balance(receiver) == "6.00"
