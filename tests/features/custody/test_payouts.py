"""The payout sender, run step by step, with a new container per step where that matters."""

import secrets
from contextlib import suppress
from importlib import import_module
from uuid import uuid4

import pytest
from msgspec.structs import replace

from counterfoil.commands.accounting.wallets import SetFrozen
from counterfoil.commands.approvals import Reject
from counterfoil.domain.errors import ConflictError, DailyLimitReachedError, InvalidInputError
from counterfoil.domain.user import Actor, Role, User, format_email_alias
from counterfoil.domain.wallet import Wallet, format_main_wallet_alias, format_wallet_alias
from counterfoil.features.chains.domain import SignedTransaction
from counterfoil.features.chains.infra.registry import ChainRegistry
from counterfoil.features.custody.commands.payouts import RecordPayoutAttempt
from counterfoil.features.custody.commands.withdrawals import (
    CancelWithdrawal,
    ResolveWithdrawal,
    Withdraw,
)
from counterfoil.features.custody.domain.payout import Payout
from counterfoil.features.custody.domain.unswept_balance import derive_unswept_balance_id
from counterfoil.features.custody.infra.vault import Vault
from counterfoil.features.custody.tasks import payouts, tiers
from counterfoil.features.custody.tasks.holdings import reconcile_holdings
from counterfoil.features.custody.tasks.listener import ChainListener
from counterfoil.features.custody.tasks.service import Custody
from tests.features.chains import evm
from tests.features.chains.settings import format_chains_toml, replace_settings

USDC = 10**6


class SimulatedCrash(BaseException):
    """Simulates SIGKILL: `except Exception` does not catch it."""


class CustodyDriver:
    """Custody test driver: a ledger on one chain, whose only user has deposited 100 USDC."""

    def __init__(self, direct, chain, **config):
        self.direct, self.chain, self.run = direct, chain, direct.run
        self.name, self.contract = chain.config["name"], chain.tokens["USDC"]
        tokens = [token for token in chain.config["tokens"] if token["symbol"] == "USDC"]
        text = format_chains_toml(chain.config | {"tokens": tokens} | config)
        direct.settings = replace_settings(direct.settings, chains=text)
        self.engine = engine = direct.new_engine()
        self.config = engine.get(ChainRegistry)[self.name]
        self.unit, self.coin = self.config.get_unit(self.config.tokens[0]), self.config.coin
        self.user = self.find_aggregate(User, format_email_alias("root@example.com")).id
        self.deposit_address, self.hot, self.funding = (
            self.run(engine.get(Vault).get_or_create_address(self.name, owner))
            for owner in (self.user, "hot", "funding")
        )
        self.listener = ChainListener(engine.get(Custody), self.name)
        self.run(self.listener.begin())
        self.deposit(100)

    def find_aggregate(self, aggregate_type, key):
        return self.run(self.engine.snapshots.find(aggregate_type, key))

    def deposit(self, amount):
        self.chain.pay(self.contract, [(self.deposit_address, amount * USDC)])
        self.chain.finalise()
        while self.run(self.listener.credit_next_blocks()):
            pass

    def fund_gas(self, address):
        self.chain.give_coin(address, (1000 if self.name == "tron" else 1) * 10**self.coin.decimals)

    def sweep(self):
        self.fund_gas(self.funding)
        self.run(
            tiers.sweep_deposits(
                derive_unswept_balance_id(self.unit.code, self.deposit_address),
                custody=self.engine.get(Custody),
            )
        )
        self.run_rounds(5)
        return self

    def run_rounds(self, count):
        """Run the sender and finalise the chain, `count` times."""
        for _ in range(count):
            self.direct.project()
            self.run(payouts.send_payouts(self.engine.get(Custody), self.name))
            self.chain.finalise()

    def withdraw(self, amount, threshold=100 * USDC):
        terms = self.chain.new_address(), int(amount * USDC), 50 * USDC, threshold
        command = Withdraw(self.user, self.name, self.unit, self.contract, self.hot, *terms)
        return self.direct.execute(command).state(Payout)

    def step_payout(self, payout):
        self.run(payouts.advance_payout(self.engine.get(Custody), payout.id))
        return self.find_aggregate(Payout, payout.id)

    def get_received_amount(self, payout):
        return self.chain.balance(payout.payment.receiver, self.contract) / USDC

    def get_wallet(self):
        return self.find_aggregate(Wallet, format_main_wallet_alias(self.user, self.unit.code))

    def get_balance_and_held(self):
        """Return the user's (balance, held amount) in USDC."""
        return self.get_wallet().balance_minor / USDC, self.get_wallet().held_minor / USDC

    def get_holding(self):
        self.direct.project()
        return self.run(reconcile_holdings(self.engine.get(Custody))).tokens[0]

    def simulate_restore(self):
        """Pause external effects at the current head, as a restore from backup does."""
        self.direct.sql(
            "INSERT INTO counterfoil_effects_pause (position) VALUES (%s)", [self.direct.head()]
        )

    def assert_paid(self, payout):
        amount = payout.amount_minor / USDC
        assert (
            self.find_aggregate(Payout, payout.id).status,
            self.get_received_amount(payout),
        ) == ("COMPLETED", amount)
        assert self.get_balance_and_held() == (100 - amount, 0)
        assert self.get_holding().reconciled


