from collections import Counter

import pytest

from tests.support.harness import get_response_data, get_response_error, make_unique_name


def set_fee(service, currency, **fee_fields):
    return get_response_data(service.put(f"/admin/fees/{currency}", json=fee_fields))["walletId"]


def send_raw_amount(service, sender, receiver, currency, amount):
    """Post a transfer with `amount` as a raw JSON literal, so that no float rounds it."""
    body = (
        f'{{"senderWalletId": "{sender}", "receiverWalletId": "{receiver}",'
        f' "currency": "{currency}", "amount": {amount}}}'
    )
    return service.post(
        "/transactions/transfer", content=body, headers={"Idempotency-Key": make_unique_name()}
    )


def test_sender_pays_the_fee_in_addition_to_the_amount(
    demo, carol, dave, service, asset_code, open_user_wallet
):
    carol_wallet, dave_wallet = open_user_wallet(carol, "1000"), open_user_wallet(dave)
    fee_wallet = set_fee(service, asset_code, flat="2", basisPoints=150)

    response = carol.transfer(None, dave.user["email"].upper(), 100, asset_code, description="Rent")

    transfer = get_response_data(response, 201)
    assert (transfer["amount"], transfer["fee"], transfer["description"]) == (
        "100.00",
        "3.50",
        "Rent",
    )
    assert [(e["walletId"], e["type"], e["amount"]) for e in transfer["entries"]] == [
        (carol_wallet, "DEBIT", "103.50"),
        (dave_wallet, "CREDIT", "100.00"),
        (fee_wallet, "CREDIT", "3.50"),
    ]
    assert [service.balance(wallet) for wallet in (carol_wallet, dave_wallet, fee_wallet)] == [
        "896.50",
        "100.00",
        "3.50",
    ]
    for party in (carol, dave, service):
        assert get_response_data(party.get(f"/transactions/{transfer['id']}")) == transfer
    other_user = demo.login("bob@example.com")
    assert get_response_error(other_user.get(f"/transactions/{transfer['id']}")) == (
        404,
        "NOT_FOUND",
    )
    assert get_response_error(service.get(f"/transactions/{carol_wallet}")) == (404, "NOT_FOUND")


def test_a_fee_rounds_half_to_even(service, asset_code):
    sender, receiver = service.wallet(asset_code, "100"), service.wallet(asset_code)
    set_fee(service, asset_code, basisPoints=100)
    expected_fees = {"0.50": "0.00", "0.51": "0.01", "1.49": "0.01", "1.50": "0.02", "2.50": "0.02"}
    assert {
        amount: get_response_data(service.transfer(sender, receiver, amount, asset_code))["fee"]
        for amount in expected_fees
    } == expected_fees


def test_fee_change_does_not_affect_earlier_transfers(service, asset_code):
    sender, receiver = service.wallet(asset_code, "11"), service.wallet(asset_code)
    set_fee(service, asset_code, flat="1")
    earlier_transfer = get_response_data(service.transfer(sender, receiver, "5", asset_code))
    assert get_response_error(service.transfer(sender, receiver, "5", asset_code)) == (
        422,
        "INSUFFICIENT_FUNDS",
    )
    set_fee(service, asset_code, flat="0")
    assert get_response_data(service.transfer(sender, receiver, "5", asset_code))["fee"] == "0.00"
    assert (
        get_response_data(service.get(f"/transactions/{earlier_transfer['id']}"))["fee"] == "1.00"
    )


def test_invalid_fee_terms_are_rejected(service, asset_code):
    for fee_fields, code in [
        ({"flat": "-1"}, "VALIDATION_ERROR"),
        ({"basisPoints": 10_001}, "VALIDATION_ERROR"),
        ({"walletId": service.wallet(asset_code, type="ASSET")}, "VALIDATION_ERROR"),
        ({"walletId": service.wallet("USD")}, "CURRENCY_MISMATCH"),
    ]:
        assert (
            get_response_error(service.put(f"/admin/fees/{asset_code}", json=fee_fields))[1] == code
        )
    assert get_response_data(service.get(f"/assets/{asset_code}"))["fee"] is None


def test_of_fifty_parallel_spends_exactly_ten_succeed(service, asset_code, run_concurrently):
    sender, receiver = service.wallet(asset_code, "100.00"), service.wallet(asset_code)
    responses = run_concurrently(
        50, lambda _: service.transfer(sender, receiver, "10.00", asset_code)
    )
    assert Counter(response.status_code for response in responses) == {201: 10, 422: 40}
    assert (service.balance(sender), service.balance(receiver)) == ("0.00", "100.00")


@pytest.mark.parametrize(
    ("decimals", "amount"),
    [
        (2, "9007199254740993.01"),
        (18, "0.000000000000000001"),
        (18, "99999999999999999999.999999999999999999"),
        (0, "9" * 38),
    ],
)
def test_json_number_keeps_its_exact_value(service, new_asset, decimals, amount):
    code = new_asset(decimals)
    sender, receiver = service.wallet(code, overdraftLimit="unlimited"), service.wallet(code)
    assert (
        get_response_data(send_raw_amount(service, sender, receiver, code, amount))["amount"]
        == amount
    )
    assert (service.balance(sender), service.balance(receiver)) == (f"-{amount}", amount)


def test_a_balance_stays_within_38_digits(service, new_asset):
    code = new_asset(0)
    full, other = service.wallet(code, "9" * 38), service.wallet(code, "1")
    assert get_response_error(service.transfer(other, full, "1", code)) == (400, "VALIDATION_ERROR")


def test_an_invalid_amount_is_rejected_and_never_rounded(service, asset_code):
    sender, receiver = (
        service.wallet(asset_code, overdraftLimit="unlimited"),
        service.wallet(asset_code),
    )
    numbers = ["0", "-0.0", "-1", "0.001", "1.0000000000000000001", "1e36", "1e999999", "1e-999"]
    texts = ['"NaN"', '"sNaN"', '"Infinity"', '""', '"1,00"', '"0x10"', "true", "null", "[1]"]
    for amount in numbers + texts:
        response = send_raw_amount(service, sender, receiver, asset_code, amount)
        assert get_response_error(response) == (400, "VALIDATION_ERROR"), amount
        assert "amount" in response.json()["error"]["message"]
    assert service.all("/transactions/history", walletId=sender) == []


def test_transfer_requires_two_compatible_wallets(carol, service, asset_code, open_user_wallet):
    carol_wallet, other = open_user_wallet(carol, "10"), service.wallet(asset_code)
    bank = service.wallet(asset_code, type="ASSET", ownerId=carol.user["id"])
    for sender, receiver, code in [
        (None, carol.user["email"], "VALIDATION_ERROR"),
        (None, "nobody@example.com", "NOT_FOUND"),
        (None, "bob@example.com", "NOT_FOUND"),
        (None, bank, "NOT_FOUND"),
        (bank, other, "VALIDATION_ERROR"),
        (None, service.wallet("USD"), "CURRENCY_MISMATCH"),
    ]:
        assert get_response_error(carol.transfer(sender, receiver, "1", asset_code))[1] == code
    assert get_response_error(service.transfer(None, other, "1", asset_code)) == (
        400,
        "VALIDATION_ERROR",
    )
    assert carol.balance(carol_wallet) == "10.00"
