"""Sweeps transfer only credited tokens, and the operator can recover what they leave."""

from uuid import uuid4

import pytest
from click.testing import CliRunner

from counterfoil.cli import environment
from counterfoil.commands.accounting.wallets import SetFrozen
from counterfoil.domain.approval import Approval
from counterfoil.domain.errors import ConflictError
from counterfoil.domain.user import Actor, Role
from counterfoil.features.chains.domain import Payment
from counterfoil.features.chains.infra.registry import ChainRegistry
from counterfoil.features.custody.cli import chains
from counterfoil.features.custody.commands.deposits import RecoverDeposit, ReleaseDeposit
from counterfoil.features.custody.domain.deposit import Deposit, format_retained_prefix
from counterfoil.features.custody.domain.unswept_balance import derive_unswept_balance_id
from counterfoil.features.custody.infra.listeners import ListenerStateStore
from counterfoil.features.custody.infra.vault import Vault
from counterfoil.features.custody.tasks import tiers
from counterfoil.features.custody.tasks.service import Custody
from tests.features.chains import evm
from tests.features.custody.test_payouts import USDC, CustodyDriver


@pytest.fixture(scope="module")
def chain():
    with evm.running() as running_chain:
        yield running_chain


@pytest.fixture
def ledger(direct, chain):
    """The user's address holds a credited deposit of 100 USDC."""
    return CustodyDriver(direct, chain, rpc=[chain.node.url])


def quarantine_deposit(ledger, amount):
    ledger.direct.execute(SetFrozen(ledger.get_wallet().id, True))
    ledger.deposit(amount)
    ledger.direct.execute(SetFrozen(ledger.get_wallet().id, False))
    prefix = format_retained_prefix(ledger.unit.code, ledger.deposit_address)
    deposits = ledger.run(ledger.engine.snapshots.list_by_alias_prefix(Deposit, prefix))
    return max(deposits, key=lambda deposit: deposit.arrival.block)


def send_unrecorded_sweep(ledger):
    """Do what a ledger did after its backup: the restored one has no record of it."""
    adapter = ledger.engine.get(ChainRegistry).get_adapter(ledger.name)
    ledger.fund_gas(ledger.deposit_address)
    payment = Payment(
        ledger.deposit_address, ledger.hot, ledger.contract, str(100 * USDC), "unrecorded"
    )
    unsigned = ledger.run(adapter.prepare(payment, []))
    signed = ledger.run(
        ledger.engine.get(Vault).sign(ledger.name, ledger.deposit_address, unsigned)
    )
    ledger.run(adapter.broadcast(signed))
    ledger.chain.finalise()


def plan_sweep(ledger):
    ledger.run(
        tiers.sweep_deposits(
            derive_unswept_balance_id(ledger.unit.code, ledger.deposit_address),
            custody=ledger.engine.get(Custody),
        )
    )


def get_balances(ledger):
    """Return the USDC at the deposit address and at the hot address."""
    addresses = ledger.deposit_address, ledger.hot
    return tuple(ledger.chain.balance(address, ledger.contract) / USDC for address in addresses)


@pytest.mark.parametrize("status", ["quarantined", "diverted", "unread", "pending"])
def test_sweep_repeated_after_restore_leaves_uncredited_tokens(ledger, status):
    send_unrecorded_sweep(ledger)
    ledger.deposit(20)
    if status in ("quarantined", "diverted"):
        deposit = quarantine_deposit(ledger, 150)
    else:
        ledger.chain.pay(ledger.contract, [(ledger.deposit_address, 150 * USDC)])
    if status == "diverted":
        wallet_id = ledger.direct.wallet(ledger.unit.code)
        ledger.direct.execute(ReleaseDeposit(deposit=deposit.id, wallet=wallet_id))
    if status == "unread":
        ledger.chain.finalise()
    ledger.sweep()
    assert get_balances(ledger) == (150, 120)
    assert ledger.get_holding().reconciled


def test_sweep_queued_in_backup_is_cancelled_before_signing(ledger):
    plan_sweep(ledger)
    send_unrecorded_sweep(ledger)
    quarantine_deposit(ledger, 150)
    ledger.run_rounds(2)
    assert get_balances(ledger) == (150, 100)


def test_quarantined_tokens_do_not_replace_a_deposit_lost_in_a_reorganisation(ledger):
    lost_block = (
        ledger.run(ledger.engine.get(ListenerStateStore).fetch_checkpoint(ledger.name)).block - 1
    )
    ledger.chain.reorg(evm.CONFIRMATIONS + 1)
    ledger.run(ledger.listener.credit_next_blocks())
    assert len(ledger.run(ledger.listener.resume(lost_block))) == 1
    quarantine_deposit(ledger, 150)
    ledger.sweep()
    assert get_balances(ledger) == (150, 0)


def test_diverted_deposit_is_recovered_once(ledger):
    ledger.sweep()
    deposit, execute = quarantine_deposit(ledger, 3), ledger.direct.execute
    quarantine_deposit(ledger, 50)
    command = RecoverDeposit(deposit=deposit.id)
    with pytest.raises(ConflictError, match="release it first"):
        execute(command)
    wallet_id = ledger.direct.wallet(ledger.unit.code)
    execute(ReleaseDeposit(deposit=deposit.id, wallet=wallet_id))
    result = ledger.run(ledger.engine.bus.execute(Actor(str(uuid4()), Role.ADMIN), command))
    assert result.state(Approval).status == "PENDING"
    assert ledger.find_aggregate(Deposit, deposit.id).is_retained
    execute(command)
    execute(command)
    ledger.sweep()
    assert get_balances(ledger) == (50, 103)
    assert (
        ledger.direct.fetch_snapshot_balance_minor(wallet_id),
        ledger.get_balance_and_held(),
    ) == (
        3 * USDC,
        (100, 0),
    )
    assert ledger.get_holding().reconciled
    with pytest.raises(ConflictError, match="waiting for a sweep"):
        execute(command)


def test_credited_tokens_below_min_sweep_are_recovered(ledger, monkeypatch):
    ledger.sweep()
    deposit = quarantine_deposit(ledger, 2)
    ledger.direct.execute(ReleaseDeposit(deposit=deposit.id))
    plan_sweep(ledger)
    monkeypatch.setattr(environment, "load_settings", lambda: ledger.direct.settings)
    result = CliRunner().invoke(chains, ["recover", deposit.id], catch_exceptions=False)
    assert ledger.deposit_address in result.stdout
    ledger.sweep()
    assert get_balances(ledger) == (0, 102)
