"""Runs deposits and withdrawals through the custody workers, with faults and restarts."""

import asyncio
from collections import Counter
from contextlib import nullcontext, suppress
from itertools import count

from counterfoil.commands.principals.users import AddCustomer
from counterfoil.domain.errors import ConflictError
from counterfoil.domain.user import User
from counterfoil.domain.wallet import Wallet, format_main_wallet_alias
from counterfoil.features.chains.infra.adapter import ChainUnavailableError
from counterfoil.features.chains.infra.registry import ChainRegistry
from counterfoil.features.custody.commands.withdrawals import Withdraw
from counterfoil.features.custody.domain.payout import Payout
from counterfoil.features.custody.domain.unswept_balance import (
    UnsweptBalance,
    derive_unswept_balance_id,
)
from counterfoil.features.custody.infra.vault import FUNDING, HOT, Vault
from counterfoil.features.custody.tasks import gas, payouts, tiers
from counterfoil.features.custody.tasks.listener import ChainListener
from counterfoil.features.custody.tasks.service import Custody
from tests.features.chains.settings import format_chains_toml, replace_settings
from tests.features.custody.fault_proxy import SNAPSHOT_COUNT, Fault

USDC = 10**6
ROUND_COUNT = 12
MAX_DRAIN_ROUNDS = 30
OUTAGE_FAULTS = Fault.LAGGING, Fault.PRUNED
"""One outage for each. A third could expire a withdrawal `MAX_LAPSES` times, which fails it."""


