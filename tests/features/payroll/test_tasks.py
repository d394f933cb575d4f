import os
import random
import subprocess
import sys
import time

from counterfoil.commands.principals.users import AddCustomer
from counterfoil.domain.hold import Hold
from counterfoil.domain.user import Actor, Role, User
from counterfoil.features.payroll.commands import payroll
from counterfoil.features.payroll.commands.payroll import PayrollTerms, SubmitPayroll
from counterfoil.features.payroll.domain.payroll import Payroll
from tests.support.direct import SECRET, SERVICE, build_journal_command
from tests.support.harness import wait_until

# Skips leader election, so that both workers race for every chunk.
WORKER_SCRIPT = """
import asyncio, contextlib, sys
from counterfoil.domain.errors import ConflictError
from counterfoil.bootstrap import load_settings, make_async_container
from counterfoil.features.payroll.tasks import pay_payroll

async def main():
    async with make_async_container(load_settings()) as engine:
        print(flush=True)
        while True:
            with contextlib.suppress(ConflictError):
                return await engine.inject(pay_payroll)(sys.argv[1])
asyncio.run(main())
"""


def test_racing_workers_that_are_killed_pay_everyone_exactly_once(direct, monkeypatch):
    monkeypatch.setattr(payroll, "SHEET_ITEMS", 4)
    emails = [f"{n}@example.com" for n in range(1000)]
    direct.together(*(direct.engine.bus.execute(SERVICE, AddCustomer(e, e)) for e in emails))
    employer = direct.execute(AddCustomer("employer", role="CORPORATE")).state(User).id
    wallet = direct.wallet(owner_id=employer)
    direct.execute(build_journal_command((direct.wallet(type="ASSET"), "-6000"), (wallet, "6000")))
    terms = PayrollTerms(employer_wallet_id=wallet, currency="USD")
    submit = SubmitPayroll(terms, emails, list(range(1, 1001)))
    actor = Actor(employer, Role.CORPORATE)
    job = direct.run(direct.engine.bus.execute(actor, submit)).state(Payroll)

    def load_payroll():
        return direct.run(direct.engine.snapshots.find(Payroll, job.id))

    def start_worker():
        env = os.environ | {
            "DATABASE_URL": direct.settings.database_url,
            "COUNTERFOIL_SECRET": SECRET,
        }
        command = [sys.executable, "-c", WORKER_SCRIPT, job.id]
        return subprocess.Popen(command, env=env, stdout=subprocess.PIPE)

    rng, processed_counts = random.Random(5), []
    for is_last_round in (False, False, True):
        before, workers = load_payroll().processed, [start_worker(), start_worker()]
        for worker in workers:
            worker.stdout.readline()
        if is_last_round:
            wait_until(lambda: load_payroll().ended_at)
        else:
            wait_until(
                lambda before=before: load_payroll().processed > before or load_payroll().ended_at
            )
        for worker in workers:
            time.sleep(rng.uniform(0, 0.02))
            worker.kill()
            worker.communicate()
        processed_counts.append(load_payroll().processed)

    assert 0 < processed_counts[0] < processed_counts[-1] == 1000
    balances = direct.sql(
        "SELECT (state::json ->> 'balance_minor')::int FROM counterfoil_snapshots"
        " WHERE state::json ->> 'name' ^@ 'users:' ORDER BY 1"
    )
    assert [balance for (balance,) in balances] == list(range(1, 1001))
    assert direct.fetch_snapshot_balance_minor(wallet) == 600_000 - 500_500
    hold = direct.run(direct.engine.snapshots.find(Hold, job.hold))
    assert (load_payroll().status, hold.status, hold.remaining_minor) == (
        "COMPLETED",
        "CAPTURED",
        0,
    )
