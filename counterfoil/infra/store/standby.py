"""Checks that a synchronous standby has the records that are about to be returned or signed."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import psycopg


class ReplicationCheck:
    """Postgres reports success, with only a warning, when its wait for a standby is cancelled."""

    def __init__(self) -> None:
        self._cancelled = False

    def record_notice(self, diagnostic: psycopg.errors.Diagnostic) -> None:
        """Record whether `diagnostic` reports a cancelled wait."""
        self._cancelled |= diagnostic.source_function == "SyncRepWaitForLSN"

    def check(self) -> None:
        """Raise `OperationalError` if a wait was cancelled since the last call."""
        if self._cancelled:
            self._cancelled = False
            raise psycopg.OperationalError("the standby has not confirmed a commit")


@contextmanager
def require_replication(connection: psycopg.BaseConnection[Any]) -> Iterator[None]:
    """Raise if a commit in the block had its wait for the standby cancelled."""
    replication_check = ReplicationCheck()
    connection.add_notice_handler(replication_check.record_notice)
    try:
        yield
    finally:
        connection.remove_notice_handler(replication_check.record_notice)
    replication_check.check()
