from hashlib import sha256

import pytest

from counterfoil.features.escrow.domain.inquiry import MAX_FILES_PER_AUTHOR, MAX_MESSAGES_PER_AUTHOR
from counterfoil.features.escrow.http.inquiries import MAX_EVIDENCE_BYTES
from counterfoil.features.kafka.tasks import _build_message
from tests.features.escrow.support import (
    create_disputed_escrow,
    create_escrow_through_steps,
    resolve_dispute,
)
from tests.support.catalogs import CATALOG
from tests.support.harness import get_response_data, get_response_error, wait_until


@pytest.fixture
def open_inquiry(carol, dave, asset_code, open_user_wallet):
    """Open a dispute. Return the escrow's id and the inquiry's path."""
    open_user_wallet(carol, "100.00")
    escrow, inquiry = create_disputed_escrow(carol, dave, currency=asset_code)
    return escrow, f"/inquiries/{inquiry}"


def test_inquiry_lifecycle_from_dispute_to_ruling(demo, carol, dave, admin, root, open_inquiry):
    escrow, path = open_inquiry
    for author in carol, dave, admin:
        get_response_data(author.post(path + "/messages", json={"text": " <b>Look</b> "}), 201)
    content = b"<script>alert(1)</script>"
    evidence = get_response_data(dave.post(path + "/evidence?name=a.html", content=content), 201)
    evidence_path = f"{path}/evidence/{sha256(content).hexdigest()}"
    assert get_response_error(carol.post(path + "/evidence", content=content))[0] == 409
    for reader in carol, dave, admin:
        inquiry = get_response_data(reader.get(path))
        assert (inquiry["reason"], inquiry["evidence"]) == ("Broken", [evidence])
        assert [(message["side"], message["text"]) for message in inquiry["messages"]] == [
            (side, "<b>Look</b>") for side in ("BUYER", "SELLER", "ADMINISTRATOR")
        ]
        assert len(reader.all("/inquiries", status="OPEN", escrowId=escrow)) == 1
        download = reader.get(evidence_path)
        assert download.content == content
        assert download.headers["Content-Disposition"].startswith("attachment")
    assert demo.corporate().all("/inquiries", escrowId=escrow) == []

    get_response_data(
        root.approve(admin.post(f"/admin/escrows/{escrow}/return-funds", json={"reason": "Fair"}))
    )

    assert admin.all("/inquiries", status="OPEN", escrowId=escrow) == []
    assert get_response_error(carol.post(path + "/messages", json={"text": "But"})) == (
        409,
        "INVALID_STATE",
    )
    assert get_response_error(carol.post(path + "/evidence", content=b"late")) == (
        409,
        "INVALID_STATE",
    )
    assert not list(demo.folder.rglob(f"*{sha256(b'late').hexdigest()}"))
    assert carol.get(evidence_path).content == content
    lines = demo.sql(
        "SELECT state FROM counterfoil_events WHERE originator_id = ANY (%s::uuid[])"
        " ORDER BY notification_id",
        [[escrow, inquiry["id"]]],
    )
    assert evidence["sha256"].encode() in lines[-3][0]
    assert not any(b"Look" in line or b"a.html" in line for (line,) in lines)
    topics = [_build_message(line, CATALOG).topic for (line,) in lines]
    assert (topics.count("escrow.transitioned"), topics.count("inquiry.created")) == (4, 1)


def test_a_service_writes_for_a_party_and_a_retry_adds_nothing(
    demo, service, dave, admin, open_inquiry
):
    _, path = open_inquiry
    body = {"text": "Hello"}
    assert get_response_error(service.post(path + "/messages", json=body))[0] == 400
    non_party_body = body | {"onBehalfOf": admin.user["id"]}
    assert get_response_error(service.post(path + "/messages", json=non_party_body))[0] == 404
    as_dave = {"onBehalfOf": dave.user["email"]}
    assert (
        get_response_data(service.post(path + "/messages", json=body | as_dave))["side"] == "SELLER"
    )
    upload = {"params": as_dave, "content": b"receipt", "headers": {"Idempotency-Key": path}}
    first, retry = (get_response_data(service.post(path + "/evidence", **upload)) for _ in range(2))
    assert get_response_data(dave.get(path))["evidence"] == [first] == [retry]
    (stored_file,) = demo.folder.rglob(f"*{first['sha256']}")
    assert stored_file.parent.name == dave.user["id"]


