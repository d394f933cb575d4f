"""The sign, store and broadcast flow of payouts and anchors.

A step reads the log and the chain, and then either broadcasts a stored transaction or returns one
command to commit. A newly signed transaction leaves a step only inside that command, so it is in
the log before it is broadcast, and the process may stop at any point.
"""

from datetime import datetime
from typing import Protocol

from counterfoil.commands.write_path.unit_of_work import Command
from counterfoil.domain.model import Time
from counterfoil.features.chains.infra.adapter import (
    ChainUnavailableError,
    Status,
    TransactionOutcome,
)
from counterfoil.infra.store.log import EventLogReader


class Submission(Protocol):
    """One effect on a chain, as of one version of its aggregate. Its commands check the version."""

    signed_at: Time | None
    """When its newest attempt was stored. None if it has no attempt that can still execute."""
    replacement_interval_s: float

    async def sign_first(self) -> Command | None:
        """Return the command that stores a first attempt, or that records why there is none."""

    async def sign_replacement(self) -> Command | None:
        """Like `sign_first`, with a higher fee. At most one attempt may be able to execute."""

    async def broadcast_attempt(self) -> None:
        """Broadcast the newest stored attempt. Idempotent."""

    async def fetch_outcome(self) -> TransactionOutcome: ...

    def build_settlement(self, outcome: TransactionOutcome) -> Command:
        """Return the command for an attempt that SUCCEEDED or FAILED in a final block."""

    def build_expiry(self) -> Command:
        """Return the command that discards attempts which can never execute."""


async def advance_submission(submission: Submission, log: EventLogReader) -> Command | None:
    """Take one step. Return the command to commit, or None to wait for the chain."""
    if submission.signed_at is None:
        return await submission.sign_first()
    outcome = await submission.fetch_outcome()
    match outcome.status:
        case Status.SUCCEEDED | Status.FAILED:
            return submission.build_settlement(outcome)
        case Status.DEAD:
            return submission.build_expiry()
        case Status.MINED:
            return None
    try:
        await submission.broadcast_attempt()
    except ChainUnavailableError:  # The node may require a higher fee.
        if replacement := await _replace_if_due(submission, log):
            return replacement
        raise
    return await _replace_if_due(submission, log)


async def _replace_if_due(submission: Submission, log: EventLogReader) -> Command | None:
    assert submission.signed_at
    now, signed_at = map(datetime.fromisoformat, (await log.fetch_time(), submission.signed_at))
    if (now - signed_at).total_seconds() < submission.replacement_interval_s:
        return None
    return await submission.sign_replacement()
