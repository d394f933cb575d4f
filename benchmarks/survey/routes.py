"""Probes of the API and the dashboard: every GET, and typical writes of each route group."""

import re
import secrets
from collections.abc import Callable, Iterator
from contextlib import nullcontext
from functools import partial

from benchmarks.ledger import make_credit, make_debit
from benchmarks.measurement import AMOUNT
from benchmarks.survey import filling, papers
from benchmarks.survey.probe import Probe, Trial, Untimed
from benchmarks.survey.site import Request, Site
from counterfoil.bootstrap import load_features
from counterfoil.domain.user import Role
from counterfoil.features.custody.domain.deposit import Deposit, QuarantineReason
from counterfoil.http.access import Access
from counterfoil.http.catalog import list_routes
from counterfoil.http.pages.catalog import list_pages

ROUTES = list_routes(load_features(None))
_CALLERS = {Role.CORPORATE: "user", Role.SERVICE: "service", Role.ADMIN: "admin"}
NEEDS_CHAIN = "it needs a real chain, whose node would take most of the time"
_EXCLUSION_REASONS = {"/admin/chains/reconciliation": NEEDS_CHAIN}
_STREAM_PATH = "/events/stream"
"""Read only once: the server keeps the stream open for seconds after the client disconnects."""

_PATH_OVERRIDES = {
    "/assets/{currency}": "/assets/USD",
    "/businesses/periods/{period}": f"/businesses/periods/{papers.PERIOD}",
    "/attestations/{attestation_id}/proof": "/attestations/{attestation_id}/proof?recordId=sale-1",
    "/admin/users/{user_id}/erasure": "/admin/users/{erased_id}/erasure",
    "/admin/sanctions/hits/{user_id}": "/admin/sanctions/hits/{hit_id}",
    "/transactions/lookup": "/transactions/lookup?idempotencyKey={idempotency_key}",
    "/ledger/templates/{name}": "/ledger/templates/tip",
    "/admin/names": "/admin/names?ids={user_id},{wallet_id},{transaction_id}",
    "/admin/search": "/admin/search?q=users:",
    "/audit/consistency": "/audit/consistency?from=3&to={sealed}",
    _STREAM_PATH: f"{_STREAM_PATH}?after=0&topics=payroll.ended",
    "/reference/{subject}": "/reference/holds",
}
"""Request paths for routes that need more than placeholder substitution."""

_EXPENSIVE_READS = [
    ("service", "/accounts/wallets/{fee_wallet_id}/balance?asOf={today}"),
    ("service", "/transactions/history?walletId={fee_wallet_id}&limit=1000"),
    ("service", "/admin/transactions?walletId={fee_wallet_id}&type=TRANSFER&from={today}"),
    ("service", "/admin/transactions?reference=order-1"),
    ("service", "/ledger/balances?pattern=users:*:usd&asOf={today}"),
    ("service", "/ledger/wallets?prefix=assets:"),
    ("service", "/ledger/wallets?prefix=users:&limit=1000"),
    ("service", "/ledger/holds?status=CAPTURED"),
    ("service", "/events?limit=1000"),
    ("service", "/events?topics=wallet.freeze_set"),
    ("service", "/admin/users?search=nobody"),
    ("service", "/admin/users?role=ADMIN"),
    ("service", "/admin/audit-logs?actorId={root_id}"),
    ("service", "/reports/trial-balance/level?prefix=users&asOf={today}"),
    ("admin", "/admin/events/{wallet_id}"),
    ("user", "/payroll/jobs/{job_id}/items?status=FAILED"),
    ("user", "/notifications?unread=true&limit=100"),
]
"""Large pages, high-volume wallets, and selective filters."""


def _build_attestation_request(site: Site) -> Request:
    """Supersede the previous attestation, since a period has only one."""
    period = "2025-10"
    line = f"POST /attestations?period={period}"
    for previous in site.call("user", f"GET /attestations?period={period}&limit=1"):
        line += f"&supersedes={previous['id']}"
    return Request("user", line, papers.build_revenue_csv(100, period))


