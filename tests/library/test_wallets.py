"""Wallet names, metadata and summed balances in the Python API."""

import pytest

import counterfoil

BALANCES = {
    "sellers": 1,
    "sellers:1": 2,
    "sellers:1:cash": 4,
    "sellers:2:cash": 8,
    "sellers:2:cash:old": 16,
    "sellers2:1": 32,
    "s_%.(':1": 64,
}


def fund_wallet(ledger, name, amount, **fields):
    entries = [
        {"wallet_id": "bank", "type": "DEBIT", "amount": amount},
        {"wallet_id": name, "type": "CREDIT", "amount": amount},
    ]
    ledger.post_transaction(entries=entries, idempotency_key=f"{name} {amount}", **fields)


def test_balances_are_summed_by_pattern_metadata_and_time(ledger):
    ledger.open_wallet(name="bank", currency="EUR", type="ASSET")
    for name, amount in BALANCES.items():
        ledger.open_wallet(name=name, currency="EUR", metadata={"tier_ID": str(amount > 4)})
        fund_wallet(ledger, name, amount, effective_at="2025-01-01T00:00:00Z")

    def sum_balances(*arguments, **filters):
        totals = ledger.sum_balances(*arguments, **filters)
        return [(total.normal_side, total.balance, total.held) for total in totals]

    for pattern, expected in {
        "sellers": 1,
        "sellers:*": 30,
        "sellers:*:cash": 12,
        "sellers:*:*": 28,
        "*:1": 98,
        "s_%.(':*": 64,
        "*": 0,
    }.items():
        assert sum_balances(pattern) == [("CREDIT", expected, 0)], pattern
    assert sum_balances("seller_:*") == sum_balances("%:*") == sum_balances(currency="USD") == []
    assert sum_balances("bank") == [("DEBIT", 127, 0)]
    assert sum_balances("sellers:*", metadata={"tier_ID": "True"}) == [("CREDIT", 24, 0)]
    with pytest.raises(counterfoil.InvalidInputError, match="whole segment"):
        ledger.sum_balances("sell*")

    fund_wallet(ledger, "sellers:1", 100)
    hold = ledger.place_hold(wallet_id="sellers:1", amount=7, idempotency_key="hold")
    assert list(ledger.list_holds(wallet_id="sellers:1")) == [hold]
    assert sum_balances("sellers:*") == [("CREDIT", 130, 7)]
    ledger.void_hold(hold.id)
    assert sum_balances("sellers:*", as_of=hold.created_at) == [("CREDIT", 130, 7)]
    assert sum_balances("sellers:*", as_of="2025-06-01") == [("CREDIT", 30, 0)]


def test_wallet_is_renamed_tagged_and_closed_by_name(ledger):
    wallet = ledger.open_wallet(name="shop", currency="EUR", metadata={"a": "1", "b": "2"})
    patch = {"name": "shops:1", "metadata": {"a": None, "c": "3"}, "idempotency_key": "rename"}
    renamed = ledger.update_wallet("shop", **patch)
    assert (renamed.id, renamed.metadata) == (wallet.id, {"b": "2", "c": "3"})
    assert ledger.update_wallet("shop", **patch) == renamed == ledger.get_wallet("shops:1")
    assert list(ledger.list_wallets(metadata={"c": "3", "b": "2"})) == [renamed]
    assert list(ledger.list_wallets(metadata={"a": "1"})) == []
    assert ledger.close_wallet("shops:1").status == "CLOSED"
    assert [wallet.status for wallet in ledger.list_wallets(prefix="shops:")] == ["CLOSED"]
    with pytest.raises(counterfoil.ConflictError, match="is closed"):
        ledger.unfreeze_wallet("shops:1")
    assert ledger.verify().ok
