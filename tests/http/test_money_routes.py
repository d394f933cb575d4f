"""No route that moves or holds money can do so twice when it is retried."""

from inspect import getmembers, isclass, isfunction, ismodule
from types import CodeType

import pytest

from counterfoil.domain import hold, transfer
from counterfoil.http.call import Key
from tests.support.catalogs import ROUTES
from tests.support.harness import get_response_data, get_response_error

RETRY_GUARDS = {
    "POST /ledger/transactions/batch": "each item needs an idempotencyKey",
    "POST /ledger/holds/{hold_id}/capture": "a hold ends once, and `final: false` needs a key",
    "POST /payroll/disburse": "the handler requires a key, unless it is a dry run",
    "POST /escrows/{escrow_id}/{action}": "no stage is entered twice",
    "POST /escrows/{escrow_id}/milestones/{number}/{action}": "no stage is entered twice",
    "POST /admin/escrows/{escrow_id}/force-close": "no stage is entered twice",
    "POST /admin/escrows/{escrow_id}/return-funds": "no stage is entered twice",
    "POST /admin/deposits/{deposit_id}/recover": "a deposit's tokens are swept once",
    "POST /admin/deposits/{deposit_id}/release": "a deposit leaves quarantine once",
    "POST /admin/withdrawals/{withdrawal_id}/resolve": "a withdrawal ends once",
    "POST /withdrawals/{withdrawal_id}/cancel": "a withdrawal ends once",
    "POST /fx/transfer": "a quote is used once",
    "POST /admin/transactions/{transaction_id}/reverse": "a part needs a key; the whole, once",
    "POST /admin/approvals/{approval_id}/approve": "an approval is decided once",
    "POST /transactions/transfer/preview": "it commits nothing",
}
"""Why each route that can move money is safe to retry without `Key.REQUIRED`."""


def iterate_names(code):
    yield from code.co_names
    for constant in code.co_consts:
        if isinstance(constant, CodeType):
            yield from iterate_names(constant)


def iterate_dependencies(definition):
    """Yield the methods of a class, or the globals that a function names."""
    if isclass(definition):
        yield from (method for _, method in getmembers(definition, isfunction))
        return
    names = set(iterate_names(definition.__code__))
    for name in names & definition.__globals__.keys():
        value = definition.__globals__[name]
        yield from map(vars(value).get, names) if ismodule(value) else [value]


def can_move_money(route):
    """Whether the handler, or its body's command, builds a transfer or a hold at any depth."""
    pending, visited = [route.handler, route.hints.get("body")], set()
    while pending:
        definition = pending.pop()
        if not (isfunction(definition) or isclass(definition)) or definition in visited:
            continue
        if definition.__module__.startswith("counterfoil."):
            visited.add(definition)
            pending += iterate_dependencies(definition)
    return bool(visited & {transfer.build_transfer, hold.HoldPlaced, hold.HoldIncreased})


def test_every_money_route_requires_a_key_or_has_another_guard():
    money_routes = {
        f"{route.method} {route.path}": route
        for route in ROUTES
        if route.method != "GET" and can_move_money(route)
    }
    assert money_routes.keys() >= {"POST /ledger/holds", "POST /withdrawals", "POST /fx/transfer"}
    keyless_names = {name for name, route in money_routes.items() if route.key is not Key.REQUIRED}
    assert keyless_names - RETRY_GUARDS.keys() == set()


@pytest.mark.parametrize("path", [route.path for route in ROUTES if route.key is Key.REQUIRED])
def test_a_request_without_the_required_key_is_refused(service, path):
    assert get_response_error(service.post(path, json={})) == (400, "IDEMPOTENCY_KEY_REQUIRED")


def test_a_retried_hold_is_placed_once(service):
    wallet_id = service.wallet(balance="100")
    body = {"walletId": wallet_id, "amount": "30"}
    assert get_response_error(service.post("/ledger/holds", json=body)) == (
        400,
        "IDEMPOTENCY_KEY_REQUIRED",
    )
    for _ in range(2):
        get_response_data(service.command("/ledger/holds", body, key=wallet_id))
    assert service.balance(wallet_id, "held") == "30.00"
