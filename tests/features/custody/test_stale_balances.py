"""A balance from a lagging backend strands no deposit, fails no withdrawal and books no gas."""

from random import Random

import pytest

from counterfoil.domain.wallet import Wallet, format_wallet_alias
from counterfoil.features.custody.domain.unswept_balance import (
    SWEEP_RETRY_DELAYS,
    UnsweptBalance,
    derive_unswept_balance_id,
)
from counterfoil.features.custody.tasks import gas, tiers
from counterfoil.features.custody.tasks.holdings import reconcile_holdings
from counterfoil.features.custody.tasks.service import Custody
from tests.features.chains import tron
from tests.features.custody.fault_backends import TronBackends
from tests.features.custody.fault_proxy import Fault, run_fault_proxy
from tests.features.custody.test_payouts import USDC, CustodyDriver


@pytest.fixture
def chain():
    with tron.running() as running_chain:
        yield running_chain


@pytest.fixture
def proxy(chain):
    with run_fault_proxy(TronBackends(chain), Random(0)) as running_proxy:
        yield running_proxy


def plan_sweep(ledger):
    ledger.run(
        tiers.sweep_deposits(
            derive_unswept_balance_id(ledger.unit.code, ledger.deposit_address),
            custody=ledger.engine.get(Custody),
        )
    )


def get_retry_time(ledger):
    return ledger.find_aggregate(
        UnsweptBalance, derive_unswept_balance_id(ledger.unit.code, ledger.deposit_address)
    ).due_at()


@pytest.mark.parametrize("stale_step", ["plan", "sign"])
def test_sweep_is_retried_after_a_stale_balance(direct, chain, proxy, stale_step):
    proxy.record_snapshot()
    ledger = CustodyDriver(direct, chain, rpc=[proxy.url])
    if stale_step == "sign":
        plan_sweep(ledger)
    proxy.set_faults(state_fault=Fault.LAGGING)
    plan_sweep(ledger)
    ledger.run_rounds(1)
    assert get_retry_time(ledger) > ledger.run(ledger.engine.log.fetch_time())
    proxy.set_faults()
    ledger.sweep()
    assert (chain.balance(ledger.hot, ledger.contract), get_retry_time(ledger)) == (
        100 * USDC,
        None,
    )


def test_sweep_retries_end_if_the_balance_stays_too_low(direct, chain, proxy):
    proxy.record_snapshot()
    ledger = CustodyDriver(direct, chain, rpc=[proxy.url])
    proxy.set_faults(state_fault=Fault.LAGGING)
    for _ in SWEEP_RETRY_DELAYS:
        plan_sweep(ledger)
        assert get_retry_time(ledger)
    plan_sweep(ledger)
    assert get_retry_time(ledger) is None


def test_stale_coin_balance_is_not_booked_as_funding(direct, chain, proxy):
    ledger = CustodyDriver(direct, chain, rpc=[proxy.url])
    engine, run = ledger.engine, ledger.run
    ledger.fund_gas(ledger.hot)
    ledger.sweep()
    reading = run(gas.fetch_gas_reading(engine.get(Custody), ledger.name))
    run(gas.book_gas_funding(engine.get(Custody), ledger.name, reading))
    reading = run(gas.fetch_gas_reading(engine.get(Custody), ledger.name))
    proxy.record_snapshot()
    ledger.withdraw(7)
    ledger.run_rounds(2)
    direct.project()
    proxy.set_faults(state_fault=Fault.LAGGING)
    assert run(gas.fetch_gas_reading(engine.get(Custody), ledger.name)).surplus_minor > 0
    run(gas.book_gas_funding(engine.get(Custody), ledger.name, reading))
    proxy.set_faults()
    (coin,) = run(reconcile_holdings(engine.get(Custody))).coins
    assert coin.ledger == coin.balance


def test_withdrawal_signed_on_a_stale_balance_is_paid_after_a_refill(direct, chain, proxy):
    ledger = CustodyDriver(direct, chain, rpc=[proxy.url])
    ledger.fund_gas(ledger.hot)
    chain.pay(ledger.contract, [(ledger.hot, 10 * USDC)])
    chain.finalise()
    proxy.record_snapshot()
    ledger.withdraw(7)
    ledger.run_rounds(2)
    proxy.set_faults(state_fault=Fault.LAGGING)
    payout = ledger.step_payout(ledger.withdraw(7))
    assert payout.status == "SIGNED"
    proxy.set_faults()
    ledger.run_rounds(2)
    assert (ledger.step_payout(payout).obstacle, ledger.get_balance_and_held()) == (
        "TOKENS",
        (93, 7),
    )
    ledger.sweep().run_rounds(1)
    assert (ledger.get_received_amount(payout), ledger.get_balance_and_held()) == (7, (86, 0))
    fees = ledger.find_aggregate(Wallet, format_wallet_alias("expenses:network:trx.tron"))
    remaining_minor = sum(map(chain.balance, (ledger.hot, ledger.funding, ledger.deposit_address)))
    assert fees.balance_minor == 2000 * 10**6 - remaining_minor
