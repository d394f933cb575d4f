"""Pays the payrolls that are due."""

from typing import Any

from counterfoil.commands.write_path.bus import CommandBus
from counterfoil.domain.model import Id
from counterfoil.domain.user import OPERATOR_ACTOR
from counterfoil.features.payroll.commands.payroll import PayChunk
from counterfoil.features.payroll.domain.payroll import Payroll
from counterfoil.features.payroll.queries import fetch_chunk_emails
from counterfoil.infra.store.log import EventLogReader
from counterfoil.infra.store.snapshots import SnapshotRepository
from counterfoil.workers.task import Task, build_due_finder


async def pay_payroll(
    job_id: Id, *, bus: CommandBus, log: EventLogReader, snapshots: SnapshotRepository
) -> None:
    """Pay the remaining chunks of job `job_id`, one command per chunk."""
    job = await snapshots.find(Payroll, job_id)
    private_data = (await log.fetch_version(job_id, 1)).private or {}
    while job and not job.ended_at:
        listing: Any = await log.fetch_version(job.id, job.get_listing_version(job.processed))
        emails = [email or "" for email in await fetch_chunk_emails(log, listing)]
        amounts = listing.event.amounts
        command = PayChunk(
            job.id, job.asset, job.processed, emails, amounts, private_data.get("description")
        )
        job = (await bus.execute(OPERATOR_ACTOR, command)).state(Payroll)


# Concurrent chunks share a commit, which raises the latency of other writes.
PAY = Task(
    "pay payrolls", build_due_finder(Payroll), pay_payroll, max_concurrency=2, requires_server=True
)
