"""The demo's business and its attestations."""

from datetime import datetime, timedelta

from counterfoil.demo.cast import STUDIO
from counterfoil.demo.month import Month
from counterfoil.demo.policy import DemoPolicy, DemoSteps
from counterfoil.domain.time import format_timestamp
from counterfoil.features.attestations.commands.businesses import CreateBusiness
from counterfoil.features.attestations.commands.revenue_json import AttestationTerms
from counterfoil.features.attestations.domain import revenue
from counterfoil.features.attestations.domain.business import Business
from counterfoil.features.attestations.domain.calendar import (
    get_period_at,
    get_period_dates,
    get_previous_period,
)
lazy from counterfoil.features.attestations.commands.attesting import Attester
lazy from counterfoil.features.attestations.infra import RevenueTrees


class AttestationsDemo(DemoPolicy):
    def get_steps(self) -> DemoSteps:
        return {90: _add_attestations}


async def _add_attestations(month: Month, *, attester: Attester, trees: RevenueTrees) -> None:
    business = (await month.execute_as(STUDIO, CreateBusiness("Sample Studio"))).state(Business)
    last = get_previous_period(
        get_period_at(format_timestamp(month.now), business.period, business.timezone)
    )
    for period in get_previous_period(last), last:
        first = datetime.combine(get_period_dates(period)[0], datetime.min.time())
        sales = [
            revenue.Entry(n, f"sale-{n}", first + timedelta(hours=16 * n), "payment", "USD", amount)
            for n, amount in enumerate((month.pick_amount(900) for _ in range(40)), 1)
        ]
        terms = AttestationTerms(period=period)
        command, tree_index, chunks = await attester.prepare_attestation(business, terms, sales)
        await trees.store_tree(business.owner, tree_index, chunks)
        await month.execute_as(STUDIO, command)
