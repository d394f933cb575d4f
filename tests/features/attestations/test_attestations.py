import json
from datetime import UTC, datetime
from itertools import count

import msgspec
import pytest

from counterfoil.features.attestations.audit.bundle import verify_bundle
from counterfoil.features.attestations.http.attestations import AttestationFile
from tests.support.harness import (
    build_entries,
    get_response_data,
    get_response_error,
    make_unique_name,
    wait_until,
)

YEARS = count(1990)
STRIPE = """\
id,Created date (UTC),Amount,Amount Refunded,Currency,Captured,Fee,Status,Refunded date (UTC)
ch_1,{year}-12-01 04:30:00,"1,200.00",0.00,usd,true,35.10,Paid
ch_2,{year}-11-02 10:00:00,50.00,20.00,usd,true,1.75,Paid,{year}-11-20 10:00:00
ch_3,{year}-11-03 10:00:00,70.00,0.00,usd,false,0.00,Failed
ch_4,{year}-11-04 10:00:00,80.00,0.00,usd,false,0.00,Paid
,{year}-11-05 10:00:00,90.00,,usd,,,requires_payment_method
ch_5,{year}-11-06 10:00:00,500,0,jpy,true,18,Paid
"""


def open_business(demo, timezone):
    user = demo.new_user()
    terms = {"name": "Corner Shop", "reportingPeriod": "monthly", "reportingTimezone": timezone}
    user.headers["x-business-id"] = get_response_data(user.post("/businesses", json=terms))["id"]
    return user


@pytest.fixture(scope="module")
def shop(demo):
    return open_business(demo, "America/New_York")


@pytest.fixture(scope="module")
def verifier_key(demo):
    return demo.cli("audit", "key").stdout.strip()


@pytest.fixture
def period():
    return f"{next(YEARS)}-11"


def build_sales(period, count=3):
    return [
        {"id": f"sale {n}", "date": f"{period}-02", "amount": "10.10", "currency": "usd"}
        for n in range(count)
    ]


def post_attestation(user, period, records=None, key=None, **extra_fields):
    body = {
        "period": period,
        "records": build_sales(period) if records is None else records,
        **extra_fields,
    }
    return user.command("/attestations", body, key)


def upload_csv(user, period, text, **options):
    headers = {"Content-Type": "text/csv"}
    return user.post(
        "/attestations", params={"period": period, **options}, content=text, headers=headers
    )


def fetch_bundle(user, attestation, records):
    response = user.post(f"/attestations/{attestation['id']}/bundle", json={"records": records})
    get_response_data(response)
    return response.content


def get_totals(attestation):
    return [tuple(total.values()) for total in attestation["totals"]]


def count_tree_rows(demo, user):
    """Return the row counts of `user` in the revenue tree and sheet tables."""
    query = "SELECT count(*) FROM counterfoil_revenue_{} WHERE owner = %s"
    return [demo.sql(query.format(name), [user.user["id"]])[0][0] for name in ("trees", "sheets")]


def test_bundle_proves_and_discloses_only_the_selected_records(shop, period, verifier_key):
    attestation = get_response_data(post_attestation(shop, period, build_sales(period, 600)), 201)
    assert get_totals(attestation) == [("USD", "6060.00", "0.00", "6060.00")]
    proof = get_response_data(shop.get(f"/attestations/{attestation['id']}/proof?recordId=sale 7"))
    assert proof["record"]["date"] == f"{period}-02T00:00:00-05:00"
    assert get_response_error(
        shop.get(f"/attestations/{attestation['id']}/proof?recordId=none")
    ) == (
        404,
        "NOT_FOUND",
    )
    partial_bundle = fetch_bundle(shop, attestation, ["sale 7", "sale 599", "sale 7"])
    assert partial_bundle.count(b"sale ") == 2
    assert {name: proof[name] for name in ("index", "leaf", "proof")} in (
        json.loads(partial_bundle)["data"]["records"]
    )
    result = verify_bundle(partial_bundle, [verifier_key])
    assert (result.name, result.complete, len(result.records)) == ("Corner Shop", False, 2)
    assert verify_bundle(fetch_bundle(shop, attestation, "all"), [verifier_key]).complete


def test_a_record_has_a_proof_whatever_its_id(shop, period):
    ids = ["INV/2026/17", "INV/2026/17/", "..", "a,b", "50% & more?#", "a+b", "7", "null", "né[1]"]
    records = [sale | {"id": name} for sale, name in zip(build_sales(period, 9), ids, strict=True)]
    path = f"/attestations/{get_response_data(post_attestation(shop, period, records))['id']}/proof"
    assert [
        get_response_data(shop.get(path, params={"recordId": name}))["record"]["id"] for name in ids
    ] == ids
    assert get_response_error(shop.get(path)) == (400, "VALIDATION_ERROR")


