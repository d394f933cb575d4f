import pytest

from counterfoil.commands.accounting.captures import CaptureHold
from counterfoil.commands.accounting.holds import IncreaseHold, PlaceHold, VoidHold
from counterfoil.domain.errors import InsufficientFundsError, LimitExceededError, NotFoundError
from tests.support.memory import MemoryLedger, make_movement

BANK = {"pattern": "bank", "type": "ASSET"}


@pytest.fixture
def ledger():
    ledger = MemoryLedger()
    card = {"pattern": "cards:{id}", "limits": [{"window": "day", "maxDebits": "500.00"}]}
    ledger.store_chart(BANK, card, "buyers:{id}:{kind}", "{name}")
    return ledger


def transfer(ledger, amount, source, target):
    return ledger.post(movements=[make_movement(amount, [source], [target])])


def test_sources_drain_in_order_and_targets_split_the_rest(ledger):
    transfer(ledger, "25.00", "bank", "buyers:7:credit")
    transfer(ledger, "100.00", "bank", "buyers:7:cash")
    sources = [{"wallet": "buyers:7:credit", "max": "10.00"}, "buyers:7:cash"]
    targets = [
        {"wallet": "courier", "fixed": "5.00"},
        {"wallet": "commission", "share": "15%"},
        {"wallet": "seller", "remainder": True},
    ]

    assert ledger.post(movements=[make_movement("80.00", sources, targets)]) == [
        ("buyers:7:credit", "-10.00"),
        ("buyers:7:cash", "-70.00"),
        ("courier", "5.00"),
        ("commission", "11.25"),
        ("seller", "63.75"),
    ]


def test_leftover_units_go_to_the_earliest_shares(ledger):
    targets = [{"wallet": name, "share": "1/3"} for name in "abc"]

    legs = ledger.post(movements=[make_movement("100.00", ["bank"], targets)])

    assert legs[1:] == [("a", "33.34"), ("b", "33.33"), ("c", "33.33")]


def test_a_refused_transaction_opens_no_wallet(ledger):
    with pytest.raises(InsufficientFundsError):
        transfer(ledger, "1.00", "buyer", "seller")
    with pytest.raises(NotFoundError, match="no pattern"):
        transfer(ledger, "1.00", "bank", "sellers:9")

    assert [ledger.find_wallet(name) for name in ("buyer", "seller", "bank")] == [None] * 3


def test_an_overdrawn_wallet_can_be_credited_and_still_pays_its_hold(ledger):
    transfer(ledger, "60.00", "bank", "seller")
    hold_id = ledger.execute(PlaceHold, walletId="seller", amount="50.00")[-1].stream
    transfer(ledger, "100.00", {"wallet": "seller", "overdraft": "unlimited"}, "chargebacks")
    transfer(ledger, "10.00", "bank", "seller")

    with pytest.raises(InsufficientFundsError):
        transfer(ledger, "0.01", "seller", "other")
    with pytest.raises(InsufficientFundsError):
        ledger.execute(CaptureHold, hold=hold_id, terms={"receiverWalletId": "x", "amount": "51"})
    ledger.execute(CaptureHold, hold=hold_id, terms={"receiverWalletId": "other"})

    seller = ledger.find_wallet("seller")
    assert (seller.balance_minor, seller.held_minor, seller.captured_minor) == (-8000, 0, 0)


def test_a_hold_counts_once_toward_a_limit(ledger):
    transfer(ledger, "2000.00", "bank", "cards:1")
    ledger.store_template(
        "spend",
        parameters={"card": "segment", "amount": "amount"},
        movements=[make_movement("{amount}", ["cards:{card}"], ["merchant"])],
    )

    def place_hold(amount):
        parameters = {"card": 1, "amount": amount}
        return ledger.execute(PlaceHold, template="spend", parameters=parameters)[-1].stream

    def capture_hold(hold_id, **terms):
        return ledger.format_legs(ledger.execute(CaptureHold, hold=hold_id, terms=terms)[-1])[-1]

    ledger.execute(VoidHold, hold=place_hold("500.00"))
    hold_id = place_hold("300.00")
    ledger.execute(IncreaseHold, hold=hold_id, terms={"amount": "100.00"})
    with pytest.raises(LimitExceededError):
        transfer(ledger, "100.01", "cards:1", "merchant")
    assert capture_hold(hold_id, amount="150.00", final=False) == ("merchant", "150.00")
    with pytest.raises(LimitExceededError):
        capture_hold(hold_id, parameters={"amount": "350.01"})
    assert capture_hold(hold_id) == ("merchant", "250.00")
    transfer(ledger, "100.00", "cards:1", "merchant")
    with pytest.raises(LimitExceededError):
        place_hold("0.01")
