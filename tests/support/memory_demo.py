"""The demo ledger in memory: the real commands, with a controllable clock."""

from datetime import UTC, datetime, timedelta

from counterfoil.commands.write_path.unit_of_work import Cache, IdGenerator, UnitOfWork
from counterfoil.demo.setup import OpenDemo
from counterfoil.domain.errors import DomainError
from counterfoil.domain.ledger import LedgerOpened
from counterfoil.domain.model import LedgerState
from counterfoil.domain.time import format_timestamp
from counterfoil.domain.user import OPERATOR_ACTOR, Actor, Role, User, format_email_alias
from tests.support.catalogs import CATALOG

EMAILS = {
    "buyer": "alice@example.com",
    "seller": "bob@example.com",
    "stranger": "emp1@acmecorp.com",
    "admin": "admin@novapay.com",
}


class _CompleteCache(Cache):
    def __missing__(self, key):
        return None


class MemoryDemo:
    """Commands run as an actor in `EMAILS`, or as the operator if the name is None."""

    def __init__(self):
        self.ledger_state = LedgerState(_CompleteCache())
        self.now, self.recorded_events = datetime(2027, 1, 1, tzinfo=UTC), []
        self._ids = IdGenerator(self.now)
        self.run(None, OpenDemo(LedgerOpened(1, "test", "key", True), dict.fromkeys(Role, "hash")))

    def user(self, actor_name):
        return self.ledger_state.get(User, format_email_alias(EMAILS[actor_name]))

    def run(self, actor_name, command):
        actor = (
            Actor(self.user(actor_name).id, self.user(actor_name).role)
            if actor_name
            else OPERATOR_ACTOR
        )
        at = format_timestamp(self.now)
        unit_of_work = UnitOfWork(
            self.ledger_state.states,
            len(self.recorded_events),
            self.now,
            at,
            self._ids,
            actor,
            CATALOG,
        )
        try:
            command.decide(unit_of_work)
        except DomainError:
            unit_of_work.discard()
            raise
        self.recorded_events += unit_of_work.recorded_events

    def advance_clock(self, days):
        self.now += timedelta(days=days)
