"""How escrow's privileged actions are shown to administrators."""

from decimal import Decimal

from counterfoil.commands.principals.users import AddCustomer
from counterfoil.demo.setup import PASSWORDS
from counterfoil.domain.user import Role, User
from counterfoil.features.escrow.commands.terms import CreateEscrow
from counterfoil.features.escrow.domain.escrow import Escrow
from tests.commands.test_summaries import ESCROW_ACTIONS, assert_summaries
from tests.features.escrow.support import create_disputed_escrow
from tests.pages.test_console import decide_approval
from tests.pages.test_stale_forms import list_pending
from tests.support.browser import BrowserClient
from tests.support.harness import get_response_data


def test_every_action_has_summary_in_major_units(direct):
    ann, ben = (direct.execute(AddCustomer(name)).state(User).id for name in ("ann", "ben"))
    terms = {"title": "Lamp", "amount": Decimal(50), "currency": "USD", "seller_id": ben}
    escrow = direct.execute(CreateEscrow(**terms, on_behalf_of=ann)).state(Escrow).id
    summary_examples = [
        ("escrow.fee", {"basisPoints": 0}, "Charge 0% on new escrows"),
        (
            "escrow.force_close",
            {"escrow": escrow, "buyerAmount": "30", "sellerAmount": "20"},
            "Close an escrow of 50.00 USD: 30 USD to the buyer, ann,"
            " and 20 USD, before any fee, to the seller, ben",
        ),
        (
            "escrow.return_funds",
            {"escrow": escrow, "milestone": 1},
            "Return what is held for milestone 1 of an escrow of 50.00 USD to the buyer, ann",
        ),
    ]
    assert_summaries(direct, summary_examples, ESCROW_ACTIONS)


def test_ruling_is_approved_in_the_console(demo):
    requester = demo.admin()
    root = BrowserClient(demo).log_in("superadmin@novapay.com", PASSWORDS[Role.SUPER_ADMIN])
    buyer, seller = demo.new_user(USD="2000"), demo.new_user(USD=None)
    escrow, _ = create_disputed_escrow(buyer, seller, amount=2000)
    split = {"buyerAmount": "1500", "sellerAmount": "500", "reason": "Late"}
    get_response_data(requester.command(f"/admin/escrows/{escrow}/force-close", split), 202)
    decide_approval(root, f"an escrow of 2000.00 USD: 1500 USD to the buyer, {buyer.user['email']}")


def test_pending_ruling_is_shown(demo):
    admin = BrowserClient(demo).log_in("admin@novapay.com", PASSWORDS[Role.ADMIN])
    buyer, seller = demo.new_user(USD="2000"), demo.new_user(USD=None)
    path = f"/escrows/{create_disputed_escrow(buyer, seller, amount=2000)[0]}"
    (pending,) = list_pending(admin.open(path).submit(f"{path}/return-funds", reason="Late"))
    assert "Return what is held for an escrow of 2000.00 USD" in pending
