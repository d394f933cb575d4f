"""A real Counterfoil server on a scratch database, with funded wallets."""

import asyncio
import json
import os
import secrets
import socket
import subprocess
import sys
import time
from collections.abc import Callable, Iterator, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, contextmanager, suppress
from dataclasses import dataclass
from http.client import HTTPConnection
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any
from uuid import uuid4

import psutil

from benchmarks import machine, wrk
from benchmarks.measurement import (
    AMOUNT,
    FEE,
    FUNDS,
    WALLET_COUNT,
    InvalidRunError,
    Run,
    Workload,
    check_stored_count,
    compute_percentile_ms,
)
from benchmarks.postgres import Database
from counterfoil.cli import environment
from counterfoil.commands.accounting.wallets import OpenLedgerWallet
from counterfoil.commands.principals.users import AddCustomer
from counterfoil.commands.write_path.batch import CommandResult
from counterfoil.commands.write_path.unit_of_work import Command
from counterfoil.container import AsyncContainer
from counterfoil.domain.model import OPERATOR
from counterfoil.domain.user import Actor, Role, User
from counterfoil.domain.wallet import Wallet
from counterfoil.features.identity.infra.sessions import Sessions
from counterfoil.features.identity.infra.tokens import Purpose, Tokens
from counterfoil.infra.settings import Settings

HOST = "127.0.0.1"
API = "/api/v1"
BALANCE_PATH = "/accounts/wallets/{}/balance"
HISTORY_PATH = "/transactions/history?walletId={}"
START_TIMEOUT_S = 120
STOP_TIMEOUT_S = 30
CATCH_UP_TIMEOUT_S = 600
_SELECT_LAG = """
SELECT (SELECT position FROM counterfoil_log_head) - min(notification_id) FROM counterfoil_tracking
"""
SERVICE = Actor(OPERATOR, Role.SERVICE)

Entry = dict[str, str]


def make_debit(wallet: str, amount: str) -> Entry:
    return {"walletId": wallet, "type": "DEBIT", "amount": amount}


def make_credit(wallet: str, amount: str) -> Entry:
    return {"walletId": wallet, "type": "CREDIT", "amount": amount}


@dataclass(frozen=True)
class Cost:
    elapsed_s: float
    peak_rss_mb: float


@dataclass(frozen=True)
class Cli:
    """The `counterfoil` command, isolated from the caller's settings and `.env` file."""

    database: Database
    directory: Path

    def start(self, *args: str, **streams: Any) -> subprocess.Popen[str]:
        settings = ("COUNTERFOIL_", "OTEL_", "PORT", "REDIS_URL")
        env = {name: value for name, value in os.environ.items() if not name.startswith(settings)}
        env["DATABASE_URL"] = self.database.url
        env["COUNTERFOIL_DATA_DIR"] = str(self.directory / "data")
        command = [str(Path(sys.executable).with_name("counterfoil")), *args]
        return subprocess.Popen(command, cwd=self.directory, env=env, text=True, **streams)

    def run(self, *args: str, stdin: str = "") -> str:
        pipe = subprocess.PIPE
        process = self.start(*args, stdin=pipe, stdout=pipe, stderr=pipe)
        output, errors = process.communicate(stdin)
        if process.returncode:
            raise InvalidRunError(f"counterfoil {args[0]} failed: {output}{errors}")
        return output.strip()

    def execute(self, commands: Sequence[Command], actor: Actor = SERVICE) -> list[CommandResult]:
        """Execute `commands` as `actor` with an in-process writer, for setup."""

        async def execute_pages(engine: AsyncContainer) -> list[CommandResult]:
            results = []
            for offset in range(0, len(commands), 2_000):
                page = commands[offset : offset + 2_000]
                results += await asyncio.gather(
                    *(engine.bus.execute(actor, command) for command in page)
                )
            return results

        return environment.run_with_container(self._load_settings(), execute_pages)

    def log_in(self, users: Sequence[User]) -> list[str]:
        """Create a real session for each of `users`, skipping password hashing. Return tokens."""

        async def create_sessions(engine: AsyncContainer) -> list[str]:
            return [
                await engine.get(Tokens).sign(
                    Purpose.ACCESS, user, (await engine.get(Sessions).begin(user, None)).id
                )
                for user in users
            ]

        with environment.with_servers(self._load_settings(), sessions=True) as (settings, _):
            return environment.run_with_container(settings, create_sessions)

    def _load_settings(self) -> Settings:
        data_directory = self.directory / "data"
        secret = (data_directory / "secret").read_text().strip()
        return Settings(database_url=self.database.url, data_dir=str(data_directory), secret=secret)

    def run_timed(self, *args: str) -> Cost:
        started, peak_rss_mb = time.monotonic(), 0.0
        with self.start(*args, stdout=sys.stderr) as process:
            while process.poll() is None:
                peak_rss_mb = max(peak_rss_mb, machine.read_peak_rss_mb(process.pid))
                time.sleep(0.02)
        if process.returncode:
            raise InvalidRunError(f"counterfoil {' '.join(args)} failed")
        return Cost(time.monotonic() - started, peak_rss_mb)


