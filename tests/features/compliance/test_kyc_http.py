import hashlib
import hmac
import json
import time
from datetime import UTC, datetime, timedelta
from http.server import BaseHTTPRequestHandler, HTTPServer
from pathlib import Path
from threading import Thread

import pytest

from tests.support.harness import get_response_data, get_response_error, make_unique_name

APP_TOKEN, KEY, WEBHOOK_SECRET = "prd:app", b"request key", b"webhook secret"
PDF = b"%PDF-1.7 a passport"


class FakeSumsub(BaseHTTPRequestHandler):
    def do_POST(self):
        body = self.rfile.read(int(self.headers["Content-Length"]))
        timestamp, payload = self.headers["X-App-Access-Ts"], json.loads(body)
        signature = hmac.new(
            self.server.key, (timestamp + self.command + self.path).encode() + body, "sha256"
        )
        is_authentic = (
            self.path == "/resources/accessTokens/sdk"
            and self.headers["X-App-Token"] == APP_TOKEN
            and self.headers["X-App-Access-Sig"] == signature.hexdigest()
            and abs(int(timestamp) - time.time()) < 60
        )
        self.send_response(200 if is_authentic else 401)
        self.end_headers()
        self.wfile.write(
            json.dumps({"token": f"{payload['levelName']}:{payload['userId']}"}).encode()
        )

    def log_message(self, *_):
        pass


@pytest.fixture(scope="module")
def sumsub():
    with HTTPServer(("127.0.0.1", 0), FakeSumsub) as server:
        server.key = KEY
        Thread(target=server.serve_forever, args=[0.02], daemon=True).start()
        yield server
        server.shutdown()


@pytest.fixture(scope="module")
def ledger(new_module_ledger, sumsub, tmp_path_factory):
    key_file = tmp_path_factory.mktemp("secrets") / "key"
    key_file.write_bytes(KEY + b"\n")
    return new_module_ledger(
        COUNTERFOIL_SUMSUB_URL=f"http://127.0.0.1:{sumsub.server_port}",
        COUNTERFOIL_SUMSUB_APP_TOKEN=APP_TOKEN,
        COUNTERFOIL_SUMSUB_SECRET_KEY_FILE=str(key_file),
        COUNTERFOIL_SUMSUB_WEBHOOK_SECRET=WEBHOOK_SECRET.decode(),
        COUNTERFOIL_SUMSUB_LEVEL="full",
        no_proxy="127.0.0.1",
    ).start("--demo", workers=1)


@pytest.fixture
def customer_id(ledger):
    return get_response_data(
        ledger.service.post("/ledger/customers", json={"externalId": make_unique_name()})
    )["user"]["id"]


def send_webhook(ledger, body, secret=WEBHOOK_SECRET, digest="sha256"):
    headers = {
        "X-Payload-Digest": hmac.new(secret, body, digest).hexdigest(),
        "X-Payload-Digest-Alg": f"HMAC_{digest.upper()}_HEX",
    }
    return ledger.client().post("/kyc/sumsub/webhook", content=body, headers=headers)


def build_review(user_id, review_answer="GREEN", ahead_s=0, reject_type="FINAL", **fields):
    rejection = {"reviewRejectType": reject_type} if review_answer == "RED" else {}
    created_at = datetime.now(UTC) + timedelta(seconds=ahead_s)
    payload = {
        "type": "applicantReviewed",
        "externalUserId": user_id,
        "levelName": "full",
        "reviewResult": {"reviewAnswer": review_answer, **rejection},
        "sandboxMode": False,
        "createdAtMs": f"{created_at:%Y-%m-%d %H:%M:%S.%f}"[:-3],
    }
    return json.dumps(payload | fields).encode()


def get_kyc_status(ledger, user_id):
    return get_response_data(ledger.service.get(f"/admin/users/{user_id}"))["kycStatus"]


def override_status(client, user_id, status):
    return client.patch(
        f"/admin/users/{user_id}/kyc", json={"status": status, "reason": "Seen in person"}
    )


def upload_document(user, content, **headers):
    return user.post("/kyc/documents?type=PASSPORT", content=content, headers=headers)


