import csv
import io

import pytest

from tests.support.harness import (
    get_response_data,
    get_response_error,
    make_unique_name,
    wait_until,
)

FAR_FUTURE = "2999-01-01T00:00:00Z"


@pytest.fixture(scope="module")
def employer(demo):
    return demo.corporate()


@pytest.fixture
def payer(open_user_wallet, employer):
    return open_user_wallet(employer, "1000.00")


@pytest.fixture
def create_employee(service):
    def add():
        email = make_unique_name() + "@example.com"
        body = {"externalId": email, "email": email, "role": "EMPLOYEE"}
        return get_response_data(service.post("/ledger/customers", json=body))["user"]

    return add


@pytest.fixture
def disburse(employer, payer, asset_code):
    def send(*items, key=None, **fields):
        body = {"employerWalletId": payer, "currency": asset_code, **fields}
        body["items"] = [{"employeeEmail": email, "amount": amount} for email, amount in items]
        return employer.command("/payroll/disburse", body, key)

    return send


@pytest.fixture
def upload_csv(employer, payer, asset_code):
    def send(text, key=None, **fields):
        return employer.post(
            "/payroll/disburse",
            params={"employerWalletId": payer, "currency": asset_code, **fields},
            content=text.encode(),
            headers={"Content-Type": "text/csv", "Idempotency-Key": key or make_unique_name()},
        )

    return send


def wait_for_job(employer, job):
    def get_ended_job():
        view = get_response_data(employer.get(f"/payroll/jobs/{job['jobId']}"))
        return view["endedAt"] and view

    return wait_until(get_ended_job)


def test_failed_items_are_recorded_and_their_funds_released(
    employer, service, admin, payer, disburse, create_employee, asset_code
):
    new_employee, suspended, frozen = create_employee(), create_employee(), create_employee()
    get_response_data(
        admin.patch(f"/admin/users/{suspended['id']}/status", json={"status": "SUSPENDED"})
    )
    wallet = service.wallet(asset_code, ownerId=frozen["id"])
    get_response_data(admin.patch(f"/admin/wallets/{wallet}/status", json={"status": "FROZEN"}))
    emails = [new_employee["email"], "nobody@example.com", suspended["email"], frozen["email"]]

    job = wait_for_job(
        employer, get_response_data(disburse(*((email, 100) for email in emails)), 202)
    )

    assert job["status"] == "PARTIALLY_COMPLETED"
    assert (job["totalItems"], job["completedItems"], job["failedItems"]) == (4, 1, 3)
    assert (job["lastProcessedIndex"], job["paidAmount"]) == (3, "100.00")
    items = employer.all(f"/payroll/jobs/{job['id']}/items", limit=3)
    assert [(item["employeeEmail"], item["reason"]) for item in items] == list(
        zip(emails, [None, "NOT_FOUND", "ACCOUNT_SUSPENDED", "WALLET_FROZEN"], strict=True)
    )
    assert (employer.balance(payer), employer.balance(payer, "held")) == ("900.00", "0.00")
    (opened_wallet,) = service.all("/ledger/wallets", ownerId=new_employee["id"])
    assert opened_wallet["balance"] == "100.00"
    transaction_id = items[0]["transactionId"]
    reversal = service.command(
        f"/admin/transactions/{transaction_id}/reverse", {"reason": "Mistake"}
    )
    assert get_response_error(reversal) == (409, "INVALID_STATE")


def test_a_job_that_pays_nobody_has_failed(employer, payer, disburse):
    job = wait_for_job(
        employer,
        get_response_data(disburse(("nobody@example.com", 5), (employer.user["email"], 5))),
    )
    assert (job["status"], employer.balance(payer, "available")) == ("FAILED", "1000.00")


def test_an_employee_pays_no_fee_and_sees_only_their_own_pay(demo, carol, dave):
    employer = demo.corporate()
    items = [{"employeeEmail": user.user["email"], "amount": 7} for user in (carol, dave)]
    wallet = demo.service.wallet("EUR", "14.00", ownerId=employer.user["id"])
    body = {"employerWalletId": wallet, "currency": "EUR", "items": items, "description": "May"}
    job = wait_for_job(employer, get_response_data(employer.command("/payroll/disburse", body)))

    carol_payment_id, dave_payment_id = (
        item["transactionId"] for item in employer.all(f"/payroll/jobs/{job['id']}/items")
    )
    payment = get_response_data(carol.get(f"/transactions/{carol_payment_id}"))
    assert [payment[field] for field in ("type", "amount", "fee", "description")] == [
        "PAYROLL", "7.00", "0.00", "May",
    ]  # fmt: skip
    assert get_response_error(carol.get(f"/transactions/{dave_payment_id}")) == (404, "NOT_FOUND")
    assert get_response_error(carol.get(f"/payroll/jobs/{job['id']}/items")) == (403, "FORBIDDEN")


def test_the_total_is_reserved_until_the_job_is_cancelled(employer, service, payer, disburse):
    job = get_response_data(disburse(("a@example.com", 600), payAt=FAR_FUTURE), 202)
    assert (job["status"], employer.balance(payer, "available")) == ("QUEUED", "400.00")
    assert get_response_error(disburse(("a@example.com", 401))) == (422, "INSUFFICIENT_FUNDS")
    (hold,) = service.all("/ledger/holds", walletId=payer)
    assert get_response_error(service.post(f"/ledger/holds/{hold['id']}/void")) == (
        409,
        "INVALID_STATE",
    )

    assert (
        get_response_data(employer.post(f"/payroll/jobs/{job['id']}/cancel"))["status"]
        == "CANCELLED"
    )
    assert employer.balance(payer, "available") == "1000.00"
    assert get_response_error(employer.post(f"/payroll/jobs/{job['id']}/cancel")) == (
        409,
        "INVALID_STATE",
    )
    assert job["id"] in [
        listed["id"] for listed in employer.all("/payroll/jobs", status="CANCELLED")
    ]


