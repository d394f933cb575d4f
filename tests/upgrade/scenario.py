"""Uses every feature of a released version, through its HTTP API and command line only.

Each `populate_*` function writes one feature's data, and saves in the `Scenario` what the checks
need. `Ledger.cli`, `.sql` and `.service` run the current code, so nothing here may use them.
"""

import json
import re
import subprocess
import sys
from dataclasses import dataclass, field
from datetime import UTC, datetime, timedelta
from pathlib import Path
from types import SimpleNamespace

import psycopg

from tests.support.browser import BrowserClient
from tests.support.harness import (
    ROOT_EMAIL,
    ROOT_PASSWORD,
    LedgerServer,
    build_entries,
    get_mail_body,
    get_response_data,
    wait_until,
)
from tests.upgrade.responses import fetch_response_body
from tests.upgrade.services import TOKEN_CURRENCY, ExternalServices
lazy from tests.features.escrow.support import create_escrow_through_steps

IMPORT_PATH = "/ledger/imports?openWallets=true&overdraftLimit=100"
# The identical rows are two transactions, whose idempotency keys differ by an occurrence count.
IMPORT_CSV = """\
date,from,to,amount,currency,reference
2025-03-01,imported:ann,imported:ben,12.50,GBP,P-1
2025-03-02,imported:ben,imported:cy,4.00,GBP,P-2
2025-03-02,imported:ben,imported:cy,4.00,GBP,P-2
"""
REVENUE = {
    "period": "2025-11",
    "records": [
        {"id": "inv-1", "date": "2025-11-03", "amount": "1200.00", "currency": "USD"},
        {"id": "inv-2", "date": "2025-11-20", "amount": "80.50", "currency": "USD"},
    ],
}
_PRINT_STATE_TYPES = """
from typing import get_args
from counterfoil.domain.catalog import AnyState
print(*(state_class.__struct_config__.tag for state_class in get_args(AnyState)))
"""


@dataclass
class IdempotentRequest:
    client_name: str
    path: str
    body: dict
    headers: dict[str, str]
    status_code: int
    response_data: object


@dataclass
class Scenario:
    program: Path
    ledger: LedgerServer
    services: ExternalServices
    output_directory: Path
    clients: SimpleNamespace = field(default_factory=SimpleNamespace)
    ids: SimpleNamespace = field(default_factory=SimpleNamespace)
    credentials: SimpleNamespace = field(default_factory=SimpleNamespace)
    idempotent_requests: list[IdempotentRequest] = field(default_factory=list)
    responses: dict[tuple[str, str], object] = field(default_factory=dict)
    """The release's last response bodies, by client name and path."""

    def run_cli(self, *arguments, stdin=""):
        """Run the release's `counterfoil` command, and return its standard output."""
        result = subprocess.run(
            [self.program, *arguments],
            env=self.ledger.env,
            cwd=self.ledger.folder,
            input=stdin,
            capture_output=True,
            text=True,
            timeout=120,
        )
        assert result.returncode == 0, result.stdout + result.stderr
        return result.stdout.strip()

    def post_idempotent(self, client_name, path, body, live_fields=()):
        """POST with an idempotency key, and save the exchange so that it can be retried.

        A replay has the current value of `live_fields`, so these are not saved.
        """
        headers = {"Idempotency-Key": f"key-{len(self.idempotent_requests)}"}
        response = getattr(self.clients, client_name).post(path, json=body, headers=headers)
        response_data = get_response_data(response)
        for name in live_fields:
            del response_data[name]
        self.idempotent_requests.append(
            IdempotentRequest(client_name, path, body, headers, response.status_code, response_data)
        )
        return get_response_data(response)

    def register_user(self, name, last_name="Tester", *, is_verified=True):
        email = f"{name}@example.com"
        body = {"email": email, "password": ROOT_PASSWORD, "firstName": name, "lastName": last_name}
        user = get_response_data(self.ledger.client().post("/auth/register", json=body))["user"]
        if is_verified:
            get_response_data(
                self.clients.service.post(f"/admin/users/{user['id']}/vouch", json={})
            )
        setattr(self.ids, name, user["id"])
        return self.ledger.login(email, ROOT_PASSWORD)

    def wait_for_message(self, address, subject_part):
        return wait_until(lambda: self.services.smtp.find_messages(address, subject_part))[0]

    def load_sanctions_list(self, address):
        list_directory = self.output_directory / "sanctions"
        list_directory.mkdir()
        empty_cells = ",-0-" * 7
        (list_directory / "sdn.csv").write_text(
            f'1,"EXAMPLE, Ximena Rosa","individual","TEST"{empty_cells},-0-\n'
            f'2,"MIXER",-0-,"TEST"{empty_cells},"Digital Currency Address - ETH {address}."\n'
        )
        (list_directory / "alt.csv").touch()
        (list_directory / "sdn_comments.csv").touch()
        self.run_cli("sanctions", "load", list_directory)


