from tests.support.harness import COUNTERFOIL, get_response_data


def test_alice_pays_bob_with_no_settings_at_all(new_ledger):
    ledger = new_ledger(embedded=True).start("--demo", program=COUNTERFOIL)
    alice, bob = ledger.login("alice@example.com"), ledger.login("bob@example.com")

    sent = get_response_data(alice.transfer(None, "bob@example.com", 100), 201)

    assert (sent["amount"], sent["fee"], sent["currency"]) == ("100.00", "2.00", "USD")
    assert alice.own_wallets()["USD"]["balance"] == "898.00"
    assert bob.own_wallets()["USD"]["balance"] == "1100.00"
    assert bob.all("/transactions/history")[0] == sent
    assert get_response_data(ledger.admin().get("/admin/ledger/verify"))["balanced"]
    assert ledger.report("audit", "verify")["position"] == sent["position"]
