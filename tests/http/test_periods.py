from tests.support.harness import get_response_data, get_response_error


def test_closing_needs_its_own_scope(service, new_key):
    for client in service, new_key(), new_key(scopes=["write"]):
        response = client.post("/ledger/periods/close", json={"through": "1990-12-31"})
        assert get_response_error(response) == (403, "FORBIDDEN")
        assert "the scope close" in response.text


def test_a_key_with_every_scope_keeps_full_access(new_key):
    assert new_key(scopes=["read", "write", "audit", "close"]).get("/webhooks").is_success


def test_closed_period_rejects_backdated_entries(new_ledger):
    ledger = new_ledger().start("--demo", workers=1)
    service = ledger.service
    closing_key = ledger.cli(
        "keys", "create", "--name", "closer", "--scope", "close"
    ).stdout.strip()
    legs = (service.wallet(balance="10"), "-1"), (service.wallet(), "1")

    def close_period(through):
        return ledger.client(closing_key).post("/ledger/periods/close", json={"through": through})

    assert get_response_data(close_period("2020-12-31")) == {
        "through": "2020-12-31T23:59:59.999999Z"
    }
    backdated_response = service.journal(*legs, effectiveAt="2021-01-01T00:59:59+01:00")
    assert get_response_error(backdated_response) == (422, "PERIOD_CLOSED")
    get_response_data(service.journal(*legs, effectiveAt="2021-01-01T00:00:00Z"))
    get_response_data(service.journal(*legs))
    assert get_response_error(close_period("2020-06-30")) == (409, "INVALID_STATE")
    assert get_response_error(close_period("2999-01-01")) == (400, "VALIDATION_ERROR")
    assert get_response_error(close_period("last year")) == (400, "VALIDATION_ERROR")
