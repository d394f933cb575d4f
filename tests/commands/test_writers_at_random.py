"""Concurrent writers with delayed, lost or conflicting commits, checked against the log."""

import asyncio
from collections import Counter
from random import Random

import psycopg
import pytest

from counterfoil.commands.write_path import commit_queue, committer, writer
from counterfoil.commands.write_path.batch import CommandEnvelope, Failure, Submission
from counterfoil.domain.errors import InsufficientFundsError
from counterfoil.domain.wallet import WalletType
from counterfoil.infra.store.appender import Appender
from tests.support.direct import SERVICE, build_journal_command


def inject_database_faults(monkeypatch, random):
    """Randomly delay each Postgres call, and drop its request or its response."""

    def wrap_with_faults(call):
        async def call_with_faults(*arguments):
            fault_sample = random.random()
            await asyncio.sleep(random.choice((0, 0, 0.003)))
            result = None if fault_sample < 0.02 else await call(*arguments)
            await asyncio.sleep(random.choice((0, 0, 0.003)))
            if fault_sample < 0.04:
                raise psycopg.OperationalError("the connection was lost")
            return result

        return call_with_faults

    for name in ("lock", "load", "commit"):
        monkeypatch.setattr(Appender, name, wrap_with_faults(getattr(Appender, name)))
    monkeypatch.setattr(writer, "RETRY_DELAYS_S", (0,) * 50)
    monkeypatch.setattr(commit_queue, "MAX_GROUP_COMMANDS", 5)
    monkeypatch.setattr(committer, "SPECULATION_DELAY_S", 0.001)
    monkeypatch.setattr(committer, "OPTIMISTIC_AFTER_COMMITS", 1)
    monkeypatch.setattr(committer, "MAX_CACHED_STATES", random.choice((5, 100)))


@pytest.mark.parametrize("seed", range(2))
def test_every_result_is_consistent_with_log(direct, monkeypatch, seed):
    random, bank = Random(seed), direct.wallet(type=WalletType.ASSET)
    wallets = [direct.wallet() for _ in range(5)]
    for wallet in wallets:
        direct.execute(build_journal_command((bank, "-50"), (wallet, "50")))
    buses, head_before = (
        [direct.engine.bus, *(direct.new_engine().bus for _ in "ab")],
        direct.head(),
    )
    groups = [
        [(*random.sample(wallets, 2), random.randint(1, 60)) for _ in range(random.randint(1, 2))]
        for _ in range(150)
    ]
    posted, rejections = {}, []

    def build_envelopes(group_index):
        return [
            CommandEnvelope(
                build_journal_command((payer, f"-{amount}"), (payee, f"{amount}")),
                direct.claim(f"{group_index}.{index}", amount),
            )
            for index, (payer, payee, amount) in enumerate(groups[group_index])
        ]

    async def fetch_head_position():
        return (
            await direct.engine.database.fetch_rows("SELECT position FROM counterfoil_log_head")
        )[0][0]

    async def submit_group(group_index):
        (bus,), earliest = random.choices(buses, (12, 1, 1)), await fetch_head_position()
        (group_result,) = await bus.execute_many(
            Submission(SERVICE, [build_envelopes(group_index)])
        )
        latest = await fetch_head_position()
        if isinstance(group_result, Failure):
            assert isinstance(group_result.error, InsufficientFundsError)
            rejections.append((group_index, earliest, latest))
        else:
            recorded_events = [
                recorded for result in group_result for recorded in result.recorded_events
            ]
            assert recorded_events[-1].position <= latest
            assert posted.setdefault(group_index, recorded_events) == recorded_events

    async def run_client(group_indexes):
        for group_index in group_indexes:
            await asyncio.gather(
                *(submit_group(group_index) for _ in range(random.choice((1, 1, 1, 2))))
            )

    inject_database_faults(monkeypatch, random)
    group_indexes = iter(range(len(groups)))
    clients = (asyncio.wait_for(run_client(group_indexes), 60) for _ in range(8))
    assert direct.together(*clients) == [None] * 8

    recorded_events = sorted(
        (recorded for events in posted.values() for recorded in events), key=lambda f: f.position
    )
    assert [(record.position, record.stream) for record in direct.chain()[head_before:]] == [
        (recorded.position, recorded.stream) for recorded in recorded_events
    ]
    balances_by_position = {head_before: Counter(dict.fromkeys(wallets, 50))}
    for group_index in sorted(posted, key=lambda group_index: posted[group_index][0].position):
        first, last = posted[group_index][0].position, posted[group_index][-1].position
        balances_by_position[last] = apply_payments(
            balances_by_position[first - 1], groups[group_index]
        )
        assert balances_by_position[last]
    assert rejections
    for group_index, earliest, latest in rejections:
        # Funds were insufficient at some position while the group was pending and not yet posted.
        last_position = (
            min(latest, posted[group_index][0].position - 1) if group_index in posted else latest
        )
        assert any(
            not apply_payments(balances_by_position[n], groups[group_index])
            for n in balances_by_position
            if earliest <= n <= last_position
        )
    assert [direct.fetch_snapshot_balance_minor(wallet) for wallet in wallets] == [
        balances_by_position[direct.head()][wallet] * 100 for wallet in wallets
    ]
    assert direct.fetch_advisory_locks() == []


def apply_payments(balances, payments):
    """Return `balances` with `payments` applied, or None if a payment would overdraw."""
    balances = balances.copy()
    for payer, payee, amount in payments:
        balances.update({payer: -amount, payee: amount})
        if balances[payer] < 0:
            return None
    return balances
