import asyncio
from decimal import Decimal

import msgspec
import psycopg
import pytest

from counterfoil.audit import record
from counterfoil.commands.accounting.transactions import PostTransaction
from counterfoil.commands.accounting.transfers import Transfer
from counterfoil.commands.accounting.wallets import OpenLedgerWallet
from counterfoil.commands.write_path import commit_queue, committer
from counterfoil.commands.write_path.batch import (
    CommandEnvelope,
    CommandResult,
    Failure,
    Submission,
)
from counterfoil.commands.write_path.unit_of_work import Command
from counterfoil.domain.errors import AlreadyExistsError, InsufficientFundsError, UnavailableError
from counterfoil.domain.wallet import WalletType
from counterfoil.infra.store.appender import Appender
from tests.support.direct import SERVICE, InProcessLedger, build_journal_command


class FailingCommand(Command):
    """Open a wallet and post a transaction, then fail as `failure_mode` specifies."""

    failure_mode: str
    posting: PostTransaction

    def get_prefetch_keys(self, ledger_state, actor):
        if self.failure_mode == "hint":
            raise ZeroDivisionError
        return ()

    def decide(self, unit_of_work):
        OpenLedgerWallet("half-done", "CHF").decide(unit_of_work)
        self.posting.decide(unit_of_work)
        if self.failure_mode == "refusal":
            raise InsufficientFundsError("refused at the last moment")
        if self.failure_mode == "storage":
            unit_of_work.credentials["name"] = "Postgres cannot store \0"
        else:
            raise ZeroDivisionError


@pytest.fixture
def wallets(direct):
    """Return the wallet ids of Alice (100.00 USD) and Bob (0.00 USD)."""
    bank, alice, bob = direct.wallet(type=WalletType.ASSET), direct.wallet(), direct.wallet()
    direct.execute(build_journal_command((bank, "-100"), (alice, "100")))
    return alice, bob


def build_payment(wallets, amount):
    alice, bob = wallets
    return build_journal_command((alice, f"-{amount}"), (bob, amount))


def get_balances(direct, wallets):
    return [direct.fetch_snapshot_balance_minor(wallet) for wallet in wallets]


@pytest.mark.parametrize(
    ("failure_mode", "error"),
    [
        ("refusal", InsufficientFundsError),
        ("bug", ZeroDivisionError),
        ("hint", ZeroDivisionError),
        ("storage", psycopg.DataError),
    ],
)
def test_failed_command_is_rolled_back_without_affecting_its_batch(
    direct, wallets, failure_mode, error
):
    head_before, bus = direct.head(), direct.new_engine().bus
    idempotency_key = direct.claim("key", "request")

    first, failed, last = direct.together(
        bus.execute(SERVICE, build_payment(wallets, "10")),
        bus.execute(
            SERVICE, FailingCommand(failure_mode, build_payment(wallets, "50")), idempotency_key
        ),
        bus.execute(SERVICE, build_payment(wallets, "90")),
    )

    assert isinstance(failed, error)
    assert [result.recorded_events[0].position for result in (first, last)] == [
        head_before + 1,
        head_before + 2,
    ]
    assert len(direct.chain()) == head_before + 2
    assert get_balances(direct, wallets) == [0, 100_00]
    # The idempotency key, the wallet name and the asset are still unused.
    retry_result = direct.run(
        bus.execute(SERVICE, OpenLedgerWallet("half-done", "CHF"), idempotency_key)
    )
    assert [recorded.event.topic for recorded in retry_result.recorded_events] == [
        "asset.registered",
        "wallet.opened",
    ]


def test_concurrent_commands_share_one_commit(direct, wallets):
    direct.together(
        *(direct.engine.bus.execute(SERVICE, build_payment(wallets, "1")) for _ in range(20))
    )

    commits = "SELECT count(DISTINCT xmin::text) FROM counterfoil_events WHERE notification_id > %s"
    assert direct.sql(commits, [direct.head() - 20]) == [(1,)]


def test_atomic_group_is_rolled_back_entirely(direct, wallets):
    head_before = direct.head()
    envelopes = [
        CommandEnvelope(build_payment(wallets, "40"), direct.claim(key, "40")) for key in "abc"
    ]

    (group_result,) = direct.run(direct.engine.bus.execute_many(Submission(SERVICE, [envelopes])))

    assert (type(group_result), type(group_result.error), group_result.index) == (
        Failure,
        InsufficientFundsError,
        2,
    )
    assert direct.head() == head_before

    direct.run(direct.engine.bus.execute_many(Submission(SERVICE, [envelopes[:2]])))

    assert [log_record.more for log_record in direct.chain()[head_before:]] == [True, False]
    assert get_balances(direct, wallets) == [20_00, 80_00]


