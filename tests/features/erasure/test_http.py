"""Erasure of a user whose personal data is in many tables and files."""

from types import SimpleNamespace

import pytest

from tests.support.harness import (
    ROOT_PASSWORD,
    build_clock_offset_sql,
    get_response_data,
    get_response_error,
    make_unique_name,
    wait_until,
)
lazy from tests.features.escrow.support import create_disputed_escrow, resolve_dispute

SECRET = "the secret that the restored ledger needs"
EMAIL = "ximena@example.com"
TABLES = """
SELECT format('%I.%I', schemaname, tablename) FROM pg_tables
WHERE schemaname NOT IN ('pg_catalog', 'information_schema')
"""


def find_personal_data(ledger):
    """Return the tables that contain the user's name or email address, as text or bytes."""
    table_names = set()
    for (table,) in ledger.sql(TABLES):
        for row in ledger.sql(f"TABLE {table}"):
            text = repr(row).lower().replace(f"not.{EMAIL}", "")
            if "ximena" in text or "quintaro" in text:
                table_names.add(table.removeprefix("public.counterfoil_"))
    return table_names


def erase_user(admin, root, user_id):
    path = f"/admin/users/{user_id}/erasure"
    get_response_data(root.approve(admin.post(path)))
    wait_until(lambda: get_response_data(admin.get(path))["finishedAt"])


def create_payroll_job(employer, *emails, **fields):
    items = [{"employeeEmail": email, "amount": "1.00"} for email in emails]
    fields |= {"employerWalletId": employer.own_wallets()["USD"]["id"], "currency": "USD"}
    return get_response_data(employer.command("/payroll/disburse", fields | {"items": items}))["id"]


@pytest.fixture(scope="module")
def context(new_module_ledger):
    ledger = new_module_ledger(COUNTERFOIL_SECRET=SECRET).start("--demo", workers=1)
    return SimpleNamespace(ledger=ledger, admin=ledger.admin(), root=ledger.super_admin())


def create_customer(ledger, email):
    body = {"externalId": make_unique_name(), "email": email}
    return get_response_data(ledger.service.post("/ledger/customers", json=body))["user"]["id"]


def test_funds_and_obligations_are_checked_again_on_approval(context):
    ledger, service, admin, root = (
        context.ledger,
        context.ledger.service,
        context.admin,
        context.root,
    )
    user_id = create_customer(ledger, "owing@example.com")
    wallet = service.wallet(ownerId=user_id, overdraftLimit="5.00")
    shop, path = service.wallet(balance="9.00"), f"/admin/users/{user_id}/erasure"
    approval_response = admin.post(path)
    assert (
        get_response_error(admin.approve(approval_response))[0]
        == get_response_error(service.post(path))[0]
        == 403
    )

    get_response_data(service.journal((wallet, "-1.00"), (shop, "1.00")))
    assert "balance or a hold" in root.approve(approval_response).text
    get_response_data(service.journal((wallet, "1.00"), (shop, "-1.00")))
    get_response_data(service.command("/ledger/holds", {"walletId": wallet, "amount": "1"}))
    assert "balance or a hold" in root.approve(approval_response).text
    service.wallet(ownerId=user_id, balance="1.00")
    assert "request it again" in root.approve(approval_response).text

    assert "administrator" in admin.post(f"/admin/users/{root.user['id']}/erasure").text
    employer = ledger.corporate()
    job = create_payroll_job(employer, "owing@example.com", payAt="2099-01-01T00:00:00Z")
    assert "obligations" in admin.post(f"/admin/users/{employer.user['id']}/erasure").text
    get_response_data(employer.post(f"/payroll/jobs/{job}/cancel"))
    assert "obligations" not in admin.post(f"/admin/users/{employer.user['id']}/erasure").text


@pytest.mark.requires("escrow")
def test_open_escrow_blocks_erasure_and_its_text_is_erased_after_it_ends(context):
    ledger, admin = context.ledger, context.admin
    buyer, seller = ledger.login("alice@example.com"), ledger.new_user()
    escrow, inquiry = create_disputed_escrow(buyer, seller, title="Ximena's lamp")
    path = f"/inquiries/{inquiry}"
    for author in buyer, seller, admin:
        get_response_data(author.post(path + "/messages", json={"text": "Ask Ximena"}))
    evidence = get_response_data(
        seller.post(path + "/evidence?name=Ximena.pdf", content=b"%PDF-1.4")
    )
    assert "obligations" in admin.post(f"/admin/users/{seller.user['id']}/erasure").text
    resolve_dispute(admin, escrow)
    assert find_personal_data(ledger)

    erase_user(admin, context.root, seller.user["id"])

    assert find_personal_data(ledger) == set()
    erased_inquiry = get_response_data(buyer.get(path))
    assert [
        erased_inquiry["reason"],
        *(message["text"] for message in erased_inquiry["messages"]),
    ] == [None] * 4
    assert erased_inquiry["evidence"] == [evidence | {"name": None}]
    assert get_response_error(buyer.get(f"{path}/evidence/{evidence['sha256']}")) == (
        404,
        "NOT_FOUND",
    )
    assert not list(ledger.folder.rglob(f"*{evidence['sha256']}"))
    assert get_response_data(buyer.get(f"/escrows/{escrow}"))["title"] is None
    assert (
        get_response_data(buyer.get("/dashboard"))["notifications"][0]["title"]
        == "Escrow cancelled"
    )
    ledger.cli("audit", "verify")