def run_scenario(program, ledger, services, output_directory):
    """Populate `ledger` with the release at `program`, back it up, and stop its server."""
    scenario = Scenario(program, ledger, services, output_directory)
    scenario.run_cli("init", "--email", ROOT_EMAIL, "--password-stdin", stdin=ROOT_PASSWORD)
    ledger.start(workers=1, program=program)
    populate_administrators(scenario)
    populate_users(scenario)
    populate_service_keys(scenario)
    populate_webhook(scenario)
    populate_transactions(scenario)
    populate_holds(scenario)
    populate_fx(scenario)
    populate_attestations(scenario)
    populate_escrows(scenario)
    populate_payroll_and_erasure(scenario)
    populate_custody(scenario)
    populate_compliance(scenario)
    populate_audit_files(scenario)
    wait_for_background_work(scenario)
    populate_notifications(scenario)
    ledger.stop()

    # Without background work, a due payroll stays queued and the recorded responses are stable.
    ledger.start("--no-background", workers=1, program=program)
    populate_pending_work(scenario)
    record_responses(scenario)
    check_state_coverage(scenario)
    scenario.run_cli("audit", "export", output_directory / "export")
    scenario.run_cli("backup", output_directory / "backup")
    ledger.stop()
    services.smtp.deferred_address = None
    return scenario


def populate_administrators(scenario):
    clients, ledger = scenario.clients, scenario.ledger
    clients.service = ledger.client(scenario.run_cli("keys", "create", "--name", "backend"))
    options = "--email", "admin@example.com", "--role", "admin", "--password-stdin"
    scenario.run_cli("users", "create", *options, stdin=ROOT_PASSWORD)
    clients.root = ledger.login(ROOT_EMAIL, ROOT_PASSWORD)
    scenario.credentials.totp, scenario.credentials.recovery_codes = clients.root.enable_totp()
    ledger.login(ROOT_EMAIL, ROOT_PASSWORD, code=scenario.credentials.recovery_codes[0])
    # The token of `root` is signed by the retired key, and all later tokens by its successor.
    scenario.run_cli("keys", "rotate-jwt")
    clients.admin = ledger.login("admin@example.com", ROOT_PASSWORD)
    clients.admin.enable_totp()


def populate_users(scenario):
    clients, ids, credentials = scenario.clients, scenario.ids, scenario.credentials
    ledger, service = scenario.ledger, clients.service
    get_response_data(service.put("/admin/registration", json={"open": True}))
    for name in ("alice", "bob", "employer"):
        client = scenario.register_user(name)
        setattr(clients, name, client)
        wallet_id = get_response_data(client.post("/accounts/wallets", json={"currency": "USD"}))[
            "id"
        ]
        service.fund(wallet_id, "1000.00")
        setattr(ids, f"{name}_wallet", wallet_id)
    get_response_data(
        service.patch(f"/admin/users/{ids.employer}/role", json={"role": "CORPORATE"})
    )
    get_response_data(clients.bob.patch("/accounts/me", json={"firstName": "Robert"}))
    scenario.post_idempotent("service", "/ledger/customers", {"externalId": "customer-1"})
    scenario.register_user("suspended")
    get_response_data(
        service.patch(f"/admin/users/{ids.suspended}/status", json={"status": "SUSPENDED"})
    )

    clients.unverified = scenario.register_user("unverified", is_verified=False)
    message = scenario.wait_for_message("unverified@example.com", "Verify")
    credentials.verification_token = re.search(r"eyJ\S+", get_mail_body(message))[0]
    scenario.register_user("reset")
    get_response_data(
        ledger.client().post("/auth/forgot-password", json={"email": "reset@example.com"})
    )
    message = scenario.wait_for_message("reset@example.com", "Reset")
    credentials.reset_token = re.search(r"eyJ\S+", get_mail_body(message))[0]

    # A refresh token is single-use, and both upgrade paths share one Redis.
    sessions = [ledger.login("alice@example.com", ROOT_PASSWORD) for _ in range(2)]
    credentials.refresh_tokens = [session.refresh_token for session in sessions]
    credentials.cookies = BrowserClient(ledger).log_in("alice@example.com", ROOT_PASSWORD).cookies