@dataclass(frozen=True)
class Server:
    cli: Cli
    process: subprocess.Popen[str]
    port: int
    key: str

    def request(self, method: str, path: str, body: object = None) -> tuple[int, bytes]:
        headers = {"Authorization": f"Bearer {self.key}"}
        payload = None if body is None else json.dumps(body).encode()
        if payload:
            headers |= {"Content-Type": "application/json", "Idempotency-Key": str(uuid4())}
        with closing(HTTPConnection(HOST, self.port, timeout=60)) as connection:
            connection.request(method, API + path, payload, headers)
            response = connection.getresponse()
            return response.status, response.read()

    def call(self, method: str, path: str, body: object = None) -> Any:
        """Send a request and return the response's `data`. Raise `InvalidRun` on an error."""
        status, content = self.request(method, path, body)
        if status >= 300:
            raise InvalidRunError(f"{method} {path} returned {status}: {content.decode()}")
        return json.loads(content)["data"]

    def wait_for(self, path: str, timeout_s: float) -> None:
        """Poll `path` until it returns 200. Retry only on a connection error or a 503."""
        deadline = time.monotonic() + timeout_s
        while self.process.poll() is None and time.monotonic() < deadline:
            with suppress(ConnectionError):
                status, content = self.request("GET", path)
                if status == 200:
                    return
                if status != 503:
                    raise InvalidRunError(f"GET {path} returned {status}: {content.decode()}")
            time.sleep(0.05)
        raise InvalidRunError(f"the server stopped or timed out before GET {path} returned 200")

    def run_load(
        self,
        script: str,
        params: dict[str, wrk.Param],
        *,
        clients: int,
        seconds: int,
        settle: Callable[[], None] = lambda: None,
    ) -> wrk.Report:
        """Run the Lua `script` under wrk against this server."""
        url = f"http://{HOST}:{self.port}"
        params = {**params, "authorization": f"Bearer {self.key}"}
        return wrk.run_script(url, script, params, clients=clients, seconds=seconds, settle=settle)


@dataclass(frozen=True)
class Ledger:
    server: Server
    database: Database
    currency: str
    wallets: list[str]
    fee_wallet: str | None
    setup_records: int
    tokens: list[str]
    """The access token of each wallet's owner. Empty if the wallets have no owners."""

    def post_batch(self, transactions: list[list[Entry]]) -> None:
        items = [{"idempotencyKey": str(uuid4()), "entries": entries} for entries in transactions]
        batch = {"atomic": True, "transactions": items}
        self.server.call("POST", "/ledger/transactions/batch", batch)

    def count_transfers(self) -> int:
        """Count the transfers in the log, including those that funded the wallets."""
        return _fetch_head_position(self.database) - self.setup_records

    def catch_up(self) -> None:
        """Wake the projectors with a read, then poll the tracking table until lag is zero."""
        deadline = time.monotonic() + CATCH_UP_TIMEOUT_S
        self.server.wait_for(HISTORY_PATH.format(self.wallets[0]), CATCH_UP_TIMEOUT_S)
        while self.database.execute(_SELECT_LAG) and time.monotonic() < deadline:
            time.sleep(0.005)

    def check_no_lag(self) -> None:
        status = json.loads(self.server.cli.run("projections", "status", "--json"))
        if lagging := [row for row in status["projections"] if row["lag"] or row["error"]]:
            raise InvalidRunError(f"timing ended before the projectors had caught up: {lagging}")

    def measure(
        self,
        workload: Workload,
        seconds: int,
        script: str | None = None,
        script_params: Mapping[str, wrk.Param] | None = None,
    ) -> Run:
        """Run `workload`. `script` replaces its default Lua script."""
        assert workload.fee == (self.fee_wallet is not None)
        self.catch_up()
        self.database.vacuum_and_checkpoint()
        before, size_bytes = self.count_transfers(), self._fetch_size_bytes()
        batched = workload.batch_size > 1
        report = self.server.run_load(
            script or ("batch" if batched else "user_transfer" if workload.users else "transfer"),
            {
                **(script_params or {}),
                "tokens": self.tokens,
                "wallets": self.wallets,
                "currency": self.currency,
                "amount": AMOUNT,
                "batch_size": workload.batch_size,
            },
            clients=workload.clients,
            seconds=seconds,
            settle=self.catch_up,
        )
        self.check_no_lag()
        transfers = report.items if batched else report.successes
        stored = self.count_transfers() - before
        in_flight = workload.clients * workload.batch_size
        check_stored_count(acknowledged=transfers, stored=stored, in_flight=in_flight)
        return Run(
            transfers=transfers,
            failures=(report.successes + report.failures) * workload.batch_size - transfers,
            elapsed_s=report.elapsed_s,
            p99_ms=compute_percentile_ms(report.latencies_us, 99),
            bytes_per_transfer=(self._fetch_size_bytes() - size_bytes) / stored,
        )

    def _fetch_size_bytes(self) -> int:
        return int(self.database.execute("SELECT pg_database_size(current_database())"))


