"""The custody wallet of a chain's native coin follows the coin at our addresses."""

from importlib import import_module

import pytest

from counterfoil.commands.accounting.wallets import get_or_open_system_wallet
from counterfoil.commands.write_path.unit_of_work import Command
from counterfoil.domain.errors import ConflictError
from counterfoil.domain.money import Unit
from counterfoil.domain.transfer import Kind, build_transfer
from counterfoil.domain.wallet import LimitSet, Wallet, WalletType, format_wallet_alias
from counterfoil.features.custody.commands.gas import BookGasFunding
from counterfoil.features.custody.commands.wallets import get_or_open_custody_wallet
from counterfoil.features.custody.tasks.gas import book_gas_funding, fetch_gas_reading
from counterfoil.features.custody.tasks.holdings import reconcile_holdings
from counterfoil.features.custody.tasks.service import Custody
from tests.features.chains import evm
from tests.features.custody.test_payouts import CustodyDriver

ETH = 10**18


class PostLegacyFee(Command):
    """Records a fee of 700 wei as version 0.1.0 did when no funding had been booked."""

    coin: Unit

    def decide(self, unit_of_work):
        custody = get_or_open_custody_wallet(unit_of_work, "ethereum", self.coin)
        unit_of_work.record(custody.id, LimitSet(None))
        name = "expenses:network:eth.ethereum"
        expense = get_or_open_system_wallet(unit_of_work, name, self.coin.code, WalletType.EXPENSE)
        unit_of_work.start(
            build_transfer(unit_of_work, Kind.NETWORK_FEE, [(expense, -700), (custody, 700)])
        )


@pytest.fixture(scope="module")
def chain():
    with evm.running() as running_chain:
        yield running_chain


@pytest.fixture
def ledger(direct, chain):
    return CustodyDriver(direct, chain, rpc=[chain.node.url])


def get_wallet(ledger, prefix):
    return ledger.find_aggregate(
        Wallet, format_wallet_alias(f"{prefix}:{ledger.coin.code.lower()}")
    )


def book_funding(ledger):
    ledger.direct.project()
    reading = ledger.run(fetch_gas_reading(ledger.engine.get(Custody), ledger.name))
    ledger.run(book_gas_funding(ledger.engine.get(Custody), ledger.name, reading))


def reconcile(ledger):
    ledger.direct.project()
    return ledger.run(reconcile_holdings(ledger.engine.get(Custody)))


def test_fees_paid_before_funding_is_booked_never_overdraw(ledger):
    ledger.sweep()
    custody = get_wallet(ledger, "assets:custody")
    assert (custody.balance_minor, custody.overdraft_minor) == (0, 0)
    assert reconcile(ledger).reconciled
    ledger.fund_gas(ledger.hot)
    ledger.step_payout(ledger.step_payout(ledger.withdraw(7)))
    ledger.chain.finalise()
    for _ in range(2):  # The withdrawal's fee is final on the chain, and not yet booked.
        book_funding(ledger)
        assert get_wallet(ledger, "equity:gas").balance_minor == 2 * ETH
    assert reconcile(ledger).reconciled
    ledger.run_rounds(1)
    total_minor = sum(
        map(ledger.chain.balance, (ledger.hot, ledger.funding, ledger.deposit_address))
    )
    assert get_wallet(ledger, "assets:custody").balance_minor == total_minor
    with pytest.raises(ConflictError, match="no longer 0"):
        ledger.direct.execute(BookGasFunding(ledger.name, ledger.coin, ETH, 0))


def test_negative_wallet_is_corrected_and_a_shortfall_is_reported(ledger):
    ledger.direct.execute(PostLegacyFee(ledger.coin))
    ledger.fund_gas(ledger.hot)
    ledger.chain.finalise()
    book_funding(ledger)
    custody = get_wallet(ledger, "assets:custody")
    assert (custody.balance_minor, custody.overdraft_minor) == (ETH, 0)
    assert get_wallet(ledger, "equity:gas").balance_minor == ETH + 700
    ledger.chain.node.rpc("anvil_setBalance", ledger.hot, hex(ETH // 4))
    ledger.chain.finalise()
    ledger.chain.finalise()
    book_funding(ledger)
    report = reconcile(ledger)
    assert (report.reconciled, report.coins[0].difference) == (False, "-0.750000000000000000")


@pytest.mark.parametrize("family", ["solana", "tron"])
def test_booked_fees_equal_the_coin_spent(direct, family):
    with import_module(f"tests.features.chains.{family}").running() as chain:
        ledger = CustodyDriver(direct, chain)
        ledger.fund_gas(ledger.hot)
        ledger.sweep().withdraw(7)
        ledger.run_rounds(2)
        book_funding(ledger)
        funded_minor = (2000 if family == "tron" else 2) * 10**ledger.coin.decimals
        assert get_wallet(ledger, "equity:gas").balance_minor == funded_minor
        (coin,) = reconcile(ledger).coins
        assert coin.balance == coin.ledger
