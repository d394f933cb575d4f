"""The group-commit writer: decides queued commands under one lock and commits them together."""

import asyncio
import logging
import time
from functools import partial

from psycopg.errors import ProgramLimitExceeded
lazy from opentelemetry.trace import Span

from counterfoil.audit.record import LogIntegrityError
from counterfoil.commands.write_path.batch import (
    CommandResult,
    GroupResult,
    Submission,
    SubmissionResult,
)
from counterfoil.commands.write_path.commit_queue import CommitGroup, CommitQueue
from counterfoil.commands.write_path.committer import Committer
from counterfoil.domain.errors import UnavailableError
from counterfoil.infra.keyring import Keyring
from counterfoil.infra.store.appender import Appender
from counterfoil.infra.store.clock import ClockGuard
from counterfoil.infra.store.postgres import DATABASE_ERRORS, describe_failure, is_transient
from counterfoil.infra.telemetry import metrics, tracing

RETRY_DELAYS_S = (0, 0.05, 0.2, 0.75, 2)
_RETRY_ADVICE = "Retry with the same idempotency key"

log = logging.getLogger(__name__)


def _end_span(span: Span, future: asyncio.Future[list[GroupResult]]) -> None:
    """End `span` with the log positions, which link it to delivery spans in other processes."""
    if not future.cancelled() and (error := future.exception()):
        tracing.mark_span_failed(span, type(error).__name__)
    elif not future.cancelled():
        results = (
            result for group in future.result() if isinstance(group, list) for result in group
        )
        if new_results := [result for result in results if type(result) is CommandResult]:
            span.set_attribute("counterfoil.position", new_results[0].recorded_events[0].position)
            span.set_attribute(
                "counterfoil.last_position", new_results[-1].recorded_events[-1].position
            )
    span.end()


class Writer:
    def __init__(self, appender: Appender, keyring: Keyring, clock_guard: ClockGuard) -> None:
        self._queue = CommitQueue()
        self._committer = Committer(appender, keyring, clock_guard, self._queue)
        self._task: asyncio.Task[None] | None = None
        metrics.QUEUE_DEPTH.read = lambda: self._queue.queued_count

    def submit(self, submission: Submission) -> asyncio.Future[list[GroupResult]]:
        """Queue `submission`. The future resolves once the state behind its results is durable."""
        future = self._queue.enqueue(submission)
        if tracing.tracer:
            future.add_done_callback(partial(_end_span, tracing.tracer.start_span("commit")))
        if self._task is None:
            self._task = asyncio.create_task(self._drain_queue())
        return future

    async def close(self) -> None:
        """Wait for the queued submissions to finish, then close the committer."""
        if self._task is not None:
            await self._task
        await self._committer.close()

    async def _drain_queue(self) -> None:
        """Commit queued groups in order and resolve their futures. Split a failed group."""
        try:
            while self._queue:
                start_s, group = time.monotonic(), self._queue[0]
                results = await self._commit_group(group)
                self._queue.popleft()
                if results is None:
                    self._queue.split_group(group)
                else:
                    for pending, result in zip(group.pending, results, strict=True):
                        pending.set_result(result)
                metrics.COMMITS.observe(time.monotonic() - start_s)
        finally:
            self._task = None

    async def _commit_group(self, group: CommitGroup) -> list[SubmissionResult] | None:
        """Commit `group` and return one result for each submission.

        Return None if a group of several fails, so that each can be retried separately.
        """
        try:
            return await self._commit_with_retries(group)
        except UnavailableError as error:
            return [error] * len(group.pending)
        except Exception as error:
            log.exception("a commit failed")
            return [error] if len(group.pending) == 1 else None

    async def _commit_with_retries(self, group: CommitGroup) -> list[SubmissionResult]:
        """Commit `group`, retrying after transient database errors.

        An interrupted commit may have succeeded. The retry then finds its idempotency keys used.
        """
        for delay_s in (*RETRY_DELAYS_S, None):
            try:
                return await self._committer.commit(group)
            except Exception as error:
                self._queue.close_group(group)
                await self._committer.close()
                if isinstance(error, LogIntegrityError):
                    log.critical("refusing to write: %s", error)
                    metrics.VIOLATIONS.add("writer")
                    raise UnavailableError("the ledger's log has been altered") from None
                if not isinstance(error, DATABASE_ERRORS) or isinstance(
                    error, ProgramLimitExceeded
                ):
                    # One submission may be the cause, so the caller retries each separately.
                    raise
                if not is_transient(error):
                    log.error("a commit failed: %s", error)
                    raise UnavailableError(f"{describe_failure(error)}. {_RETRY_ADVICE}") from None
                log.warning("the database broke off a commit: %s", error)
            if delay_s is not None:
                await asyncio.sleep(delay_s)
        raise UnavailableError(
            f"the database cannot be reached, and this write may have been stored. {_RETRY_ADVICE}"
        )
