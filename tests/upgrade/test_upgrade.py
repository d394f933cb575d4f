"""The current code opens data that a released version wrote: its data directory, and its backup.

There is one test per release, so that pytest-xdist never builds the same data on two workers.
"""

import json
import shutil
from contextlib import contextmanager
from decimal import Decimal
from pathlib import Path
from time import time
from types import SimpleNamespace

import pytest
from standardwebhooks import Webhook

from counterfoil import open_ledger
from counterfoil.infra.settings import BadSetting
from tests.support.browser import BrowserClient
from tests.support.harness import (
    ROOT_EMAIL,
    ROOT_PASSWORD,
    get_response_data,
    get_response_error,
    wait_until,
)
from tests.upgrade.releases import RELEASED_COMMITS, install_release
from tests.upgrade.responses import fetch_response_body, find_differences
from tests.upgrade.scenario import IMPORT_CSV, IMPORT_PATH, REVENUE, run_scenario
from tests.upgrade.services import TOKEN_CURRENCY, run_external_services


@pytest.mark.requires("escrow")
@pytest.mark.parametrize("commit", RELEASED_COMMITS)
def test_upgrade_from_release(commit, new_ledger, servers, tmp_path):
    with run_external_services() as services:
        # The embedded Redis keeps no sessions across a restart, so this ledger uses a shared one.
        ledger = new_ledger(embedded=True, REDIS_URL=servers.redis_url, **services.settings)
        scenario = run_scenario(install_release(commit), ledger, services, tmp_path)
        restored_ledger = new_ledger(**services.settings)
        copy_key_files(ledger, restored_ledger)

        with services.isolate_effects():
            check_upgraded_ledger(scenario, ledger, is_restored=False)
        with services.isolate_effects():
            restored_ledger.cli("restore", tmp_path / "backup")
            check_features_are_required(restored_ledger)
            check_upgraded_ledger(scenario, restored_ledger, is_restored=True)


def copy_key_files(source_ledger, target_ledger):
    """Copy the files that an operator must keep beside a backup."""
    source_directory = Path(source_ledger.env["COUNTERFOIL_DATA_DIR"])
    target_directory = Path(target_ledger.env["COUNTERFOIL_DATA_DIR"])
    target_directory.mkdir(mode=0o700)
    (signing_key_path,) = source_directory.glob("signing-secret-*")
    for name in ("secret", "custody-key", signing_key_path.name):
        shutil.copy(source_directory / name, target_directory)


def check_features_are_required(ledger):
    with pytest.raises(BadSetting, match="does not know the topic"):
        open_ledger(
            database_url=ledger.env["DATABASE_URL"],
            data_directory=ledger.env["COUNTERFOIL_DATA_DIR"],
            features=[],
        ).close()


def check_upgraded_ledger(scenario, ledger, *, is_restored):
    clients = SimpleNamespace()
    for name, released_client in vars(scenario.clients).items():
        client = ledger.client(released_client.token)
        client.headers.update(released_client.headers)
        setattr(clients, name, client)

    ledger.start("--no-background", workers=1)
    check_idempotent_retries(scenario, clients)
    check_responses(scenario, clients)  # Also shows that the retries wrote nothing.
    check_audit_files(scenario, ledger, clients)
    check_logins(scenario, ledger, clients)
    check_service_keys(scenario, clients)
    check_posting_rules(scenario, clients)
    check_holds(scenario, clients)
    check_escrows(scenario, clients)
    check_fee_approval(scenario, clients)
    check_sanctions_review(scenario, clients)
    check_daily_limit(scenario, clients)
    ledger.stop()

    if is_restored:
        ledger.cli("resume")
    ledger.start(workers=1)
    check_scheduled_payroll(scenario, clients)
    check_webhook(scenario, clients)
    check_attestation(scenario, clients)
    check_custody(scenario, ledger, clients, is_restored=is_restored)
    check_deferred_mail(scenario)
    ledger.cli("audit", "verify", "--since", scenario.output_directory / "export" / "checkpoint")
    ledger.stop()


@contextmanager
def expect_balance_changes(client, expected_changes):
    """Assert that the block changes each wallet's balance by its value in `expected_changes`."""
    expected_balances = {
        wallet_id: Decimal(client.balance(wallet_id)) + Decimal(change)
        for wallet_id, change in expected_changes.items()
    }
    yield
    balances = {wallet_id: Decimal(client.balance(wallet_id)) for wallet_id in expected_changes}
    assert balances == expected_balances


