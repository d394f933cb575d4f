"""Mutate one part of a valid request, and assert that no server error results."""

import json
from base64 import urlsafe_b64encode
from urllib.parse import quote

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from tests.support.harness import build_entries, get_response_data, make_unique_name

EDGE_CASE_STRINGS = st.sampled_from(
    [
        *("", " ", "\x00", "a\n", "\ud800", "%ff", "ß" * 300, "a@b.c\x00", "unlimited"),
        *("NaN", "sNaN", "-0", "1e999999999", "1e-999999999", "9" * 39, "9" * 5000),
        *("0001-01-01T00:00:00+23:59", "9999-12-31T23:59:59-23:59"),
        *("00000000-0000-0000-0000-000000000001", "00000000-0000-0000-0000-000000000000"),
    ]
)
TEXT = EDGE_CASE_STRINGS | st.text(max_size=12)
JSON = TEXT | st.recursive(
    st.none() | st.booleans() | st.integers() | st.floats() | TEXT,
    lambda inner: st.lists(inner, max_size=2) | st.dictionaries(TEXT, inner, max_size=2),
    max_leaves=3,
)
CURSORS = st.tuples(
    st.integers(), st.dictionaries(st.just("walletId") | TEXT, JSON, max_size=1)
).map(lambda parts: urlsafe_b64encode(json.dumps(parts).encode()).decode())
HEADER_VALUES = st.builds(
    lambda start, rest: (start + rest).encode("latin-1").strip(),
    st.sampled_from(["", "Bearer ", "Bearer cf_", "Bearer e30.e30.", "*/*; v="]),
    st.text(st.characters(min_codepoint=32, max_codepoint=255, exclude_characters="\x7f")),
)
HEADERS = ["Authorization", "Idempotency-Key", "Accept", "Content-Type", "X-Request-Id"]


@pytest.fixture(scope="module")
def build_valid_requests(demo, carol):
    service, code = demo.service, make_unique_name("F").upper()
    get_response_data(service.post("/admin/assets", json={"code": code, "decimals": 2}))
    a, b = (service.wallet(code, overdraftLimit="unlimited") for _ in range(2))
    journal = {
        "entries": build_entries((a, "-1"), (b, "1")),
        "description": "d",
        "reference": "r",
        "metadata": {"k": "v"},
        "effectiveAt": "2020-01-01T00:00:00Z",
    }
    transfer = {"amount": 1, "currency": code, "senderWalletId": a, "description": "d"}
    wallet = {"currency": code, "type": "ASSET", "overdraftLimit": 1, "ownerId": None}

    def build_requests():
        batch = {
            "atomic": False,
            "transactions": [journal | {"idempotencyKey": make_unique_name()}],
        }
        customer = {
            "externalId": make_unique_name(),
            "email": None,
            "firstName": "A",
            "role": "EMPLOYEE",
        }
        return [
            (service, "POST", "/transactions/transfer", transfer | {"receiverWalletId": b}),
            (service, "POST", "/transactions/transfer", transfer | {"receiverEmail": "a@b.c"}),
            (service, "POST", "/ledger/transactions", journal),
            (service, "POST", "/ledger/transactions/batch", batch),
            (service, "POST", "/ledger/wallets", wallet | {"name": make_unique_name()}),
            (service, "POST", "/ledger/customers", customer),
            (service, "POST", "/admin/assets", {"code": code, "decimals": 2}),
            (service, "PUT", f"/admin/fees/{code}", {"flat": 1, "basisPoints": 1, "walletId": b}),
            (carol, "POST", "/accounts/wallets", {"currency": code}),
            (carol, "POST", "/auth/login", {"email": "bob@example.com", "password": "x"}),
        ]

    return build_requests


def mutate_value(draw, value):
    """Return `value` with one nested element replaced by arbitrary JSON from `draw`."""
    if isinstance(value, dict):
        name = draw(st.sampled_from(sorted(value)))
        return value | {name: mutate_value(draw, value[name])}
    if isinstance(value, list) and draw(st.integers(0, 3)):
        return [mutate_value(draw, value[0]), *value[1:]]
    return draw(JSON)


def assert_no_server_error(response):
    assert response.status_code < 500, response.text
    assert response.json()["success"] is response.is_success
    assert "INTERNAL_ERROR" not in response.text


@settings(max_examples=400)
@given(st.integers(0, 9), st.data())
def test_no_body_causes_a_server_error(build_valid_requests, request_index, data):
    client, method, path, body = build_valid_requests()[request_index]
    content = json.dumps(mutate_value(data.draw, body))
    assert_no_server_error(
        client.request(
            method, path, content=content, headers={"Idempotency-Key": make_unique_name()}
        )
    )


@settings(max_examples=150)
@given(
    st.sampled_from(
        [
            *(f"/transactions/history?{name}={{}}" for name in ("cursor", "limit", "walletId")),
            *("/accounts/wallets?cursor={}", "/accounts/me?{}=1", "/health?apiVersion={}"),
            *("/accounts/wallets/x{}/balance", "/transactions/x{}", "/assets/x{}"),
        ]
    ),
    TEXT | CURSORS,
)
def test_no_path_or_query_causes_a_server_error(carol, template, value):
    truncated_value = quote(value, safe="%", errors="surrogatepass")[:4000]
    assert_no_server_error(carol.get(template.format(truncated_value)))


@settings(max_examples=80)
@given(st.sampled_from([*HEADERS, "X-API-Version"]), HEADER_VALUES)
def test_no_header_causes_a_server_error(demo, build_valid_requests, name, value):
    client, method, path, body = build_valid_requests()[0]
    headers = {"Idempotency-Key": make_unique_name(), name: value}
    url = f"http://127.0.0.1:{demo.port}/api{path}"
    assert_no_server_error(client.request(method, url, json=body, headers=headers))
