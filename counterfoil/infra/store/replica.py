"""A streaming replica, which serves read models only while it is caught up with the primary."""

import asyncio
import logging
import time
from collections.abc import Sequence

import psycopg

from counterfoil.infra.coalesce import Coalescer
from counterfoil.infra.store.arrays import texts
from counterfoil.infra.store.postgres import Database, Parameters, Row, build_conninfo

WAIT_S = 0.5
RETRY_S = 1

# The MAC distinguishes logs of equal length, as when a replica has diverged after a failover.
_HEAD = "SELECT position, mac FROM counterfoil_log_head"
_PROJECTED_HEAD = f"""
{_HEAD} WHERE cardinality(%(schemas)s::text[]) = (
    SELECT count(*) FROM counterfoil_tracking
    WHERE application_name = ANY (%(schemas)s::text[]) AND notification_id = position
)
"""

log = logging.getLogger(__name__)


class Replica(Database):
    """A `Database` that falls back to the primary when a statement fails."""

    def __init__(self, url: str, primary: Database, schemas: Sequence[str]) -> None:
        super().__init__(build_conninfo(url, among_hosts="prefer-standby"))
        self._primary = primary
        self._schemas = schemas
        self._replica_head = Coalescer(self._fetch_replica_head)
        self._primary_head = Coalescer(self._fetch_primary_head)
        self._is_available = True
        self._in_use = False
        self._retry_at_s = 0.0

    async def is_caught_up(self) -> bool:
        """Return True if the replica's log and read models are all at the primary's head.

        If so, route `fetch_rows` to the replica until it fails.
        """
        if not self._is_available:
            if time.monotonic() > self._retry_at_s:
                self._retry_at_s = time.monotonic() + RETRY_S
                asyncio.ensure_future(self._replica_head.get(None)).cancel()  # A background probe.
            return False
        replica_head = await self._probe_head()
        if not replica_head or replica_head != await self._primary_head.get(None):
            return False
        self._in_use = True
        return True

    async def fetch_rows(
        self, statement: str, parameters: Parameters = (), *, prepare: bool | None = None
    ) -> list[Row]:
        """Run `statement` on the replica while it passes health checks, else on the primary."""
        if self._in_use:
            query_task = asyncio.create_task(self._try_statement(statement, parameters, prepare))
            try:
                while self._in_use and not (await asyncio.wait([query_task], timeout=WAIT_S))[0]:
                    await self._probe_head()
                if query_task.done() and (rows := query_task.result()) is not None:
                    await self._primary.confirm()
                    return rows
            finally:
                query_task.cancel()
        return await self._primary.fetch_rows(statement, parameters, prepare=prepare)

    async def _probe_head(self) -> list[Row] | None:
        """Return the replica's fully projected head, or None on an error or after `WAIT_S`."""
        try:
            async with asyncio.timeout(WAIT_S):
                return await self._replica_head.get(None)
        except TimeoutError:
            self._mark_unavailable(f"no response within {WAIT_S} s")
            return None

    async def _fetch_replica_head(self, _: set[None]) -> dict[None, list[Row] | None]:
        """Query the fully projected head, and mark the replica available or unavailable."""
        rows = await self._try_statement(_PROJECTED_HEAD, {"schemas": texts(self._schemas)}, None)
        if rows is not None and not self._is_available:
            log.info("the replica is available again")
            self._is_available = True
        return {None: rows}

    async def _fetch_primary_head(self, _: set[None]) -> dict[None, list[Row]]:
        return {None: await self._primary.fetch_rows(_HEAD)}

    async def _try_statement(
        self, statement: str, parameters: Parameters, prepare: bool | None
    ) -> list[Row] | None:
        """Return the rows from the replica, or mark it unavailable and return None."""
        try:
            return await self._run_statement(statement, parameters, prepare)
        except psycopg.Error as error:
            self._mark_unavailable(error.diag.message_primary or str(error))
            return None

    def _mark_unavailable(self, reason: str) -> None:
        """Route reads to the primary until the replica is caught up, so they stay monotonic."""
        if self._is_available:
            log.warning("reading from the primary, as the replica has failed: %s", reason)
        self._is_available = self._in_use = False
