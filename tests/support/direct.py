"""An in-process ledger: the real write path and projectors, with no server."""

import asyncio
from contextlib import ExitStack
from decimal import Decimal
from tempfile import TemporaryDirectory

import psycopg

from counterfoil.audit import record
from counterfoil.bootstrap import make_sync_container
from counterfoil.commands.accounting.entries import Entry
from counterfoil.commands.accounting.transactions import PostTransaction
from counterfoil.commands.accounting.wallets import OpenLedgerWallet
from counterfoil.commands.ledger import OpenLedger, build_genesis_event
from counterfoil.commands.write_path import idempotency
from counterfoil.container import AsyncContainer
from counterfoil.domain.model import OPERATOR
from counterfoil.domain.user import Actor, Profile, Role
from counterfoil.domain.wallet import Wallet
from counterfoil.infra.settings import Settings
from counterfoil.infra.store.migrate import migrate
from tests.support.catalogs import FEATURES
from tests.support.harness import build_entries, make_unique_name

SERVICE = Actor(OPERATOR, Role.SERVICE)
SECRET = "a secret that only these tests use"


def build_journal_command(*legs):
    """Build a `PostTransaction` from (wallet id, amount) `legs`. A negative amount is a debit."""
    return PostTransaction(
        [
            Entry(entry["walletId"], entry["type"], Decimal(entry["amount"]))
            for entry in build_entries(*legs)
        ]
    )


class InProcessLedger(ExitStack):
    """A ledger in `database_url`, with synchronous wrappers around its async container."""

    def __init__(self, database_url):
        super().__init__()
        migrate(database_url)
        self.settings = Settings(
            database_url=database_url,
            secret=SECRET,
            data_dir=self.enter_context(TemporaryDirectory()),
        )
        self.run = self.enter_context(asyncio.Runner()).run
        self.store = self.enter_context(make_sync_container(self.settings))
        self.store.projector.create_tables()
        self.engine = self.new_engine()

    def new_engine(self, features=None):
        """Create an `AsyncContainer` with a separate writer and cache, like another process."""
        engine = self.run(AsyncContainer(self.settings, features or FEATURES).__aenter__())
        self.callback(lambda: self.run(engine.__aexit__()))
        return engine

    def opening(self):
        """Build the `OpenLedger` command that writes the genesis record."""
        return OpenLedger(
            build_genesis_event(self.engine.keyring), Profile("root@example.com"), "no password"
        )

    def claim(self, key, request_payload):
        """Build the service's idempotency key for `key` and `request_payload`."""
        return idempotency.build_idempotency_key(
            self.engine.keyring, SERVICE.id, key, request_payload, expires=False
        )

    def execute(self, command, claim=None):
        """Execute `command` as the service, with the optional idempotency key `claim`."""
        return self.run(self.engine.bus.execute(SERVICE, command, claim))

    def together(self, *calls):
        """Start `calls` in one event loop iteration. Return each result or exception."""

        async def gather():
            return await asyncio.gather(*calls, return_exceptions=True)

        return self.run(gather())

    def wallet(self, currency="USD", **fields):
        """Open a ledger wallet and return its id."""
        return (
            self.execute(OpenLedgerWallet(make_unique_name("test:"), currency, **fields))
            .state(Wallet)
            .id
        )

    def fetch_advisory_locks(self):
        """Return the `objid` row of each advisory lock in this database."""
        return self.sql(
            "SELECT objid FROM pg_locks JOIN pg_database ON database = pg_database.oid"
            " WHERE locktype = 'advisory' AND datname = current_database()"
        )

    def fetch_snapshot_balance_minor(self, wallet):
        """Return the balance of `wallet` from its snapshot, in minor units."""
        return self.run(self.engine.snapshots.find(Wallet, wallet)).balance_minor

    def fetch_projected_balance_minor(self, wallet):
        """Return the balance of `wallet` from the projection, in minor units."""

        async def fetch_balance():
            return await self.engine.balances.wallet(wallet)

        return self.run(fetch_balance()).balance_minor

    def head(self):
        """Return the position of the last event in the log."""
        return self.store.tail.fetch_head().position

    def project(self):
        """Update the projections to the head of the log."""
        self.store.projector.catch_up(self.head())

    def sql(self, statement, parameters=None):
        """Execute `statement` and return its rows, if any."""
        with psycopg.connect(self.settings.database_url) as connection:
            cursor = connection.execute(statement, parameters)
            return cursor.fetchall() if cursor.description else None

    def chain(self):
        """Return all records, asserting that they form one hash chain with no gaps."""
        records, previous_hash = [], record.NO_HASH
        for (line,) in self.sql("SELECT state FROM counterfoil_events ORDER BY notification_id"):
            records.append(record.parse_record(line))
            assert (records[-1].position, records[-1].prev) == (len(records), previous_hash.hex())
            previous_hash = record.hash_record(line)
        return records