def test_only_the_wallets_owner_can_pay_from_it(carol, open_user_wallet, disburse):
    carol_wallet = open_user_wallet(carol, "50.00")
    assert get_response_error(disburse(("a@example.com", 5), employerWalletId=carol_wallet)) == (
        404,
        "NOT_FOUND",
    )


def test_a_dry_run_writes_nothing(demo, disburse, create_employee):
    known_email = create_employee()["email"]
    head = demo.head()
    preview = get_response_data(
        disburse((known_email, 1), (known_email, 2), ("new@example.com", 3), dryRun=True), 200
    )
    assert (preview["totalAmount"], preview["totalItems"]) == ("6.00", 3)
    assert (preview["unknownEmails"], preview["repeatedEmails"]) == (
        ["new@example.com"],
        [known_email],
    )
    assert get_response_error(disburse((known_email, 1001), dryRun=True)) == (
        422,
        "INSUFFICIENT_FUNDS",
    )
    payroll_event_query = (
        "SELECT 1 FROM counterfoil_events WHERE notification_id > %s AND topic ^@ 'payroll'"
    )
    assert demo.sql(payroll_event_query, [head]) == []


@pytest.mark.parametrize(
    "text",
    [
        "email,amount\na@example.com,10.50\nb@example.com,200\n",
        "\ufeffMay payroll;\r\n;\r\nEmployee Email;Net Pay\r\n A@Example.com ;10,50\r\n;\r\n"
        "b@example.com;200,00\r\n",
        'Name\tAMOUNT\temployeeEmail\n"A"\t10.5\ta@example.com\nB\t200\tb@example.com',
    ],
)
def test_spreadsheet_csv_has_the_same_fingerprint_as_json(disburse, upload_csv, text):
    key = make_unique_name()
    first = disburse(("a@example.com", "10.50"), ("b@example.com", 200), key=key, payAt=FAR_FUTURE)
    retry = upload_csv(text, key, payAt=FAR_FUTURE)
    assert get_response_data(retry, 202) == get_response_data(first, 202)
    assert retry.headers["Idempotent-Replayed"] == "true"


def test_resent_payroll_is_rejected_in_either_format(
    employer, payer, disburse, upload_csv, run_concurrently
):
    responses = run_concurrently(3, lambda _: disburse(("a@example.com", 10), payAt=FAR_FUTURE))
    assert sorted(response.status_code for response in responses) == [202, 409, 409]
    text, key = "email,amount\nb@example.com,20\nA@Example.com,11\n", make_unique_name()
    for fields in ({}, {"dryRun": "true"}):
        assert get_response_error(upload_csv(text, payAt=FAR_FUTURE, **fields)) == (
            409,
            "DUPLICATE_PAYMENT",
        )
    preview = get_response_data(
        upload_csv(text, payAt=FAR_FUTURE, onDuplicate="skip", dryRun="true")
    )
    (duplicate,) = preview["duplicates"]
    assert (preview["totalAmount"], duplicate["index"]) == ("20.00", 1)
    assert (duplicate["amount"], duplicate["previousAmount"]) == ("11.00", "10.00")
    job = get_response_data(upload_csv(text, key, payAt=FAR_FUTURE, onDuplicate="skip"), 202)
    assert (job["totalAmount"], job["skippedItems"]) == ("20.00", 1)
    assert (
        get_response_data(upload_csv(text, key, payAt=FAR_FUTURE, onDuplicate="skip"), 202) == job
    )
    get_response_data(disburse(("a@example.com", 10), payAt=FAR_FUTURE, onDuplicate="pay"), 202)
    assert employer.balance(payer, "held") == "40.00"


def test_a_files_errors_name_their_row_and_column(upload_csv, employer, payer):
    response = upload_csv(
        "Email,Pay,Currency\nnot an address,5,\na@example.com,0,\nb@example.com,1,EUR"
    )
    assert get_response_error(response) == (400, "VALIDATION_ERROR")
    faults = response.json()["error"]["faults"]
    assert [(f["row"], f["column"]) for f in faults] == [(2, "Email"), (3, "Pay"), (4, "Currency")]
    assert employer.balance(payer, "held") == "0.00"


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("email,amount\na@example.com,€5", "is not an amount of"),
        ("email,amount,Currency Code\na@example.com,5,EUR", "this payroll is in"),
        ("email,Net Pay,Net Salary\na@example.com,5,4", "could each be amount"),
        (f"email,amount\n{'a' * 320}@example.com,5", "must be an email address"),
    ],
)
def test_ambiguous_or_invalid_csv_is_rejected(upload_csv, text, cause):
    response = upload_csv(text)
    assert get_response_error(response) == (400, "VALIDATION_ERROR")
    assert cause in response.text


def test_items_are_paged_across_chunks_and_download_as_text(employer, disburse):
    emails = [f"={n}@example.com" for n in range(620)]
    job = get_response_data(disburse(*((email, 1) for email in emails), payAt=FAR_FUTURE))
    items = employer.all(f"/payroll/jobs/{job['id']}/items", limit=100)
    assert [item["employeeEmail"] for item in items] == emails
    download = employer.get(f"/payroll/jobs/{job['id']}/items.csv")
    rows = list(csv.DictReader(io.StringIO(download.text)))
    assert [row["employeeEmail"] for row in rows] == ["'" + email for email in emails]


def test_too_many_items_are_rejected(disburse):
    response = disburse(*[("a@example.com", 1)] * 100_001)
    assert get_response_error(response) == (400, "VALIDATION_ERROR")
    assert "100000" in response.text
