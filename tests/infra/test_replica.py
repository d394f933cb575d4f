"""Which reads use the replica, and their fallback to the primary."""

import asyncio
import socket
from dataclasses import dataclass

import pytest
from falcon.asgi import Response
from falcon.testing import create_asgi_req
from msgspec.structs import replace
from psycopg.conninfo import make_conninfo

from counterfoil.bootstrap import make_async_container
from counterfoil.commands.write_path.bus import CommandBus
from counterfoil.http.access import ANYONE
from counterfoil.http.paging import Read
from counterfoil.http.responding import Responder
from counterfoil.http.routing import Routes
from counterfoil.infra.store.postgres import Database
from counterfoil.infra.store.snapshots import SnapshotRepository
from counterfoil.projections.balances import Balances


def test_unresponsive_replica_times_out_only_once(direct, servers):
    wallet = direct.wallet()
    direct.project()

    async def check_reads(url):
        settings = replace(direct.settings, replica_url=url, redis_url=servers.redis_url)
        async with make_async_container(settings) as engine:
            assert not await engine.replica.is_caught_up()
            with pytest.raises(StopIteration):  # It returns without yielding to the event loop.
                engine.replica.is_caught_up().send(None)
            assert (await engine.on_replica.balances.wallet(wallet)).id == wallet
            unresponsive_socket.close()

    with socket.create_server(("127.0.0.1", 0)) as unresponsive_socket:
        direct.run(check_reads(f"postgresql://127.0.0.1:{unresponsive_socket.getsockname()[1]}"))


def test_failed_replica_statement_runs_on_the_primary(direct):
    direct.project()
    url = make_conninfo(direct.settings.database_url, application_name="replica")
    fails_on_replica = "SELECT 1 / (current_setting('application_name') <> 'replica')::int"

    async def wait_until_caught_up(replica):
        while not await replica.is_caught_up():  # noqa: ASYNC110
            await asyncio.sleep(0.01)

    async def check_reads():
        async with make_async_container(replace(direct.settings, replica_url=url)) as engine:
            await wait_until_caught_up(engine.replica)
            assert await engine.replica.fetch_rows("SHOW application_name") == [("replica",)]
            assert await engine.replica.fetch_rows(fails_on_replica) == [(1,)]
            assert await engine.replica.fetch_rows("SHOW application_name") == [("counterfoil",)]
            await wait_until_caught_up(engine.replica)

    direct.run(asyncio.wait_for(check_reads(), 30))


@dataclass
class PrimaryService:
    database: Database
    snapshots: SnapshotRepository
    bus: CommandBus


@dataclass
class ReadModelService:
    balances: Balances
    primary_service: PrimaryService


def test_only_a_get_on_a_current_replica_receives_its_read_models(direct, servers):
    routes, services = Routes("Test"), []

    @routes("GET /health", ANYONE)
    @routes("POST /health", ANYONE)
    async def record_service(call, query: Read, *, service: ReadModelService) -> str:
        services.append(service)
        return ""

    async def fetch_injected_services():
        url = direct.settings.database_url
        settings = replace(direct.settings, replica_url=url, redis_url=servers.redis_url)
        async with make_async_container(settings) as engine:
            await engine.replica._run_statement("SELECT", (), None)  # Wait for a connection.
            for route in routes:
                responder = Responder(route, engine, None, None, None)
                await responder.respond(create_asgi_req(method=route.method), Response())
            return engine, *services[-2:]

    direct.project()
    engine, post_service, get_service = direct.run(fetch_injected_services())
    assert post_service.balances is engine.balances
    assert get_service.balances is engine.on_replica.balances is not engine.balances
    assert get_service.primary_service is post_service.primary_service
    assert get_service.primary_service.database is engine.database

    direct.wallet()  # The read models now lag behind the log.
    engine, _, get_service = direct.run(fetch_injected_services())
    assert get_service.balances is engine.balances
