"""Decides when to sweep deposits to the hot wallet, and when to move its excess to cold storage."""

from counterfoil.domain.errors import InvalidInputError
from counterfoil.domain.user import OPERATOR_ACTOR
from counterfoil.features.chains import has_chains
from counterfoil.features.custody.commands.tiers import PlanInternalPayout, SweepBalance
from counterfoil.features.custody.domain.payout import Payout, Purpose, format_cold_alias
from counterfoil.features.custody.domain.unswept_balance import UnsweptBalance
from counterfoil.features.custody.infra.vault import HOT
from counterfoil.features.custody.tasks.service import Custody
from counterfoil.features.custody.tasks.sweepable import fetch_sweepable_minor
from counterfoil.workers.task import Task, build_due_finder


async def sweep_deposits(balance_id: str, *, custody: Custody) -> None:
    """Sweep a credited balance to the hot wallet. Quarantined tokens stay at their address."""
    balance = await custody.snapshots.find(UnsweptBalance, balance_id)
    assert balance
    chain, token = custody.chains.get_token(balance.asset)
    unit, contract, source = chain.get_unit(token), token.contract, balance.address
    minimum_minor = 1 if balance.is_forced else unit.to_minor(token.min_sweep)
    amount_minor, move = balance.unswept_minor, None
    if amount_minor >= minimum_minor:
        amount_minor = min(amount_minor, await fetch_sweepable_minor(custody, unit.code, source))
    if amount_minor >= minimum_minor:
        hot = await custody.vault.get_or_create_address(chain.name, HOT)
        move = PlanInternalPayout(
            Purpose.SWEEP, chain.name, unit, contract, source, hot, amount_minor
        )
    is_incomplete = balance.unswept_minor - (amount_minor if move else 0) >= minimum_minor
    command = SweepBalance(balance.id, balance.version, move, is_incomplete)
    await custody.bus.execute(OPERATOR_ACTOR, command)


async def move_excess(custody: Custody, chain_name: str) -> None:
    """Move tokens over `hot_limit` to cold storage, keeping half of it plus open withdrawals."""
    chain, adapter = custody.chains[chain_name], custody.chains.get_adapter(chain_name)
    if not chain.cold or not await custody.may_send(chain_name):
        return
    hot, cold = (
        await custody.vault.get_or_create_address(chain_name, HOT),
        adapter.normalize_address(chain.cold),
    )
    if await custody.vault.fetch_owners(
        chain_name, [cold]
    ):  # Its owner would be credited with the excess.
        raise InvalidInputError(f"cold on {chain_name} is one of this ledger's own addresses")
    for token in chain.tokens:
        unit, contract = chain.get_unit(token), token.contract
        if token.hot_limit is None or await custody.snapshots.find(
            Payout, format_cold_alias(unit.code)
        ):
            continue
        limit_minor = unit.to_minor(token.hot_limit, zero=True)
        available_minor = (await adapter.fetch_balances([hot], contract))[hot]
        if available_minor > limit_minor:
            pending_payouts = await custody.list_open_payouts(chain_name)
            available_minor -= sum(
                payout.amount_minor
                for payout in pending_payouts
                if payout.claimant and payout.asset == unit.code
            )
        if available_minor > limit_minor:
            move = PlanInternalPayout(
                Purpose.COLD,
                chain_name,
                unit,
                contract,
                hot,
                cold,
                available_minor - limit_minor // 2,
            )
            await custody.bus.execute(OPERATOR_ACTOR, move)


SWEEP = Task(
    "sweep deposits",
    build_due_finder(UnsweptBalance),
    sweep_deposits,
    max_concurrency=8,
    is_enabled=has_chains,
    requires_server=True,
)