def populate_service_keys(scenario):
    clients = scenario.clients
    for name, limits in {
        "read_only": {"scopes": ["read"], "expiresAt": "2099-12-31"},
        "prefixed": {"walletPrefix": "shops:north"},
        "revoked": {},
    }.items():
        approval = scenario.post_idempotent("root", "/admin/keys", {"name": name} | limits)
        get_response_data(clients.admin.post(f"/admin/approvals/{approval['approvalId']}/approve"))
        setattr(clients, name, scenario.ledger.client(approval["key"]))
    clients.prefixed.wallet(name="shops:north:till")
    (key,) = [key for key in clients.admin.all("/admin/keys") if key["name"] == "revoked"]
    get_response_data(clients.admin.delete(f"/admin/keys/{key['id']}"))


def populate_webhook(scenario):
    bob = scenario.clients.bob
    body = {"url": scenario.services.webhook_receiver.url, "topics": ["transfer.posted"]}
    deleted_webhook = get_response_data(bob.post("/webhooks", json=body))
    get_response_data(bob.delete(f"/webhooks/{deleted_webhook['id']}"))
    webhook = get_response_data(bob.post("/webhooks", json=body))
    rotated_webhook = get_response_data(bob.post(f"/webhooks/{webhook['id']}/rotate-secret"))
    scenario.ids.webhook = webhook["id"]
    scenario.credentials.webhook_secrets = webhook["secret"], rotated_webhook["secret"]


def populate_transactions(scenario):
    ids, service = scenario.ids, scenario.clients.service
    get_response_data(service.post("/admin/assets", json={"code": "POINTS", "decimals": 3}))
    service.wallet("POINTS", "7.125")
    get_response_data(service.put("/admin/fees/USD", json={"flat": "1.00", "basisPoints": 100}))
    get_response_data(service.put("/admin/thresholds/USD", json={"amount": "50.00"}))
    transfer = {"receiverEmail": "bob@example.com", "amount": "100.00", "currency": "USD"}
    transfer |= {"description": "Rent"}
    ids.transfer = scenario.post_idempotent("alice", "/transactions/transfer", transfer)["id"]
    refund = {"reason": "Overpaid", "amount": "30.00"}
    scenario.post_idempotent("service", f"/admin/transactions/{ids.transfer}/reverse", refund)

    ids.bank_wallet = service.wallet(name="assets:bank", type="ASSET")
    ids.sales_wallet = service.wallet(name="income:sales", type="INCOME")
    journal = {"entries": build_entries((ids.bank_wallet, "-120.00"), (ids.sales_wallet, "120.00"))}
    details = {"effectiveAt": "2025-01-15T12:00:00Z", "reference": "INV-1", "metadata": {"a": "b"}}
    scenario.post_idempotent("service", "/ledger/transactions", journal | details)
    batch = {"transactions": [journal | {"idempotencyKey": f"item-{index}"} for index in range(2)]}
    scenario.post_idempotent("service", "/ledger/transactions/batch", batch)
    assert get_response_data(service.post(IMPORT_PATH, content=IMPORT_CSV))["posted"] == 3
    get_response_data(service.post("/ledger/periods/close", json={"through": "2025-01-31"}))

    ids.frozen_wallet = service.wallet(name="frozen")
    get_response_data(
        service.patch(f"/admin/wallets/{ids.frozen_wallet}/limit", json={"overdraftLimit": 5})
    )
    get_response_data(
        service.patch(f"/admin/wallets/{ids.frozen_wallet}/status", json={"status": "FROZEN"})
    )


def populate_holds(scenario):
    ids, service = scenario.ids, scenario.clients.service
    ids.hold_wallet = service.wallet(name="card", balance="100.00")
    hold = {"walletId": ids.hold_wallet, "amount": "20.00"}
    captured_id, ids.hold_to_capture, ids.hold_to_void = (
        scenario.post_idempotent("service", "/ledger/holds", hold)["id"] for _ in range(3)
    )
    capture = {"receiverWalletId": ids.sales_wallet, "amount": "10.00"}
    scenario.post_idempotent("service", f"/ledger/holds/{captured_id}/capture", capture)


