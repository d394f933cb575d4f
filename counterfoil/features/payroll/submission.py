"""Submits a payroll, loading the earlier payments that the duplicate check requires."""

import asyncio
from collections import Counter
from collections.abc import Awaitable, Callable, Collection, Mapping
from itertools import chain
from typing import Any
from weakref import WeakValueDictionary

from msgspec.structs import replace

from counterfoil.commands.principals.users import get_user_by_verified_email
from counterfoil.commands.write_path.batch import CommandResult
from counterfoil.commands.write_path.unit_of_work import Cache
from counterfoil.domain.errors import NotFoundError, UnavailableError
from counterfoil.domain.model import Id, LedgerState
from counterfoil.domain.user import format_email_alias
from counterfoil.features.payroll.commands.payroll import ComparisonRequiredError, SubmitPayroll
from counterfoil.features.payroll.domain.duplicates import (
    ComparisonScope,
    Payment,
    match_duplicates,
    repeats_most_payments,
)
from counterfoil.features.payroll.domain.payroll import JobStatus, Payroll
from counterfoil.features.payroll.queries import fetch_chunk_emails
from counterfoil.features.payroll.views import DuplicateView, Preview
from counterfoil.infra.store.log import EventLogReader
from counterfoil.infra.store.snapshots import SnapshotRepository

MAX_ATTEMPTS = 20

type _Executor = Callable[[SubmitPayroll], Awaitable[CommandResult]]


class PayrollSubmitter:
    def __init__(self, snapshots: SnapshotRepository, log: EventLogReader) -> None:
        self._snapshots = snapshots
        self._log = log
        # The locks only prevent wasted attempts. The writer guarantees correctness.
        self._employer_locks = WeakValueDictionary[Id, asyncio.Lock]()

    async def submit_payroll(
        self, employer: Id, command: SubmitPayroll, execute: _Executor
    ) -> tuple[Payroll, dict[int, Payment]]:
        """Call `execute` until `command` covers its scope. Return the job and the duplicates."""
        payments_by_job: dict[Id, list[Payment]] = {}
        async with self._employer_locks.setdefault(employer, asyncio.Lock()):
            for _ in range(MAX_ATTEMPTS):
                try:
                    return (await execute(command)).state(Payroll), command.duplicates
                except ComparisonRequiredError as error:
                    scope = error.scope
                job_ids = {*scope.recent_jobs, *scope.older_jobs} - payments_by_job.keys()
                payments_by_job |= await self._fetch_payments(job_ids)
                payments = await self._find_corrected_payments(command, scope, payments_by_job)
                for job_id in sorted(scope.recent_jobs):
                    payments += payments_by_job[job_id]
                duplicates = await asyncio.to_thread(
                    match_duplicates, command.emails, command.amounts_minor, payments
                )
                command = replace(command, compared_jobs=scope, duplicates=duplicates)
        raise UnavailableError(
            f"concurrent payrolls interrupted the duplicate check {MAX_ATTEMPTS} times"
        )

    async def preview_payroll(
        self, employer: Id, command: SubmitPayroll, execute_dry_run: _Executor
    ) -> Preview:
        """Return what `command` would pay, with its duplicate, repeated and unknown employees."""
        job, duplicates = await self.submit_payroll(employer, command, execute_dry_run)
        to_major = (await self._snapshots.fetch_unit(job.asset)).to_major
        emails = [email for index, email in enumerate(command.emails) if index not in duplicates]
        repeated_emails = [email for email, count in Counter(emails).items() if count > 1]
        unknown_emails = await self._find_unknown_emails(emails)
        duplicate_views = [
            DuplicateView(
                index,
                payment.email,
                to_major(command.amounts_minor[index]),
                to_major(payment.amount_minor),
                payment.job,
            )
            for index, payment in duplicates.items()
        ]
        total = to_major(job.total_minor)
        return Preview(
            True, job.asset, total, job.items, unknown_emails, repeated_emails, duplicate_views
        )

    async def _find_corrected_payments(
        self,
        command: SubmitPayroll,
        scope: ComparisonScope,
        payments_by_job: Mapping[Id, list[Payment]],
    ) -> list[Payment]:
        """Return the payments since the older job that `command` corrects, or none.

        A correction repeats most of that job's payments, and has an item that is still unpaid. One
        pay cycle later, an address that is still unknown is no evidence of a correction.
        """
        for index, job_id in enumerate(scope.older_jobs):
            items = zip(command.emails, command.amounts_minor, strict=True)
            if job_id in scope.correctable_jobs and await asyncio.to_thread(
                repeats_most_payments, items, payments_by_job[job_id]
            ):
                payments = [*chain(*(payments_by_job[id_] for id_ in scope.older_jobs[index:]))]
                unpaid_emails = set(command.emails) - {payment.email for payment in payments}
                if job_id in scope.on_cycle_jobs:
                    unpaid_emails -= set(await self._find_unknown_emails(unpaid_emails))
                if unpaid_emails:
                    return payments
        return []

    async def _find_unknown_emails(self, emails: Collection[str]) -> list[str]:
        """Return the `emails` that are not the verified address of any user."""
        users = Cache()
        await users.load(set(map(format_email_alias, emails)), self._snapshots.fetch)
        unknown_emails = []
        for email in dict.fromkeys(emails):
            try:
                get_user_by_verified_email(LedgerState(users), email, "employeeEmail")
            except NotFoundError:
                unknown_emails.append(email)
        return unknown_emails

    async def _fetch_payments(self, job_ids: Collection[Id]) -> dict[Id, list[Payment]]:
        """Return the paid and pending items of the jobs, except those of erased employees."""
        jobs = await self._snapshots.get_many(Payroll, job_ids)
        versions = {job.id: job.version for job in jobs.values()}
        recorded_events: dict[tuple[Id, int], Any] = {
            (recorded_event.stream, recorded_event.version): recorded_event
            for recorded_event in await self._log.fetch_streams(versions)
        }
        payments: dict[Id, list[Payment]] = {job_id: [] for job_id in job_ids}
        for job_id, job in sorted(jobs.items()):
            if job.status is JobStatus.CANCELLED:
                continue
            for start_index in range(0, job.items, job.sheet_items):
                listing = recorded_events[job_id, job.get_listing_version(start_index)]
                emails = await fetch_chunk_emails(self._log, listing)
                if start_index < job.processed:
                    settled = recorded_events[job_id, job.get_settlement_version(start_index)]
                    emails = [
                        email if settlement.transaction else None
                        for email, settlement in zip(emails, settled.event.items, strict=True)
                    ]
                items = zip(emails, listing.event.amounts, strict=True)
                payments[job_id] += (
                    Payment(job_id, email, int(amount)) for email, amount in items if email
                )
                await asyncio.sleep(0)  # Yield to other requests between chunks.
        return payments