def test_sumsub_approval_lifts_the_threshold_and_notifies_once(ledger):
    alice = ledger.login("alice@example.com")
    user_id = alice.user["id"]
    get_response_data(ledger.service.put("/admin/kyc/thresholds/USD", json={"amount": "100"}))
    get_response_data(alice.transfer(None, "bob@example.com", "100.00"))
    assert get_response_error(alice.transfer(None, "bob@example.com", "100.01")) == (
        403,
        "KYC_REQUIRED",
    )
    quote_body = {"fromCurrency": "USD", "toCurrency": "EUR", "sourceAmount": "200"}
    quote = get_response_data(alice.post("/fx/quote", json=quote_body))["id"]
    exchange = {"quoteId": quote, "receiverEmail": "bob@example.com"}
    assert get_response_error(alice.command("/fx/transfer", exchange)) == (403, "KYC_REQUIRED")

    assert get_response_data(alice.post("/kyc/token"))["token"] == f"full:{user_id}"
    green_review, stale_review = (
        build_review(user_id),
        build_review(user_id, ahead_s=-5, type="applicantPending", reviewResult=None),
    )
    repeated_review = build_review(user_id, ahead_s=1, type="applicantWorkflowCompleted")
    applied_flags = [
        get_response_data(send_webhook(ledger, body))["applied"]
        for body in (green_review, green_review, stale_review, repeated_review)
    ]
    assert applied_flags == [True, False, False, True]
    expected = {"userId": user_id, "status": "VERIFIED", "source": "SUMSUB", "kycVersion": 2}
    assert get_response_data(alice.get("/kyc")) == expected
    get_response_data(alice.transfer(None, "bob@example.com", "100.01"))
    get_response_data(alice.command("/fx/transfer", exchange))
    titles = [
        notification["title"]
        for notification in alice.all("/notifications")
        if notification["type"] == "kyc.decided"
    ]
    assert titles == ["Your identity is verified"]


def test_only_a_signed_production_review_at_the_configured_level_applies(ledger, customer_id):
    assert get_response_error(
        send_webhook(ledger, build_review(customer_id), secret=b"another")
    ) == (
        401,
        "INVALID_TOKEN",
    )
    assert (
        get_response_error(send_webhook(ledger, build_review(customer_id), digest="sha1"))[0] == 401
    )
    assert (
        get_response_error(
            ledger.client().post("/kyc/sumsub/webhook", content=build_review(customer_id))
        )[0]
        == 401
    )
    for malformed_body in (b"[", b"\xff", build_review(customer_id, createdAtMs=None)):
        assert get_response_error(send_webhook(ledger, malformed_body))[0] == 400
    for ignored_body in (
        build_review(customer_id, levelName="email-only"),
        build_review(customer_id, sandboxMode="true"),
        build_review(customer_id, testMode=True),
        build_review(customer_id, type="applicantActionReviewed"),
        build_review("email:bob@example.com"),
        build_review("00000000-0000-7000-8000-000000000001"),
    ):
        assert not get_response_data(send_webhook(ledger, ignored_body))["applied"]
    assert get_kyc_status(ledger, customer_id) == "NOT_STARTED"
    get_response_data(send_webhook(ledger, build_review(customer_id, "RED"), digest="sha512"))
    assert get_kyc_status(ledger, customer_id) == "REJECTED"


def test_a_retry_review_asks_for_resubmission(ledger, customer_id):
    get_response_data(send_webhook(ledger, build_review(customer_id, "RED", reject_type="RETRY")))
    assert get_kyc_status(ledger, customer_id) == "NOT_STARTED"
    get_response_data(send_webhook(ledger, build_review(customer_id, ahead_s=1)))
    get_response_data(
        send_webhook(ledger, build_review(customer_id, "RED", 2, "RETRY", levelName="enhanced"))
    )
    assert get_kyc_status(ledger, customer_id) == "VERIFIED"


@pytest.mark.parametrize(
    ("fields", "expected_status"),
    [
        ({"createdAtMs": "2020-01-01 00:00:00.000"}, "REJECTED"),
        ({"levelName": "enhanced"}, "REJECTED"),
        ({"levelName": None}, "REJECTED"),
        ({"reject_type": "RETRY"}, "NOT_STARTED"),
        ({"type": "applicantReset", "levelName": "enhanced"}, "NOT_STARTED"),
    ],
)
def test_red_after_green_revokes_the_verification(ledger, customer_id, fields, expected_status):
    green_review = build_review(customer_id, createdAtMs="2020-01-01 00:00:00.000")
    assert get_response_data(send_webhook(ledger, green_review))["applied"]
    get_response_data(send_webhook(ledger, build_review(customer_id, "RED", **fields)))
    get_response_data(send_webhook(ledger, green_review))
    assert get_kyc_status(ledger, customer_id) == expected_status


def test_override_supersedes_earlier_reviews_and_a_manual_rejection_is_final(ledger, customer_id):
    earlier_review = build_review(customer_id, "RED", ahead_s=-5)
    get_response_data(override_status(ledger.service, customer_id, "VERIFIED"))
    assert not get_response_data(send_webhook(ledger, earlier_review))["applied"]
    assert get_response_data(send_webhook(ledger, build_review(customer_id, "RED", ahead_s=1)))[
        "applied"
    ]
    get_response_data(override_status(ledger.service, customer_id, "REJECTED"))
    assert not get_response_data(send_webhook(ledger, build_review(customer_id, ahead_s=2)))[
        "applied"
    ]
    assert (
        get_response_error(ledger.service.post(f"/ledger/customers/{customer_id}/kyc/token"))[0]
        == 409
    )


