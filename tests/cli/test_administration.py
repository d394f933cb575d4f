from tests.support.harness import get_response_data, make_unique_name


def test_the_operator_needs_no_approval(demo, service):
    email, code = f"{make_unique_name()}@example.com", make_unique_name("C").upper()
    user = get_response_data(
        service.post("/ledger/customers", json={"externalId": make_unique_name(), "email": email})
    )
    demo.cli("users", "role", email.upper(), "corporate")
    demo.cli("users", "suspend", user["user"]["id"], "--reason", "Left")
    assert demo.report("users", "show", email) == user["user"] | {
        "role": "CORPORATE",
        "status": "SUSPENDED",
    }

    demo.cli("assets", "register", code, "--decimals", 3)
    result = demo.cli("assets", "fee", code, "--flat=0.125", "--basis-points=5")
    assert "0.125 + 5 bp" in result.stdout
    wallet = service.wallet(code)
    demo.cli("wallets", "limit", wallet, "1.125")
    get_response_data(service.transfer(wallet, service.wallet(code), "1", code))
    assert service.balance(wallet) == "-1.125"

    assert "does not exist" in demo.cli("wallets", "freeze", "nothing", status=1).stderr
    assert "give an amount" in demo.cli("assets", "threshold", code, "lots", status=2).stderr
