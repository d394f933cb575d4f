"""A ledger in memory: the real commands, records and replay, with no database."""

from datetime import UTC, datetime

from counterfoil.audit import record
from counterfoil.audit.replay import Replay
from counterfoil.commands.accounting.chart import StoreChart
from counterfoil.commands.accounting.templates import StoreTemplate
from counterfoil.commands.accounting.transactions import PostTransaction
from counterfoil.commands.validation import convert_input
from counterfoil.commands.write_path.unit_of_work import Cache, IdGenerator, UnitOfWork
from counterfoil.domain.asset import get_unit
from counterfoil.domain.catalog import CORE_CATALOG
from counterfoil.domain.ledger import FORMAT, LEDGER_ID, LedgerOpened
from counterfoil.domain.model import OPERATOR, LedgerState
from counterfoil.domain.time import format_timestamp
from counterfoil.domain.user import Actor, Role
from counterfoil.domain.wallet import Wallet, format_wallet_alias


class _CompleteCache(Cache):
    def __missing__(self, key):
        return None


class MemoryLedger:
    """Each accepted command is also encoded and replayed, which must give the same state."""

    def __init__(self, catalog=CORE_CATALOG):
        self.now = datetime(2027, 1, 4, 12, tzinfo=UTC)
        self.state = LedgerState(_CompleteCache())
        self.lines = []
        self._private_parts = {}
        self._replay = Replay(catalog, lambda first, last: self._private_parts)
        self._catalog, self._ids = catalog, IdGenerator(self.now)
        self._apply(lambda work: work.start(LedgerOpened(FORMAT, "test", "key"), stream=LEDGER_ID))

    def execute(self, command_type, **fields):
        """Decide a command whose `fields` are as in JSON, and return its recorded events."""
        return self._apply(convert_input(fields, command_type).decide)

    def execute_as(self, actor, command):
        """Decide the instance `command` as `actor`, and return its recorded events."""
        return self._apply(command.decide, actor)

    def store_chart(self, *accounts):
        """An account may be just its pattern."""
        accounts = [{"pattern": a} if isinstance(a, str) else a for a in accounts]
        self.execute(StoreChart, accounts=accounts)

    def store_template(self, name, **definition):
        self.execute(StoreTemplate, name=name, definition=definition)

    def post(self, **fields):
        """Post a transaction, and return its legs as (wallet name, amount) pairs."""
        return self.format_legs(self.execute(PostTransaction, **fields)[-1])

    def format_legs(self, recorded):
        return [
            (
                self.state.get(Wallet, posting.wallet).name,
                get_unit(self.state, posting.asset).to_major(int(posting.amount)),
            )
            for posting in recorded.event.postings
        ]

    def find_wallet(self, name):
        return self.state.find(Wallet, format_wallet_alias(name))

    def _apply(self, decide, actor=None):
        at, actor = format_timestamp(self.now), actor or Actor(OPERATOR, Role.SERVICE)
        work = UnitOfWork(
            self.state.states, len(self.lines), self.now, at, self._ids, actor, self._catalog
        )
        try:
            decide(work)
        except Exception:
            work.discard()
            raise
        for recorded in work.recorded_events:
            previous_hash = record.hash_record(self.lines[-1]) if self.lines else record.NO_HASH
            line, private_part = record.encode_record(recorded, previous_hash, more=False)
            if private_part:
                self._private_parts[recorded.position] = private_part
            self.lines.append(line)
            list(self._replay.iterate_steps([record.parse_record(line)]))
        assert {key: self._replay.ledger_state.states[key] for key in work.changes} == work.changes
        return work.recorded_events


def make_movement(amount, sources, targets, currency="EUR"):
    """`sources` and `targets` are lists, in which an item may be just a wallet's name."""

    def expand_parts(parts):
        return [{"wallet": part} if isinstance(part, str) else part for part in parts]

    return {
        "currency": currency,
        "amount": amount,
        "from": expand_parts(sources),
        "to": expand_parts(targets),
    }