@pytest.fixture(scope="module")
def chain():
    with evm.running() as running:
        yield running


@pytest.fixture
def driver_factory(direct, chain):
    """Yield a factory of drivers whose hot wallet has gas and the swept deposit."""

    def create_driver(**config):
        custody = CustodyDriver(direct, chain, **{"rpc": [chain.node.url]} | config)
        custody.fund_gas(custody.hot)
        return custody.sweep()

    yield create_driver
    chain.proxy.reset()


def inject_crash(engine, name, crash_index):
    """Make `engine` raise `Killed` after `crash_index` crash points, one on each side of a call."""
    crash_points = iter(range(crash_index))

    def wrap_with_crash(call):
        async def call_or_crash(*arguments, **options):
            if next(crash_points, None) is None:
                raise SimulatedCrash
            result = await call(*arguments, **options)
            if next(crash_points, None) is None:
                raise SimulatedCrash
            return result

        return call_or_crash

    adapter = engine.get(ChainRegistry).get_adapter(name)
    for owner, method in (
        (adapter, "prepare"),
        (engine.get(Vault), "sign"),
        (engine.bus, "execute"),
        (adapter, "fetch_outcome"),
        (adapter, "broadcast"),
    ):
        setattr(owner, method, wrap_with_crash(getattr(owner, method)))


def test_worker_crash_between_any_two_steps_pays_once(driver_factory):
    custody, states_at_crash = driver_factory(), set()

    async def run_until_crash(engine, payout):
        with suppress(SimulatedCrash):
            for _ in range(3):
                await payouts.advance_payout(engine.get(Custody), payout.id)
                custody.chain.finalise()
            return True

    for crash_index in range(20):
        payout, crashing_engine = custody.withdraw(1), custody.direct.new_engine()
        inject_crash(crashing_engine, custody.name, crash_index)
        survived = custody.run(run_until_crash(crashing_engine, payout))
        custody.run(crashing_engine.__aexit__())
        states_at_crash.add(
            (custody.find_aggregate(Payout, payout.id).status, custody.get_received_amount(payout))
        )
        while not custody.step_payout(payout).ended_at:
            custody.chain.finalise()
        assert (custody.get_received_amount(payout), custody.get_balance_and_held()) == (
            1,
            (99 - crash_index, 0),
        )
        if survived:
            break
    assert survived
    assert states_at_crash == {("QUEUED", 0), ("SIGNED", 0), ("SIGNED", 1), ("COMPLETED", 1)}
    assert custody.get_holding().reconciled


def test_broadcast_timeout_after_acceptance_pays_once(driver_factory, chain):
    custody = driver_factory(rpc=[chain.proxy.url], timeout_seconds=1)
    payout = custody.step_payout(custody.withdraw(7))
    custody.chain.proxy.dropped_response_count = 1
    assert custody.step_payout(payout).obstacle == "NODE"
    assert custody.get_received_amount(payout) == 7
    custody.run_rounds(3)
    custody.assert_paid(payout)