def check_idempotent_retries(scenario, clients):
    for request in scenario.idempotent_requests:
        client = getattr(clients, request.client_name)
        response = client.post(request.path, json=request.body, headers=request.headers)
        response_data = get_response_data(response, request.status_code)
        assert list(find_differences(request.response_data, response_data, request.path)) == []
        assert response.headers.get("Idempotent-Replayed") == "true", request.path
    report = get_response_data(clients.service.post(IMPORT_PATH, content=IMPORT_CSV))
    assert (report["posted"], report["alreadyImported"]) == (0, 3)
    renumbered_csv = IMPORT_CSV.replace("P-", "Q-")
    error = clients.service.post(IMPORT_PATH, content=renumbered_csv).json()["error"]
    assert [fault["row"] for fault in error["faults"]] == [2, 3, 4]


def check_responses(scenario, clients):
    differences = []
    for (client_name, path), expected_body in scenario.responses.items():
        body = fetch_response_body(getattr(clients, client_name), path)
        differences += find_differences(expected_body, body, f"{client_name}: GET {path} ")
    assert not differences, "\n".join(differences)


def check_audit_files(scenario, ledger, clients):
    directory = scenario.output_directory
    first_key, second_key = scenario.credentials.verifier_keys
    key_options = "--key", first_key, "--key", second_key
    ledger.cli("audit", "receipt", directory / "receipt-1.json", "--key", first_key)
    ledger.cli("audit", "receipt", directory / "receipt-2.json", *key_options)
    ledger.cli("attestation", "verify", directory / "bundle.json", *key_options)
    earlier_checkpoint = directory / "checkpoint"
    ledger.cli("audit", "verify", directory / "export", *key_options, "--since", earlier_checkpoint)
    new_receipt = get_response_data(
        clients.alice.get(f"/transactions/{scenario.ids.transfer}/receipt")
    )
    ledger.cli("audit", "receipt", "-", "--key", second_key, stdin=json.dumps(new_receipt))


def check_logins(scenario, ledger, clients):
    credentials, anonymous = scenario.credentials, ledger.client()

    def post_login(email, **fields):
        body = {"email": email, "password": ROOT_PASSWORD} | fields
        return anonymous.post("/auth/login", json=body)

    get_response_data(post_login("alice@example.com"))
    assert get_response_error(post_login("suspended@example.com")) == (403, "ACCOUNT_SUSPENDED")
    assert get_response_error(post_login("erased@example.com")) == (401, "INVALID_CREDENTIALS")
    assert get_response_error(post_login(ROOT_EMAIL)) == (401, "TOTP_REQUIRED")
    # The current step's code may be the one that confirmed TOTP, and a code is single-use.
    get_response_data(
        post_login(ROOT_EMAIL, code=credentials.totp.at(int(time()), counter_offset=1))
    )
    used_code, unused_code, *_ = credentials.recovery_codes
    assert post_login(ROOT_EMAIL, code=used_code).status_code == 401
    get_response_data(post_login(ROOT_EMAIL, code=unused_code))

    get_response_data(
        anonymous.post("/auth/refresh", json={"refreshToken": credentials.refresh_tokens.pop()})
    )
    verification = {"token": credentials.verification_token}
    user = get_response_data(clients.unverified.post("/auth/verify-email", json=verification))[
        "user"
    ]
    assert user["emailVerified"]
    reset = {"token": credentials.reset_token, "password": "a new passphrase"}
    get_response_data(anonymous.post("/auth/reset-password", json=reset))
    get_response_data(post_login("reset@example.com", password=reset["password"]))
    browser = BrowserClient(ledger)
    browser.cookies = credentials.cookies
    assert browser.get("/settings", follow_redirects=False).status_code == 200


def check_service_keys(scenario, clients):
    wallet = {"name": "shops:south:till", "currency": "USD"}
    assert clients.read_only.balance(scenario.ids.bank_wallet) == "360.00"
    assert get_response_error(clients.read_only.post("/ledger/wallets", json=wallet)) == (
        403,
        "FORBIDDEN",
    )
    assert get_response_error(clients.prefixed.post("/ledger/wallets", json=wallet)) == (
        403,
        "FORBIDDEN",
    )
    response = clients.service.post("/ledger/periods/close", json={"through": "2025-02-28"})
    assert get_response_error(response) == (403, "FORBIDDEN")
    clients.prefixed.wallet(name="shops:north:safe")
    assert get_response_error(clients.revoked.get("/ledger/wallets")) == (401, "INVALID_TOKEN")