def test_erasure_leaves_no_personal_data_and_the_ledger_verifies(context, new_ledger, tmp_path):
    ledger, service, admin, root = (
        context.ledger,
        context.ledger.service,
        context.admin,
        context.root,
    )
    registration = {"firstName": "Ximena", "lastName": "Quintaro", "password": ROOT_PASSWORD}
    get_response_data(ledger.client().post("/auth/register", json=registration | {"email": EMAIL}))
    client, employer = ledger.login(EMAIL, ROOT_PASSWORD), ledger.corporate()
    user_id, reason_body = client.user["id"], {"reason": "Ximena rang"}
    get_response_data(service.post(f"/admin/users/{user_id}/vouch", json=reason_body))
    get_response_data(client.patch("/accounts/me", json={"firstName": "Ximena Rosa"}))
    get_response_data(
        client.post("/webhooks", json={"url": "https://ximena.invalid/", "topics": ["hold.placed"]})
    )
    get_response_data(client.post("/kyc/documents?type=PASSPORT", content=b"%PDF-1.4 Ximena"))
    wallet = get_response_data(client.post("/accounts/wallets", json={"currency": "USD"}))["id"]
    shop, other_wallet = service.wallet(balance="9.00"), service.wallet()
    payment = get_response_data(
        service.journal((shop, "-2.00"), (wallet, "2.00"), description="For Ximena")
    )
    get_response_data(service.command(f"/admin/transactions/{payment['id']}/reverse", reason_body))
    get_response_data(
        service.journal(
            (shop, "-1.00"), (other_wallet, "1.00"), description=f"Ask\n{EMAIL.upper()}."
        )
    )
    unrelated_transaction = get_response_data(
        service.journal((shop, "-1.00"), (other_wallet, "1.00"), description=f"not.{EMAIL}")
    )
    approval = get_response_data(
        root.patch(f"/admin/users/{user_id}/role", json=reason_body | {"role": "ADMIN"}), 202
    )
    get_response_data(root.post(f"/admin/approvals/{approval['id']}/reject", json=reason_body))
    erased_employee_id = create_customer(ledger, "leaver@example.com")
    create_customer(ledger, "stayer@example.com")
    employee_emails = EMAIL, "leaver@example.com", "stayer@example.com"
    ((pay_at,),) = ledger.sql("SELECT now() + interval '1 hour'")
    job_path = (
        f"/payroll/jobs/{create_payroll_job(employer, *employee_emails, payAt=pay_at.isoformat())}"
    )
    files_directory = ledger.folder / "data/files"
    assert find_personal_data(ledger) >= {"private_parts", "snapshots"}
    assert any(path.is_file() for path in files_directory.glob("users/*/*"))

    erase_user(admin, root, user_id)
    erase_user(admin, root, erased_employee_id)

    assert find_personal_data(ledger) == set()
    assert [path for path in files_directory.rglob("*") if path.is_file()] == [
        files_directory / "store/id"
    ]
    assert not ledger.sql("SELECT FROM counterfoil_credentials WHERE name ~ %s", [user_id])
    assert get_response_error(client.get("/accounts/me"))[0] == 401
    assert (
        get_response_error(service.journal((shop, "-1.00"), (wallet, "1.00")))[1] == "WALLET_FROZEN"
    )
    assert "erased" in admin.patch(f"/admin/users/{user_id}/status", json={"status": "ACTIVE"}).text
    assert (
        get_response_data(service.get(f"/transactions/{unrelated_transaction['id']}"))[
            "description"
        ]
        == f"not.{EMAIL}"
    )

    create_customer(ledger, "leaver@example.com")  # A new user with that email must not be paid.
    ledger.sql(build_clock_offset_sql("2 hours"))
    wait_until(lambda: get_response_data(service.get(job_path))["endedAt"])
    assert [
        (item["employeeEmail"], item["status"]) for item in service.all(f"{job_path}/items")
    ] == [
        (None, "FAILED"),
        (None, "FAILED"),
        ("stayer@example.com", "COMPLETED"),
    ]

    ledger.cli("audit", "verify")
    ledger.cli("backup", tmp_path / "backup")
    restored = new_ledger(COUNTERFOIL_SECRET=SECRET)
    restored.cli("restore", tmp_path / "backup")
    assert restored.head() == ledger.head()
    assert find_personal_data(restored) == set()