def _build_acceptance_request(site: Site) -> Request:
    offer = filling.OFFER | {"onBehalfOf": "{payee_id}", "buyerId": "{user_id}"}
    escrow = site.call("service", "POST /escrows", offer)["id"]
    return Request("user", f"POST /escrows/{escrow}/accept", {})


def _build_exchange_request(site: Site) -> Request:
    quote = site.call("user", "POST /fx/quote", filling.QUOTE)["id"]
    return Request("user", "POST /fx/transfer", {"quoteId": quote, "receiverEmail": "{user_email}"})


def _build_reversal_request(site: Site) -> Request:
    transaction_id = site.call("user", "POST /transactions/transfer", filling.TRANSFER)["id"]
    return Request(
        "service", f"POST /admin/transactions/{transaction_id}/reverse", {"reason": "Sent twice"}
    )


def _build_approval_request(site: Site) -> Request:
    return Request("root", f"POST /admin/approvals/{filling.request_limit_increase(site)}/approve")


def _build_reconciliation_request(site: Site) -> Request:
    statement = (site.directory / "statement.csv").read_bytes()
    return Request("service", "POST /ledger/wallets/{card_id}/reconcile", statement)


def _build_hit_confirmation_request(site: Site) -> Request:
    """Create a customer with a listed name, and build the request that confirms the hit."""
    first, last = papers.get_sanctioned_names()[0]
    namesake = {"externalId": "{fresh}", "firstName": first, "lastName": last}
    user = site.call("service", "POST /ledger/customers", namesake)["user"]["id"]
    return Request("admin", f"POST /admin/sanctions/hits/{user}/confirm", {"version": 1})


def _build_recovery_request(site: Site) -> Request:
    command = filling.build_deposit_command(
        secrets.randbits(64), site.names["user_id"], QuarantineReason.UNCONFIRMED
    )
    path = f"/admin/deposits/{site.server.cli.execute([command])[0].state(Deposit).id}"
    site.call("service", f"POST {path}/release", {"reason": "Confirmed"})
    return Request("service", f"POST {path}/recover", {"reason": "Confirmed"})


def _build_release_request(site: Site) -> Request:
    command = filling.build_deposit_command(
        secrets.randbits(64), site.names["user_id"], QuarantineReason.UNCONFIRMED
    )
    deposit = site.server.cli.execute([command])[0].state(Deposit).id
    return Request("service", f"POST /admin/deposits/{deposit}/release", {"reason": "Confirmed"})


_JOURNAL = {"entries": [make_debit("{bank_id}", AMOUNT), make_credit("{wallet_id}", AMOUNT)]}
_LOGIN = {"email": "stranger@example.com", "password": "{password}"}
_WRITES = [
    Request("anyone", "POST /auth/login", _LOGIN),
    Request("user", "PATCH /accounts/me", {"firstName": "Name {fresh}"}),
    Request("user", "POST /transactions/transfer", filling.TRANSFER),
    Request("service", "POST /ledger/customers", {"externalId": "{fresh}"}),
    Request("service", "POST /ledger/wallets", {"name": "{fresh}", "currency": "USD"}),
    Request("service", "PATCH /ledger/wallets/{bank_id}", {"metadata": {"batch": "{fresh}"}}),
    Request("service", "POST /ledger/transactions", _JOURNAL),
    Request("service", "POST /ledger/imports?label={fresh}", papers.build_transfers_csv(100)),
    Request("service", "POST /ledger/holds", {"walletId": "{wallet_id}", "amount": AMOUNT}),
    Request("service", "POST /ledger/schedules", filling.SCHEDULE),
    Request("service", "POST /ledger/monitors", filling.MONITOR),
    Request("user", "POST /payroll/disburse", filling.build_payroll_body(["{payee_email}"])),
    Request("user", "PATCH /businesses/me", {"name": "Shop {fresh}"}),
    Request("user", "POST /attestations/{attestation_id}/bundle", {"records": ["sale-1"]}),
    Request("user", "POST /withdrawals", filling.WITHDRAWAL),
    Request("user", "POST /notifications/read", {"through": 2**53}),
    Request("user", "POST /fx/quote", filling.QUOTE),
    Request("service", "POST /admin/assets", {"code": "A{fresh}", "decimals": 2}),
    Request("service", "PUT /ledger/templates/tip-{fresh}", filling.TEMPLATE),
    Request("user", "POST /webhooks/{webhook_id}/rotate-secret"),
    Request("root", "POST /admin/keys", {"name": "app-{fresh}"}),
    Request("service", "PUT /admin/kyc/thresholds/GBP", {"amount": "1000"}),
]
_PREPARED_WRITES = {
    "POST /attestations": _build_attestation_request,
    "POST /fx/transfer": _build_exchange_request,
    "POST /admin/transactions/{transaction_id}/reverse": _build_reversal_request,
    "POST /admin/approvals/{approval_id}/approve": _build_approval_request,
    "POST /ledger/wallets/{wallet_id}/reconcile": _build_reconciliation_request,
    "POST /admin/sanctions/hits/{user_id}/confirm": _build_hit_confirmation_request,
    "POST /admin/deposits/{deposit_id}/recover": _build_recovery_request,
    "POST /admin/deposits/{deposit_id}/release": _build_release_request,
}