def test_a_period_with_no_revenue_can_be_attested(shop, period, verifier_key):
    attestation = get_response_data(post_attestation(shop, period, []))
    assert verify_bundle(fetch_bundle(shop, attestation, "all"), [verifier_key]).complete
    assert get_response_error(
        shop.get(f"/attestations/{attestation['id']}/proof?recordId=none")
    ) == (
        404,
        "NOT_FOUND",
    )


def test_one_version_is_live_and_the_old_ones_remain(
    demo, shop, period, verifier_key, run_concurrently, tmp_path
):
    responses = run_concurrently(4, lambda n: post_attestation(shop, period))
    assert sorted(response.status_code for response in responses) == [201, 409, 409, 409]
    (first,) = (get_response_data(response) for response in responses if response.is_success)
    second = get_response_data(
        post_attestation(shop, period, build_sales(period)[::-1], supersedes=first["id"])
    )
    assert (second["version"], second["root"]) == (2, first["root"])
    assert get_response_error(post_attestation(shop, period, supersedes=first["id"])) == (
        409,
        "INVALID_STATE",
    )
    revoke_path = f"/attestations/{second['id']}/revoke"
    get_response_data(shop.post(revoke_path, json={"reason": "A typing slip"}))
    assert get_response_error(shop.post(revoke_path)) == (409, "INVALID_STATE")
    get_response_data(post_attestation(shop, period, build_sales(period, 2)))
    versions = shop.all("/attestations", period=period)
    assert [version["standing"] for version in versions] == ["LIVE", "REVOKED", "SUPERSEDED"]
    assert (
        verify_bundle(fetch_bundle(shop, first, []), [verifier_key]).attestation.standing
        == "SUPERSEDED"
    )
    (tmp_path / "bundle").write_bytes(revoked_bundle := fetch_bundle(shop, second, "all"))
    assert b"typing slip" not in revoked_bundle
    report = demo.report(
        "attestation", "verify", tmp_path / "bundle", "--key", verifier_key, status=1
    )
    assert (report["ok"], report["reason"]) == (False, "the attestation was revoked")


def test_retry_or_rejected_request_stores_nothing(demo, shop, period):
    first = get_response_data(
        post_attestation(shop, period, key=(idempotency_key := make_unique_name()))
    )
    row_counts = count_tree_rows(demo, shop)
    assert get_response_data(post_attestation(shop, period, key=idempotency_key), 201) == first
    assert get_response_error(post_attestation(shop, period, build_sales(period, 4))) == (
        409,
        "ALREADY_EXISTS",
    )
    assert count_tree_rows(demo, shop) == row_counts


@pytest.mark.parametrize(
    ("change", "expected_message"),
    [
        ({"id": "sale 0"}, "duplicate of row 1"),
        ({"date": "1980-01-01"}, "outside"),
        ({"date": "soon"}, "date must be"),
        ({"amount": 0.001}, "too precise"),
        ({"amount": "NaN"}, "finite"),
        ({"type": "gift"}, "type"),
        ({"currency": "\0"}, "currency"),
        ({"note": 1}, "note"),
    ],
)
def test_invalid_record_error_names_the_row(shop, change, expected_message):
    records = build_sales("1989-11")
    records[1] |= change
    response = post_attestation(shop, "1989-11", records)
    assert get_response_error(response) == (400, "VALIDATION_ERROR")
    assert response.json()["error"]["message"].startswith("row 2: ")
    assert expected_message in response.text


@pytest.mark.parametrize(
    "body",
    [
        {"period": "1989-11"},
        {"period": "1989-11", "source": "ledger", "records": []},
        {"period": "1989-13", "records": []},
        {"period": "9000-01", "source": "ledger"},
        {"period": "9000-01", "records": build_sales("9000-01")},
    ],
)
def test_invalid_request_body_is_rejected(shop, body):
    assert get_response_error(shop.post("/attestations", json=body)) == (400, "VALIDATION_ERROR")


def test_stripes_payments_count_only_what_was_captured(shop, period):
    attestation = get_response_data(upload_csv(shop, period, STRIPE.format(year=period[:4])))
    assert get_totals(attestation) == [
        ("JPY", "500", "0", "500"),
        ("USD", "1250.00", "20.00", "1230.00"),
    ]
    assert (attestation["count"], attestation["skippedRows"], attestation["source"]) == (
        4,
        3,
        "supplied",
    )


def test_dry_run_reports_totals_and_columns_and_stores_nothing(demo, shop, period):
    tree_counts = count_tree_rows(demo, shop)
    preview = get_response_data(
        upload_csv(shop, period, STRIPE.format(year=period[:4]), dryRun="true"), 200
    )
    assert (get_totals(preview)[1], preview["skippedRows"]) == (
        ("USD", "1250.00", "20.00", "1230.00"),
        3,
    )
    usages = {column["header"]: column["readAs"] for column in preview["columns"]}
    assert (usages["Amount Refunded"], usages["Fee"]) == ("refunded", None)
    assert get_response_data(post_attestation(shop, period, dryRun=True), 200)["count"] == 3
    assert (
        get_response_error(
            shop.command("/attestations?dryRun=true", {"period": period, "records": []})
        )[0]
        == 400
    )
    assert (count_tree_rows(demo, shop), shop.all("/attestations", period=period)) == (
        tree_counts,
        [],
    )