def test_sumsub_requires_a_verified_email_address(ledger):
    body = {"email": "new@example.com", "password": "x" * 8, "firstName": "A", "lastName": "B"}
    user = get_response_data(ledger.client().post("/auth/register", json=body))["user"]["id"]
    assert get_response_error(ledger.service.post(f"/ledger/customers/{user}/kyc/token"))[0] == 409
    assert not get_response_data(send_webhook(ledger, build_review(user)))["applied"]


def test_sumsub_error_returns_503(ledger, customer_id, sumsub, monkeypatch):
    path = f"/ledger/customers/{customer_id}/kyc/token"
    get_response_data(ledger.service.post(path))
    monkeypatch.setattr(sumsub, "key", b"rotated")
    assert get_response_error(ledger.service.post(path)) == (503, "UNAVAILABLE")


def test_sumsub_webhook_returns_404_when_not_configured(demo, dave):
    assert get_response_error(send_webhook(demo, build_review(dave.user["id"]), secret=b"")) == (
        404,
        "NOT_FOUND",
    )


def test_documents_are_for_their_owner_and_administrators(demo, admin, dave, service):
    owner = demo.new_user()
    user_id, html_content = owner.user["id"], b"<script>alert(1)</script>"
    first = get_response_data(upload_document(owner, PDF, **{"Idempotency-Key": "once"}), 201)
    assert first["sha256"] == hashlib.sha256(PDF).hexdigest()
    assert (
        get_response_data(upload_document(owner, PDF, **{"Idempotency-Key": "once"}), 201) == first
    )
    assert get_response_error(upload_document(owner, PDF)) == (409, "ALREADY_EXISTS")
    second = get_response_data(
        upload_document(owner, html_content, **{"Content-Type": "text/html"})
    )
    assert user_id in [item["id"] for item in admin.all("/admin/kyc")]

    path = f"/kyc/users/{user_id}/documents"
    assert (
        get_response_data(owner.get(path)) == get_response_data(admin.get(path)) == [second, first]
    )
    for client, document, content, content_type in (
        (owner, first, PDF, "application/pdf"),
        (admin, second, html_content, "application/octet-stream"),
    ):
        download = client.get(f"{path}/{document['sha256']}")
        assert (download.content, download.headers["Content-Type"]) == (content, content_type)
        assert download.headers["Content-Disposition"].startswith("attachment")
    for url in (path, f"{path}/{first['sha256']}"):
        assert (dave.get(url).status_code, service.get(url).status_code) == (404, 403)

    (read_entry,) = admin.all("/admin/audit-logs", subjectId=user_id, action="kyc.document_read")
    assert (read_entry["actorId"], read_entry["details"]) == (
        admin.user["id"],
        {"sha256": second["sha256"]},
    )

    assert get_response_error(upload_document(owner, b""))[0] == 400
    assert get_response_error(upload_document(owner, bytes(10 * 2**20 + 1)))[0] == 413
    assert [upload_document(owner, bytes([n])).status_code for n in range(19)] == [201] * 18 + [409]
    assert len(list(Path(demo.env["COUNTERFOIL_DATA_DIR"], "files/users", user_id).iterdir())) == 20

    stale_decision = {"status": "REJECTED"}
    stale_decision["expectedVersion"] = get_response_data(admin.get(f"/admin/users/{user_id}"))[
        "kycVersion"
    ]
    get_response_data(override_status(admin, user_id, "VERIFIED"))
    response = admin.patch(f"/admin/users/{user_id}/kyc", json=stale_decision)
    assert get_response_error(response) == (409, "INVALID_STATE")
    assert user_id not in [item["id"] for item in admin.all("/admin/kyc")]
    (decision_entry,) = admin.all("/admin/audit-logs", subjectId=user_id, action="kyc.decided")
    assert (decision_entry["actorId"], decision_entry["reason"]) == (
        admin.user["id"],
        "Seen in person",
    )


def test_loosening_a_threshold_or_overriding_own_status_requires_approval(admin, root, asset_code):
    def set_threshold(amount):
        return admin.put(f"/admin/kyc/thresholds/{asset_code}", json={"amount": amount})

    assert get_response_data(set_threshold("10"), 200)["kycThreshold"] == "10.00"
    get_response_data(set_threshold("0"), 200)
    for looser_amount in ("0.01", None):
        get_response_data(root.approve(set_threshold(looser_amount)))
    get_response_data(root.approve(override_status(admin, admin.user["id"], "VERIFIED")))
    assert get_response_data(admin.get("/kyc"))["status"] == "VERIFIED"