@contextmanager
def start_funded_ledger(
    postgres: Database, *, fee: bool, workers: int | None, users: bool = False
) -> Iterator[Ledger]:
    """Yield a running ledger with `WALLET_COUNT` funded wallets, in a scratch database."""
    with postgres.create_scratch_database() as database, start_server(database, workers) as server:
        currency, fee_wallet = "USD" if fee else "EUR", None
        if fee:
            schedule = {"flat": FEE, "basisPoints": 0}
            fee_wallet = server.call("PUT", f"/admin/fees/{currency}", schedule)["walletId"]

        def open_wallet(name: str, wallet_type: str = "LIABILITY") -> str:
            wallet = {"name": name, "currency": currency, "type": wallet_type}
            return str(server.call("POST", "/ledger/wallets", wallet)["id"])

        bank = open_wallet("assets:bank", "ASSET")
        if users:
            wallets, tokens = _create_customers(server.cli, currency)
        else:
            with ThreadPoolExecutor(16) as pool:
                names = (f"customers:{n}" for n in range(WALLET_COUNT))
                wallets, tokens = list(pool.map(open_wallet, names)), []
        ledger = Ledger(
            server, database, currency, wallets, fee_wallet, _fetch_head_position(database), tokens
        )
        ledger.post_batch(
            [[make_debit(bank, FUNDS), make_credit(wallet, FUNDS)] for wallet in wallets]
        )
        yield ledger


def _create_customers(cli: Cli, currency: str) -> tuple[list[str], list[str]]:
    """Create `WALLET_COUNT` users with one wallet each. Return the wallet ids and access tokens."""
    user_results = cli.execute([AddCustomer(str(n)) for n in range(WALLET_COUNT)])
    users = [result.state(User) for result in user_results]
    wallet_results = cli.execute(
        [OpenLedgerWallet(f"customers:{user.id}", currency, owner_id=user.id) for user in users]
    )
    return [result.state(Wallet).id for result in wallet_results], cli.log_in(users)


@contextmanager
def start_server(
    database: Database, workers: int | None, prepare: Callable[[Path], None] = lambda _: None
) -> Iterator[Server]:
    """Initialise and serve a ledger in `database`. `prepare` receives its working directory."""
    with TemporaryDirectory(prefix="counterfoil-") as directory:
        cli = Cli(database, Path(directory))
        prepare(cli.directory)
        password = secrets.token_urlsafe(24)
        cli.run("init", "--email", "first@example.com", "--password-stdin", stdin=password)
        key = cli.run("keys", "create", "--name", "bench")
        port = _find_free_port()
        options = ["--port", str(port), *(["--workers", str(workers)] if workers else [])]
        log = Path(directory, "server.log")
        with log.open("w") as file:
            process = cli.start("serve", *options, stdout=file, stderr=file)
        try:
            server = Server(cli, process, port, key)
            server.wait_for("/health", START_TIMEOUT_S)
            yield server
        except InvalidRunError as error:
            tail = log.read_text()[-3000:]
            raise InvalidRunError(f"{error.message}\nThe server's log ends:\n{tail}") from error
        finally:
            _stop_server(process)


def _fetch_head_position(database: Database) -> int:
    return int(database.execute("SELECT max(notification_id) FROM counterfoil_events"))


def _find_free_port() -> int:
    with socket.create_server((HOST, 0)) as listener:
        return int(listener.getsockname()[1])


def _stop_server(process: subprocess.Popen[str]) -> None:
    process.terminate()
    try:
        process.wait(STOP_TIMEOUT_S)
    except subprocess.TimeoutExpired:
        server = psutil.Process(process.pid)
        for target in (server, *server.children(recursive=True)):
            with suppress(psutil.NoSuchProcess):
                target.kill()
        process.wait()
