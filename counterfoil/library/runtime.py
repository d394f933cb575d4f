"""The running parts of an embedded ledger: its writer, projectors, sealer and timers."""

import asyncio
import logging
from collections.abc import AsyncIterator, Awaitable, Callable, Collection, Sequence
from contextlib import AsyncExitStack, asynccontextmanager, suppress
from functools import partial
from typing import NoReturn, override

from counterfoil import bootstrap
from counterfoil.commands.ledger import CreateLedger, build_genesis_event
from counterfoil.container import AsyncContainer, SyncContainer
from counterfoil.domain.errors import AlreadyExistsError, UnavailableError
from counterfoil.domain.user import OPERATOR_ACTOR
from counterfoil.infra.coalesce import Coalescer
from counterfoil.infra.sealing.seals import SigningKeyMissingError
from counterfoil.infra.store.postgres import DATABASE_ERRORS, Database, describe_failure
from counterfoil.library.threads import ThreadGroup
from counterfoil.projections.progress import ProjectionWaiter
from counterfoil.projections.projection import Projection
from counterfoil.projections.projector import Projector
from counterfoil.workers import runner
from counterfoil.workers.catalog import list_tasks

BACKGROUND_INTERVAL_S = 1
_MAX_THREAD_COUNT = 4
"""Below the size of the datastore's connection pool."""

log = logging.getLogger(__name__)


def make_closed_error() -> RuntimeError:
    return RuntimeError("the ledger is closed")


class _ClosingError(Exception):
    """Interrupts a projection thread."""


class _ProjectingWaiter(ProjectionWaiter):
    """Projects what a read needs, instead of waiting for another process to."""

    def __init__(
        self, database: Database, project: Callable[[Projection], Awaitable[None]]
    ) -> None:
        super().__init__(database)
        self._project = project

    @override
    async def wait_for_head(self, projections: Sequence[Projection]) -> None:
        """Advance each lagging one of `projections` in this process, instead of polling."""
        lags = await self.fetch_lags(projections)
        for projection in projections:
            if lags.get(projection.name) != 0:
                await self._project(projection)


