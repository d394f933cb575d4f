"""Several payouts of one sender in flight, on anvil."""

from collections import Counter

import pytest
from msgspec.structs import replace

from counterfoil.domain.errors import ConflictError
from counterfoil.features.chains.domain import SignedTransaction
from counterfoil.features.chains.infra.registry import ChainRegistry
from counterfoil.features.custody.commands.payouts import RecordPayoutAttempt
from counterfoil.features.custody.commands.withdrawals import CancelWithdrawal, ResolveWithdrawal
from counterfoil.features.custody.domain.payout import Payout
from counterfoil.features.custody.infra.vault import Vault
from counterfoil.features.custody.tasks import payouts
from counterfoil.features.custody.tasks.service import Custody
from tests.features.chains import evm
from tests.features.custody.test_payouts import USDC, CustodyDriver


@pytest.fixture(scope="module")
def chain():
    with evm.running() as running:
        yield running


@pytest.fixture
def custody(direct, chain):
    """The hot wallet holds 30 USDC. Blocks are mined only on request."""
    custody = CustodyDriver(direct, chain, rpc=[chain.node.url])
    custody.fund_gas(custody.hot)
    chain.pay(custody.contract, [(custody.hot, 30 * USDC)])
    chain.finalise()
    with chain.congested():
        yield custody


def run_round(custody, block_count=0):
    custody.direct.project()
    custody.run(payouts.send_payouts(custody.engine.get(Custody), custody.name))
    for _ in range(block_count):
        custody.chain.node.mine()


def reload_payouts(custody, withdrawals):
    states = custody.run(
        custody.engine.snapshots.get_many(Payout, [payout.id for payout in withdrawals])
    )
    return [states[payout.id] for payout in withdrawals]


def list_nonces(custody, withdrawals):
    return [
        [attempt.bound for attempt in payout.attempts]
        for payout in reload_payouts(custody, withdrawals)
    ]


def fetch_nonce(custody, block):
    return int(custody.chain.node.rpc("eth_getTransactionCount", custody.hot, block), 16)


def sign_outside_log(custody, payment, nonce):
    unsigned = custody.run(
        custody.engine.get(ChainRegistry).get_adapter(custody.name).prepare(payment, [], nonce)
    )
    return custody.run(custody.engine.get(Vault).sign(custody.name, custody.hot, unsigned))


def broadcast_foreign_transaction(custody, payment, nonce):
    signed = sign_outside_log(custody, replace(payment, label="foreign"), nonce)
    custody.run(custody.engine.get(ChainRegistry).get_adapter(custody.name).broadcast(signed))


def assert_paid_once(custody, withdrawals):
    for payout in reload_payouts(custody, withdrawals):
        assert (payout.status, custody.get_received_amount(payout)) == (
            "COMPLETED",
            payout.amount_minor / USDC,
        )


@pytest.mark.slow
def test_100_withdrawals_are_broadcast_before_the_first_is_final(custody):
    custody.config.confirmations = 8
    withdrawals = [custody.withdraw(0.25) for _ in range(100)]
    pool_sizes = []
    for _ in range(7):
        run_round(custody)
        pool_sizes.append(fetch_nonce(custody, "pending") - fetch_nonce(custody, "latest"))
        custody.chain.node.mine()
    assert pool_sizes == [16, 16, 16, 16, 16, 16, 4]
    assert fetch_nonce(custody, hex(custody.chain.node.eth.block_number - 7)) == 0
    assert list_nonces(custody, withdrawals) == [[nonce] for nonce in range(100)]
    custody.chain.node.mine(7)
    custody.engine = custody.direct.new_engine()  # A restart.
    run_round(custody)
    assert_paid_once(custody, withdrawals)
    assert (custody.get_balance_and_held(), fetch_nonce(custody, "latest")) == ((75, 0), 100)


def test_tokens_in_flight_are_counted_once_through_a_reorganisation(custody):
    withdrawals = [custody.withdraw(amount) for amount in (20, 11, 6)]
    run_round(custody, block_count=1)
    assert reload_payouts(custody, withdrawals)[1].obstacle == "TOKENS"
    withdrawals.append(custody.withdraw(4))
    run_round(custody, block_count=1)
    custody.chain.reorg(2)
    run_round(custody)
    assert list_nonces(custody, withdrawals) == [[0], [], [1], [2]]
    custody.direct.execute(CancelWithdrawal(withdrawals.pop(1).id, 0))
    run_round(custody, block_count=3)
    run_round(custody)
    assert_paid_once(custody, withdrawals)


