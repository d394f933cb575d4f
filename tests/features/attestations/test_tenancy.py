"""Every rejection of `x-business-id`, on every route that takes the header."""

import asyncio
import inspect
import re
import string
from types import SimpleNamespace

import psycopg
import pytest
from falcon.testing import create_asgi_req
from hypothesis import given, settings
from hypothesis import strategies as st

from counterfoil.domain.errors import BusinessNotFoundError
from counterfoil.features.attestations.http.tenancy import authorise_business
from counterfoil.http.errors import convert_exception
from tests.support.catalogs import ROUTES
from tests.support.harness import get_response_data, get_response_error, make_unique_name

TENANT_ROUTES = [route for route in ROUTES if route.guard]
ALLOWED = string.ascii_letters + string.digits + "-_"
UUIDS = st.uuids().map(str)
WELL_FORMED = UUIDS | st.text(ALLOWED, min_size=1, max_size=50)
INVALID_FRAGMENTS = st.sampled_from(
    [*sorted(set(string.punctuation) - set(ALLOWED)), "a b", "a\tb", "é"]
)
MALFORMED = (
    st.sampled_from([None, ""])
    | st.text(ALLOWED, min_size=51, max_size=200)
    | st.tuples(st.just("") | WELL_FORMED, INVALID_FRAGMENTS, st.just("") | WELL_FORMED).map(
        "".join
    )
)
BODIES = st.none() | st.dictionaries(st.sampled_from(["period", "reason"]), st.text(max_size=8))
SALE = {"id": "ch_1", "date": "2025-11-03", "amount": "12.50", "currency": "USD"}

every_route = pytest.mark.parametrize("route", TENANT_ROUTES, ids=lambda r: f"{r.method} {r.path}")
few_examples = settings(max_examples=15)


def create_tenant(demo):
    user = demo.new_user()
    user.business = get_response_data(
        user.post("/businesses", json={"name": make_unique_name("Bakery")})
    )
    return user


@pytest.fixture(scope="module")
def tenants(demo, admin, carol):
    owner, other_owner, suspended = create_tenant(demo), create_tenant(demo), create_tenant(demo)
    path = f"/admin/businesses/{suspended.business['id']}/status"
    get_response_data(
        admin.patch(path, json={"status": "SUSPENDED", "reason": "Kept from the owner"})
    )
    body = {"period": "2025-11", "records": [SALE]}
    response = owner.post(
        "/attestations", json=body, headers={"x-business-id": owner.business["id"]}
    )
    return SimpleNamespace(
        owner=owner,
        other_owner=other_owner,
        suspended=suspended,
        non_owners=[other_owner, suspended, carol, admin],
        path_values={
            "period": "2025-11",
            "attestation_id": get_response_data(response)["id"],
            "record": SALE["id"],
        },
    )


def send_request(client, route, business_id, path_values, body=None):
    path = re.sub(r"{(\w+)}", lambda name: path_values[name[1]], route.path)
    headers = {} if business_id is None else {"x-business-id": business_id.encode()}
    query = {"recordId": path_values["record"]} if path.endswith("/proof") else None
    return client.request(route.method, path, params=query, headers=headers, json=body)


def get_rejection(client, route, business_id, path_values, body):
    """Send the request; assert that the error has no extra field. Return status, code, message."""
    response = send_request(client, route, business_id, path_values, body)
    assert set(response.json()) == {"success", "error", "requestId"}
    error = response.json()["error"]
    details = error.pop("details", {})  # They may repeat only what the caller sent.
    assert set(error) == {"code", "message"}
    assert set(details.values()) <= {"attestation", *path_values.values()}
    return *get_response_error(response), response.json()["error"]["message"]


MISSING = 400, "MISSING_BUSINESS_ID", "send the id of your business in the header x-business-id"
NOT_FOUND = 403, "BUSINESS_NOT_FOUND", "the business does not exist, or is not yours"
SUSPENDED = 403, "BUSINESS_SUSPENDED", "the business is suspended"


def build_path_strategy(tenants):
    """Return a strategy of path values: the owner's real ids, or nonexistent ones."""
    return st.just(tenants.path_values) | st.fixed_dictionaries(
        dict.fromkeys(tenants.path_values, WELL_FORMED)
    )


