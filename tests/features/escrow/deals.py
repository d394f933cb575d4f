"""Escrow test driver: runs the real commands on in-memory state with a controllable clock."""

from datetime import timedelta
from decimal import Decimal

from counterfoil.domain.wallet import Wallet, format_main_wallet_alias, format_wallet_alias
from counterfoil.features.escrow.commands.terms import CreateEscrow, MilestoneTerms
from counterfoil.features.escrow.commands.transitions import ActionTerms, ActOnEscrow, FireTimer
from counterfoil.features.escrow.domain.escrow import Escrow
from counterfoil.features.escrow.domain.rules import Action
from tests.support.memory_demo import EMAILS, MemoryDemo


class Deal(MemoryDemo):
    """An escrow from Alice (buyer) to Bob (seller) in the demo ledger. Each has 1,000.00 USD."""

    def __init__(self, amount="100.00", milestones=(), **terms):
        super().__init__()
        create = CreateEscrow(
            title="A bicycle",
            amount=Decimal(amount),
            currency="USD",
            seller_email=EMAILS["seller"],
            milestones=[
                MilestoneTerms(Decimal(milestone_amount)) for milestone_amount in milestones
            ]
            or None,
            **{"delivery_deadline": self.now + timedelta(days=3), **terms},
        )
        self.run("buyer", create)
        self.id = self.recorded_events[-1].stream

    @property
    def escrow(self):
        return self.ledger_state.get(Escrow, self.id)

    def act(self, actor_name, *actions, milestone=None):
        for action in actions:
            self.run(
                actor_name, ActOnEscrow(self.id, Action(action), milestone, ActionTerms("Because"))
            )

    def fire_timer(self):
        self.run(None, FireTimer(self.id))

    def get_balances(self):
        keys = {
            actor_name: format_main_wallet_alias(self.user(actor_name).id, "USD")
            for actor_name in ("buyer", "seller")
        }
        keys |= {"fees": format_wallet_alias("income:fees:usd"), "held": self.escrow.wallet}
        return {
            actor_name: self.ledger_state.get(Wallet, key).balance_minor
            for actor_name, key in keys.items()
        }
