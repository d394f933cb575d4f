"""The escrow feature, through its forms."""

import pytest

from counterfoil.demo.setup import PASSWORDS
from counterfoil.domain.user import Role
from tests.support.browser import BrowserClient
from tests.support.forms import MARKUP, build_upload, create_parties, get_invalid_field
from tests.support.harness import get_response_data

parties = pytest.fixture(create_parties, name="parties", scope="module")


def offer_escrow(parties, status=200, **form_input):
    _, seller, buyer_browser, _ = parties
    terms = {"title": MARKUP, "otherParty": seller.user["email"], "amount": "100.00"}
    return buyer_browser.open("/escrows/new").submit("/escrows/new", status, **terms | form_input)


def test_an_escrow_goes_through_a_dispute_to_a_split(demo, parties):
    buyer, _, buyer_browser, seller_browser = parties
    path = offer_escrow(parties).answer.url.path
    assert "Your turn" in seller_browser.open("/escrows").text
    seller_browser.open(path).submit(f"{path}/accept")
    buyer_browser.open(path).submit(f"{path}/fund").submit(f"{path}/dispute", reason=MARKUP)
    inquiry = get_response_data(buyer.get(path))["inquiryId"]
    seller_browser.open(path).submit(f"{path}/inquiries/{inquiry}/messages", text="It was sent")
    seller_browser.submit(
        f"{path}/inquiries/{inquiry}/evidence", files=build_upload(b"proof", "note.txt")
    )
    assert (
        buyer_browser.get(buyer_browser.open(path).page.find("a", string="note.txt")["href"]).text
        == "proof"
    )
    assert not buyer_browser.page.find("form", action=f"{path}/force-close")

    admin = (
        BrowserClient(demo)
        .log_in("admin@novapay.com", PASSWORDS[Role.ADMIN])
        .open("/admin/disputes")
    )
    link = admin.page.find("a", href=f"{path}?dispute={inquiry}")
    assert link.text == MARKUP
    assert "100.00 USD" in link.find_parent("tr").text
    assert "It was sent" in admin.open(link["href"]).text
    ruling = {"buyerAmount": "40", "reason": "Half done"}
    admin.submit(f"{path}/force-close", 400, sellerAmount="70", **ruling)
    assert get_invalid_field(admin) == "buyerAmount"
    admin.submit(f"{path}/force-close", sellerAmount="60", **ruling)
    assert "Returned to the buyer 40.00" in admin.text
    assert not admin.page.find(id="typed")


def test_milestones_advance_independently(parties):
    *_, buyer_browser, seller_browser = parties
    amounts = {"milestones[0].amount": "30", "milestones[1].amount": "70"}
    path = offer_escrow(parties, deliveryDeadline="2999-01-01T10:00", **amounts).answer.url.path
    seller_browser.open(path).submit(f"{path}/accept")
    buyer_browser.open(path).submit(f"{path}/milestones/2/fund")
    assert "Your turn" in seller_browser.open("/escrows?status=OPEN").text
    seller_browser.open(path).submit(f"{path}/milestones/2/deliver")
    assert "Approve and release 70.00 USD" in buyer_browser.open(path).text
    assert (
        "Approved by the buyer (milestone 2)"
        in buyer_browser.submit(f"{path}/milestones/2/approve").text
    )


@pytest.mark.parametrize(
    ("name", "form_input", "status"),
    [
        ("otherParty", "nobody@example.com", 404),
        ("inspectionDays", "0", 400),
        ("expiresAt", "soon", 400),
        ("deliveryDeadline", "2001-01-01T10:00", 400),
        ("amount", "1.001", 400),
        ("amount", "1,000", 400),
    ],
)
def test_invalid_escrow_field_is_marked(parties, name, form_input, status):
    assert get_invalid_field(offer_escrow(parties, status, **{name: form_input})) == name