def test_message_and_evidence_limits_apply_per_user(carol, dave, open_inquiry):
    _, path = open_inquiry
    messages_path, evidence_path = path + "/messages", path + "/evidence"
    for text in " ", "x" * 4097:
        assert get_response_error(carol.post(messages_path, json={"text": text}))[0] == 400
    assert get_response_error(carol.post(evidence_path, content=b""))[0] == 400
    assert (
        get_response_error(carol.post(evidence_path, content=bytes(MAX_EVIDENCE_BYTES + 1)))[0]
        == 413
    )
    for n in range(MAX_FILES_PER_AUTHOR):
        get_response_data(carol.post(evidence_path, content=b"%d" % n))
    for _ in range(MAX_MESSAGES_PER_AUTHOR):
        get_response_data(carol.post(messages_path, json={"text": "Again"}))
    for party, status in (carol, 409), (dave, 201):
        assert party.post(evidence_path, content=b"more").status_code == status
        assert party.post(messages_path, json={"text": "More"}).status_code == status


def test_each_step_notifies_once_and_appears_on_the_dashboard(demo, admin):
    buyer, seller = demo.new_user(USD="100"), demo.new_user()

    def list_notifications(party):
        return [item for item in party.all("/notifications")[::-1] if "100.00" not in item["title"]]

    create_escrow_through_steps(buyer, seller, "accept", "fund", "start", "deliver", "approve")
    create_escrow_through_steps(buyer, seller, "accept", "fund", "cancel")
    steps = "accept", "milestones/2/fund", "milestones/2/dispute"
    milestone_escrow = create_escrow_through_steps(
        buyer, seller, *steps, milestones=[{"amount": 4}, {"amount": 6}]
    )
    path = f"/inquiries/{milestone_escrow['milestones'][1]['inquiryId']}"
    get_response_data(buyer.post(path + "/messages", json={"text": "Hello"}))
    resolve_dispute(admin, milestone_escrow["id"], "force-close", buyerAmount=1, sellerAmount=5)

    offer_title = "You are offered an escrow of 10.00 USD"
    notifications = [item for item in list_notifications(seller) if item["category"] != "security"]
    assert [item["title"].removeprefix("Escrow ") for item in notifications] == [
        *(offer_title, "accepted", "funded", "started", "delivered", "approved"),
        *(offer_title, "accepted", "funded", "cancelled"),
        *(offer_title, "accepted", "Milestone 2 funded", "Milestone 2 disputed"),
        *("A new message in your dispute", "Milestone 2 resolved"),
    ]
    assert notifications[-1]["body"] == (
        "The seller was paid 4.95 USD, after the fee. The buyer got 1.00 USD back.\nEscrow: A lamp"
    )
    buyer_categories = [
        item["category"] for item in list_notifications(buyer) if item["category"] != "security"
    ]
    assert buyer_categories == ["escrow"] * (len(notifications) - 1)
    address = seller.user["email"]
    wait_until(lambda: "Milestone 2 resolved" in [mail["Subject"] for mail in demo.mail(address)])

    dashboard = get_response_data(buyer.get("/dashboard"))
    assert [wallet["balance"] for wallet in dashboard["wallets"]] == ["85.00"]
    assert [(item["id"], item["actions"]) for item in dashboard["escrows"]] == [
        (milestone_escrow["id"], ["fund", "cancel"])
    ]
    assert dashboard["notifications"] == get_response_data(buyer.get("/notifications?limit=10"))
    assert dashboard["unread"] == len(buyer.all("/notifications"))
    assert not dashboard["hasMoreEscrows"]
    assert get_response_data(demo.super_admin().get("/dashboard"))["escrows"] == []