def test_a_route_that_reads_the_header_declares_it(demo):
    paths = demo.client().get("/openapi.json").json()["paths"]
    for route in ROUTES:
        parameters = paths[route.path][route.method.lower()]["parameters"]
        assert any(parameter["name"] == "x-business-id" for parameter in parameters) == bool(
            route.guard
        )
        if "get_request_business(" in inspect.getsource(route.handler) or route.path.startswith(
            "/attest"
        ):
            assert route.guard, route.path


@every_route
@few_examples
@given(data=st.data(), body=BODIES)
def test_other_owners_business_is_not_found(tenants, route, data, body):
    caller = data.draw(st.sampled_from(tenants.non_owners))
    target_owner = data.draw(st.sampled_from([tenants.owner, tenants.suspended]))
    if caller is target_owner:
        caller = tenants.other_owner
    business = data.draw(st.sampled_from([str.lower, str.upper]))(target_owner.business["id"])
    assert (
        get_rejection(caller, route, business, data.draw(build_path_strategy(tenants)), body)
        == NOT_FOUND
    )


@every_route
@few_examples
@given(data=st.data(), body=BODIES)
def test_unknown_business_id_is_not_found(tenants, route, data, body):
    business = data.draw(WELL_FORMED | st.just(tenants.owner.user["id"]))
    assert get_rejection(tenants.owner, route, business, tenants.path_values, body) == NOT_FOUND


@every_route
@few_examples
@given(data=st.data(), body=BODIES)
def test_own_suspended_business_is_rejected(tenants, route, data, body):
    owner, path_values = tenants.suspended, data.draw(build_path_strategy(tenants))
    assert get_rejection(owner, route, owner.business["id"], path_values, body) == SUSPENDED


@every_route
@few_examples
@given(business=MALFORMED, body=BODIES)
def test_malformed_business_id_is_rejected(tenants, route, business, body):
    assert get_rejection(tenants.owner, route, business, tenants.path_values, body) == MISSING


@pytest.mark.parametrize(
    "route", [r for r in TENANT_ROUTES if "_id}" in r.path], ids=lambda r: f"{r.method} {r.path}"
)
@few_examples
@given(unknown_id=UUIDS, record=st.just(SALE["id"]) | WELL_FORMED)
def test_other_owners_attestation_is_not_found(tenants, route, unknown_id, record):
    other_owner, existing_id = tenants.other_owner, tenants.path_values["attestation_id"]
    body, errors = {} if "body" in route.hints else None, set()
    for attestation in existing_id, unknown_id:
        path_values = tenants.path_values | {"attestation_id": attestation, "record": record}
        status, code, message = get_rejection(
            other_owner, route, other_owner.business["id"], path_values, body
        )
        errors.add((status, code, message.replace(attestation, "ID")))
    assert errors == {(404, "NOT_FOUND", "attestation ID does not exist")}


def test_list_contains_only_own_attestations(tenants):
    for user, ids in (
        (tenants.owner, [tenants.path_values["attestation_id"]]),
        (tenants.other_owner, []),
    ):
        response = user.get("/attestations", headers={"x-business-id": user.business["id"]})
        assert [attestation["id"] for attestation in get_response_data(response)] == ids


@every_route
def test_owner_is_authorized(tenants, route):
    response = send_request(
        tenants.owner, route, tenants.owner.business["id"], tenants.path_values, {"unheardOf": 1}
    )
    assert (
        response.is_success
        if route.method == "GET"
        else get_response_error(response)[1] == "VALIDATION_ERROR"
    )


@given(
    business=UUIDS,
    error_type=st.sampled_from(
        [psycopg.OperationalError, psycopg.DataError, TimeoutError, KeyError]
    ),
    cause=st.text(),
)
def test_database_error_during_the_check_is_reported_as_not_found(business, error_type, cause):
    async def find(*_):
        raise error_type(cause)

    principal = SimpleNamespace(actor=SimpleNamespace(id=business))
    request = create_asgi_req(headers={"x-business-id": business})
    with pytest.raises(BusinessNotFoundError) as raised:
        asyncio.run(authorise_business(request, principal, snapshots=SimpleNamespace(find=find)))
    status, problem = convert_exception(raised.value)
    assert (status, problem.code, problem.message) == NOT_FOUND
