from decimal import Decimal

from counterfoil.features.chains.domain import IncomingTransfer
from counterfoil.features.custody.commands.deposits import CreditDeposit
from counterfoil.features.escrow.commands.terms import CreateEscrow
from counterfoil.features.escrow.commands.transitions import FireTimer
from counterfoil.features.escrow.domain.escrow import Escrow
from tests.features.custody.test_listener import USDC, create_user, get_balance_minor
from tests.support.harness import build_clock_offset_sql, make_unique_name


def test_expired_escrow_redirects_deposits_and_refunds_prepayment(direct):
    def credit_deposit(owner, minor):
        arrival = IncomingTransfer(
            make_unique_name(), 0, 1, "token", "sender", "receiver", str(minor)
        )
        direct.execute(CreditDeposit("ethereum", USDC, arrival, owner))

    buyer, seller = create_user(direct), create_user(direct)
    credit_deposit(buyer, 1)
    terms = {"title": "Lamp", "amount": Decimal(1), "currency": USDC.code, "seller_id": seller}
    escrow = direct.execute(CreateEscrow(**terms, on_behalf_of=buyer)).state(Escrow)
    credit_deposit(escrow.id, 20)
    direct.sql(build_clock_offset_sql("31 days"))
    direct.engine = direct.new_engine()
    credit_deposit(escrow.id, 300)
    assert (
        get_balance_minor(direct, buyer),
        direct.fetch_snapshot_balance_minor(escrow.wallet),
    ) == (301, 20)
    direct.execute(FireTimer(escrow.id))
    assert (
        get_balance_minor(direct, buyer),
        direct.fetch_snapshot_balance_minor(escrow.wallet),
    ) == (321, 0)
