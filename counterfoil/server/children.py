"""The processes that `serve` and `worker` supervise."""

import gc
import logging
import os
import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import partial
from socket import socket
from threading import Thread

import uvloop

from counterfoil.bootstrap import make_async_container, make_sync_container
from counterfoil.container import SyncContainer
from counterfoil.http.admission import Admission
from counterfoil.http.app import create_app
from counterfoil.http.metrics import create_metrics_app
from counterfoil.infra.hosts.presence import Presence
from counterfoil.infra.settings import Settings
from counterfoil.infra.store import postgres
from counterfoil.infra.store.versions import UpgradeRequiredError
from counterfoil.server.http_server import AppFactory
from counterfoil.server.monitoring import Monitoring, prepare_monitoring
from counterfoil.server.supervisor import FATAL_STATUS, supervise_children
from counterfoil.server.worker_pool import run_worker_pool
from counterfoil.workers import runner
from counterfoil.workers.catalog import list_tasks


def run_children(
    settings: Settings,
    listener: socket | None,
    presence: Presence,
    *,
    api: bool,
    background: bool,
    on_tick: Callable[[], None],
) -> None:
    """Supervise the server's processes until stopped. Without `api`, `listener` serves metrics."""
    targets: dict[str, Callable[[], None]] = {}
    with prepare_monitoring(settings) as monitoring:
        if listener:
            name, worker_count, context = (
                ("api", settings.workers or 1, partial(_prepare_api, settings, monitoring))
                if api
                else ("metrics", 1, partial(_prepare_metrics, settings, monitoring))
            )
            targets["gunicorn"] = partial(run_worker_pool, name, listener, worker_count, context)
        if background:
            targets["workers"] = partial(_run_workers, settings, monitoring)
        targets["projectors"] = partial(_run_projectors, settings, monitoring, presence)
        keep_fds = [listener.fileno()] if listener else []
        supervise_children(targets, reload_name="gunicorn", keep_fds=keep_fds, on_tick=on_tick)


@contextmanager
def _exit_if_outdated() -> Iterator[None]:
    """Stop the whole server once a newer release has written to the ledger."""
    try:
        yield
    except UpgradeRequiredError as error:
        logging.getLogger(__name__).critical("stopping: %s", error)
        os._exit(FATAL_STATUS)


def _run_sealer(container: SyncContainer, conninfo: str) -> None:
    """Exit the process if the sealer fails, so that the supervisor restarts it."""
    try:
        with _exit_if_outdated():
            container.checkpoint_worker.run(conninfo)
    except Exception:
        logging.getLogger(__name__).exception("the sealer has died")
    finally:
        os._exit(1)


async def _run_tasks(settings: Settings) -> None:
    async with make_async_container(settings) as container:
        await runner.run_tasks(container, list_tasks(container.features))


def _tune_garbage_collector() -> None:
    """Collect rarely: requests allocate many objects but almost no reference cycles."""
    gc.freeze()
    gc.set_threshold(20_000, 3, 3)


@contextmanager
def _prepare_api(settings: Settings, monitoring: Monitoring) -> Iterator[AppFactory]:
    """Start the exporters, tune this process, and yield the API factory. Flush metrics at exit."""
    metric_files = monitoring.start_exporters()

    def create_api(is_stopping: Callable[[], bool]) -> Admission:
        app = Admission(create_app(make_async_container(settings), is_stopping, metric_files))
        _tune_garbage_collector()
        return app

    # While a thread reads an upload, the event loop waits this long after each system call.
    sys.setswitchinterval(0.0005)
    yield create_api
    if metric_files:
        metric_files.flush()


@contextmanager
def _prepare_metrics(settings: Settings, monitoring: Monitoring) -> Iterator[AppFactory]:
    """Start the exporters, and yield the factory of an application with only `/metrics`."""
    metric_files = monitoring.start_exporters()
    assert metric_files
    yield lambda _: Admission(create_metrics_app(make_async_container(settings), metric_files))


def _run_workers(settings: Settings, monitoring: Monitoring) -> None:
    """Start the exporters, and run the background tasks in this process forever."""
    monitoring.start_exporters()
    _tune_garbage_collector()
    uvloop.run(_run_tasks(settings))


def _run_projectors(settings: Settings, monitoring: Monitoring, presence: Presence) -> None:
    # Every server has this process. The supervisor forks, so it cannot run the thread itself.
    """Run the projectors in this process, with threads for the sealer and the host heartbeat."""
    Thread(target=presence.run_heartbeat, name="heartbeat", daemon=True).start()
    monitoring.start_exporters()
    _tune_garbage_collector()
    conninfo = postgres.build_conninfo(settings.database_url or "")
    with make_sync_container(settings) as container, _exit_if_outdated():
        Thread(target=_run_sealer, args=(container, conninfo), name="sealer", daemon=True).start()
        container.projector.run(conninfo)