def test_two_writers_cannot_double_spend(direct, wallets):
    alice, bob = wallets
    spend = Transfer(Decimal(10), "USD", receiver_wallet_id=bob, sender_wallet_id=alice)
    buses = direct.engine.bus, direct.new_engine().bus
    head_before = direct.head()

    results = [
        result
        for _ in range(25)
        for result in direct.together(*(bus.execute(SERVICE, spend) for bus in buses))
    ]

    assert [type(result) for result in results] == [CommandResult] * 10 + [
        InsufficientFundsError
    ] * 40
    assert len(direct.chain()) == head_before + 10
    assert get_balances(direct, wallets) == [0, 100_00]


def test_two_writers_with_same_idempotency_key_post_once(direct, wallets):
    buses = direct.engine.bus, direct.new_engine().bus
    idempotency_key = direct.claim("key", "request")

    one, other = direct.together(
        *(b.execute(SERVICE, build_payment(wallets, "10"), idempotency_key) for b in buses)
    )

    assert one.recorded_events == other.recorded_events
    assert {one.replayed, other.replayed} == {True, False}
    assert get_balances(direct, wallets) == [90_00, 10_00]


def test_writers_cannot_fork_an_empty_log(new_database):
    with InProcessLedger(new_database()) as direct:
        buses = [direct.new_engine().bus for _ in range(4)]

        results = direct.together(*(bus.execute(SERVICE, direct.opening()) for bus in buses))

        assert [type(result) for result in results].count(AlreadyExistsError) == 3
        assert [log_record.topic for log_record in direct.chain()] == [
            "ledger.opened",
            "user.registered",
        ]


@pytest.mark.parametrize("is_committed", [True, False])
def test_commit_with_unknown_outcome_is_applied_once(direct, wallets, monkeypatch, is_committed):
    commit = Appender.commit

    async def commit_with_connection_loss(*arguments):
        monkeypatch.undo()
        if is_committed:
            await commit(*arguments)
        raise psycopg.OperationalError("the connection was lost")

    monkeypatch.setattr(Appender, "commit", commit_with_connection_loss)

    result = direct.execute(build_payment(wallets, "60"))

    assert result.recorded_events[0].position == len(direct.chain())
    assert get_balances(direct, wallets) == [40_00, 60_00]


@pytest.mark.parametrize("commit_outcome", ["stored", "lost", "landed unknown", "overtaken"])
def test_pipelined_decision_depends_on_preceding_commit(
    direct, wallets, monkeypatch, commit_outcome
):
    alice, bob = wallets
    bus, other, commit = direct.engine.bus, direct.new_engine().bus, Appender.commit
    idempotency_key, pending_tasks, decision_positions = direct.claim("key", "60"), [], []

    class ObservedCommand(Command):
        def decide(self, unit_of_work):
            decision_positions.append(unit_of_work.position)
            build_payment((bob, alice), "60").decide(unit_of_work)

    async def commit_after_next_decision(*arguments):
        monkeypatch.undo()
        pending_tasks.append(asyncio.ensure_future(bus.execute(SERVICE, ObservedCommand())))
        if commit_outcome == "stored":  # Also retry, before the idempotency key is stored.
            pending_tasks.append(
                asyncio.ensure_future(
                    bus.execute(SERVICE, build_payment(wallets, "60"), idempotency_key)
                )
            )
        async with asyncio.timeout(20):
            while not decision_positions:  # noqa: ASYNC110
                await asyncio.sleep(0.005)
        if commit_outcome == "overtaken":
            await other.execute(SERVICE, build_payment(wallets, "50"))
        if commit_outcome in ("stored", "overtaken"):
            return await commit(*arguments)
        if commit_outcome == "landed unknown":
            await commit(*arguments)
        raise psycopg.OperationalError("the connection was lost")

    monkeypatch.setattr(committer, "CLOCK_MAX_AGE_S", 60)
    for _ in range(committer.OPTIMISTIC_AFTER_COMMITS + 1):
        direct.wallet()
    head_before = direct.head()
    monkeypatch.setattr(Appender, "commit", commit_after_next_decision)

    (first,) = direct.together(bus.execute(SERVICE, build_payment(wallets, "60"), idempotency_key))
    return_result, *retried = direct.together(*pending_tasks)

    assert decision_positions[0] == head_before + 1
    assert all(result.recorded_events == first.recorded_events for result in retried)
    if commit_outcome == "overtaken":
        assert (type(first), type(return_result)) == (
            InsufficientFundsError,
            InsufficientFundsError,
        )
        assert (len(direct.chain()), get_balances(direct, wallets)) == (
            head_before + 1,
            [50_00, 50_00],
        )
    else:
        assert (len(direct.chain()), get_balances(direct, wallets)) == (
            head_before + 2,
            [100_00, 0],
        )


