"""Finds the servers, the secret and the ledger that a command is to work on."""

import asyncio
from collections.abc import Awaitable, Callable, Iterator
from contextlib import contextmanager
from functools import partial

from counterfoil import bootstrap
from counterfoil.bootstrap import (
    Environment,
    check_secret,
    describe_redis_fault,
    load_features,
    load_settings,
    make_async_container,
    make_sync_container,
)
from counterfoil.bootstrap import read_first_record as first_record
from counterfoil.bootstrap import run_embedded_servers as with_servers
from counterfoil.cli import output
from counterfoil.commands.write_path.batch import CommandResult
from counterfoil.commands.write_path.unit_of_work import Command
from counterfoil.container import AsyncContainer, SyncContainer
from counterfoil.domain.catalog import Catalog
from counterfoil.domain.user import OPERATOR_ACTOR
from counterfoil.infra.settings import Settings

__all__ = [
    "Environment",
    "check_secret",
    "describe_redis_fault",
    "first_record",
    "with_servers",
]

prepare_environment = partial(bootstrap.prepare_ledger, show_progress=output.show_progress_bar)


def rebuild_snapshots_with_progress(store: SyncContainer) -> int:
    """Rebuild the snapshots behind a progress bar. Return how many were replaced."""
    return bootstrap.rebuild_all_snapshots(store, output.show_progress_bar)


@contextmanager
def open_existing_ledger(*, replays_log: bool = True) -> Iterator[Settings]:
    """Keep the existing ledger's database running for the block, and yield its settings."""
    with prepare_environment(load_settings(), create=False, replays_log=replays_log) as environment:
        yield environment.settings


def run_with_container[T](settings: Settings, work: Callable[[AsyncContainer], Awaitable[T]]) -> T:
    """Run `work` in a new event loop, with an open `AsyncContainer`."""

    async def main() -> T:
        async with make_async_container(settings) as engine:
            return await work(engine)

    return asyncio.run(main())


def run_on_ledger[T](
    work: Callable[[AsyncContainer], Awaitable[T]], *, read_models: bool = False
) -> T:
    """Run `work` on the existing ledger. `read_models` first updates the projections."""
    with open_existing_ledger() as settings:
        if read_models:
            catch_up_projections(settings)
        return run_with_container(settings, work)


def execute_as_operator(command: Command) -> CommandResult:
    """Execute `command` as the operator, who needs no approval."""
    return run_on_ledger(lambda engine: engine.bus.execute(OPERATOR_ACTOR, command))


def load_catalog() -> Catalog:
    """Return the types of the features that the settings name. It needs no database."""
    return load_features(load_settings().features).catalog


def catch_up_projections(settings: Settings) -> None:
    """Project up to the log's head, because no server may be running."""
    with make_sync_container(settings) as store:
        head = store.tail.fetch_head().position
        with output.show_progress_bar("Catching up", head) as progress:
            store.projector.catch_up(head, progress)
