import socket

from tests.support.harness import get_response_data, get_response_error, make_unique_name


def test_concurrent_uploads_post_a_file_once(service, asset_code, run_concurrently):
    sender, receiver = (
        service.wallet(asset_code, overdraftLimit="unlimited"),
        service.wallet(asset_code),
    )
    content = "from,to,amount\n" + f"{sender},{receiver},0.01\n" * 2500
    reports = run_concurrently(
        4, lambda _: get_response_data(service.post("/ledger/imports", content=content))
    )
    assert sum(report["posted"] for report in reports) == 2500
    assert service.balance(receiver) == "25.00"


def test_invalid_upload_error_lists_its_faults(service, carol):
    def upload_csv(client=service, **query):
        return client.post("/ledger/imports", content="from,to,amount\na,b,x\n", params=query)

    assert upload_csv().json()["error"]["faults"] == [
        {"row": 2, "column": "amount", "message": "'x' is not an amount"}
    ]
    assert get_response_error(upload_csv(carol)) == (403, "FORBIDDEN")
    for query in (
        *({"encoding": name} for name in ("hex", "a\0", "", "utf-16", "undefined")),
        *({"set": text} for text in ("x", "x=1", "from={", "from={}", "from={nothing}")),
        {"overdraftLimit": "much"},
    ):
        assert get_response_error(upload_csv(**query)) == (400, "VALIDATION_ERROR")
    chunked_response = service.post("/ledger/imports", content=iter([b"from,to,amount\n"]))
    assert "Content-Length" in chunked_response.json()["error"]["message"]
    multipart_response = service.post("/ledger/imports", files={"file": b"from,to,amount\n"})
    assert "--data-binary" in multipart_response.json()["error"]["message"]


def test_an_upload_over_the_limit_is_rejected_before_it_is_sent(demo):
    with socket.create_connection(("127.0.0.1", demo.port), timeout=30) as connection:
        connection.sendall(
            "POST /api/ledger/imports HTTP/1.1\r\nHost: test\r\n"
            f"Authorization: Bearer {demo.service.token}\r\n"
            f"Content-Length: {128 * 2**20 + 1}\r\n\r\nfrom".encode()
        )
        assert connection.recv(12) == b"HTTP/1.1 413"


def test_a_wallet_is_reconciled_with_a_statement(service, asset_code, carol):
    bank, client = service.wallet(asset_code, type="ASSET"), make_unique_name("test:")
    service.wallet(asset_code, name=client)
    ledger_csv = f"""date,from,to,amount,reference
    2026-02-27,{bank},{client},1,before the period
    2026-03-02,{bank},{client},1500,INV-1
    2026-03-03,{client},{bank},40,
    2026-03-04,{bank},{client},7,"""
    get_response_data(service.post("/ledger/imports", content=ledger_csv))
    statement = """Booking date;Paid out;Paid in;Ref
    01.03.2026;;1.500,00;inv-1
    05.03.2026;40,00;;
    31.03.2026;2,50;;fee"""
    path = f"/ledger/wallets/{bank}/reconcile"
    report = get_response_data(service.post(path, content=statement))
    assert [(item["by"], item["ledger"]["amount"]) for item in report["matched"]] == [
        ("REFERENCE", "1500.00"),
        ("AMOUNT_AND_DATE", "-40.00"),
    ]
    assert [(item["row"], item["amount"]) for item in report["missingFromLedger"]] == [(4, "-2.50")]
    assert [item["amount"] for item in report["missingFromStatement"]] == ["7.00"]
    assert (report["reconciled"], report["ambiguous"]) == (False, [])
    assert report["columns"][1] == {"header": "Paid out", "readAs": "out"}
    full_range_report = get_response_data(
        service.post(path, content=statement, params={"from": "0001-01-01"})
    )
    assert len(full_range_report["missingFromStatement"]) == 2
    options = {"ignore": "Points", "value": "status:Storno=cancelled", "skip": 4}
    rows = ["date,amount,status,Points", "2026-03-02,1500,,1.5", "2026-03-02,9,Storno,", "End"]
    partial_report = get_response_data(service.post(path, content="\n".join(rows), params=options))
    assert (partial_report["reconciled"], partial_report["leftOut"]) == (
        True,
        [{"row": 3, "reason": "CANCELLED"}, {"row": 4, "reason": "SKIPPED"}],
    )
    other_currency = "date,amount,currency\n2026-03-02,1,EUR"
    assert get_response_error(service.post(path, content=other_currency)) == (
        400,
        "VALIDATION_ERROR",
    )
    assert get_response_error(carol.post(path, content=statement)) == (403, "FORBIDDEN")