def test_gas_in_flight_is_reserved(custody):
    withdrawals = [custody.withdraw(1), custody.withdraw(1)]
    unsigned = custody.run(
        custody.engine.get(ChainRegistry)
        .get_adapter(custody.name)
        .prepare(withdrawals[0].payment, [])
    )
    custody.chain.node.rpc("anvil_setBalance", custody.hot, hex(unsigned.most_fee_minor * 3 // 2))
    run_round(custody)
    assert [payout.obstacle for payout in reload_payouts(custody, withdrawals)] == [None, "GAS"]


def test_only_the_lowest_unmined_nonce_is_replaced(custody):
    withdrawals = [custody.withdraw(1), custody.withdraw(2)]
    run_round(custody)
    custody.config.bump_seconds = 0
    for payout in withdrawals:
        custody.step_payout(payout)
    assert list_nonces(custody, withdrawals) == [[0, 0], [1]]
    custody.config.bump_seconds = 180
    run_round(custody, block_count=3)
    run_round(custody)
    assert_paid_once(custody, withdrawals)


def test_a_foreign_transaction_and_a_failed_payout_leave_no_gap(custody):
    withdrawals = [custody.step_payout(custody.withdraw(amount)) for amount in (1, 20, 3)]
    drain = replace(withdrawals[0].payment, receiver=custody.chain.outsider, amount=str(15 * USDC))
    broadcast_foreign_transaction(custody, drain, nonce=0)
    custody.chain.node.mine()
    run_round(custody, block_count=3)
    run_round(custody, block_count=3)
    run_round(custody)
    statuses = Counter(payout.status for payout in reload_payouts(custody, withdrawals))
    assert statuses == {"COMPLETED": 2, "FAILED": 1}
    assert [custody.get_received_amount(payout) for payout in withdrawals] == [1, 0, 3]
    assert (custody.get_balance_and_held(), fetch_nonce(custody, "latest")) == ((96, 0), 4)


def test_no_nonce_is_assigned_above_a_foreign_transaction_that_is_not_final(custody):
    payout = custody.withdraw(1)
    broadcast_foreign_transaction(custody, replace(payout.payment, receiver=custody.hot), nonce=0)
    custody.chain.node.mine()
    assert custody.step_payout(payout).obstacle == "NODE"
    custody.chain.reorg(1)
    assert custody.step_payout(payout).attempts[0].bound == 0


def test_the_writer_rejects_a_duplicate_nonce_or_a_gap_after_a_record_without_max_fee(custody):
    first, second = custody.withdraw(1), custody.withdraw(2)
    custody.direct.execute(
        RecordPayoutAttempt(first.id, first.version, sign_outside_log(custody, first.payment, 0))
    )
    for nonce in (0, 2):
        signed = SignedTransaction("0x" + "ab" * 32, b"", nonce)
        with pytest.raises(ConflictError, match=f"nonce {nonce}, expected 1"):
            custody.direct.execute(
                RecordPayoutAttempt(second.id, second.version, signed, 1, frozenset([first.id]), 0)
            )
    run_round(custody, block_count=3)
    run_round(custody)
    assert_paid_once(custody, [first, second])


def test_a_cleared_withdrawal_is_not_signed_while_an_unknown_transaction_is_pending(custody):
    payout = custody.withdraw(7)
    broadcast_foreign_transaction(custody, replace(payout.payment, receiver=custody.hot), nonce=0)
    broadcast_foreign_transaction(custody, payout.payment, nonce=1)  # Signed after the backup.
    custody.simulate_restore()
    restored_to = custody.run(custody.engine.effects.resume())
    custody.direct.execute(ResolveWithdrawal(payout.id, restored_to, None, custody.coin, "0"))
    for _ in range(2):
        run_round(custody, block_count=3)
    assert (custody.step_payout(payout).obstacle, custody.get_received_amount(payout)) == (
        "OPERATOR",
        7,
    )