def test_one_of_several_fee_bumps_is_mined_and_its_fee_is_booked(driver_factory):
    custody = driver_factory(bump_seconds=0, max_fee="1")
    custody.run_rounds(3)  # The sweep's fee was bumped too, which needed a gas top-up.
    expenses = format_wallet_alias("expenses:network:eth.ethereum")
    booked, gas = (
        custody.find_aggregate(Wallet, expenses).balance_minor,
        custody.chain.balance(custody.hot),
    )
    with custody.chain.congested():
        payout = custody.withdraw(7)
        for _ in range(3):
            payout = custody.step_payout(payout)
    assert len({attempt.transaction for attempt in payout.attempts}) == 3
    custody.run_rounds(2)
    custody.assert_paid(payout)
    assert custody.find_aggregate(Payout, payout.id).transaction == payout.attempts[1].transaction
    spent = gas - custody.chain.balance(custody.hot)
    assert custody.find_aggregate(Wallet, expenses).balance_minor - booked == spent > 0


def test_expired_payout_is_signed_again_then_fails_and_releases_hold(driver_factory, chain):
    custody = driver_factory(rpc=[chain.proxy.url])
    payout = custody.withdraw(7)
    for _ in range(payouts.MAX_LAPSES):
        assert custody.step_payout(payout).status == "SIGNED"
        custody.chain.expire()
        assert custody.step_payout(payout).status == "QUEUED"
    assert (custody.step_payout(payout).status, custody.get_received_amount(payout)) == (
        "FAILED",
        0,
    )
    assert custody.get_balance_and_held() == (100, 0)


def test_the_writer_rejects_stale_steps_and_a_late_cancel(driver_factory):
    custody = driver_factory()
    first, second = custody.step_payout(custody.withdraw(1)), custody.withdraw(2)
    other = SignedTransaction(secrets.token_hex(32), b"", 0)
    for command in (
        RecordPayoutAttempt(second.id, second.version, other),
        RecordPayoutAttempt(first.id, first.version - 1, other),
        CancelWithdrawal(first.id, 0),
    ):
        with pytest.raises(ConflictError):
            custody.direct.execute(command)


def test_freeze_cancels_unsigned_payout_but_books_signed_one(driver_factory):
    custody = driver_factory()
    signed, unsigned = custody.step_payout(custody.withdraw(7)), custody.withdraw(2)
    custody.direct.execute(SetFrozen(custody.get_wallet().id, True))
    custody.run_rounds(3)
    assert (
        custody.find_aggregate(Payout, unsigned.id).status,
        custody.get_received_amount(unsigned),
    ) == ("CANCELLED", 0)
    custody.assert_paid(signed)


def test_daily_total_determines_approval_and_limit(driver_factory):
    custody = driver_factory()
    assert custody.withdraw(20, threshold=25 * USDC).status == "QUEUED"
    large = custody.withdraw(20, threshold=25 * USDC)
    assert custody.step_payout(large).status == "AWAITING_APPROVAL"
    with pytest.raises(DailyLimitReachedError, match=r"10\.000000 is left"):
        custody.withdraw(11)
    custody.direct.execute(Reject(large.claimant.approval))
    assert custody.step_payout(large).status == "CANCELLED"
    assert custody.withdraw(30, threshold=None).status == "AWAITING_APPROVAL"


def test_after_a_restore_open_withdrawals_wait_for_the_operator(driver_factory):
    custody = driver_factory()
    paid, unpaid = custody.withdraw(7), custody.withdraw(2)
    custody.simulate_restore()
    assert custody.step_payout(paid) == paid
    restored_to = custody.run(custody.engine.effects.resume())
    assert custody.run(custody.engine.effects.fetch_restore_position()) == restored_to
    custody.run_rounds(2)
    assert {custody.find_aggregate(Payout, payout.id).obstacle for payout in (paid, unpaid)} == {
        "OPERATOR"
    }
    with pytest.raises(ConflictError, match="may have been paid"):
        custody.direct.execute(CancelWithdrawal(paid.id, restored_to))
    for payout, transaction in ((paid, "0x" + "ab" * 32), (unpaid, None)):
        custody.direct.execute(
            ResolveWithdrawal(payout.id, restored_to, transaction, custody.coin, "0")
        )
    custody.run_rounds(2)
    assert (
        custody.get_received_amount(paid),
        custody.get_received_amount(unpaid),
        custody.get_balance_and_held(),
    ) == (0, 2, (91, 0))
    assert custody.get_holding().difference == "7.000000"  # Reveals the operator's error.


