"""Payroll jobs and their items."""

from typing import Literal

from counterfoil.domain.model import Id, Time
from counterfoil.domain.money import Unit
from counterfoil.features.payroll.domain.payroll import JobStatus, Payroll
from counterfoil.infra.tabular import ColumnReport
from counterfoil.views.base import View

ItemStatus = Literal["PENDING", "COMPLETED", "FAILED", "CANCELLED"]


class JobView(View):
    id: Id
    job_id: Id
    status: JobStatus
    employer_wallet_id: Id
    currency: str
    total_amount: str
    paid_amount: str
    total_items: int
    completed_items: int
    failed_items: int
    last_processed_index: int
    """Items count from 0, so this is -1 until the job starts."""
    pay_at: Time
    created_at: Time
    ended_at: Time | None
    skipped_items: int | None = None
    """The number of duplicate items that `onDuplicate=skip` excluded from the job."""


class DuplicateView(View):
    index: int
    employee_email: str
    amount: str
    previous_amount: str
    previous_job_id: Id


class Preview(View):
    dry_run: bool
    currency: str
    total_amount: str
    total_items: int
    unknown_emails: list[str]
    repeated_emails: list[str]
    """Each of their items would be paid."""
    duplicates: list[DuplicateView]
    """The items that `onDuplicate=skip` excludes from the totals."""
    columns: list[ColumnReport] | None = None
    """For a file: how each column was read."""
    skipped_rows: int | None = None
    """For a file: the number of totals rows and excluded rows."""


class ItemView(View):
    index: int
    employee_email: str | None
    amount: str
    status: ItemStatus
    reason: str | None
    transaction_id: Id | None


def make_job_view(job: Payroll, unit: Unit) -> JobView:
    return JobView(
        job.id,
        job.id,
        job.status,
        job.wallet,
        job.asset,
        unit.to_major(job.total_minor),
        unit.to_major(job.paid_minor),
        job.items,
        job.paid_items,
        job.failed_items,
        job.processed - 1,
        job.pay_at,
        job.submitted_at,
        job.ended_at,
        job.skipped_items or None,
    )
