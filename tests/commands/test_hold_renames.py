import pytest

from counterfoil.commands.accounting.captures import CaptureHold
from counterfoil.commands.accounting.holds import IncreaseHold, PlaceHold
from counterfoil.commands.accounting.wallet_changes import UpdateWallet
from counterfoil.domain.errors import ConditionFailedError
from tests.support.memory import MemoryLedger, make_movement


def test_renaming_a_payee_does_not_redirect_a_capture():
    ledger = MemoryLedger()
    ledger.store_chart({"pattern": "bank", "type": "ASSET"}, "{name}")
    ledger.post(movements=[make_movement("100", ["bank"], ["buyer"])])
    movements = [make_movement("{amount}", ["buyer"], ["seller"])]
    ledger.store_template("pay", parameters={"amount": "amount"}, movements=movements)
    hold_id = ledger.execute(PlaceHold, template="pay", parameters={"amount": "40"})[-1].stream
    ledger.execute(UpdateWallet, walletId=ledger.find_wallet("seller").id, patch={"name": "shop"})
    ledger.post(movements=[make_movement("1", ["bank"], ["seller"])])
    ledger.execute(IncreaseHold, hold=hold_id, terms={"amount": "10"})

    captured = ledger.execute(CaptureHold, hold=hold_id, terms={})[-1]

    assert ledger.format_legs(captured) == [("buyer", "-50.00"), ("shop", "50.00")]


@pytest.mark.parametrize("bounded_name", ["seller", "reserve"])
def test_condition_of_a_hold_follows_a_renamed_wallet(bounded_name):
    ledger = MemoryLedger()
    ledger.store_chart({"pattern": "bank", "type": "ASSET"}, "{name}")
    for name in "buyer", bounded_name:
        ledger.post(movements=[make_movement("100", ["bank"], [name])])
    ledger.store_template(
        "pay",
        parameters={"amount": "amount"},
        movements=[make_movement("{amount}", ["buyer"], ["seller"])],
        conditions=[{"wallet": bounded_name, "field": "balance", "lte": "150"}],
    )
    hold_id = ledger.execute(PlaceHold, template="pay", parameters={"amount": "40"})[-1].stream
    ledger.execute(UpdateWallet, walletId=bounded_name, patch={"name": "renamed"})
    ledger.post(movements=[make_movement("100", ["bank"], ["renamed"])])
    with pytest.raises(ConditionFailedError):
        ledger.execute(CaptureHold, hold=hold_id, terms={})

    # A new wallet with the old name is over the bound, and the renamed one is within it.
    ledger.post(movements=[make_movement("200", ["renamed"], [bounded_name])])
    ledger.execute(IncreaseHold, hold=hold_id, terms={"amount": "10"})
    captured = ledger.execute(CaptureHold, hold=hold_id, terms={})[-1]

    assert ledger.format_legs(captured)[0] == ("buyer", "-50.00")
