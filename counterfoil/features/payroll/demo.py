"""The demo's payrolls: paid, partly paid and scheduled."""

from contextlib import suppress
from datetime import timedelta

from counterfoil.commands.write_path.bus import CommandBus
from counterfoil.demo.cast import (
    STAFF,
    STUDIO,
)
from counterfoil.demo.month import Month
from counterfoil.demo.policy import DemoPolicy, DemoSteps
from counterfoil.domain.errors import ConflictError
from counterfoil.features.payroll.commands.payroll import PayrollTerms, SubmitPayroll
from counterfoil.features.payroll.domain.payroll import Payroll
from counterfoil.infra.store.log import EventLogReader
from counterfoil.infra.store.snapshots import SnapshotRepository
lazy from counterfoil.features.payroll.tasks import pay_payroll


class PayrollDemo(DemoPolicy):
    def get_steps(self) -> DemoSteps:
        return {60: _add_payrolls}


async def _add_payrolls(
    month: Month, *, bus: CommandBus, log: EventLogReader, snapshots: SnapshotRepository
) -> None:
    staff = [who.email for who in STAFF]
    for description, emails, pay_at in (
        ("Wages", staff, None),
        ("Bonuses", [*staff, "left.sample@example.com"], None),
        ("Next wages", staff, month.now + timedelta(days=14)),
    ):
        wallet = month.wallets[STUDIO, "USD"]
        terms = PayrollTerms(
            employer_wallet_id=wallet,
            currency="USD",
            pay_at=pay_at,
            description=description,
            on_duplicate="pay",
        )
        cents = [month.random.randrange(20_000, 50_000, 500) for _ in emails]
        job = (await month.execute_as(STUDIO, SubmitPayroll(terms, emails, cents))).state(Payroll)
        if pay_at is None:
            with suppress(ConflictError):  # A running server may get there first.
                await pay_payroll(job.id, bus=bus, log=log, snapshots=snapshots)