def populate_fx(scenario):
    service = scenario.clients.service
    get_response_data(
        service.put("/admin/fx/rates", json={"base": "USD", "rates": {"EUR": "0.92"}})
    )
    terms = {"source": "TABLE", "spreadBasisPoints": 50, "maxRateAgeSeconds": 86400}
    get_response_data(
        service.put("/admin/fx", json=terms | {"limits": {"USD": 10000, "EUR": 10000}})
    )
    get_response_data(scenario.clients.bob.post("/accounts/wallets", json={"currency": "EUR"}))
    terms = {"fromCurrency": "USD", "toCurrency": "EUR", "sourceAmount": "200.00"}
    quote_id = get_response_data(scenario.clients.alice.post("/fx/quote", json=terms))["quoteId"]
    transfer = {"quoteId": quote_id, "receiverEmail": "bob@example.com"}
    scenario.post_idempotent("alice", "/fx/transfer", transfer)
    scenario.ids.quote = quote_id


def populate_attestations(scenario):
    ids, bob = scenario.ids, scenario.clients.bob
    business = {"name": "Corner Shop", "reportingTimezone": "America/New_York"}
    bob.headers["x-business-id"] = get_response_data(bob.post("/businesses", json=business))["id"]
    get_response_data(bob.patch("/businesses/me", json={"name": "Corner Bakery"}))
    live_fields = "status", "anchors"
    ids.attestation = scenario.post_idempotent("bob", "/attestations", REVENUE, live_fields)["id"]


def populate_escrows(scenario):
    ids, alice, bob = scenario.ids, scenario.clients.alice, scenario.clients.bob
    get_response_data(scenario.clients.service.put("/admin/escrow-fee", json={"basisPoints": 100}))
    create_escrow_through_steps(alice, bob, "accept", "fund", "start", "deliver", "approve")
    steps = "accept", "fund", "milestones/1/deliver", "milestones/1/approve"
    milestones = [{"amount": 40, "title": "Design"}, {"amount": 60, "title": "Build"}]
    ids.milestone_escrow = create_escrow_through_steps(
        alice, bob, *steps, amount=100, milestones=milestones
    )["id"]
    escrow = create_escrow_through_steps(alice, bob, "accept", "fund", "dispute", amount=200)
    ids.disputed_escrow, ids.inquiry = escrow["id"], escrow["inquiryId"]
    get_response_data(
        bob.post(f"/inquiries/{ids.inquiry}/messages", json={"text": "It was sent intact"})
    )
    response = alice.post(f"/inquiries/{ids.inquiry}/evidence?name=report.txt", content=b"Damaged")
    ids.evidence = get_response_data(response)["sha256"]


def submit_payroll(scenario, amounts_by_name, **terms):
    items = [
        {"employeeEmail": f"{name}@example.com", "amount": amount}
        for name, amount in amounts_by_name.items()
    ]
    body = {"employerWalletId": scenario.ids.employer_wallet, "currency": "USD", "items": items}
    return scenario.post_idempotent("employer", "/payroll/disburse", body | terms)["jobId"]


def populate_payroll_and_erasure(scenario):
    ids, clients = scenario.ids, scenario.clients
    # The address is unverified, so its item fails and the user has no balance to prevent erasure.
    scenario.register_user("erased", is_verified=False)
    ids.finished_payroll = submit_payroll(scenario, {"bob": "15.00", "erased": "5.00"})
    job_path = f"/payroll/jobs/{ids.finished_payroll}"
    wait_until(lambda: get_response_data(clients.employer.get(job_path))["endedAt"])
    get_response_data(
        clients.root.approve(clients.admin.post(f"/admin/users/{ids.erased}/erasure"))
    )


def populate_custody(scenario):
    clients, services, ids = scenario.clients, scenario.services, scenario.ids
    alice, service = clients.alice, clients.service
    wait_until(lambda: get_response_data(service.get("/admin/chains"))[0].get("checkedAt"))
    for tier in get_response_data(service.get("/admin/chains/reconciliation"))["gas"]:
        services.chain.give_coin(tier["address"], 10**18)
    ids.alice_address = get_response_data(alice.get("/deposit-addresses"))[0]["address"]
    ids.bob_address = get_response_data(clients.bob.get("/deposit-addresses"))[0]["address"]
    services.send_tokens(ids.alice_address, 100)
    services.send_tokens(ids.bob_address, 6)  # Below `min_sweep`, so it stays at the address.
    services.mine_until(lambda: len(service.all("/deposits", status="CREDITED")) == 2)
    ids.withdrawal_address = services.chain.new_address()
    body = {"currency": TOKEN_CURRENCY, "amount": "10", "address": ids.withdrawal_address}
    scenario.post_idempotent("alice", "/withdrawals", body)


