"""Advances escrows through their lifecycle over HTTP."""

from tests.support.harness import get_response_data


def create_escrow_through_steps(buyer, seller, *steps, **terms):
    """Create an escrow, apply `steps` such as `fund` or `milestones/1/fund`, and return it."""
    body = {"title": "A lamp", "amount": 10, "currency": "USD", "sellerId": seller.user["id"]}
    escrow = get_response_data(buyer.post("/escrows", json=body | terms), 201)
    for step in steps:
        party = buyer if step.endswith(("fund", "approve", "dispute")) else seller
        escrow = get_response_data(
            party.post(f"/escrows/{escrow['id']}/{step}", json={"reason": "Broken"})
        )
    return escrow


def create_disputed_escrow(buyer, seller, **terms):
    """Create a disputed escrow, and return the escrow id and the inquiry id."""
    escrow = create_escrow_through_steps(buyer, seller, "accept", "fund", "dispute", **terms)
    return escrow["id"], escrow["inquiryId"]


def resolve_dispute(admin, escrow, action="return-funds", **award):
    """As `admin`, resolve the dispute of the escrow with id `escrow` by `action`."""
    get_response_data(
        admin.post(f"/admin/escrows/{escrow}/{action}", json={"reason": "Fair", **award}), 200
    )
