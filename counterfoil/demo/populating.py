"""Adds a month of activity to a demo ledger."""

from datetime import datetime
from operator import itemgetter

from counterfoil.container import AsyncContainer
from counterfoil.demo import money
from counterfoil.demo.cast import ADA
from counterfoil.demo.month import Month
from counterfoil.demo.policy import DemoPolicy, DemoSteps
from counterfoil.domain.user import User, format_email_alias

_CORE_STEPS: DemoSteps = {
    10: money.add_users,
    20: money.add_settlements,
    30: money.add_transfers,
    50: money.add_holds,
    100: money.add_reversals,
}


async def populate_ledger(container: AsyncContainer) -> bool:
    """Run the core's and the features' demo steps. Return False if they have already run."""
    if await container.snapshots.find(User, format_email_alias(ADA.email)):
        return False
    month = container.inject(Month)(datetime.fromisoformat(await container.log.fetch_time()))
    steps = list(_CORE_STEPS.items())
    for policy in container.features.catalog.get_policies(DemoPolicy):
        steps += policy.get_steps().items()
    for _, run_step in sorted(steps, key=itemgetter(0)):
        await container.inject(run_step)(month)
    return True
