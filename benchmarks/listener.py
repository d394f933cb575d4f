"""Measure the listener's catch-up rate in transfer logs per second, against a fake node."""

import asyncio
import json
import random
import secrets
import time
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from tempfile import TemporaryDirectory
from threading import Thread
from typing import Any

import click
import msgspec
import psycopg

from benchmarks.measurement import InvalidRunError
from counterfoil.cli import environment
from counterfoil.commands.ledger import OpenLedger, build_genesis_event
from counterfoil.commands.principals.users import AddCustomer
from counterfoil.container import AsyncContainer
from counterfoil.domain.user import OPERATOR_ACTOR, Profile, User
from counterfoil.domain.wallet import Wallet, format_wallet_alias
from counterfoil.features.chains.infra.evm.blocks import TRANSFER
from counterfoil.features.chains.settings import ChainSettings
from counterfoil.features.custody.domain.deposit import format_custody_wallet_name
from counterfoil.features.custody.infra.vault import Vault
from counterfoil.features.custody.tasks.listener import ChainListener
from counterfoil.features.custody.tasks.service import Custody
from counterfoil.infra.settings import Settings

CONTRACT = "0x" + "11" * 20
_LOGS_PER_BLOCK = 200
_MAX_LOGS_PER_RESPONSE = 10_000
"""A common limit among providers."""


def store_deposit_addresses(engine: AsyncContainer, owners: Mapping[str, str]) -> None:
    """Store `owners`' EVM addresses without keys, which would take minutes to generate."""
    with (
        psycopg.connect(engine.database.conninfo) as connection,
        connection.cursor().copy("COPY counterfoil_vault FROM STDIN") as copy,
    ):
        for address, owner in owners.items():
            copy.write_row(
                (
                    "evm",
                    owner,
                    address,
                    engine.get(Vault).compute_mac("evm", owner, address),
                    "",
                    "",
                )
            )


@contextmanager
def serve_fake_node(blocks: list[bytes]) -> Iterator[str]:
    """Serve `blocks`, each a block's JSON-encoded logs, over JSON-RPC. Yield the URL."""

    def build_response(method: str, params: list[Any]) -> bytes:
        if method == "eth_getLogs":
            requested_blocks = blocks[
                int(params[0]["fromBlock"], 16) : int(params[0]["toBlock"], 16) + 1
            ]
            if len(requested_blocks) * _LOGS_PER_BLOCK > _MAX_LOGS_PER_RESPONSE:
                return b'{"error": {"code": -32005, "message": "too many results"}}'
            return b'{"result": [%b]}' % b",".join(requested_blocks)
        result: object = f"0x{6:064x}" if method == "eth_call" else "0x1"
        if method == "eth_getBlockByNumber":
            number = len(blocks) - 1 if params[0] in ("latest", "finalized") else int(params[0], 16)
            hashes = {"hash": f"0x{number + 1:064x}", "parentHash": f"0x{number:064x}"}
            result = {"number": hex(number), **hashes}
        return json.dumps({"result": result}).encode()

    class Handler(BaseHTTPRequestHandler):
        def do_POST(self) -> None:
            request = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
            self.wfile.write(
                b"HTTP/1.0 200 OK\r\n\r\n" + build_response(request["method"], request["params"])
            )

    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        Thread(target=server.serve_forever, daemon=True).start()
        yield f"http://127.0.0.1:{server.server_port}"
        server.shutdown()


def _generate_blocks(log_count: int, interval: int, addresses: list[str]) -> Iterator[bytes]:
    """Yield each block's encoded logs. Other addresses are all distinct, to defeat caching."""
    random_bits = random.Random(0).getrandbits

    def pick_receiver(n: int) -> int:
        return random_bits(160) if n % interval else int(addresses[n // interval], 16)

    for start in range(0, log_count, _LOGS_PER_BLOCK):
        block = [
            {
                "address": CONTRACT,
                "topics": [
                    TRANSFER,
                    f"0x{random_bits(160):064x}",
                    f"0x{pick_receiver(n):064x}",
                ],
                "data": f"0x{1:064x}",
                "blockNumber": hex(1 + n // _LOGS_PER_BLOCK),
                "blockHash": f"0x{2 + n // _LOGS_PER_BLOCK:064x}",
                "logIndex": hex(n - start),
                "transactionIndex": hex(n - start),
                "transactionHash": f"0x{n:064x}",
            }
            for n in range(start, min(start + _LOGS_PER_BLOCK, log_count))
        ]
        yield msgspec.json.encode(block)[1:-1]


async def _measure_catch_up(
    engine: AsyncContainer,
    blocks: list[bytes],
    log_count: int,
    interval: int,
    address_count: int,
) -> dict[str, int]:
    execute, deposit_count = engine.bus.execute, len(range(0, log_count, interval))
    await execute(
        OPERATOR_ACTOR,
        OpenLedger(build_genesis_event(engine.keyring), Profile("a@example.com"), ""),
    )
    commands = (AddCustomer(str(n)) for n in range(deposit_count))
    results = await asyncio.gather(*(execute(OPERATOR_ACTOR, command) for command in commands))
    owners = [result.state(User).id for result in results] + list(
        map(str, range(deposit_count, address_count))
    )
    deposit_addresses = [f"0x1{n:039}" for n in range(len(owners))]
    store_deposit_addresses(engine, dict(zip(deposit_addresses, owners, strict=True)))
    listener = ChainListener(engine.get(Custody), "ethereum")
    await listener.begin()
    blocks += _generate_blocks(log_count, interval, deposit_addresses)

    started_s = time.perf_counter()
    while await listener.credit_next_blocks():
        pass
    elapsed_s = time.perf_counter() - started_s

    custody = await engine.snapshots.find(
        Wallet, format_wallet_alias(format_custody_wallet_name("USDC.ETHEREUM"))
    )
    if not custody or custody.balance_minor != deposit_count:
        raise InvalidRunError(f"the custody wallet's balance is not the {deposit_count} deposited")
    counts = {"addresses": len(deposit_addresses), "logs": log_count, "deposits": deposit_count}
    return counts | {"logs_per_s": round(log_count / elapsed_s)}


@click.command(help=__doc__)
@click.option("--logs", type=click.IntRange(1), default=50_000, show_default=True)
@click.option("--addresses", type=click.IntRange(1), default=100_000, show_default=True)
@click.option(
    "--every",
    type=click.IntRange(1),
    default=100,
    show_default=True,
    help="One log in so many is ours: a user's first deposit.",
)
def main(logs: int, addresses: int, every: int) -> None:
    blocks = [b""]
    with TemporaryDirectory() as data_directory, serve_fake_node(blocks) as url:
        token = {"symbol": "USDC", "contract": CONTRACT, "decimals": 6}
        chain = {"name": "ethereum", "rpc": [url], "tokens": [token]}
        chains = msgspec.toml.encode({"chains": [chain]}).decode()
        settings = Settings(
            data_dir=data_directory, secret=secrets.token_hex(), sections=(ChainSettings(chains),)
        )
        with environment.prepare_environment(settings, create=True) as prepared:
            result = environment.run_with_container(
                prepared.settings,
                lambda engine: _measure_catch_up(engine, blocks, logs, every, addresses),
            )
    click.echo(json.dumps(result))


if __name__ == "__main__":
    main()