def test_commands_queued_during_lock_wait_share_one_commit(direct, wallets, monkeypatch):
    bus, lock, pending_tasks = direct.new_engine().bus, Appender.lock, []
    idempotency_key = direct.claim("key", "1")
    first = direct.execute(build_payment(wallets, "1"), idempotency_key)

    async def lock_with_concurrent_commands(*arguments):
        monkeypatch.undo()
        for optional_key in (None, idempotency_key):
            pending_tasks.append(
                asyncio.ensure_future(
                    bus.execute(SERVICE, build_payment(wallets, "1"), optional_key)
                )
            )
        return await lock(*arguments)

    monkeypatch.setattr(Appender, "lock", lock_with_concurrent_commands)
    direct.run(bus.execute(SERVICE, build_payment(wallets, "1")))

    assert direct.together(*pending_tasks)[1].recorded_events == first.recorded_events
    assert get_balances(direct, wallets) == [97_00, 3_00]
    commits = "SELECT count(DISTINCT xmin::text) FROM counterfoil_events WHERE notification_id > %s"
    assert direct.sql(commits, [first.recorded_events[0].position]) == [(1,)]
    assert direct.fetch_advisory_locks() == []


def test_full_queue_rejects_commands(direct, wallets, monkeypatch):
    monkeypatch.setattr(commit_queue, "MAX_QUEUED_COMMANDS", 3)

    results = direct.together(
        *(direct.engine.bus.execute(SERVICE, build_payment(wallets, "1")) for _ in range(5))
    )

    assert [type(result) for result in results] == [CommandResult] * 3 + [UnavailableError] * 2
    direct.execute(build_payment(wallets, "1"))
    assert get_balances(direct, wallets) == [96_00, 4_00]


@pytest.mark.parametrize("head_moved", [False, True])
def test_forged_record_is_not_accepted(direct, wallets, head_moved):
    head = direct.store.tail.fetch_head()
    stream = "00000000-0000-0000-0000-00000000beef"
    forged = msgspec.structs.replace(
        direct.chain()[-1], position=head.position + 1, prev=head.hash.hex(), stream=stream
    )
    direct.sql(
        "INSERT INTO counterfoil_events VALUES (%s, 1, %s, %s, %s)",
        [forged.position, stream, forged.topic, msgspec.json.encode(forged)],
    )
    if head_moved:
        direct.sql("UPDATE counterfoil_log_head SET position = position + 1")

    for engine in (direct.engine, direct.new_engine()):
        with pytest.raises(UnavailableError, match="altered"):
            direct.run(engine.bus.execute(SERVICE, build_payment(wallets, "1")))

    assert len(direct.chain()) == forged.position
    if head_moved:
        with pytest.raises(record.LogIntegrityError):
            direct.project()
    else:
        direct.project()
        assert direct.fetch_projected_balance_minor(wallets[0]) == 100_00


def test_uncontended_writer_detects_other_writers_and_used_keys(direct, wallets):
    alice, bob = wallets
    other = direct.new_engine().bus

    def commit_without_contention():
        for _ in range(committer.OPTIMISTIC_AFTER_COMMITS + 1):
            direct.wallet()

    for key, amount in (("could be paid again", "10"), ("could not", "90")):
        idempotency_key = direct.claim(key, amount)
        first = direct.execute(build_payment(wallets, amount), idempotency_key)
        commit_without_contention()
        assert (
            direct.execute(build_payment(wallets, amount), idempotency_key).recorded_events
            == first.recorded_events
        )

    commit_without_contention()
    direct.run(other.execute(SERVICE, build_payment((bob, alice), "30")))
    direct.execute(build_payment(wallets, "10"))

    commit_without_contention()
    direct.run(other.execute(SERVICE, build_payment(wallets, "20")))
    with pytest.raises(InsufficientFundsError):
        direct.execute(build_payment(wallets, "20"))

    assert get_balances(direct, wallets) == [0, 100_00]
    assert len(direct.chain()) == direct.head()


def test_truncated_log_is_not_extended(direct, wallets):
    previous_head = direct.sql("SELECT position, mac FROM counterfoil_log_head")[0]
    direct.execute(build_payment(wallets, "1"))
    direct.sql("ALTER TABLE counterfoil_events DISABLE TRIGGER append_only")
    direct.sql("DELETE FROM counterfoil_events WHERE notification_id > %s", previous_head[:1])
    direct.sql("UPDATE counterfoil_log_head SET position = %s, mac = %s", previous_head)

    with pytest.raises(UnavailableError, match="altered"):
        direct.execute(build_payment(wallets, "1"))
