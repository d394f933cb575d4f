"""Disposable ledgers for tests, copied from a migrated template database."""

from collections.abc import Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import contextmanager
from pathlib import Path
from secrets import token_hex
from typing import Self, TypedDict

import psycopg
from psycopg.conninfo import make_conninfo
from psycopg.sql import SQL, Identifier

from counterfoil.bootstrap import prepare_ledger
from counterfoil.feature_set import FeatureSet
from counterfoil.infra.settings import Settings

_SECRET = "the public secret of disposable test ledgers"
_CREATE = SQL("CREATE DATABASE {} TEMPLATE {} ENCODING 'UTF8'")
_DROP = SQL("DROP DATABASE {} WITH (FORCE)")


class LedgerLocation(TypedDict):
    """Keyword arguments of `open_ledger`."""

    database_url: str
    data_directory: Path
    secret: str
    create: bool


class TemplateDatabase:
    """A database with the core's tables and no record, for the duration of a `with` block."""

    def __init__(self, server_url: str) -> None:
        self._server_url = server_url
        self._name = _make_database_name()
        # DROP DATABASE waits for a Postgres checkpoint, which no test needs to wait for.
        self._drop_executor = ThreadPoolExecutor(1, "counterfoil-drop")
        self._drops: list[Future[None]] = []

    def __enter__(self) -> Self:
        """Create the template database with the ledger's schema."""
        self._execute(_CREATE, self._name, "template0")
        try:
            database_url = make_conninfo(self._server_url, dbname=self._name)
            settings = Settings(database_url=database_url, secret=_SECRET)
            with prepare_ledger(settings, create=True, features=FeatureSet()):
                return self
        except BaseException:
            self._execute(_DROP, self._name)
            raise

    def __exit__(self, *_: object) -> None:
        """Wait for the clones to be dropped, and drop the template database."""
        self._drop_executor.shutdown()
        self._execute(_DROP, self._name)
        for drop in self._drops:
            drop.result()

    @contextmanager
    def clone(self, data_directory: Path) -> Iterator[LedgerLocation]:
        """Keep a copy of the template for the block. Opening it writes the first record."""
        self._execute(_CREATE, name := _make_database_name(), self._name)
        try:
            yield LedgerLocation(
                database_url=make_conninfo(self._server_url, dbname=name),
                data_directory=data_directory,
                secret=_SECRET,
                create=True,
            )
        finally:
            self._drops.append(self._drop_executor.submit(self._execute, _DROP, name))

    def _execute(self, statement: SQL, *database_names: str) -> None:
        with psycopg.connect(self._server_url, autocommit=True) as connection:
            connection.execute(statement.format(*map(Identifier, database_names)))


def _make_database_name() -> str:
    return f"counterfoil_test_{token_hex(8)}"
