from datetime import UTC, datetime, timedelta

import pytest

from tests.support.harness import build_entries, get_response_data, get_response_error, wait_until


@pytest.fixture
def buyer(service):
    return service.wallet(balance="100")


def place_hold(service, wallet, amount, **fields):
    return service.command("/ledger/holds", {"walletId": wallet, "amount": amount, **fields})


def post_hold_action(service, hold, action, **body):
    return service.post(f"/ledger/holds/{hold['id']}/{action}", json=body)


def get_balances(service, wallet):
    """Return the `balance`, `held` and `available` amounts of `wallet`."""
    view = get_response_data(service.get(f"/accounts/wallets/{wallet}/balance"))
    return view["balance"], view["held"], view["available"]


def test_held_funds_stay_in_the_balance_but_are_unavailable(service, buyer):
    shop = service.wallet()
    hold = get_response_data(place_hold(service, buyer, "60"), 201)

    assert get_balances(service, buyer) == ("100.00", "60.00", "40.00")
    assert (
        get_response_error(service.journal((buyer, "-40.01"), (shop, "40.01")))[1]
        == "INSUFFICIENT_FUNDS"
    )
    assert get_response_error(place_hold(service, buyer, "40.01"))[1] == "INSUFFICIENT_FUNDS"
    assert get_response_data(post_hold_action(service, hold, "void"))["status"] == "VOIDED"
    assert get_balances(service, buyer) == ("100.00", "0.00", "100.00")


def test_partial_capture_releases_the_remainder(service, buyer):
    shop, hold = (
        service.wallet(),
        get_response_data(place_hold(service, buyer, "100", reference="order-7")),
    )
    excess_response = post_hold_action(
        service, hold, "capture", receiverWalletId=shop, amount="100.01"
    )

    captured = get_response_data(
        post_hold_action(service, hold, "capture", receiverWalletId=shop, amount="75")
    )

    assert get_response_error(excess_response) == (422, "INSUFFICIENT_FUNDS")
    assert (captured["status"], captured["capturedAmount"]) == ("CAPTURED", "75.00")
    assert get_balances(service, buyer) == ("25.00", "0.00", "25.00")
    transaction = get_response_data(service.get(f"/transactions/{captured['transactionId']}"))
    assert (transaction["type"], transaction["linkedId"], transaction["reference"]) == (
        "CAPTURE",
        hold["id"],
        "order-7",
    )


@pytest.mark.parametrize("with_debit", [False, True])
def test_a_capture_can_be_split(service, buyer, with_debit):
    shop, courier, hold = (
        service.wallet(),
        service.wallet(),
        get_response_data(place_hold(service, buyer, "60")),
    )
    legs = [(shop, "50"), (courier, "7.50"), *([(buyer, "-57.50")] if with_debit else [])]

    get_response_data(post_hold_action(service, hold, "capture", entries=build_entries(*legs)))

    assert [service.balance(wallet) for wallet in (buyer, shop, courier)] == [
        "42.50",
        "50.00",
        "7.50",
    ]


def test_hold_is_captured_once_under_concurrency(service, buyer, run_concurrently):
    shop, hold = service.wallet(), get_response_data(place_hold(service, buyer, "10"))

    responses = run_concurrently(
        12, lambda _: post_hold_action(service, hold, "capture", receiverWalletId=shop)
    )

    assert sorted(response.status_code for response in responses) == [200] + [409] * 11
    assert get_response_error(post_hold_action(service, hold, "void")) == (409, "INVALID_STATE")
    assert get_balances(service, buyer) == ("90.00", "0.00", "90.00")


def test_parallel_holds_cannot_overdraw(service, buyer, run_concurrently):
    responses = run_concurrently(20, lambda _: place_hold(service, buyer, "10"))

    assert sum(response.is_success for response in responses) == 10
    assert len(service.all("/ledger/holds", walletId=buyer, status="PENDING", limit=3)) == 10


def test_retried_capture_gets_the_first_response(service, buyer):
    hold, body = (
        get_response_data(place_hold(service, buyer, "10")),
        {"receiverWalletId": service.wallet()},
    )

    first, retry = (
        service.command(f"/ledger/holds/{hold['id']}/capture", body, hold["id"]) for _ in range(2)
    )

    assert get_response_data(retry) == get_response_data(first)


def test_expired_hold_is_released_automatically(service, buyer):
    expires_at = datetime.now(UTC) + timedelta(seconds=2)
    hold = get_response_data(place_hold(service, buyer, "60", expiresAt=expires_at.isoformat()))

    wait_until(
        lambda: get_response_data(service.get(f"/ledger/holds/{hold['id']}"))["status"] == "EXPIRED"
    )

    assert get_balances(service, buyer) == ("100.00", "0.00", "100.00")
    assert (
        get_response_error(place_hold(service, buyer, "1", expiresAt=expires_at.isoformat()))[0]
        == 400
    )