def test_fingerprint_of_a_query_is_that_of_the_first_release():
    encode = msgspec.json.Encoder(order="sorted").encode
    assert encode(AttestationFile(period="2026-03")) == (
        b'{"column":[],"dates":null,"decimal":null,"delimiter":null,"encoding":"utf-8-sig",'
        b'"period":"2026-03","set":[],"supersedes":null}'
    )


def test_csv_dates_are_local_unless_the_header_says_utc(shop, period):
    text = f"""id;Type;Amount;Currency;Created
a;charge;10,50;eur;{period}-01 00:30
b;refund;-0,50;eur;30 Nov {period[:4]} 23:30
c;payout;-10,00;eur;{period}-09
"""
    utc_response = upload_csv(shop, period, text.replace("Created", "Created (UTC)"))
    assert "row 2: date" in utc_response.text
    assert (
        "row 4, column Type" in upload_csv(shop, period, text.replace("payout", "adjustment")).text
    )
    assert get_totals(get_response_data(upload_csv(shop, period, text))) == [
        ("EUR", "10.50", "0.50", "10.00")
    ]


def test_ledger_revenue_is_what_others_paid_less_refunds(
    demo, service, admin, root, asset_code, verifier_key
):
    seller, buyer = open_business(demo, "UTC"), service.wallet(asset_code, "1000")
    sales_wallet, reserve_wallet = (
        service.wallet(asset_code, "500", ownerId=seller.user["id"]) for _ in range(2)
    )
    sale = get_response_data(service.transfer(buyer, sales_wallet, "100", asset_code))
    hold = get_response_data(service.command("/ledger/holds", {"walletId": buyer, "amount": "10"}))
    entries = build_entries((reserve_wallet, "7"), (service.wallet(asset_code), "3"))
    get_response_data(service.command(f"/ledger/holds/{hold['id']}/capture", {"entries": entries}))
    (capture,) = service.all("/admin/transactions", linkedId=hold["id"])
    get_response_data(seller.transfer(sales_wallet, reserve_wallet, "40", asset_code))
    purchase = get_response_data(seller.transfer(sales_wallet, buyer, "9", asset_code))
    for original, amount in (sale, "30"), (purchase, "9"), (capture, "5"):
        body = {"amount": amount, "reason": "Returned"}
        get_response_data(
            root.approve(admin.command(f"/admin/transactions/{original['id']}/reverse", body))
        )
    attestation_body = {"period": f"{datetime.now(UTC):%G-W%V}", "source": "ledger"}
    attestation = get_response_data(seller.post("/attestations", json=attestation_body))
    assert (attestation["count"], get_totals(attestation)) == (
        4,
        [(asset_code, "107.00", "33.50", "73.50")],
    )
    caveats = " ".join(
        verify_bundle(
            fetch_bundle(seller, attestation, [sale["id"]]), [verifier_key]
        ).list_caveats()
    )
    assert "wallets in the ledger" in caveats
    assert "before the period had ended" in caveats


def test_records_are_private_to_their_owner_and_erased_with_the_owner(
    demo, shop, admin, root, period
):
    other_owner = open_business(demo, "UTC")
    attestation = get_response_data(post_attestation(other_owner, period))
    for method, path in (
        ("GET", ""),
        ("GET", "/proof?recordId=sale 1"),
        ("POST", "/bundle"),
        ("POST", "/revoke"),
    ):
        assert (
            get_response_error(shop.request(method, f"/attestations/{attestation['id']}{path}"))[0]
            == 404
        )
    assert get_response_error(post_attestation(shop, period, supersedes=attestation["id"])) == (
        409,
        "INVALID_STATE",
    )
    assert count_tree_rows(demo, other_owner) == [1, 1]
    erasure_path = f"/admin/users/{other_owner.user['id']}/erasure"
    get_response_data(root.approve(admin.post(erasure_path)))
    wait_until(lambda: get_response_data(admin.get(erasure_path))["finishedAt"])
    assert count_tree_rows(demo, other_owner) == [0, 0]
    private_part_query = "SELECT FROM counterfoil_private_parts WHERE position = %s"
    assert not demo.sql(private_part_query, [attestation["position"]])


@pytest.mark.parametrize(
    ("rows", "expected_message"),
    [(["5,payout"], "no row is a payment"), (["-5,refund", "5,refund"], "one may undo another")],
)
def test_csv_with_ambiguous_totals_is_rejected(shop, period, rows, expected_message):
    lines = [f"r{n},{period}-15,USD,{row}" for n, row in enumerate(rows)]
    response = upload_csv(shop, period, "\n".join(["id,date,currency,amount,type", *lines]))
    assert expected_message in response.json()["error"]["message"]