class FaultRun:
    def __init__(self, ledger, chain, proxy, random):
        self.ledger, self.chain, self.proxy, self.random = ledger, chain, proxy, random
        self.chain_name, self.contract = chain.config["name"], chain.tokens["USDC"]
        tokens = [token for token in chain.config["tokens"] if token["symbol"] == "USDC"]
        intervals = {"poll_seconds": 60, "timeout_seconds": 60}
        overrides = {"rpc": [proxy.url], "tokens": tokens} | intervals
        ledger.settings = replace_settings(
            ledger.settings, chains=format_chains_toml(chain.config | overrides)
        )
        self.engine = None
        self.restart_workers()
        config = self.engine.get(ChainRegistry)[self.chain_name]
        self.unit, self.coin = config.get_unit(config.tokens[0]), config.coin
        self.user_ids = [ledger.execute(AddCustomer(name)).state(User).id for name in ("a", "b")]
        self.addresses = {
            owner: ledger.run(self.engine.get(Vault).get_or_create_address(self.chain_name, owner))
            for owner in (*self.user_ids, HOT, FUNDING)
        }
        self.deposits, self.withdrawals = [], []
        self.expected_balances = Counter()
        self.gas_supplied_minor = 0
        self._gas_reading = None

    def execute(self):
        self._fund_wallets()
        outage_rounds = self.random.randrange(2, 5), self.random.randrange(7, 10)
        outages = dict(zip(outage_rounds, self.random.sample(OUTAGE_FAULTS, 2), strict=True))
        for round_index in range(ROUND_COUNT):
            self._run_faulty_round(outages.get(round_index))
            if round_index % SNAPSHOT_COUNT == 0:  # Longer than any backend's lag.
                self.ledger.project()
                with suppress(ChainUnavailableError):
                    self.ledger.run(self._book_gas_funding())
        self.proxy.set_faults()
        self.proxy.deliver_delayed_broadcasts()
        self.restart_workers()
        self._drain_payouts()

    def restart_workers(self):
        if self.engine:
            self.ledger.run(self.engine.__aexit__())
        self.engine = self.ledger.new_engine()
        self.listener = ChainListener(self.engine.get(Custody), self.chain_name)

    def find_aggregate(self, aggregate_type, key):
        return self.ledger.run(self.engine.snapshots.find(aggregate_type, key))

    def get_wallet(self, user_id):
        return self.find_aggregate(Wallet, format_main_wallet_alias(user_id, self.unit.code))

    def _fund_wallets(self):
        gas_minor = (1000 if self.chain_name == "tron" else 1) * 10**self.coin.decimals
        for tier in (HOT, FUNDING):
            self.chain.give_coin(self.addresses[tier], gas_minor)
            self.gas_supplied_minor += gas_minor
        self.ledger.run(self.listener.begin())
        for user_id in self.user_ids:
            self._send_deposit(user_id)
        self._drain_payouts()

    def _run_faulty_round(self, outage_fault):
        random, proxy = self.random, self.proxy
        proxy.record_snapshot()
        if random.random() < 0.5:
            proxy.deliver_delayed_broadcasts()
        if outage_fault or random.random() < 0.5:
            self._send_deposit(random.choice(self.user_ids))
        for _ in range(random.choice([1, 2] if outage_fault else [0, 0, 1, 2])):
            self._request_withdrawal(random.choice(self.user_ids))
        if outage_fault:
            # The workers broadcast, and are then down until those transactions have expired.
            proxy.set_faults(broadcast_rate=0.3)
            self._run_workers()
            self.chain.expire()
            self.restart_workers()
            proxy.set_faults(lookup_fault=outage_fault)
            self._run_workers()
            return
        if random.random() < 0.8:
            self.chain.finalise()
        lookup_fault = random.choice([None, None, Fault.LAGGING, Fault.PRUNED])
        state_fault = random.choice([None, Fault.LAGGING])
        proxy.set_faults(random.choice([0, 0, 0.1, 0.3]), 0.5, lookup_fault, state_fault)
        crash_at_request = random.randrange(40) if random.random() < 0.3 else None
        is_congested = random.random() < 0.5 and self.chain_name == "ethereum"
        with self.chain.congested() if is_congested else nullcontext():
            self._run_workers(crash_at_request)

    def _send_deposit(self, user_id):
        amount_minor = self.random.randrange(10 * USDC, 30 * USDC)
        transaction = self.chain.pay(self.contract, [(self.addresses[user_id], amount_minor)])
        self.deposits.append((transaction, amount_minor))
        self.expected_balances[user_id] += amount_minor

    def _request_withdrawal(self, user_id):
        wallet, amount_minor = self.get_wallet(user_id), self.random.randrange(USDC, 9 * USDC)
        if amount_minor > wallet.balance_minor - wallet.held_minor:
            return
        route = self.chain_name, self.unit, self.contract, self.addresses[HOT]
        receiver, limit_minor = self.chain.new_address(), 10_000 * USDC
        command = Withdraw(user_id, *route, receiver, amount_minor, limit_minor, limit_minor)
        payout_id = self.ledger.execute(command).state(Payout).id
        self.withdrawals.append((payout_id, receiver, amount_minor))
        self.expected_balances[user_id] -= amount_minor

    def _drain_payouts(self):
        """Run rounds until two in a row end with no open payout, or `MAX_DRAIN_ROUNDS`."""
        idle_count = 0
        for _ in range(MAX_DRAIN_ROUNDS):
            self.chain.finalise()
            self._run_workers()
            self.ledger.project()
            is_busy = self.ledger.run(self.engine.get(Custody).list_open_payouts(self.chain_name))
            if (idle_count := 0 if is_busy else idle_count + 1) == 2:
                return

    def _run_workers(self, crash_at_request=None):
        """Poll once with each worker, concurrently. At request number `crash_at_request`, cancel
        them before they read the response, and restart them."""
        self.ledger.project()
        self.ledger.run(self._poll_concurrently(crash_at_request))
        if crash_at_request is not None:
            self.restart_workers()

    async def _poll_concurrently(self, crash_at_request):
        loop, request_numbers = asyncio.get_running_loop(), count()
        workers = self._follow_chain, self._plan_sweeps, self._send_payouts

        def crash_if_due():
            if next(request_numbers) == crash_at_request:
                for task in tasks:
                    loop.call_soon_threadsafe(task.cancel)

        async def poll_once(worker):
            with suppress(
                ChainUnavailableError, ConflictError
            ):  # Production retries both at the next poll.
                await worker()

        async with asyncio.TaskGroup() as group:
            tasks = [group.create_task(poll_once(worker)) for worker in workers]
            self.proxy.on_request = crash_if_due
        self.proxy.on_request = None

    async def _follow_chain(self):
        while await self.listener.credit_next_blocks():
            pass

    async def _plan_sweeps(self):
        """Plan each scheduled sweep at once, without waiting for a retry's delay."""
        for user_id in self.user_ids:
            key = derive_unswept_balance_id(self.unit.code, self.addresses[user_id])
            if (
                takings := await self.engine.snapshots.find(UnsweptBalance, key)
            ) and takings.due_at():
                await tiers.sweep_deposits(key, custody=self.engine.get(Custody))

    async def _send_payouts(self):
        await payouts.send_payouts(self.engine.get(Custody), self.chain_name)

    async def _book_gas_funding(self):
        if self._gas_reading:
            await gas.book_gas_funding(self.engine.get(Custody), self.chain_name, self._gas_reading)
        self._gas_reading = await gas.fetch_gas_reading(self.engine.get(Custody), self.chain_name)
