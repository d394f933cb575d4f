"""Custody is exactly-once behind a faulty provider. `CHAIN_FAULT_SEEDS` sets the seed count."""

import os
from random import Random

import pytest

from counterfoil.domain.wallet import Wallet, format_wallet_alias
from counterfoil.features.custody.domain.deposit import Deposit
from counterfoil.features.custody.domain.payout import Payout
from counterfoil.features.custody.tasks.holdings import reconcile_holdings
from counterfoil.features.custody.tasks.service import Custody
from tests.features.chains import evm, solana, solana_node, tron
from tests.features.custody.fault_backends import EvmBackends, SolanaBackends, TronBackends
from tests.features.custody.fault_proxy import Fault, run_fault_proxy
from tests.features.custody.fault_run import FaultRun

SEEDS = range(int(os.environ.get("CHAIN_FAULT_SEEDS", "1")))
FAMILIES = {
    "evm": (evm.running, EvmBackends),
    "solana": (solana.running, SolanaBackends),
    "tron": (tron.running, TronBackends),
}


@pytest.fixture(autouse=True)
def short_blockhash_lifetime(monkeypatch):
    """The workers read every block of an expired validity window, and 150 make the run slow."""
    for module in (solana, solana_node):
        monkeypatch.setattr(module, "BLOCKHASH_LIFETIME", 25)


@pytest.mark.parametrize("family", FAMILIES)
@pytest.mark.parametrize("seed", SEEDS)
@pytest.mark.slow
def test_deposits_and_withdrawals_happen_exactly_once(direct, family, seed):
    run_chain, backends_type = FAMILIES[family]
    with (
        run_chain() as chain,
        run_fault_proxy(backends_type(chain), Random(f"proxy {seed}")) as proxy,
    ):
        run = FaultRun(direct, chain, proxy, Random(f"workload {seed}"))
        run.execute()
        assert proxy.fault_counts[Fault.LAGGING]
        assert proxy.fault_counts[Fault.PRUNED]
        assert_withdrawals_paid_once(run)
        assert_deposits_credited_once(run)
        assert_balances_match_chain(run)


def assert_withdrawals_paid_once(run):
    """Each withdrawal has its own receiver, whose balance on the chain is the evidence."""
    actual = [
        (run.chain.balance(receiver, run.contract), run.find_aggregate(Payout, payout_id).status)
        for payout_id, receiver, _ in run.withdrawals
    ]
    assert actual
    assert actual == [(amount_minor, "COMPLETED") for *_, amount_minor in run.withdrawals]


def assert_deposits_credited_once(run):
    async def list_transfers():
        pages = run.engine.snapshots.iterate_pages(Deposit)
        return [deposit.arrival async for page in pages for deposit in page]

    credited = [(item.transaction, int(item.amount)) for item in run.ledger.run(list_transfers())]
    assert sorted(credited) == sorted(run.deposits)


def assert_balances_match_chain(run):
    for user_id, expected_minor in run.expected_balances.items():
        wallet = run.get_wallet(user_id)
        assert (wallet.balance_minor, wallet.held_minor) == (expected_minor, 0)
        assert run.chain.balance(run.addresses[user_id], run.contract) == 0, "unswept deposit"

    addresses = run.addresses.values()
    token_minor = sum(run.chain.balance(address, run.contract) for address in addresses)
    assert token_minor == run.expected_balances.total()

    fees = run.find_aggregate(
        Wallet, format_wallet_alias(f"expenses:network:{run.coin.code.lower()}")
    )
    assert fees.balance_minor == run.gas_supplied_minor - sum(map(run.chain.balance, addresses))

    report = run.ledger.run(
        reconcile_holdings(run.engine.get(Custody))
    )  # What `chains reconcile` prints.
    (token,) = report.tokens
    assert report.reconciled
    assert {token.difference, token.arriving, token.leaving} == {"0.000000"}