def populate_compliance(scenario):
    clients, services, ids = scenario.clients, scenario.services, scenario.ids
    get_response_data(clients.service.put("/admin/kyc/thresholds/USD", json={"amount": "500.00"}))
    response = clients.alice.post("/kyc/documents?type=PASSPORT", content=b"%PDF-1.7")
    ids.kyc_document = get_response_data(response)["sha256"]
    decision = {"status": "VERIFIED", "reason": "Passport seen"}
    get_response_data(clients.admin.patch(f"/admin/users/{ids.alice}/kyc", json=decision))

    ids.sanctioned_address = services.chain.node.rpc("eth_accounts")[1]
    scenario.load_sanctions_list(ids.sanctioned_address)
    scenario.register_user("ximena", "Example")
    services.send_tokens(ids.alice_address, 3, sender=ids.sanctioned_address)
    (deposit,) = services.mine_until(lambda: clients.service.all("/deposits", status="QUARANTINED"))
    ids.quarantined_deposit = deposit["id"]


def populate_audit_files(scenario):
    """Save a receipt under the first signing key, and a receipt and a bundle under the second."""
    clients, ids, directory = scenario.clients, scenario.ids, scenario.output_directory
    receipt_path = f"/transactions/{ids.transfer}/receipt"
    (directory / "receipt-1.json").write_text(
        json.dumps(get_response_data(clients.alice.get(receipt_path)))
    )
    (directory / "checkpoint").write_bytes(clients.alice.get("/audit/checkpoint").content)
    scenario.run_cli("audit", "rotate-key")
    scenario.credentials.verifier_keys = scenario.run_cli("audit", "key", "--all").split()
    (directory / "receipt-2.json").write_text(
        json.dumps(get_response_data(clients.alice.get(receipt_path)))
    )
    response = clients.bob.post(f"/attestations/{ids.attestation}/bundle", json={"records": "all"})
    (directory / "bundle.json").write_text(json.dumps(get_response_data(response)))


def wait_for_background_work(scenario):
    clients, ids, mine_until = scenario.clients, scenario.ids, scenario.services.mine_until
    mine_until(lambda: clients.service.all("/admin/payouts", type="WITHDRAWAL", status="COMPLETED"))
    mine_until(lambda: clients.service.all("/audit/anchors"))
    mine_until(
        lambda: get_response_data(clients.bob.get(f"/attestations/{ids.attestation}"))["anchors"]
    )
    wait_until(
        lambda: get_response_data(clients.admin.get(f"/admin/users/{ids.erased}/erasure"))[
            "finishedAt"
        ]
    )
    body, headers = wait_until(lambda: scenario.services.webhook_receiver.requests)[0]
    ids.delivered_position, ids.delivery = json.loads(body)["position"], headers["webhook-id"]


def populate_notifications(scenario):
    alice, service = scenario.clients.alice, scenario.clients.service
    get_response_data(
        alice.post("/notifications/read", json={"ids": [alice.all("/notifications")[1]["id"]]})
    )
    preferences = {"preferences": {"escrow": {"email": False}}}
    get_response_data(alice.put("/notifications/preferences", json=preferences))
    scenario.services.smtp.deferred_address = "employer@example.com"
    service.fund(scenario.ids.employer_wallet, "0.77")
    message = scenario.wait_for_message("employer@example.com", "0.77 USD")
    scenario.ids.deferred_message = message["Message-ID"]


def populate_pending_work(scenario):
    ids, admin = scenario.ids, scenario.clients.admin
    pay_at = (datetime.now(UTC) + timedelta(seconds=2)).isoformat()
    amounts_by_name = {"alice": "25.00", "bob": "35.00"}
    ids.scheduled_payroll = submit_payroll(scenario, amounts_by_name, payAt=pay_at)
    fee = {"flat": "3.00", "reason": "New tariff"}
    ids.fee_approval = get_response_data(admin.put("/admin/fees/USD", json=fee), 202)["approvalId"]
    ruling = {"buyerAmount": "150.00", "sellerAmount": "50.00", "reason": "Badly packed"}
    response = admin.post(f"/admin/escrows/{ids.disputed_escrow}/force-close", json=ruling)
    ids.ruling_approval = get_response_data(response, 202)["approvalId"]
    body = {"currency": TOKEN_CURRENCY, "amount": "30", "address": ids.withdrawal_address}
    ids.pending_withdrawal = scenario.post_idempotent("alice", "/withdrawals", body)["id"]
    withdrawal = get_response_data(admin.get(f"/withdrawals/{ids.pending_withdrawal}"))
    ids.withdrawal_approval = withdrawal["approvalId"]


