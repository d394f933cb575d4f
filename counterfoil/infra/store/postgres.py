"""Connections to Postgres: a pool for the API's reads, and the library's datastore for the rest."""

import asyncio
from collections.abc import Mapping, Sequence
from contextlib import nullcontext
from datetime import datetime
from typing import Any

import psycopg
from eventsourcing import persistence
from eventsourcing.postgres import PostgresDatastore
from psycopg.conninfo import conninfo_to_dict, make_conninfo
from psycopg.rows import dict_row
from psycopg_pool import AsyncConnectionPool

from counterfoil.infra.coalesce import Coalescer
from counterfoil.infra.store import standby

Row = tuple[Any, ...]
Parameters = Sequence[Any] | Mapping[str, Any]

DATABASE_ERRORS = (
    psycopg.OperationalError,
    psycopg.errors.IdleInTransactionSessionTimeout,
    psycopg.errors.ReadOnlySqlTransaction,
    persistence.OperationalError,
)
"""Raised when the database is unreachable or cannot run a statement that is itself valid."""
_TRANSIENT_SQLSTATE_PREFIXES = (
    "08",  # connection_exception
    "25",  # invalid_transaction_state: read-only after a failover, or idle for too long
    "40",  # transaction_rollback
    "53300",  # too_many_connections
    "55P03",  # lock_not_available: a migration or a rebuild holds the append lock
    "57P",  # shutdown, crash, start-up and idle_session_timeout
)

CONNECT_TIMEOUT_S = 3
_SELECT_SERVER_STATE = """
SELECT pg_postmaster_start_time(),
    current_setting('synchronous_standby_names') <> '' AND NOT pg_is_in_recovery()
"""
_CONFIRM = "SELECT counterfoil_confirm(%s::int8)"
_NO_REPLICATION_CHECK = nullcontext()
_POOL_SIZE = 8
_POOL_MAX_WAITING = 4096


def is_transient(error: BaseException) -> bool:
    """Return True if `error`, one of `DATABASE_ERRORS`, may not recur on a new connection."""
    diagnostic = _get_diagnostic(error)
    sqlstate = diagnostic and diagnostic.sqlstate
    return not sqlstate or sqlstate.startswith(_TRANSIENT_SQLSTATE_PREFIXES)


def describe_failure(error: BaseException) -> str:
    """Describe `error`, one of `DATABASE_ERRORS`, without naming a host or credential."""
    if is_transient(error) or not (diagnostic := _get_diagnostic(error)):
        return "the database cannot be reached"
    return f"the database refused a statement: {diagnostic.message_primary} ({diagnostic.sqlstate})"


def _get_diagnostic(error: BaseException) -> psycopg.errors.Diagnostic | None:
    """Return the diagnostic of `error`, or of the psycopg error that eventsourcing wrapped."""
    cause = error if isinstance(error, psycopg.Error) else error.__cause__
    return cause.diag if isinstance(cause, psycopg.Error) else None


def build_conninfo(url: str, among_hosts: str = "read-write") -> str:
    """Return `url` with default timeouts, and `among_hosts` as the default target_session_attrs."""
    timeouts = {
        "connect_timeout": CONNECT_TIMEOUT_S,
        "keepalives_idle": 5,
        "tcp_user_timeout": 15000,
    }
    url_options = conninfo_to_dict(url)
    if "," in f"{url_options.get('host')}{url_options.get('hostaddr')}":
        url_options.setdefault("target_session_attrs", among_hosts)
    return make_conninfo("", **{**timeouts, "application_name": "counterfoil", **url_options})


def has_dedicated_sessions(url: str) -> bool:
    """Return False if `url` is a pooler that shares a server connection between clients."""
    with (
        psycopg.connect(build_conninfo(url), autocommit=True, prepare_threshold=None) as first,
        psycopg.connect(build_conninfo(url), autocommit=True, prepare_threshold=None) as second,
    ):
        # Two consecutive queries per client also detect a round-robin pooler.
        client_backends = {
            (client is first, client.execute("SELECT pg_backend_pid()").fetchone())
            for client in (first, first, second, second) * 3
        }
    return len(client_backends) == len({backend for _, backend in client_backends}) == 2