if filling.HAS_ESCROW:
    _PATH_OVERRIDES["/admin/names"] += ",{escrow_id}"
    _EXPENSIVE_READS.append(("service", "/escrows?status=DISPUTED&limit=100"))
    _WRITES += [
        Request("user", "POST /escrows", filling.OFFER | {"sellerEmail": "{payee_email}"}),
        Request("user", "POST /inquiries/{inquiry_id}/messages", {"text": "Any news?"}),
    ]
    _PREPARED_WRITES["POST /escrows/{escrow_id}/{action}"] = _build_acceptance_request


def build_read_probes() -> Iterator[Probe | Untimed]:
    for route in ROUTES:
        if route.method == "GET" and route.path in _EXCLUSION_REASONS:
            yield Untimed(
                route.tag, f"GET {route.path}", _EXCLUSION_REASONS[route.path], foreseen=True
            )
        elif route.method == "GET":
            request = Request(
                _select_caller(route.access), f"GET {_PATH_OVERRIDES.get(route.path, route.path)}"
            )
            yield Probe(
                route.tag,
                f"GET {route.path}",
                _make_request_trial(request),
                route.path != _STREAM_PATH,
            )
    for caller, path in _EXPENSIVE_READS:
        yield _build_probe(Request(caller, f"GET {path}"))


def build_page_probes() -> Iterator[Probe]:
    for page in list_pages(load_features(None)):
        if page.method == "GET":
            caller = f"{_select_caller(page.access)}'s browser" if page.access else "anyone"
            request = Request(caller, f"GET {_PATH_OVERRIDES.get(page.path, page.path)}", base="")
            yield Probe("Pages", f"page {page.path}", _make_request_trial(request))


def build_write_probes() -> Iterator[Probe | Untimed]:
    probes = [_build_probe(request) for request in _WRITES]
    probes += [
        Probe(_find_route_tag(line), line, _make_request_trial(build_request))
        for line, build_request in _PREPARED_WRITES.items()
    ]
    yield from probes
    write_tags = {route.tag for route in ROUTES if route.method != "GET"}
    for tag in sorted(write_tags - {probe.group for probe in probes}):
        yield Untimed(tag, f"a write of {tag}", "the survey knows of none")


def _select_caller(access: Access) -> str:
    """Return the name of the least privileged caller that `access` allows."""
    if access is None:
        return "anyone"
    return next((name for role, name in _CALLERS.items() if role in access), "root")


def _find_route_tag(line: str) -> str:
    """Return the tag of the route that matches the request `line`."""
    for route in ROUTES:
        pattern = re.sub(r"{\w+}", "[^/]+", f"{route.method} {route.path}")
        if re.fullmatch(pattern, line.partition("?")[0]):
            return str(route.tag)
    raise LookupError(f"no route matches {line}")


def _build_probe(request: Request) -> Probe:
    return Probe(_find_route_tag(request.line), request.line, _make_request_trial(request))


def _make_request_trial(request: Request | Callable[[Site], Request]) -> Trial:
    return lambda site: nullcontext(
        partial(site.send, request(site) if callable(request) else request)
    )