def record_responses(scenario):
    ids, service = scenario.ids, scenario.clients.service
    user_paths = [
        "/accounts/me",
        "/accounts/wallets",
        "/dashboard",
        "/deposit-addresses",
        "/deposits",
        "/escrows",
        "/events",
        "/inquiries",
        "/kyc",
        "/notifications?limit=100",
        "/notifications/preferences",
        "/transactions/history?limit=100",
        "/withdrawals",
        f"/escrows/{ids.disputed_escrow}",
        f"/escrows/{ids.milestone_escrow}",
        f"/inquiries/{ids.inquiry}",
        f"/inquiries/{ids.inquiry}/evidence/{ids.evidence}",
        f"/transactions/{ids.transfer}",
    ]
    paths_by_client_name = {
        "alice": [
            *user_paths,
            f"/fx/quote/{ids.quote}",
            f"/kyc/users/{ids.alice}/documents",
            f"/kyc/users/{ids.alice}/documents/{ids.kyc_document}",
        ],
        "bob": [
            *user_paths,
            "/attestations",
            "/businesses/me",
            "/webhooks",
            f"/attestations/{ids.attestation}/proof?recordId=inv-1",
            f"/webhooks/{ids.webhook}/deliveries",
        ],
        "employer": [
            "/payroll/jobs",
            f"/payroll/jobs/{ids.finished_payroll}/items",
            f"/payroll/jobs/{ids.scheduled_payroll}/items.csv",
        ],
        "admin": [
            "/admin/approvals",
            "/admin/keys",
            "/admin/sanctions/hits",
            "/admin/sanctions/list",
            "/admin/search?q=customer-1",
            f"/admin/sanctions/hits/{ids.ximena}",
            f"/admin/users/{ids.erased}/erasure",
        ],
        "prefixed": ["/ledger/wallets"],
        "service": [
            "/admin/assets",
            "/admin/audit-logs?limit=1000",
            "/admin/businesses",
            "/admin/fx",
            "/admin/fx/rates",
            "/admin/ledger/verify",
            "/admin/payouts",
            "/admin/stats",
            "/admin/transactions?limit=1000",
            "/admin/transactions?metadata[a]=b",
            "/admin/transactions?reference=P-2",
            "/admin/users",
            "/audit/anchors",
            "/escrow-fee",
            "/events?limit=1000",
            "/ledger/holds",
            "/ledger/periods/closed",
            "/ledger/wallets?limit=1000",
            "/reports/beancount",
            "/reports/daily",
            "/reports/daily?format=csv",
            "/reports/escrows",
            "/reports/trial-balance",
            "/reports/trial-balance?asOf=2025-03-01",
            "/reports/trial-balance/level",
            f"/accounts/wallets/{ids.bank_wallet}/balance?asOf=2025-01-31",
            *(
                f"/accounts/wallets/{wallet['id']}/{resource}"
                for wallet in service.all("/ledger/wallets")
                for resource in ("balance", "statement")
            ),
        ],
    }
    for client_name, paths in paths_by_client_name.items():
        client = getattr(scenario.clients, client_name)
        for path in paths:
            scenario.responses[client_name, path] = fetch_response_body(client, path)


def check_state_coverage(scenario):
    """Assert that the database holds a snapshot of every state class of the release."""
    source_directory = scenario.program.parents[1]
    command = [sys.executable, "-c", _PRINT_STATE_TYPES]
    expected_types = set(subprocess.check_output(command, cwd=source_directory, text=True).split())
    with psycopg.connect(scenario.run_cli("database-url")) as connection:
        rows = connection.execute("SELECT state::json ->> 'type' FROM counterfoil_snapshots")
        stored_types = {state_type for (state_type,) in rows}
    assert stored_types == expected_types, f"state types differ: {stored_types ^ expected_types}"
