"""A scripted month of escrows, compared with figures calculated by hand."""

import json
from decimal import Decimal

from counterfoil.commands.accounting.assets import RegisterAsset
from counterfoil.commands.accounting.wallets import OpenLedgerWallet
from counterfoil.commands.principals.users import AddCustomer
from counterfoil.domain.user import OPERATOR_ACTOR, User
from counterfoil.domain.wallet import Wallet, WalletType
from counterfoil.features.escrow.commands.terms import CreateEscrow, MilestoneTerms, SetEscrowFee
from counterfoil.features.escrow.commands.transitions import (
    ActionTerms,
    ActOnEscrow,
    FireTimer,
    ForceClose,
    ReturnFunds,
)
from counterfoil.features.escrow.domain.escrow import Escrow
from counterfoil.features.escrow.domain.rules import Action
from counterfoil.features.escrow.projections import ESCROW_DAYS
from counterfoil.features.escrow.reports import EscrowReport
from counterfoil.projections.rebuild import rebuild
from counterfoil.reports.formats import parse_period
from tests.support.direct import build_journal_command
from tests.support.harness import build_clock_sql

DELIVERED = "accept fund start deliver"

# March in USD: 100 + 200 + 30 + 70 + 50 came in. Sellers had 99 + 148.50 + 29.70, buyers 50 + 50,
# and 70 is held. Of 5 funded, 3 were disputed, and 2 of those ended, after 48 and 12 hours.
MONTHS = """
2098-03-01,,USD,5,5,450.00,277.20,100.00,2.80,3,0.6000,2,108000
2098-03-01,ethereum,USDC,1,1,10.000000,9.900000,0.000000,0.100000,0,0.0000,0,
2098-04-01,,USD,0,0,0.00,0.00,70.00,0.00,0,,1,1166400
"""
WEEKS_IN_USD = """
2098-03-03,,USD,2,2,300.00,99.00,0.00,1.00,1,0.5000,0,
2098-03-10,,USD,1,2,100.00,148.50,50.00,1.50,0,0.0000,1,172800
2098-03-17,,USD,0,0,0.00,29.70,0.00,0.30,1,,0,
2098-03-31,,USD,2,1,50.00,0.00,120.00,0.00,1,1.0000,2,604800
"""
LAST_DAY = "2098-03-31,,USD,2,1,50.00,0.00,50.00,0.00,1,1.0000,1,43200"


def run_march_scenario(direct):
    def set_time(timestamp):
        direct.project()
        direct.sql(build_clock_sql(f"timestamptz '2098-{timestamp}+00'"))

    def execute_as_operator(command):
        direct.run(direct.engine.bus.execute(OPERATOR_ACTOR, command))

    def apply_actions(escrow, actions, milestone=None):
        for action in actions.split():
            terms = ActionTerms("Why", buyer if action in ("fund", "approve") else seller)
            direct.execute(ActOnEscrow(escrow, Action(action), milestone, terms))

    def create_escrow(amount, actions, currency="USD", **terms):
        terms |= {"amount": Decimal(amount), "currency": currency, "seller_id": seller}
        escrow = direct.execute(CreateEscrow(title="Goods", on_behalf_of=buyer, **terms))
        apply_actions(escrow.state(Escrow).id, actions)
        return escrow.state(Escrow).id

    buyer, seller = (direct.execute(AddCustomer(name)).state(User).id for name in "ab")
    direct.execute(RegisterAsset("USDC", 6, "ethereum"))
    execute_as_operator(SetEscrowFee(100))
    for code in ("USD", "USDC"):
        wallet_id = direct.execute(OpenLedgerWallet(code, code, owner_id=buyer)).state(Wallet).id
        direct.execute(
            build_journal_command(
                (direct.wallet(code, type=WalletType.ASSET), "-999"), (wallet_id, "999")
            )
        )

    set_time("03-03 00:00")
    create_escrow(100, f"{DELIVERED} approve")
    create_escrow(10, f"{DELIVERED} approve", "USDC")
    split = create_escrow(200, DELIVERED)
    set_time("03-09 23:00")
    apply_actions(split, "dispute")
    set_time("03-11 23:00")
    execute_as_operator(
        ForceClose(escrow=split, buyer_amount=Decimal(50), seller_amount=Decimal(150))
    )
    staged = create_escrow(
        100, "accept fund", milestones=[MilestoneTerms(Decimal(n)) for n in (30, 70)]
    )
    apply_actions(staged, "deliver", 1)
    set_time("03-19 00:00")
    execute_as_operator(FireTimer(staged))
    apply_actions(staged, "dispute", 2)
    set_time("03-31 11:59:59")
    create_escrow(500, "cancel")
    disputed = create_escrow(50, "accept fund dispute")
    set_time("03-31 23:59:59")
    execute_as_operator(ReturnFunds(escrow=disputed))
    set_time("04-01 12:00")
    execute_as_operator(ReturnFunds(escrow=staged))
    direct.project()


def test_escrow_report_is_correct_before_and_after_a_rebuild(direct):
    def render_report(by, start=None, end=None, output_format="csv", **filters):
        chunks = direct.engine.get(EscrowReport).stream_chunks(
            by, parse_period(start, end), output_format, **filters
        )

        async def read_chunks():
            return b"".join([chunk async for chunk in chunks]).decode()

        return direct.run(read_chunks())

    def assert_reports():
        assert render_report("month").split()[1:] == MONTHS.split()
        assert render_report("week", currency="USD").split()[1:] == WEEKS_IN_USD.split()
        assert render_report("day", "2098-03-31", "2098-03-31").split()[1:] == [LAST_DAY]
        (token,) = json.loads(render_report("month", output_format="json", chain="ethereum"))
        assert (token["currency"], token["gmv"]) == ("USDC", "10.000000")

    run_march_scenario(direct)
    assert_reports()
    direct.sql(f"DELETE FROM {ESCROW_DAYS.schema}.days")
    rebuild(direct.store.tail, direct.store.tracking, [ESCROW_DAYS])
    assert_reports()
