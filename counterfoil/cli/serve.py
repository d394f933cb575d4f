"""`counterfoil serve` and `worker`: each prepares the ledger, then supervises its processes."""

import contextlib
import logging
import os
import signal
import socket
import sys

import click
from msgspec.structs import replace

from counterfoil.bootstrap import load_settings
from counterfoil.cli import environment, hosts
from counterfoil.cli.environment import Environment
from counterfoil.commands.ledger import build_genesis_event
from counterfoil.container import AsyncContainer
from counterfoil.demo.policy import DemoPolicy
from counterfoil.demo.setup import OpenDemo, hash_demo_passwords
from counterfoil.domain.errors import AlreadyExistsError, ConflictError
from counterfoil.domain.user import OPERATOR_ACTOR
from counterfoil.infra.hosts.presence import Presence
from counterfoil.infra.settings import Settings
from counterfoil.infra.telemetry import logs
from counterfoil.server.listener import open_listener
lazy from counterfoil.server import children  # Slow to import, and `--help` does not need it.

log = logging.getLogger(__name__)


@click.command()
@click.option("--demo", is_flag=True, help="Serve a demo ledger, and create it if there is none.")
@click.option("--host", help="The address to listen on. 127.0.0.1 by default.")
@click.option("--port", type=click.IntRange(1, 65535), help="3000 by default.")
@click.option(
    "--workers", type=click.IntRange(1, 64), help="API processes. Half the cores, up to 4."
)
@click.option(
    "--no-background", is_flag=True, help="Leave background work to `counterfoil worker`."
)
def serve(
    demo: bool, host: str | None, port: int | None, workers: int | None, no_background: bool
) -> None:
    """Run the API, the projectors and the background work until stopped."""
    settings = load_settings()
    settings = replace(
        settings,
        host=host or settings.host,
        port=port or settings.port,
        workers=workers or settings.workers or min(4, max(1, (os.cpu_count() or 1) // 2)),
    )
    if demo and not settings.public_url:
        name = f"[{settings.host}]" if ":" in settings.host else settings.host
        settings = replace(settings, public_url=f"http://{name}:{settings.port}")
    _initialize_process(settings)
    with (
        open_listener(settings.host, settings.port, "--port (PORT)", demo=demo) as listener,
        environment.prepare_environment(settings, create=demo, sessions=True) as prepared,
    ):
        _check_demo_mode(prepared, demo)
        if demo:
            for policy in environment.load_catalog().get_policies(DemoPolicy):
                if policy.notice:
                    log.info(policy.notice)
        with hosts.register_server(prepared.settings) as presence:
            log.info(
                "serving on http://%s:%d%s", settings.host, settings.port, " (demo)" if demo else ""
            )
            _run_server(prepared, listener, presence, api=True, background=not no_background)


@click.command()
def worker() -> None:
    """Run the background work and the projectors, with no API, until stopped."""
    settings = load_settings()
    _initialize_process(settings)
    port, port_setting = settings.worker_metrics_port, "COUNTERFOIL_WORKER_METRICS_PORT"
    with (
        open_listener(settings.host, port, port_setting)
        if port
        else contextlib.nullcontext() as listener,
        environment.prepare_environment(settings, create=False, sessions=True) as prepared,
        hosts.register_server(prepared.settings) as presence,
    ):
        log.info("running the background work")
        _run_server(prepared, listener, presence, api=False, background=True)


def _initialize_process(settings: Settings) -> None:
    """Configure logging, exit on SIGTERM, and run the features' startup checks."""
    logs.configure(settings.log_level)
    signal.signal(signal.SIGTERM, lambda *_: sys.exit())  # Unwinds, and so stops what has started.
    for policy in hosts.get_lifecycle_policies(settings):
        policy.check_startup(settings)


async def _run_initializers(container: AsyncContainer) -> None:
    """Run the features' initializers, first logging a warning if effects are paused."""
    if await container.effects.is_paused():
        log.warning("outside effects are paused after a restore, until `counterfoil resume`")
    for policy in hosts.get_lifecycle_policies(container.settings):
        for initializer in policy.list_initializers():
            await container.inject(initializer)()


def _run_server(
    prepared: Environment,
    listener: socket.socket | None,
    presence: Presence,
    *,
    api: bool,
    background: bool,
) -> None:
    """Run the initializers, then supervise the child processes and embedded servers."""
    environment.run_with_container(prepared.settings, _run_initializers)
    children.run_children(
        prepared.settings,
        listener,
        presence,
        api=api,
        background=background,
        on_tick=prepared.servers.restart_dead_servers if prepared.servers else lambda: None,
    )


def _check_demo_mode(prepared: Environment, demo: bool) -> None:
    """Raise unless `demo` matches the ledger. First open a demo ledger if the log is empty."""
    opened = prepared.opened
    if opened is None:
        with contextlib.suppress(AlreadyExistsError):  # Another server created it concurrently.
            environment.run_with_container(prepared.settings, _open_demo)
        opened = environment.first_record(prepared.settings.database_url or "")
        assert opened
        environment.check_secret(prepared.settings, opened)
    if opened.demo and not demo:
        raise ConflictError("this is a demo ledger, with public passwords: serve it with --demo")
    if demo and not opened.demo:
        raise ConflictError("this is a real ledger: serve it without --demo")


async def _open_demo(container: AsyncContainer) -> None:
    await container.bus.execute(
        OPERATOR_ACTOR,
        OpenDemo(build_genesis_event(container.keyring, demo=True), hash_demo_passwords()),
    )
