"""Measure timer delay, idle CPU use and transition rate with many open escrows."""

import json
import time
from collections.abc import Callable
from datetime import UTC, datetime, timedelta
from decimal import Decimal
from statistics import median

import click
import psutil

from benchmarks import options
from benchmarks.ledger import Ledger, Server, make_credit, make_debit, start_server
from benchmarks.measurement import FEE, FUNDS, InvalidRunError, Workload, check_stored_count
from benchmarks.postgres import Database
from counterfoil.commands.accounting.wallets import OpenLedgerWallet
from counterfoil.commands.principals.users import AddCustomer
from counterfoil.domain.user import User
from counterfoil.domain.wallet import Wallet
from counterfoil.features.escrow.commands.terms import CreateEscrow
from counterfoil.features.escrow.domain.escrow import Escrow

_PAIR_COUNT = 1_000
_CLIENT_COUNT = 64
_TIMER_COUNT = 200
_MAX_TRANSITIONED_ESCROWS = 20_000
_SELECT_BACKEND_PIDS = """
SELECT array_agg(pid) FROM pg_stat_activity
WHERE datname = current_database() AND pid <> pg_backend_pid() AND backend_type = 'client backend'
"""
_COUNT_TRANSITIONS = "SELECT count(*) FROM counterfoil_events WHERE topic = 'escrow.transitioned'"


class Market:
    """Buyer and seller pairs, to which escrows are assigned round-robin."""

    def __init__(self, server: Server, database: Database) -> None:
        self._execute, currency = server.cli.execute, "USD"
        fee_wallet = server.call("PUT", f"/admin/fees/{currency}", {"flat": FEE})["walletId"]
        server.call("PUT", "/admin/escrow-fee", {"basisPoints": 100})
        user_results = self._execute([AddCustomer(f"party {n}") for n in range(2 * _PAIR_COUNT)])
        users = [result.state(User).id for result in user_results]
        self.buyers, self.sellers = users[:_PAIR_COUNT], users[_PAIR_COUNT:]
        wallet_results = self._execute(
            [OpenLedgerWallet(user, currency, owner_id=user) for user in users]
        )
        body = {"name": "assets:bank", "currency": currency, "type": "ASSET"}
        bank = server.call("POST", "/ledger/wallets", body)["id"]
        wallets = [result.state(Wallet).id for result in wallet_results]
        self.ledger = Ledger(server, database, currency, wallets, fee_wallet, 0, [])
        self.ledger.post_batch(
            [[make_debit(bank, FUNDS), make_credit(wallet, FUNDS)] for wallet in wallets]
        )

    def create_escrows(
        self, count: int, get_expiry: Callable[[int], datetime | None] = lambda _: None
    ) -> list[str]:
        offers = [
            CreateEscrow(
                title="Goods",
                amount=Decimal(100),
                currency=self.ledger.currency,
                on_behalf_of=self.buyers[n % _PAIR_COUNT],
                seller_id=self.sellers[n % _PAIR_COUNT],
                expires_at=get_expiry(n),
            )
            for n in range(count)
        ]
        return [outcome.state(Escrow).id for outcome in self._execute(offers)]


def _measure_idle_cpu_percent(ledger: Ledger, seconds: int) -> dict[str, float]:
    """Return each process group's CPU use, as a percentage of one core. Postgres must be local."""
    server = psutil.Process(ledger.server.process.pid)
    processes = [server, *server.children(recursive=True)]
    groups = {
        "worker": [process for process in processes if "workers" in " ".join(process.cmdline())],
        "whole_server": processes,
        "postgres": [psutil.Process(pid) for pid in ledger.database.execute(_SELECT_BACKEND_PIDS)],
    }
    if not groups["worker"]:
        raise InvalidRunError("the server has no worker process")

    def get_cpu_times_s() -> dict[str, float]:
        return {
            name: sum(sum(p.cpu_times()[:2]) for p in members) for name, members in groups.items()
        }

    before = get_cpu_times_s()
    time.sleep(seconds)
    return {
        name: 100 * (after - before[name]) / seconds for name, after in get_cpu_times_s().items()
    }


def _measure_timer_delays_s(market: Market) -> dict[str, float]:
    call = market.ledger.server.call
    first_expiry = datetime.now(UTC) + timedelta(seconds=2)
    escrows = market.create_escrows(
        _TIMER_COUNT, lambda n: first_expiry + timedelta(seconds=n / _TIMER_COUNT)
    )
    deadline, delays = time.monotonic() + 30, []
    time.sleep(max((first_expiry - datetime.now(UTC)).total_seconds() + 1.5, 0))
    for escrow in escrows:
        while (escrow_view := call("GET", f"/escrows/{escrow}"))["status"] != "CANCELLED":
            if time.monotonic() > deadline:
                raise InvalidRunError(f"the timer of escrow {escrow} did not fire")
            time.sleep(0.1)
        due_at, fired_at = escrow_view["expiresAt"], escrow_view["timeline"][-1]["createdAt"]
        delays.append(
            (datetime.fromisoformat(fired_at) - datetime.fromisoformat(due_at)).total_seconds()
        )
    return {"median": median(delays), "worst": max(delays)}


def _measure_transitions_per_s(market: Market, escrows: list[str], seconds: int) -> float:
    """Run accept, fund, start, deliver and approve equally; time them until projected."""
    ledger = market.ledger
    ledger.catch_up()
    before = ledger.database.execute(_COUNT_TRANSITIONS)
    report = ledger.server.run_load(
        "escrow",
        {
            "escrows": escrows[:_MAX_TRANSITIONED_ESCROWS],
            "buyers": market.buyers,
            "sellers": market.sellers,
        },
        clients=_CLIENT_COUNT,
        seconds=seconds,
        settle=ledger.catch_up,
    )
    if report.failures:
        raise InvalidRunError(
            f"{report.failures} transitions failed: too few escrows for the time?"
        )
    stored = ledger.database.execute(_COUNT_TRANSITIONS) - before
    check_stored_count(acknowledged=report.successes, stored=stored, in_flight=_CLIENT_COUNT)
    return report.successes / report.elapsed_s


@click.command(help=__doc__)
@options.pgledger_url
@options.workers
@click.option("--escrows", type=click.IntRange(min=_PAIR_COUNT), default=100_000, show_default=True)
@click.option("--seconds", type=options.POSITIVE, default=5, help="Length of each measurement.")
def main(postgres: Database, workers: int | None, escrows: int, seconds: int) -> None:
    with postgres.create_scratch_database() as database, start_server(database, workers) as server:
        market = Market(server, database)
        ledger, started = market.ledger, time.monotonic()
        escrow_ids = market.create_escrows(escrows)
        ledger.catch_up()
        setup_s = time.monotonic() - started
        transfers = ledger.measure(Workload(_CLIENT_COUNT, fee=True), seconds).rate
        delays = _measure_timer_delays_s(market)
        idle = _measure_idle_cpu_percent(ledger, seconds)
        transitions = _measure_transitions_per_s(market, escrow_ids, seconds)
    result = {
        "open_escrows": escrows,
        "setup_s": setup_s,
        "timer_delay_s": delays,
        "idle_percent_of_a_core": idle,
        "transfers_per_s": transfers,
        "transitions_per_s": transitions,
        "ratio": transitions / transfers,
    }
    click.echo(json.dumps(result, indent=2))


if __name__ == "__main__":
    main()
