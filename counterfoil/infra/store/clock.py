"""Detects a forward jump of the database's clock, before any record is dated by it.

The reference is the host's monotonic clock, which counts idle time, outages and suspension but is
never set. Its origin is stored per boot, so a process that starts during a jump detects it too.
"""

import socket
import sys
import time
from datetime import UTC, datetime, timedelta
from functools import cache
from pathlib import Path
from uuid import uuid4

from counterfoil.domain.errors import UnavailableError
from counterfoil.domain.time import format_timestamp
from counterfoil.infra.store.postgres import Database

MAX_JUMP = timedelta(minutes=15)

_SELECT_REFERENCE = """
SELECT (SELECT origin FROM counterfoil_clock_origins WHERE boot_id = %s), skew
FROM counterfoil_clock_skew
"""
_STORE_ORIGIN = """
INSERT INTO counterfoil_clock_origins VALUES (%s, %s) ON CONFLICT DO NOTHING RETURNING origin
"""
_SELECT_HEAD_TIME = """
SELECT (convert_from(state, 'UTF8')::json ->> 'at')::timestamptz, counterfoil_now()
FROM counterfoil_events ORDER BY notification_id DESC LIMIT 1
"""


class ClockJumpError(UnavailableError):
    def __init__(self, database_time: datetime, expected_time: datetime) -> None:
        super().__init__(
            f"the database's clock reads {format_timestamp(database_time)}, expected about"
            f" {format_timestamp(expected_time)}. Writes and timers are stopped:"
            " correct that clock or, if it is right, run `counterfoil clock accept`"
        )


class ClockGuard:
    def __init__(self, database: Database) -> None:
        self._database = database
        self._origin: datetime | None = None

    def is_expected(self, database_time: datetime) -> bool:
        """Return True if `database_time` is known, without a query, not to have jumped."""
        origin = self._origin
        return origin is not None and abs(database_time - _get_uptime() - origin) <= MAX_JUMP

    async def check(self, database_time: datetime) -> None:
        """Raise `ClockJumpError` if `database_time`, read just now, is over `MAX_JUMP` ahead.

        Otherwise store this boot's clock origin, if it has none.
        """
        if self.is_expected(database_time):
            return
        uptime, wall_time = _get_uptime(), datetime.now(UTC)
        ((origin, skew),) = await self._database.fetch_rows(_SELECT_REFERENCE, [_get_boot_id()])
        expected_time = wall_time + skew if origin is None else origin + uptime
        if database_time - expected_time > MAX_JUMP:
            raise ClockJumpError(database_time, expected_time)
        if origin is None:
            origin = max(database_time, expected_time) - uptime
            await self._database.fetch_rows(_STORE_ORIGIN, [_get_boot_id(), origin])
        self._origin = origin

    async def fetch_time(self) -> datetime:
        """Return the database's time, or raise `ClockJumpError`."""
        database_time: datetime = (await self._database.fetch_rows("SELECT counterfoil_now()"))[0][
            0
        ]
        await self.check(database_time)
        return database_time

    async def describe_fault(self) -> str | None:
        """Return a message if the clock has jumped, or the log is dated in the future."""
        try:
            await self.fetch_time()
        except ClockJumpError as error:
            return str(error)
        for head_time, database_time in await self._database.fetch_rows(_SELECT_HEAD_TIME):
            if head_time - database_time > MAX_JUMP:
                return (
                    f"the log is dated {format_timestamp(head_time)}, ahead of the database's"
                    f" clock at {format_timestamp(database_time)}. Ledger time is paused until"
                    " the clock reaches it: correct the clock, or"
                    " restore a backup from before the log's time jumped"
                )
        return None

    async def accept(self) -> datetime:
        """Declare the database's time right, for every host. Return that time."""
        await self._database.fetch_rows("SELECT counterfoil_accept_clock(%s)", [datetime.now(UTC)])
        self._origin = None
        return await self.fetch_time()  # It stores this host's new origin.


def _get_uptime() -> timedelta:
    """Return the monotonic time since boot. Linux counts suspension only in `CLOCK_BOOTTIME`."""
    clock_id = time.CLOCK_BOOTTIME if sys.platform == "linux" else time.CLOCK_MONOTONIC
    return timedelta(seconds=time.clock_gettime(clock_id))


@cache
def _get_boot_id() -> str:
    """Return a name for the origin of `_get_uptime`. Off Linux, it lasts only for this process."""
    if sys.platform != "linux":
        return str(uuid4())
    return f"{socket.gethostname()} {Path('/proc/sys/kernel/random/boot_id').read_text().strip()}"
