"""Runs background tasks. Any number of processes may run; each task elects one leader."""

import asyncio
import contextlib
import logging
import time
from collections.abc import Sequence
from typing import NoReturn

import psycopg

from counterfoil.container import AsyncContainer
from counterfoil.domain.errors import ConflictError, UnavailableError
from counterfoil.infra.background import leader_election, wakeups
from counterfoil.infra.store.arrays import texts
from counterfoil.infra.store.clock import ClockJumpError
from counterfoil.infra.store.postgres import DATABASE_ERRORS, Row, is_transient
from counterfoil.projections.directory import DIRECTORY
from counterfoil.workers.task import Task

POLL_S = 0.25
IDLE_POLL_S = 1
IDLE_AFTER_S = 5
"""A task with no work for this long is polled every `IDLE_POLL_S`."""
CLOCK_RETRY_S = 5

_LOCK = "hashtextextended('counterfoil task ' || name, 0)"
_TRY_LOCK_TASKS = f"SELECT name FROM unnest(%s::text[]) AS name WHERE pg_try_advisory_lock({_LOCK})"
_SELECT_LOCKED_TASKS = f"""
SELECT name FROM unnest(%s::text[]) AS name
JOIN pg_locks ON (classid::int8 << 32 | objid::int8) = {_LOCK}
WHERE locktype = 'advisory' AND granted
    AND database = (SELECT oid FROM pg_database WHERE datname = current_database())
"""

log = logging.getLogger(__name__)


async def run_tasks(container: AsyncContainer, tasks: Sequence[Task]) -> NoReturn:
    """Run the enabled `tasks` forever. Leadership only avoids waste: commands are idempotent."""
    tasks = [task for task in tasks if task.is_enabled(container.settings)]
    while True:
        try:
            async with (
                await psycopg.AsyncConnection.connect(
                    container.database.conninfo, autocommit=True
                ) as connection,
                asyncio.TaskGroup() as group,
            ):
                await _acquire_and_run_tasks(
                    connection, group, container, {task.name: task for task in tasks}
                )
        except* DATABASE_ERRORS as errors:
            log.warning("the workers cannot reach the database: %s", errors.exceptions[0])
        await asyncio.sleep(POLL_S)


async def fetch_running_task_names(container: AsyncContainer, tasks: Sequence[Task]) -> set[str]:
    """Return the names of the `tasks` whose advisory lock some process holds."""
    rows = await container.database.fetch_rows(
        _SELECT_LOCKED_TASKS, [texts([task.name for task in tasks])]
    )
    return {name for (name,) in rows}


async def _acquire_and_run_tasks(
    connection: psycopg.AsyncConnection[Row],
    group: asyncio.TaskGroup,
    container: AsyncContainer,
    unowned_tasks: dict[str, Task],
) -> NoReturn:
    """Keep trying to lock `unowned_tasks`, schedule each one acquired, and dispatch wakeups."""
    schedulers: dict[str, _TaskScheduler] = {}
    await connection.execute(leader_election.build_idle_timeout_statement())
    await connection.execute(f"LISTEN {wakeups.CHANNEL}")
    while True:
        for (name,) in await (
            await connection.execute(_TRY_LOCK_TASKS, [list(unowned_tasks)])
        ).fetchall():
            schedulers[name] = _TaskScheduler(container, unowned_tasks.pop(name), group)
            group.create_task(schedulers[name].run())
        async for notification in connection.notifies(timeout=4 * POLL_S):
            if scheduler := schedulers.get(notification.payload):
                scheduler.wakeup.set()


class _TaskScheduler:
    """Runs one task's subjects concurrently, so that a slow or failing one delays no other."""

    def __init__(self, container: AsyncContainer, task: Task, group: asyncio.TaskGroup) -> None:
        self._container = container
        self._task = task
        self._group = group
        self._running: set[str] = set()
        self._conflicted: set[str] = set()
        self._may_have_failures = True
        self._busy_at_s = time.monotonic()
        self.wakeup = asyncio.Event()

    async def run(self) -> NoReturn:
        """Poll for due subjects and start them, forever. Raise only transient database errors."""
        while True:
            free_slots = self._task.max_concurrency - len(self._running)
            is_work_expected = self.wakeup.is_set()
            self.wakeup.clear()
            try:
                if free_slots:
                    await self._start_subjects(free_slots, is_work_expected)
            except ClockJumpError as error:
                log.critical("%s is stopped: %s", self._task.name, error)
                await asyncio.sleep(CLOCK_RETRY_S)
            except Exception as error:
                if isinstance(error, DATABASE_ERRORS) and is_transient(error):
                    raise
                log.exception("polling for due subjects of task %s failed", self._task.name)
                await asyncio.sleep(20 * POLL_S)
            else:
                await self._wait_for_wakeup()

    async def _wait_for_wakeup(self) -> None:
        """Wait for `wakeup` for at most `POLL_S`, or `IDLE_POLL_S` if the task is idle."""
        is_idle = time.monotonic() - self._busy_at_s > IDLE_AFTER_S
        with contextlib.suppress(TimeoutError):
            async with asyncio.timeout(IDLE_POLL_S if is_idle else POLL_S):
                await self.wakeup.wait()

    async def _start_subjects(self, free_slots: int, is_work_expected: bool) -> None:
        """Start up to `free_slots` due subjects. `is_work_expected` skips the cheap pre-check."""
        container, task = self._container, self._task
        conflicted, self._conflicted = self._conflicted, set()
        if not (
            is_work_expected
            or self._may_have_failures
            or await container.inject(task.find)(self._running, 1)
        ):
            return
        try:  # A lagging projection would return subjects that were just processed.
            await container.projection_waiter.wait_for_head([DIRECTORY])
        except UnavailableError:
            conflicted.clear()
        excluded_subjects = set(self._running)
        failures = await container.failures.fetch_backoff_states(task.name)
        self._may_have_failures = bool(failures)
        excluded_subjects |= {
            subject for subject, is_backing_off in failures.items() if is_backing_off
        }
        subjects = await container.inject(task.find)(excluded_subjects, free_slots)
        await container.clock.fetch_time()  # A jump would make every timer due.
        if len(subjects) < free_slots:  # A failed subject that is no longer due was resolved.
            for subject in failures.keys() - excluded_subjects - set(subjects):
                await container.failures.clear(task.name, subject)
        for subject in subjects:
            self._busy_at_s = time.monotonic()
            self._running.add(subject)
            self._group.create_task(
                self._process_subject(subject, subject in failures, subject in conflicted)
            )

    async def _process_subject(self, subject: str, has_failed: bool, has_conflicted: bool) -> None:
        """Process `subject`. A `ConflictError` means it is done, unless `has_conflicted`."""
        container, task = self._container, self._task
        try:
            await container.inject(task.do)(subject)
        except ClockJumpError:
            return  # The subject is found again, and its retry time would be wrong.
        except Exception as error:
            if isinstance(error, ConflictError) and not has_conflicted:
                self._conflicted.add(subject)
                return
            log.warning("%s failed for %s: %s", task.name, subject, error)
            await container.failures.record(task.name, subject, error)
            self._may_have_failures = True
        else:
            if has_failed:
                await container.failures.clear(task.name, subject)
        finally:
            if len(self._running) == task.max_concurrency:  # So there may be a backlog.
                self.wakeup.set()
            self._running.discard(subject)
