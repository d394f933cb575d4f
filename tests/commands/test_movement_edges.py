"""Partial captures, conditions at capture, and input that must not reach a record."""

from datetime import timedelta

import pytest

from counterfoil.commands.accounting.captures import CaptureHold
from counterfoil.commands.accounting.holds import IncreaseHold, PlaceHold, VoidHold
from counterfoil.domain.errors import (
    ConditionFailedError,
    InvalidInputError,
    LimitExceededError,
    NotFoundError,
)
from tests.support.memory import MemoryLedger, make_movement

SOURCES = [{"wallet": "voucher", "max": "10"}, "cash"]
TARGETS = [{"wallet": "courier", "fixed": "5"}, {"wallet": "seller", "remainder": True}]


@pytest.fixture
def ledger():
    ledger = MemoryLedger()
    card = {"pattern": "card", "limits": [{"window": "day", "maxDebits": "50"}]}
    ledger.store_chart({"pattern": "bank", "type": "ASSET"}, card, "{name}")
    for name in "voucher", "cash", "card":
        ledger.post(movements=[make_movement("100", ["bank"], [name])])
    return ledger


def place_hold(ledger, **fields):
    return ledger.execute(PlaceHold, **fields)[-1].stream


def capture_hold(ledger, hold_id, **terms):
    return ledger.format_legs(ledger.execute(CaptureHold, hold=hold_id, terms=terms)[-1])


def place_templated_hold(ledger, amount, sources, targets, conditions=()):
    movements = [make_movement("{amount}", sources, targets)]
    ledger.store_template(
        "pay", parameters={"amount": "amount"}, movements=movements, conditions=conditions
    )
    return place_hold(ledger, template="pay", parameters={"amount": amount})


def test_partial_captures_repeat_neither_a_max_nor_a_fixed_amount(ledger):
    hold_id = place_hold(ledger, movements=[make_movement("80", SOURCES, TARGETS)])

    assert capture_hold(ledger, hold_id, amount="30", final=False) == [
        ("voucher", "-10.00"),
        ("cash", "-20.00"),
        ("courier", "5.00"),
        ("seller", "25.00"),
    ]
    assert capture_hold(ledger, hold_id) == [("cash", "-50.00"), ("seller", "50.00")]


def test_a_templates_fixed_amount_is_not_paid_again_implicitly(ledger):
    hold_id = place_templated_hold(ledger, "80", ["cash"], TARGETS)
    capture_hold(ledger, hold_id, amount="30", final=False)

    with pytest.raises(InvalidInputError, match="partly captured"):
        capture_hold(ledger, hold_id)


def test_only_a_capture_above_the_hold_rechecks_available_funds(ledger):
    condition = {"wallet": "cash", "field": "available", "gte": "20"}
    hold_id = place_templated_hold(ledger, "50", ["cash"], ["seller"], [condition])

    with pytest.raises(ConditionFailedError):
        capture_hold(ledger, hold_id, amount="80.01")
    ledger.post(movements=[make_movement("all", ["cash"], ["other"])])
    assert capture_hold(ledger, hold_id) == [("cash", "-50.00"), ("seller", "50.00")]


def test_a_hold_does_not_evade_a_templates_balance_condition(ledger):
    condition = {"wallet": "seller", "field": "balance", "lte": "30"}
    hold_id = place_templated_hold(ledger, "50", ["cash"], ["seller"], [condition])

    with pytest.raises(ConditionFailedError):
        capture_hold(ledger, hold_id)


def test_a_void_returns_an_increase_to_the_day_that_counted_it(ledger):
    hold_id = place_hold(ledger, walletId="card", amount="40")
    ledger.now += timedelta(days=1)
    ledger.execute(IncreaseHold, hold=hold_id, terms={"amount": "30"})
    place_hold(ledger, walletId="card", amount="20")
    ledger.execute(VoidHold, hold=hold_id)

    with pytest.raises(LimitExceededError):
        place_hold(ledger, walletId="card", amount="30.01")
    place_hold(ledger, walletId="card", amount="30")


def test_a_blank_currency_is_refused_in_a_chart(ledger):
    with pytest.raises(InvalidInputError) as error:
        ledger.store_chart({"pattern": "cash", "currency": "  "})

    assert error.value.field == "accounts[0].currency"


def test_a_padded_upper_case_id_is_the_same_wallet_in_a_replay(ledger):
    reference = f" {ledger.find_wallet('cash').id.upper()} "
    ledger.store_template("pay", movements=[make_movement("1", ["bank"], [reference])])

    assert ledger.post(template="pay")[-1] == ("cash", "1.00")


def test_a_segment_parameter_names_no_other_wallet(ledger):
    movements = [make_movement("1", ["bank"], ["{name}"])]
    ledger.store_template("pay", parameters={"name": "segment"}, movements=movements)

    for value in "a:b", " cash", "cash\n", "", "\x00", "\ud800", 10**5000, True, None, ["cash"]:
        with pytest.raises(InvalidInputError, match="one segment"):
            ledger.post(template="pay", parameters={"name": value})
    with pytest.raises(NotFoundError):
        ledger.post(template="pay", parameters={"name": ledger.find_wallet("cash").id})
    assert ledger.post(template="pay", parameters={"name": "{0.x}"})[-1] == ("{0.x}", "1.00")