def test_payment_signed_before_restore_and_mined_late_is_not_repeated(driver_factory):
    custody = driver_factory()
    payout, adapter = (
        custody.withdraw(7),
        custody.engine.get(ChainRegistry).get_adapter(custody.name),
    )
    unsigned = custody.run(adapter.prepare(replace(payout.payment, label="forgotten"), []))
    unrecorded = custody.run(custody.engine.get(Vault).sign(custody.name, custody.hot, unsigned))
    custody.simulate_restore()
    restored_to = custody.run(custody.engine.effects.resume())
    unpaid = ResolveWithdrawal(payout.id, restored_to, None, custody.coin, "0")
    custody.run(custody.engine.bus.execute(Actor(str(uuid4()), Role.ADMIN), unpaid))
    assert custody.step_payout(payout).obstacle == "OPERATOR"  # It needs a second administrator.
    custody.direct.execute(unpaid)
    assert custody.step_payout(payout).status == "SIGNED"
    custody.run(adapter.broadcast(unrecorded))
    custody.run_rounds(3)
    assert (custody.step_payout(payout).obstacle, custody.get_received_amount(payout)) == (
        "OPERATOR",
        7,
    )
    assert custody.get_balance_and_held() == (100, 7)


def test_cold_address_cannot_be_a_custody_address(direct, chain):
    custody = CustodyDriver(direct, chain, rpc=[chain.node.url])
    custody.config.cold = custody.deposit_address
    with pytest.raises(InvalidInputError, match="own addresses"):
        custody.run_rounds(1)


def test_underfunded_hot_wallet_reports_obstacle_while_sweeps_continue(direct, chain):
    custody = CustodyDriver(direct, chain, rpc=[chain.node.url])
    payout = custody.step_payout(custody.withdraw(7))
    assert payout.obstacle == "TOKENS"
    assert custody.sweep().find_aggregate(Payout, payout.id).obstacle == "GAS"
    custody.fund_gas(custody.hot)
    direct.sql("UPDATE counterfoil_listeners SET halted = 'a fork'")
    assert custody.step_payout(payout).status == "QUEUED"
    direct.sql("UPDATE counterfoil_listeners SET halted = NULL")
    custody.run_rounds(2)
    custody.assert_paid(payout)


def test_sweeps_leave_dust_and_quarantined_tokens(direct, chain):
    custody = CustodyDriver(direct, chain, rpc=[chain.node.url])
    direct.execute(SetFrozen(custody.get_wallet().id, True))
    custody.deposit(30)
    direct.execute(SetFrozen(custody.get_wallet().id, False))
    custody.sweep().deposit(9)
    holding = custody.sweep().get_holding()
    assert (holding.hot, holding.unswept, holding.reconciled) == ("100.000000", "39.000000", True)


def test_reconciliation_accounts_for_transfers_in_flight(driver_factory):
    custody = driver_factory()
    custody.step_payout(custody.step_payout(custody.withdraw(7)))
    custody.chain.pay(custody.contract, [(custody.deposit_address, 5 * USDC)])
    assert custody.get_holding().reconciled
    custody.chain.finalise()
    holding = custody.get_holding()
    assert (holding.arriving, holding.leaving, holding.reconciled) == ("5.000000", "7.000000", True)


@pytest.mark.parametrize("family", ["solana", "tron"])
def test_solana_and_tron_credit_sweep_and_withdraw(direct, family):
    with import_module(f"tests.features.chains.{family}").running() as chain:
        custody = CustodyDriver(direct, chain)
        chain.pay(chain.unlisted, [(custody.deposit_address, 7)])
        chain.pay_and_fail(custody.contract, custody.deposit_address, 7)
        chain.finalise()
        assert (custody.run(custody.listener.rescan(1)), custody.get_balance_and_held()) == (
            (1, 0),
            (100, 0),
        )
        custody.fund_gas(custody.hot)
        withdrawals = [custody.sweep().withdraw(7), custody.withdraw(2)]
        assert [custody.step_payout(payout).status for payout in withdrawals] == [
            "SIGNED",
            "SIGNED",
        ]
        custody.run_rounds(2)
        assert [custody.get_received_amount(payout) for payout in withdrawals] == [7, 2]
        assert (custody.get_balance_and_held(), custody.get_holding().reconciled) == ((91, 0), True)