def check_posting_rules(scenario, clients):
    ids, service = scenario.ids, clients.service
    legs = (ids.bank_wallet, "-1.00"), (ids.sales_wallet, "1.00")
    response = service.journal(*legs, effectiveAt="2025-01-20T00:00:00Z")
    assert get_response_error(response) == (422, "PERIOD_CLOSED")
    assert get_response_error(service.journal(legs[0], (ids.frozen_wallet, "1.00"))) == (
        422,
        "WALLET_FROZEN",
    )
    assert get_response_error(clients.bob.transfer(None, ids.alice_wallet, "501.00")) == (
        403,
        "KYC_REQUIRED",
    )
    transfer = {"quoteId": ids.quote, "receiverEmail": "bob@example.com"}
    response = clients.alice.post("/fx/transfer", json=transfer)
    assert get_response_error(response) == (422, "FX_QUOTE_ALREADY_USED")
    terms = {"fromCurrency": "USD", "toCurrency": "EUR", "sourceAmount": "100.00"}
    assert get_response_data(clients.alice.post("/fx/quote", json=terms))["targetAmount"] == "91.54"
    # The release refunded 30.00 of this transfer's 100.00.
    with expect_balance_changes(service, {ids.alice_wallet: "70.00", ids.bob_wallet: "-70.00"}):
        get_response_data(
            service.post(f"/admin/transactions/{ids.transfer}/reverse", json={"reason": "Void"})
        )


def check_holds(scenario, clients):
    ids, service = scenario.ids, clients.service
    capture = {"receiverWalletId": ids.sales_wallet, "amount": "15.00"}
    with expect_balance_changes(service, {ids.hold_wallet: "-15.00", ids.sales_wallet: "15.00"}):
        get_response_data(
            service.post(f"/ledger/holds/{ids.hold_to_capture}/capture", json=capture)
        )
        get_response_data(service.post(f"/ledger/holds/{ids.hold_to_void}/void"))
    assert service.balance(ids.hold_wallet, "available") == "75.00"


def check_escrows(scenario, clients):
    """The seller's share bears the escrow fee of 1%."""
    ids, service = scenario.ids, clients.service
    milestone_path = f"/escrows/{ids.milestone_escrow}/milestones/2"
    with expect_balance_changes(service, {ids.bob_wallet: "59.40"}):
        get_response_data(clients.bob.post(f"{milestone_path}/deliver", json={}))
        escrow = get_response_data(clients.alice.post(f"{milestone_path}/approve", json={}))
    assert escrow["status"] == "COMPLETED"
    with expect_balance_changes(service, {ids.alice_wallet: "150.00", ids.bob_wallet: "49.50"}):
        get_response_data(clients.root.post(f"/admin/approvals/{ids.ruling_approval}/approve"))
    assert get_response_data(service.get(f"/escrows/{ids.disputed_escrow}"))["status"] == "RESOLVED"
    assert get_response_data(service.get(f"/inquiries/{ids.inquiry}"))["status"] == "CLOSED"


def check_fee_approval(scenario, clients):
    ids = scenario.ids
    assert get_response_data(clients.alice.transfer(None, ids.bob_wallet, "10.00"))["fee"] == "1.10"
    get_response_data(clients.root.post(f"/admin/approvals/{ids.fee_approval}/approve"))
    assert get_response_data(clients.alice.transfer(None, ids.bob_wallet, "10.00"))["fee"] == "3.00"


def check_sanctions_review(scenario, clients):
    review = {"version": 1, "reason": "Born in another year"}
    response = clients.admin.post(f"/admin/sanctions/hits/{scenario.ids.ximena}/clear", json=review)
    assert get_response_data(response)["status"] == "CLEARED"