class Datastore(PostgresDatastore):
    """The library's datastore, configured by URL: it has no parameters for TLS and the like."""

    def __init__(self, url: str) -> None:
        super().__init__("", "", "", "", "", connect_timeout=CONNECT_TIMEOUT_S, max_overflow=3)
        self.pool.conninfo = build_conninfo(url)
        self.pool.kwargs = {"row_factory": dict_row}

    def connect(self) -> psycopg.Connection[Row]:
        """Open an unpooled connection whose transactions are REPEATABLE READ."""
        connection = psycopg.connect(str(self.pool.conninfo), autocommit=True)
        connection.isolation_level = psycopg.IsolationLevel.REPEATABLE_READ
        return connection


class Database:
    """Runs single read statements for the event loop."""

    def __init__(self, url: str) -> None:
        self.conninfo = build_conninfo(url)
        self.started_at: datetime | None = None
        """When the server started: it changes with a restart or a failover."""
        self._has_standby = False
        self._confirmed_position = 0
        self._confirmations = Coalescer(self._wait_for_standby)
        self._pool = AsyncConnectionPool(
            self.conninfo,
            kwargs={"autocommit": True, "prepare_threshold": 1},
            configure=self._configure_connection,
            min_size=1,
            max_size=_POOL_SIZE,
            max_waiting=_POOL_MAX_WAITING,
            timeout=CONNECT_TIMEOUT_S,
            reconnect_timeout=CONNECT_TIMEOUT_S,  # The pool's backoff then resets.
            open=False,
        )

    async def open(self) -> None:
        await self._pool.open()

    async def close(self) -> None:
        await self._pool.close()

    async def fetch_rows(
        self, statement: str, parameters: Parameters = (), *, prepare: bool | None = None
    ) -> list[Row]:
        """Run `statement`, then `confirm`. Pass `prepare=False` if the plan depends on values."""
        rows = await self._run_statement(statement, parameters, prepare)
        if self._has_standby:
            await self.confirm()
        return rows

    async def confirm(self) -> None:
        """Wait until no failover to a synchronous standby can lose a record read so far."""
        try:
            if self._has_standby:
                async with asyncio.timeout(CONNECT_TIMEOUT_S):
                    await self._confirmations.get(None)
        except TimeoutError:
            raise psycopg.OperationalError("the synchronous standby does not answer") from None

    async def _wait_for_standby(self, _: set[None]) -> dict[None, None]:
        """Wait until the standby has the log head, and update `_confirmed_position`."""
        ((self._confirmed_position,),) = await self._run_statement(
            _CONFIRM, [self._confirmed_position], None
        )
        return {}

    async def _run_statement(
        self, statement: str, parameters: Parameters, prepare: bool | None
    ) -> list[Row]:
        """Run `statement`, skipping pooled connections that a Postgres restart has broken."""
        for _ in range(_POOL_SIZE):
            connection = await self._pool.getconn()
            try:
                with (
                    standby.require_replication(connection)
                    if self._has_standby
                    else _NO_REPLICATION_CHECK
                ):
                    cursor = await connection.execute(
                        statement, parameters, prepare=prepare, binary=True
                    )
                return await cursor.fetchall()
            except psycopg.OperationalError:
                if not connection.broken:
                    raise
            finally:
                await self._pool.putconn(connection)
        raise psycopg.OperationalError("every connection to the database was lost")

    async def _configure_connection(self, connection: psycopg.AsyncConnection[Row]) -> None:
        """Set the planner options, and refresh `started_at` and `_has_standby` from the server."""
        await connection.execute("SET jit = off; SET random_page_cost = 1.1")
        cursor = await connection.execute(_SELECT_SERVER_STATE)
        ((self.started_at, self._has_standby),) = await cursor.fetchall()
