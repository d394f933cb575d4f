import pytest

from tests.support.harness import get_response_data, get_response_error


@pytest.fixture
def payment(service):
    """100.00 USD from a wallet that had 1,000.00, with the demo's fee of 2.00."""
    sender, receiver = service.wallet(balance="1000"), service.wallet()
    return get_response_data(service.transfer(sender, receiver, "100"))


def reverse_transaction(client, transaction, **body):
    path = f"/admin/transactions/{transaction['id']}/reverse"
    return client.command(path, {"reason": "Sent by mistake", **body})


def get_balances(service, transaction):
    return [service.balance(entry["walletId"]) for entry in transaction["entries"][:2]]


def get_status(service, transaction):
    return get_response_data(service.get(f"/transactions/{transaction['id']}"))["status"]


def get_refunded_amount(client, transaction):
    return get_response_data(client.get(f"/transactions/{transaction['id']}")).get("refundedAmount")


def test_reversal_keeps_the_fee_by_default(service, payment):
    refund = get_response_data(reverse_transaction(service, payment), 201)

    assert (refund["type"], refund["linkedId"], refund["amount"]) == (
        "REFUND",
        payment["id"],
        "100.00",
    )
    assert get_balances(service, payment) == ["998.00", "0.00"]
    assert get_status(service, payment) == "REVERSED"
    assert get_refunded_amount(service, payment) == "100.00"
    assert get_response_error(reverse_transaction(service, refund)) == (409, "INVALID_STATE")


def test_concurrent_reversals_with_different_keys_apply_once(service, payment, run_concurrently):
    service.fund(payment["entries"][1]["walletId"], "5000")

    responses = run_concurrently(
        12, lambda _: reverse_transaction(service, payment, refundFee=True)
    )

    assert [get_response_error(response) for response in responses if response.is_error] == [
        (409, "ALREADY_REVERSED")
    ] * 11
    assert get_balances(service, payment) == ["1000.00", "5000.00"]


def test_partial_reversals_never_exceed_the_original_amount(service, payment, run_concurrently):
    service.fund(payment["entries"][1]["walletId"], "5000")

    responses = run_concurrently(
        8, lambda _: reverse_transaction(service, payment, amount="30", refundFee=True)
    )

    assert sum(response.is_success for response in responses) == 3
    assert get_balances(service, payment) == ["990.00", "5010.00"]
    assert get_status(service, payment) == "PARTIALLY_REVERSED"
    assert get_response_data(reverse_transaction(service, payment))["amount"] == "10.00"


def test_partial_reversal_requires_an_idempotency_key(service, payment):
    path = f"/admin/transactions/{payment['id']}/reverse"

    response = service.post(path, json={"reason": "Returned", "amount": "1"})

    assert get_response_error(response) == (400, "IDEMPOTENCY_KEY_REQUIRED")


def test_a_reversal_obeys_the_receivers_limit(service, payment):
    get_response_data(
        service.journal((payment["entries"][1]["walletId"], "-1"), (service.wallet(), "1"))
    )

    assert get_response_error(reverse_transaction(service, payment)) == (422, "INSUFFICIENT_FUNDS")
    assert get_status(service, payment) == "COMPLETED"


def test_journal_is_refunded_pro_rata_and_lists_its_refunds(service):
    a, b, c = service.wallet(balance="10"), service.wallet(), service.wallet()
    journal = get_response_data(service.journal((a, "-10"), (b, "7"), (c, "3")))
    labels = {"reference": f"return-{a}", "metadata": {"item": "7"}}

    part = get_response_data(reverse_transaction(service, journal, amount="1", **labels), 201)
    assert {name: part[name] for name in labels} == labels
    assert [service.balance(wallet) for wallet in (a, b, c)] == ["1.00", "6.30", "2.70"]
    assert get_refunded_amount(service, journal) == "1.00"

    rest = get_response_data(reverse_transaction(service, journal))
    assert [service.balance(wallet) for wallet in (a, b, c)] == ["10.00", "0.00", "0.00"]
    assert get_refunded_amount(service, journal) == "10.00"
    refunds = service.all("/admin/transactions", linkedId=journal["id"].upper(), limit=1)
    assert [refund["id"] for refund in refunds] == [rest["id"], part["id"]]


def test_refunded_amount_is_hidden_from_a_user_who_sees_only_some_entries(demo, service):
    user = demo.new_user(USD=None)
    legs = (service.wallet(balance="10"), "-10"), (service.wallet(), "9")
    journal = get_response_data(service.journal(*legs, (user.own_wallets()["USD"]["id"], "1")))
    get_response_data(reverse_transaction(service, journal, amount="5"))

    assert get_status(user, journal) == "PARTIALLY_REVERSED"
    assert get_refunded_amount(user, journal) is None


def test_pro_rata_refunds_count_cumulatively_and_once_towards_the_threshold(demo, service, admin):
    payer, buyer, seller = service.wallet(balance="1500"), service.wallet(), service.wallet()
    journal = get_response_data(
        service.journal((payer, "-1500"), (buyer, "1500"), (buyer, "-1500"), (seller, "1500"))
    )
    get_response_data(reverse_transaction(admin, journal, amount="1000"), 201)

    response = reverse_transaction(
        admin, journal, amount="0.01", reference="late", metadata={"a": "b"}
    )
    assert response.status_code == 202
    refund_id = get_response_data(demo.super_admin().approve(response))["resultId"]

    refund = get_response_data(service.get(f"/transactions/{refund_id}"))
    assert (refund["reference"], refund["metadata"]) == ("late", {"a": "b"})
    assert service.balance(seller) == "499.99"


def test_reversal_above_the_threshold_requires_approval(demo, service, admin):
    transfer = get_response_data(
        service.transfer(service.wallet(balance="1502"), service.wallet(), "1500")
    )
    get_response_data(reverse_transaction(admin, transfer, amount="1000"), 201)

    approval = get_response_data(
        reverse_transaction(admin, transfer, amount="0.01"), 202
    )  # Amounts are cumulative.
    approve_path = f"/admin/approvals/{approval['id']}/approve"

    assert get_response_error(admin.post(approve_path)) == (403, "FORBIDDEN")
    assert get_balances(service, transfer) == ["1000.00", "500.00"]
    approved = get_response_data(demo.super_admin().post(approve_path))
    assert (
        get_response_data(service.get(f"/transactions/{approved['resultId']}"))["amount"] == "0.01"
    )
    assert get_balances(service, transfer) == ["1000.01", "499.99"]


def test_reversal_in_an_asset_without_a_threshold_requires_approval(service, admin, asset_code):
    transfer = get_response_data(
        service.transfer(
            service.wallet(asset_code, "1"), service.wallet(asset_code), "0.01", asset_code
        )
    )

    assert (
        get_response_data(reverse_transaction(admin, transfer), 202)["reason"] == "Sent by mistake"
    )
