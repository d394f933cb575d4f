import json
from http.client import HTTPConnection

import pytest
from openapi_schema_validator import OAS31Validator
from openapi_spec_validator import validate

from tests.support.harness import get_response_data, get_response_error, make_unique_name

MAX_BODY_BYTES = 8 * 2**20


def test_error_envelope_includes_the_request_id(demo):
    response = demo.client().get("/nowhere", headers={"X-Request-Id": "trace-1"})
    assert (response.status_code, response.headers["Content-Type"]) == (404, "application/json")
    assert response.json() == {
        "success": False,
        "error": {"code": "NOT_FOUND", "message": "there is no such route"},
        "requestId": "trace-1",
    }
    assert demo.client().head("/health").status_code == 200
    wrong_method_response = demo.client().delete("/health")
    assert get_response_error(wrong_method_response) == (405, "METHOD_NOT_ALLOWED")
    assert "GET" in wrong_method_response.headers["Allow"]
    assert (
        wrong_method_response.json()["requestId"] == wrong_method_response.headers["X-Request-Id"]
    )


@pytest.mark.parametrize(
    "body",
    [
        b"",
        b"{",
        b"[]",
        b'{"name": "\xff"}',
        b'{"name": "\\ud800", "currency": "USD"}',
        b'{"overdraftLimit": 1e99999999999999999999999}',
        b'{"overdraftLimit": ' + b"9" * 5000 + b"}",
        b'{"overdraftLimit": ' + b"[" * 100_000,
    ],
    ids=lambda body: ascii(body[:24]),
)
def test_a_malformed_body_is_rejected(service, body):
    assert get_response_error(service.post("/ledger/wallets", content=body)) == (
        400,
        "VALIDATION_ERROR",
    )


def test_body_limit_is_8_mib_with_or_without_chunking(service):
    body = (
        json.dumps({"name": make_unique_name(), "currency": "USD"}).encode().ljust(MAX_BODY_BYTES)
    )
    get_response_data(service.post("/ledger/wallets", content=body), 201)
    for oversized_body in (body + b" ", iter([body, b" "])):
        response = service.post("/ledger/wallets", content=oversized_body)
        assert get_response_error(response) == (413, "PAYLOAD_TOO_LARGE")
        assert "8 MiB" in response.json()["error"]["message"]


def test_oversized_content_length_is_rejected_before_the_body_arrives(demo):
    connection = HTTPConnection("127.0.0.1", demo.port, timeout=20)
    connection.request("POST", "/api/auth/login", b"{", {"Content-Length": MAX_BODY_BYTES + 1})
    assert connection.getresponse().status == 413
    connection.close()


@pytest.mark.parametrize(
    ("path", "headers", "falls_back"),
    [
        ("/api/health", {}, False),
        ("/api/v1/health", {"X-API-Version": "2"}, False),
        ("/api/v2/health", {"X-API-Version": "1"}, True),
        ("/api/health", {"X-API-Version": "v2", "Accept-Version": "1"}, True),
        ("/api/health?apiVersion=2", {"Accept-Version": "v1"}, False),
        ("/api/health", {"Accept-Version": "3"}, True),
        ("/api/health?api_version=2", {"Accept": "application/json; version=1"}, True),
        ("/api/health?apiVersion=1", {"Accept": "application/json; version=2"}, False),
        ("/api/health", {"Accept": "application/json; api-version=2"}, True),
        ("/api/health", {"Accept": 'application/json;v="2"'}, True),
    ],
)
def test_the_version_is_negotiated(demo, path, headers, falls_back):
    response = demo.client().get(f"http://127.0.0.1:{demo.port}{path}", headers=headers)
    get_response_data(response)
    assert response.headers["API-Version"] == "v1"
    assert response.headers.get("API-Version-Fallback") == ("true" if falls_back else None)
    assert {"Accept", "X-API-Version", "Accept-Version"} <= set(
        response.headers["Vary"].split(", ")
    )


def test_openapi_document_is_valid_and_matches_responses(
    demo, carol, service, asset_code, open_user_wallet
):
    document = demo.client().get("/openapi.json").json()
    validate(document)

    def assert_matches_schema(definition, value):
        schema = definition["content"]["application/json"]["schema"]
        OAS31Validator(schema | {"components": document["components"]}).validate(value)

    carol_wallet, other_wallet = open_user_wallet(carol, "5"), service.wallet(asset_code)
    response = carol.transfer(carol_wallet, other_wallet, 1.5, asset_code)
    transfer = document["paths"]["/transactions/transfer"]["post"]
    assert_matches_schema(transfer["requestBody"], json.loads(response.request.content))
    assert_matches_schema(transfer["responses"]["201"], response.json())
    assert_matches_schema(
        transfer["responses"]["default"],
        carol.transfer(carol_wallet, other_wallet, 9, asset_code).json(),
    )
    assert [(p["name"], p["required"]) for p in transfer["parameters"]] == [
        ("Idempotency-Key", False)  # A dry run needs none.
    ]
    for path in ("/accounts/me", "/accounts/wallets", "/transactions/history"):
        assert_matches_schema(
            document["paths"][path]["get"]["responses"]["200"], carol.get(path).json()
        )