def check_daily_limit(scenario, clients):
    """The release's withdrawals of 10 and 30 count toward that UTC day's limit of 50."""
    first_withdrawal = clients.alice.all("/withdrawals")[-1]
    body = {"currency": TOKEN_CURRENCY, "amount": "11", "address": scenario.ids.withdrawal_address}
    response = clients.alice.command("/withdrawals", body)
    if response.is_success:
        withdrawal = get_response_data(response)
        assert withdrawal["createdAt"][:10] != first_withdrawal["createdAt"][:10]
        get_response_data(clients.alice.post(f"/withdrawals/{withdrawal['id']}/cancel"))
    else:
        assert get_response_error(response) == (422, "DAILY_LIMIT_REACHED")


def check_scheduled_payroll(scenario, clients):
    job_path = f"/payroll/jobs/{scenario.ids.scheduled_payroll}"
    wait_until(lambda: get_response_data(clients.employer.get(job_path))["endedAt"])
    job = get_response_data(clients.employer.get(job_path))
    assert (job["status"], job["paidAmount"]) == ("COMPLETED", "60.00")
    assert clients.employer.balance(scenario.ids.employer_wallet, "available") == "925.77"


def check_webhook(scenario, clients):
    ids, requests = scenario.ids, scenario.services.webhook_receiver.requests

    def find_requests(field_name, value):
        return [request for request in requests if json.loads(request[0])[field_name] == value]

    transfer_id = get_response_data(clients.alice.transfer(None, ids.bob_wallet, "1.00"))["id"]
    body, headers = wait_until(lambda: find_requests("subjectId", transfer_id))[0]
    for secret in scenario.credentials.webhook_secrets:
        Webhook(secret).verify(body, headers)
    replay = {"position": ids.delivered_position}
    get_response_data(clients.bob.post(f"/webhooks/{ids.webhook}/replay", json=replay))
    _, headers = wait_until(lambda: find_requests("position", ids.delivered_position))[0]
    assert headers["webhook-id"] == ids.delivery


def check_attestation(scenario, clients):
    """The same records give the same salted root, and the release's publisher anchors it."""
    bob, first_id = clients.bob, scenario.ids.attestation
    attestation = get_response_data(
        bob.post("/attestations", json=REVENUE | {"supersedes": first_id})
    )
    assert attestation["root"] == get_response_data(bob.get(f"/attestations/{first_id}"))["root"]
    attestation_path = f"/attestations/{attestation['id']}"
    scenario.services.mine_until(lambda: get_response_data(bob.get(attestation_path))["anchors"])
    events = get_response_data(clients.service.get("/events?topics=anchor.signed"))
    assert len({event["subjectId"] for event in events}) == 1


def check_custody(scenario, ledger, clients, *, is_restored):
    ids, services, service = scenario.ids, scenario.services, clients.service
    assert "New: 0." in ledger.cli("chains", "rescan", "ethereum", "--from", 1).stdout
    # Creating an address compares the key file's fingerprint with the one that the release stored.
    assert get_response_data(clients.employer.get("/deposit-addresses"))

    # With the release's deposit of 6, this one reaches `min_sweep`. The address's key must sign.
    services.send_tokens(ids.bob_address, 6)
    services.send_tokens(ids.alice_address, 2, sender=ids.sanctioned_address)
    get_response_data(clients.root.post(f"/admin/approvals/{ids.withdrawal_approval}/approve"))
    withdrawal_path = f"/withdrawals/{ids.pending_withdrawal}"
    if is_restored:
        get_response_data(service.post(f"/admin{withdrawal_path}/resolve", json={"paid": False}))
    services.mine_until(
        lambda: get_response_data(service.get(withdrawal_path))["status"] == "COMPLETED"
    )
    assert services.fetch_token_balance(ids.withdrawal_address) == 40
    services.mine_until(lambda: services.fetch_token_balance(ids.bob_address) == 0)

    services.mine_until(lambda: len(service.all("/deposits", status="QUARANTINED")) == 2)
    release_path = f"/admin/deposits/{ids.quarantined_deposit}/release"
    get_response_data(service.post(release_path, json={"reason": "Licensed"}))
    assert clients.alice.own_wallets()[TOKEN_CURRENCY]["balance"] == "63.000000"
    assert clients.bob.own_wallets()[TOKEN_CURRENCY]["balance"] == "12.000000"


def check_deferred_mail(scenario):
    message = scenario.wait_for_message("employer@example.com", "0.77 USD")
    assert message["Message-ID"] == scenario.ids.deferred_message
