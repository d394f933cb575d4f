"""Velocity limits that are removed and restored within one window."""

from datetime import timedelta

import pytest

from counterfoil.commands.accounting.captures import CaptureHold
from counterfoil.commands.accounting.holds import PlaceHold, VoidHold
from counterfoil.domain.errors import LimitExceededError
from tests.support.memory import MemoryLedger, make_movement

DAILY_LIMIT = {"window": "day", "maxDebits": "50"}


def store_limits(ledger, limits):
    ledger.now += timedelta(minutes=1)
    card = {"pattern": "card", "limits": limits}
    ledger.store_chart({"pattern": "bank", "type": "ASSET"}, card, "shop")


def spend_amount(ledger, amount):
    ledger.post(movements=[make_movement(amount, ["card"], ["shop"])])


def place_hold(ledger, amount):
    return ledger.execute(PlaceHold, walletId="card", amount=amount)[-1].stream


def assert_allowance(ledger, expected_amount):
    spend_amount(ledger, expected_amount)
    with pytest.raises(LimitExceededError):
        spend_amount(ledger, "0.01")


@pytest.fixture
def ledger():
    ledger = MemoryLedger()
    store_limits(ledger, [DAILY_LIMIT])
    ledger.post(movements=[make_movement("1000", ["bank"], ["card"])])
    spend_amount(ledger, "30")
    return ledger


@pytest.mark.parametrize("interim_limits", [[], [{"window": "month", "maxDebits": "900"}]])
def test_voiding_a_hold_placed_without_the_limit_adds_no_allowance(ledger, interim_limits):
    store_limits(ledger, interim_limits)
    hold_id = place_hold(ledger, "200")
    store_limits(ledger, [DAILY_LIMIT])
    ledger.execute(VoidHold, hold=hold_id)
    assert_allowance(ledger, "20")


def test_debits_made_without_the_limit_count_once(ledger):
    hold_id = place_hold(ledger, "10")
    store_limits(ledger, [])
    ledger.execute(CaptureHold, hold=hold_id, terms={"receiverWalletId": "shop", "amount": "4"})
    spend_amount(ledger, "5")
    store_limits(ledger, [DAILY_LIMIT])
    assert_allowance(ledger, "11")


def test_usage_of_a_removed_limit_is_dropped_after_its_window(ledger):
    store_limits(ledger, [])
    ledger.now += timedelta(days=1)
    spend_amount(ledger, "500")
    assert ledger.find_wallet("card").usage is None
