from tests.support.harness import get_response_data, make_unique_name


def test_kyc_subcommands_extend_the_core_groups(demo, service):
    customer = service.post("/ledger/customers", json={"externalId": make_unique_name()})
    user_id, code = get_response_data(customer)["user"]["id"], make_unique_name("C").upper()
    demo.cli("assets", "register", code, "--decimals", 3)

    assert "VERIFIED" in demo.cli("users", "kyc", user_id, "verified").stdout
    assert "12.500" in demo.cli("assets", "kyc-threshold", code, "12.5").stdout