class Runtime:
    """Belongs to one event loop. Blocking work runs in its own threads."""

    def __init__(self, environment: bootstrap.Environment, sync_container: SyncContainer) -> None:
        self.sync_container = sync_container
        self.container = AsyncContainer(environment.settings, sync_container.features)
        self.container.projection_waiter = _ProjectingWaiter(self.container.database, self._project)
        self.container.override_services({ProjectionWaiter: self.container.projection_waiter})
        self._environment = environment
        self._threads = ThreadGroup(_MAX_THREAD_COUNT)
        self.run_in_thread = self._threads.run
        self._catch_ups = {
            projection.name: Coalescer(partial(self._catch_up, projection))
            for projection in sync_container.features.projections
        }
        self._is_open = False
        self._is_stopping = False
        self._call_count = 0
        self._idle = asyncio.Event()
        self._sealed_position = 0

    @asynccontextmanager
    async def run(self) -> AsyncIterator[None]:
        """Accept calls for the block. On exit, finish those in progress and stop everything."""
        async with AsyncExitStack() as stack:
            stack.push_async_callback(self._threads.join)
            await stack.enter_async_context(self.container)
            if self._environment.opened is None:
                await self._create_ledger()
            stack.push_async_callback(self._stop, self._start_background_tasks())
            self._is_open = True
            yield

    @asynccontextmanager
    async def begin_call(self, *projections: Projection) -> AsyncIterator[AsyncContainer]:
        """Guard one API call. `projections` then include every write acknowledged before it."""
        if not self._is_open:
            raise make_closed_error()
        self._call_count += 1
        database = self.container.database
        try:
            started_at = database.started_at
            if projections:
                await self.container.projection_waiter.wait_for_head(projections)
                if started_at != (started_at := database.started_at):
                    await self.container.projection_waiter.wait_for_head(projections)
            yield self.container
            if projections and started_at != database.started_at:
                raise UnavailableError("the database restarted during this read")
        except DATABASE_ERRORS as error:
            raise UnavailableError(describe_failure(error)) from error
        finally:
            self._call_count -= 1
            self._idle.set()

    async def _create_ledger(self) -> None:
        """Write the first record. If another process already has, check that the secret matches."""
        container = self.container
        try:
            await container.bus.execute(
                OPERATOR_ACTOR, CreateLedger(build_genesis_event(container.keyring))
            )
        except AlreadyExistsError:  # Another process created it first, perhaps with another secret.
            database_url = container.settings.database_url or ""
            opened = await self.run_in_thread(partial(bootstrap.read_first_record, database_url))
            assert opened
            bootstrap.check_secret(container.settings, opened)

    def _start_background_tasks(self) -> list[asyncio.Task[NoReturn]]:
        tasks = [task for task in list_tasks(self.container.features) if not task.requires_server]
        jobs: dict[str, Callable[[], Awaitable[object]]] = {
            "tasks": partial(runner.run_tasks, self.container, tasks),
            "projection": self._project_all,
            "sealing": self._seal_head,
        }
        if servers := self._environment.servers:
            jobs["database restart"] = partial(self.run_in_thread, servers.restart_dead_servers)
        return [
            asyncio.create_task(self._repeat_job(name, job), name=f"counterfoil {name}")
            for name, job in jobs.items()
        ]

    async def _repeat_job(self, name: str, job: Callable[[], Awaitable[object]]) -> NoReturn:
        """Run `job` every `BACKGROUND_INTERVAL_S`. Log a repeated error only once."""
        last_error = None
        while True:
            await asyncio.sleep(BACKGROUND_INTERVAL_S)
            try:
                await job()
                last_error = None
            except Exception as error:
                if last_error != (last_error := repr(error)):
                    log.exception("background %s failed, and will be retried", name)

    async def _stop(self, tasks: Collection[asyncio.Task[NoReturn]]) -> None:
        """Refuse new calls, await those in progress, cancel `tasks`, and seal the log."""
        self._is_open = False
        try:
            while self._call_count:
                self._idle.clear()
                await self._idle.wait()
        finally:
            self._is_stopping = True
            for task in tasks:
                task.cancel()
            await asyncio.wait(tasks)
        try:
            await self._seal_head()
        except Exception:
            log.exception("the log was not sealed on close")

    async def _seal_head(self) -> None:
        """Sign a checkpoint if the log has grown and this host has the signing key."""
        head_position = await self.container.log.fetch_head_position()
        if head_position != self._sealed_position:
            with suppress(SigningKeyMissingError):  # A host that has the signing key seals instead.
                await self.run_in_thread(self.sync_container.checkpoint_signer.seal)
            self._sealed_position = head_position

    async def _project_all(self) -> None:
        """Advance every read model, also if one of them fails."""
        projections = self.container.features.projections
        lags, errors = await self.container.projection_waiter.fetch_lags(projections), []
        for projection in projections:
            try:
                if lags.get(projection.name):
                    await self._project(projection)
            except Exception as error:
                errors.append(error)
        if errors:
            raise ExceptionGroup("read models cannot advance", errors)

    async def _project(self, projection: Projection) -> None:
        """Advance `projection` to the log head. Concurrent callers share one catch-up."""
        await self._catch_ups[projection.name].get(None)

    async def _catch_up(self, projection: Projection, _: set[None]) -> dict[None, None]:
        """Advance `projection` in a thread. The unused keys and result suit `Coalescer`."""
        container = self.sync_container
        projector = Projector(container.tail, container.tracking, {projection.schema: projection})

        def catch_up() -> None:
            with suppress(_ClosingError):
                projector.catch_up(
                    container.tail.fetch_confirmed_head().position, self._check_running
                )

        await self.run_in_thread(catch_up)
        if self._is_stopping:
            raise make_closed_error()
        return {}

    def _check_running(self, _position: int) -> None:
        """Interrupt a long catch-up between pages, so that closing does not wait for it."""
        if self._is_stopping:
            raise _ClosingError
