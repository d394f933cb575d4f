"""The queue of submissions that await the writer, grouped by commit."""

import asyncio
from collections import deque
from collections.abc import Sequence

from msgspec import Struct, field

from counterfoil.commands.write_path.batch import (
    CommandEnvelope,
    GroupResult,
    Submission,
    SubmissionResult,
)
from counterfoil.domain.errors import UnavailableError
from counterfoil.infra.telemetry import metrics

MAX_QUEUED_COMMANDS = 50_000
MAX_GROUP_COMMANDS = 2_000
"""A larger submission is committed in a group of its own."""


class PendingSubmission(Struct, frozen=True):
    submission: Submission
    envelopes: list[CommandEnvelope]
    future: asyncio.Future[list[GroupResult]]

    def set_result(self, result: SubmissionResult) -> None:
        if self.future.done():  # Its caller was cancelled.
            return
        if isinstance(result, Exception):
            self.future.set_exception(result)
        else:
            self.future.set_result(result)


def list_idempotency_keys(pending: Sequence[PendingSubmission]) -> list[str]:
    keys = [envelope.idempotency_key.key for item in pending for envelope in item.envelopes]
    return keys + [
        item.submission.idempotency_key.key for item in pending if item.submission.idempotency_key
    ]


class CommitGroup(Struct):
    """The submissions that share one commit. More can be added until it is closed."""

    pending: list[PendingSubmission] = field(default_factory=list)
    size: int = 0
    closed: bool = False


class CommitQueue(deque[CommitGroup]):
    """Commit groups in order. The group at index 0 is being written."""

    queued_count = 0
    """The number of commands in groups that are still open."""

    def enqueue(self, submission: Submission) -> asyncio.Future[list[GroupResult]]:
        """Add `submission` to the last open group or a new one, and return its future."""
        pending = PendingSubmission(submission, submission.list_envelopes(), asyncio.Future())
        command_count = len(pending.envelopes)
        if self.queued_count and self.queued_count + command_count > MAX_QUEUED_COMMANDS:
            raise UnavailableError(
                f"write queue full: {self.queued_count} queued + {command_count} new commands "
                f"exceed {MAX_QUEUED_COMMANDS}"
            )
        if not self or self[-1].closed or self[-1].size + command_count > MAX_GROUP_COMMANDS:
            self.append(CommitGroup())
        last_group = self[-1]
        last_group.pending.append(pending)
        last_group.size += command_count
        self.queued_count += command_count
        return pending.future

    def close_group(self, group: CommitGroup) -> None:
        """Stop `group` from accepting submissions, and subtract it from `queued_count`."""
        if not group.closed:
            group.closed = True
            self.queued_count -= group.size
            metrics.BATCH_SIZE.observe(group.size)

    def split_group(self, group: CommitGroup) -> None:
        """Requeue each submission of `group` as a closed group of its own, at the front."""
        self.extendleft(
            CommitGroup([item], len(item.envelopes), True) for item in reversed(group.pending)
        )
