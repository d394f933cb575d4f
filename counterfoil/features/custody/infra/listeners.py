"""Stores the listener's checkpoint and status for each chain."""

from collections.abc import Sequence

import msgspec
from msgspec import Struct

from counterfoil.domain.model import Id, Time
from counterfoil.domain.time import format_timestamp
from counterfoil.features.chains import IncomingTransfer
from counterfoil.infra.store.postgres import Database
from counterfoil.infra.telemetry.logs import redact

_SELECT = """
SELECT block, block_hash, latest, halted, error, checked_at FROM counterfoil_listeners
WHERE chain = %s
"""
_BEGIN = """
INSERT INTO counterfoil_listeners AS kept (chain, block, block_hash) VALUES (%s, %s, %s)
ON CONFLICT (chain) DO UPDATE SET block = excluded.block, block_hash = excluded.block_hash
WHERE kept.block IS NULL RETURNING 1
"""
_ADVANCE = """
UPDATE counterfoil_listeners SET block = %s, block_hash = %s
WHERE chain = %s AND block_hash = %s AND halted IS NULL RETURNING 1
"""
_RECORD_POLL = """
UPDATE counterfoil_listeners
SET latest = %s, pending = coalesce(%s, pending), error = %s, checked_at = counterfoil_now()
WHERE chain = %s RETURNING 1
"""
_RECORD_ERROR = """
INSERT INTO counterfoil_listeners (chain, error) VALUES (%s, %s)
ON CONFLICT (chain) DO UPDATE SET error = excluded.error RETURNING 1
"""
_HALT = """
UPDATE counterfoil_listeners SET halted = %s, pending = '[]'
WHERE chain = %s AND block_hash = %s RETURNING 1
"""
_RESUME = """
UPDATE counterfoil_listeners SET block = %s, block_hash = %s, halted = NULL
WHERE chain = %s RETURNING 1
"""


class Checkpoint(Struct, frozen=True):
    block: int | None = None
    """The last block whose deposits are credited."""
    block_hash: str | None = None
    latest: int | None = None
    halted: str | None = None
    error: str | None = None
    checked_at: Time | None = None


class PendingDeposit(Struct, frozen=True, gc=False):
    """A deposit whose block is not final, or that the explorer has yet to confirm."""

    arrival: IncomingTransfer
    asset: str
    user: Id
    escrow: Id | None


class ListenerStateStore:
    """Checkpoints are updated by compare-and-swap, so concurrent listeners are safe."""

    def __init__(self, database: Database) -> None:
        self._database = database

    async def fetch_checkpoint(self, chain: str) -> Checkpoint:
        if not (rows := await self._database.fetch_rows(_SELECT, [chain])):
            return Checkpoint()
        block, block_hash, latest, halted, error, checked_at = rows[0]
        return Checkpoint(
            block, block_hash, latest, halted, error, checked_at and format_timestamp(checked_at)
        )

    async def fetch_halt_reason(self, chain: str) -> str | None:
        """Return the reason why `chain` is halted for credits and payouts, or None."""
        return (await self.fetch_checkpoint(chain)).halted

    async def list_pending_deposits(self, chain: str) -> list[PendingDeposit]:
        """Return the pending deposits that the listener of `chain` last stored."""
        statement = "SELECT pending FROM counterfoil_listeners WHERE chain = %s"
        rows = await self._database.fetch_rows(statement, [chain])
        return msgspec.json.decode(rows[0][0], type=list[PendingDeposit]) if rows else []

    async def begin(self, chain: str, block: int, block_hash: str) -> None:
        """Store the initial checkpoint of `chain`, unless it has one."""
        await self._database.fetch_rows(_BEGIN, [chain, block, block_hash])

    async def advance(self, chain: str, expected: Checkpoint, block: int, block_hash: str) -> None:
        """Move the checkpoint to `block`, unless it is halted or is no longer `expected`."""
        await self._database.fetch_rows(_ADVANCE, [block, block_hash, chain, expected.block_hash])

    async def record_poll(
        self,
        chain: str,
        latest: int,
        pending: Sequence[PendingDeposit] | None = None,
        error: str | None = None,
    ) -> None:
        """Record a poll: the `latest` block, any `error`, and `pending` unless it is None."""
        pending_json = None if pending is None else msgspec.json.encode(pending)
        await self._database.fetch_rows(_RECORD_POLL, [latest, pending_json, error, chain])

    async def record_error(self, chain: str, error: str) -> None:
        """Record `error`, redacted and truncated, as the last failure on `chain`."""
        await self._database.fetch_rows(
            _RECORD_ERROR, [chain, redact(error)[:500].replace("\0", "")]
        )

    async def halt(self, chain: str, expected: Checkpoint, reason: str) -> None:
        """Halt the listener of `chain` with `reason`, if its checkpoint is still `expected`."""
        await self._database.fetch_rows(_HALT, [reason, chain, expected.block_hash])

    async def resume(self, chain: str, block: int, block_hash: str) -> None:
        """Clear the halt of `chain`, and reset its checkpoint to `block`."""
        await self._database.fetch_rows(_RESUME, [block, block_hash, chain])
