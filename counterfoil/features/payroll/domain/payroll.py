"""Payroll jobs. A job stores its items in chunks ("sheets"), and pays one chunk per commit."""

from datetime import datetime, timedelta
from enum import StrEnum
from typing import Any, ClassVar

from msgspec import Struct
from msgspec.structs import replace

from counterfoil.domain.errors import ConflictError, InvalidInputError
from counterfoil.domain.model import (
    Aggregate,
    Event,
    Id,
    LedgerState,
    RecordedEvent,
    Time,
    derive_id,
)
from counterfoil.domain.money import Digits
from counterfoil.domain.time import format_timestamp
from counterfoil.features.payroll.domain.duplicates import IndexedJob, get_index_key, update_index

MAX_CLOCK_SKEW = timedelta(minutes=5)


class JobStatus(StrEnum):
    QUEUED = "QUEUED"
    PROCESSING = "PROCESSING"
    COMPLETED = "COMPLETED"
    PARTIALLY_COMPLETED = "PARTIALLY_COMPLETED"
    FAILED = "FAILED"
    CANCELLED = "CANCELLED"


class Payroll(Aggregate, frozen=True, kw_only=True):
    employer: Id
    wallet: Id
    asset: str
    hold: Id
    total_minor: int
    items: int
    sheet_items: int
    submitted_at: Time
    pay_at: Time
    status: JobStatus = JobStatus.QUEUED
    paid_items: int = 0
    failed_items: int = 0
    paid_minor: int = 0
    ended_at: Time | None = None
    skipped_items: int = 0

    @property
    def processed(self) -> int:
        """The number of paid or failed items."""
        return self.paid_items + self.failed_items

    @property
    def sheets(self) -> int:
        """The number of chunks."""
        return -(-self.items // self.sheet_items)

    def get_listing_version(self, index: int) -> int:
        """Return the stream version of the `SheetListed` event that has item `index`."""
        return 2 + index // self.sheet_items

    def get_settlement_version(self, index: int) -> int:
        """Return the stream version of the `SheetSettled` event that has item `index`."""
        return self.get_listing_version(index) + self.sheets

    def get_related_keys(self) -> tuple[str, ...]:
        return self.employer, self.wallet, self.hold

    def tags(self) -> tuple[str, ...]:
        return self.employer, self.status

    def due_at(self) -> Time | None:
        return None if self.ended_at else self.pay_at

    def get_obligated_users(self) -> tuple[Id, ...]:
        return () if self.ended_at else (self.employer,)


class PayrollSubmitted(Event, frozen=True):
    topic: ClassVar[str] = "payroll.submitted"
    announced: ClassVar[bool] = True
    employer: Id
    wallet: Id
    asset: str
    hold: Id
    total: Digits
    items: int
    sheet_items: int
    pay_at: Time
    skipped_items: int = 0
    """Duplicate items of the request, which are not part of the job."""

    def evolve(self, before: None, record: RecordedEvent[Any]) -> Payroll:
        return Payroll(
            id=record.stream,
            employer=self.employer,
            wallet=self.wallet,
            asset=self.asset,
            hold=self.hold,
            total_minor=int(self.total),
            items=self.items,
            sheet_items=self.sheet_items,
            submitted_at=record.at,
            pay_at=self.pay_at,
            skipped_items=self.skipped_items,
        )

    def apply(self, ledger_state: LedgerState, record: RecordedEvent[Any]) -> None:
        """Create the job, and add it to the employer's index for duplicate checks."""
        Event.apply(self, ledger_state, record)
        entry = IndexedJob(record.stream, self.pay_at, has_ended=False)
        update_index(
            ledger_state, get_index_key(self.employer, self.asset), record.stream, entry, record.at
        )

    def parties(self, record: RecordedEvent[Any]) -> tuple[Id, ...]:
        return (self.employer,)


class SheetListed(Event, frozen=True):
    """The private part holds the employees' `emails`, in the same order."""

    topic: ClassVar[str] = "payroll.sheet_listed"
    routine: ClassVar[bool] = True
    amounts: list[Digits]

    def evolve(self, before: Payroll, record: RecordedEvent[Any]) -> Payroll:
        return before


class Relisting(Aggregate, frozen=True):
    """A replacement chunk. It has its own stream, because a job locates chunks by version."""


def derive_relisting_id(replaced_record: RecordedEvent[Any]) -> Id:
    return derive_id("relisting", f"{replaced_record.stream} {replaced_record.version}")


class SheetRelisted(Event, frozen=True):
    """The private part replaces a chunk's, with null for an erased user's email address."""

    topic: ClassVar[str] = "payroll.sheet_relisted"
    routine: ClassVar[bool] = True
    employer: Id
    first_listed: int
    """The log position of the original chunk."""

    def evolve(self, before: None, record: RecordedEvent[Any]) -> Relisting:
        return Relisting(id=record.stream)


class Settlement(Struct, frozen=True, gc=False, array_like=True, omit_defaults=True):
    """An item's result: the `transaction` that paid it, or the `reason` that it failed."""

    transaction: Id | None
    reason: str | None = None


class SheetSettled(Event, frozen=True):
    """The job's checkpoint. It follows the chunk's transfers in the same commit."""

    topic: ClassVar[str] = "payroll.sheet_settled"
    routine: ClassVar[bool] = True
    paid: Digits
    items: list[Settlement]

    def evolve(self, before: Payroll, record: RecordedEvent[Any]) -> Payroll:
        failed_count = sum(item.transaction is None for item in self.items)
        return replace(
            before,
            status=JobStatus.PROCESSING,
            paid_items=before.paid_items + len(self.items) - failed_count,
            failed_items=before.failed_items + failed_count,
            paid_minor=before.paid_minor + int(self.paid),
        )


class PayrollEnded(Event, frozen=True):
    topic: ClassVar[str] = "payroll.ended"
    routine: ClassVar[bool] = True
    announced: ClassVar[bool] = True
    status: JobStatus

    def evolve(self, before: Payroll, record: RecordedEvent[Any]) -> Payroll:
        return replace(before, status=self.status, ended_at=record.at)

    def apply(self, ledger_state: LedgerState, record: RecordedEvent[Any]) -> None:
        """End the job. Update its duplicate-check index entry, or remove it if nothing was paid."""
        Event.apply(self, ledger_state, record)
        job = ledger_state.get(Payroll, record.stream)
        entry = None
        if job.paid_items:
            item_count = 0 if job.skipped_items else job.items
            entry = IndexedJob(job.id, record.at, True, job.failed_items > 0, item_count)
        update_index(ledger_state, get_index_key(job.employer, job.asset), job.id, entry, record.at)


def resolve_pay_time(pay_at: datetime | None, now: Time) -> Time:
    """Return the job's due time. `pay_at` may precede `now` by at most `MAX_CLOCK_SKEW`."""
    if pay_at is None:
        return now
    if datetime.fromisoformat(now) - pay_at > MAX_CLOCK_SKEW:
        raise InvalidInputError.for_field(
            "payAt", f"{format_timestamp(pay_at)} is in the past: omit it to pay immediately"
        )
    return max(format_timestamp(pay_at), now)


def check_chunk_due(job: Payroll, start_index: int, now: Time) -> None:
    """Raise unless the chunk at `start_index` is next and due, so that it is paid only once."""
    if job.ended_at or job.processed != start_index or now < job.pay_at:
        raise ConflictError(f"item {start_index} of payroll {job.id} is not due")


def finish_payroll(job: Payroll) -> PayrollEnded:
    """Build the final event of `job`, with the status that its item counts imply."""
    if not job.paid_items:
        return PayrollEnded(JobStatus.FAILED)
    return PayrollEnded(JobStatus.PARTIALLY_COMPLETED if job.failed_items else JobStatus.COMPLETED)


def cancel_payroll(job: Payroll) -> PayrollEnded:
    """Build the cancellation event. `job` must be QUEUED."""
    if job.status is not JobStatus.QUEUED:
        raise ConflictError(
            f"a payroll that is {job.status} cannot be cancelled",
            details={"cause": "notCancellable", "resource": "payroll", "status": job.status},
        )
    return PayrollEnded(JobStatus.CANCELLED)
