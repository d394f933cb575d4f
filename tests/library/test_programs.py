"""Movements, templates, dry runs and holds in the Python API."""

from decimal import Decimal

import pytest

import counterfoil
from tests.support.memory import make_movement


@pytest.fixture
def order(ledger):
    """The arguments of a card payment of 30, from a template. No wallet is open yet."""
    limits = [{"window": "day", "max_debits": 100}]
    ledger.store_chart(accounts=[{"pattern": "cards:{id}", "limits": limits}, {"pattern": "shop"}])
    source = {"wallet": "cards:{cardId}", "overdraft": "unlimited"}
    ledger.store_template(
        "pay",
        parameters={"total_due": "amount", "cardId": "segment"},
        movements=[make_movement("{total_due}", [source], ["shop"])],
    )
    return {"template": "pay", "parameters": {"total_due": Decimal(30), "cardId": 7}}


def test_dry_run_opens_no_wallet_and_registers_no_asset(ledger, order):
    positions = [event.position for event in ledger.list_events()]
    source = {"wallet": "cards:1", "overdraft": 500}
    yen_movements = [make_movement(Decimal(80), [source], ["shop"], "JPY")]

    transaction = ledger.post_transaction(movements=yen_movements, dry_run=True)
    results = ledger.post_transactions([order] * 4, atomic=False, dry_run=True)
    hold = ledger.place_hold(**order, dry_run=True)

    assert [entry.wallet_id for entry in transaction.entries] == ["cards:1", "shop"]
    assert [balance.balance for balance in transaction.balances] == [-80, 80]
    assert (transaction.dry_run, transaction.overdrafts) == (True, {"cards:1": 500})
    balances = {balance.wallet_id: balance.balance for balance in results[2].balances}
    assert balances == {"cards:7": -90, "shop": 90}
    assert isinstance(results[3].error, counterfoil.LimitExceededError)
    assert (hold.wallet_id, hold.balances[0].held) == ("cards:7", 30)
    assert [event.position for event in ledger.list_events()] == positions


def test_templated_transaction_is_typed_and_found_by_key(ledger, order):
    assert ledger.find_transaction("order-1") is None
    posted = ledger.post_transaction(**order, idempotency_key="order-1")
    (item,) = ledger.post_transactions([order | {"idempotency_key": "order-2"}])

    assert (posted.template, posted.template_version) == ("pay", 1)
    assert posted.parameters == {"total_due": "30", "cardId": "7"}
    assert posted.overdrafts == {ledger.find_wallet("cards:7").id: Decimal("Infinity")}
    assert ledger.post_transaction(**order, idempotency_key="order-1") == posted
    assert ledger.find_transaction("order-1") == posted
    assert ledger.find_transaction("order-2").id == item.id
    for error_type, field, fields in [
        (counterfoil.IdempotencyKeyRequiredError, "idempotencyKey", {"dry_run": False}),
        (counterfoil.InvalidInputError, "parameters", {"parameters": {"total_due": 0.1}}),
        (
            counterfoil.ConditionFailedError,
            "conditions[0]",
            {"conditions": [{"wallet": "shop", "field": "balance", "eq": 0}]},
        ),
    ]:
        with pytest.raises(error_type) as caught:
            ledger.post_transaction(**order | {"dry_run": True} | fields)
        assert caught.value.field.startswith(field)


def test_hold_is_increased_and_captured_above_its_amount(ledger, order):
    hold = ledger.place_hold(**order, metadata={"mccCode": "5812"}, idempotency_key="authorize")
    increased = ledger.increase_hold(hold.id, parameters={"total_due": 50}, idempotency_key="more")
    with pytest.raises(counterfoil.IdempotencyKeyRequiredError):
        ledger.increase_hold(hold.id, amount=1)
    with pytest.raises(counterfoil.IdempotencyKeyRequiredError):
        ledger.capture_hold(hold.id, amount=20, final=False)
    pending = ledger.capture_hold(hold.id, amount=20, final=False, idempotency_key="part")
    captured = ledger.capture_hold(hold.id, amount=35)

    assert (hold.metadata, hold.template) == ({"mccCode": "5812"}, "pay")
    assert [view.remaining_amount for view in (increased, pending, captured)] == [50, 30, 0]
    assert captured.captured_amount == 55
    assert ledger.find_transaction("part").id == pending.transaction_id
    assert ledger.find_transaction("authorize") is None
    assert list(ledger.list_holds(wallet_id="cards:7")) == [captured]
    assert ledger.verify().ok


def test_dry_run_of_a_partial_refund_needs_no_key(ledger, order):
    posted = ledger.post_transaction(**order, idempotency_key="order-1")
    refund = ledger.reverse_transaction(posted.id, reason="Returned", amount=10, dry_run=True)
    assert sorted(balance.balance for balance in refund.balances) == [-20, 20]
    assert ledger.get_transaction(posted.id).status == "COMPLETED"
