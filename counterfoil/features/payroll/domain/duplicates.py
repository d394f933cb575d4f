"""Duplicate payroll payments: the index of an employer's jobs, and the matching of items."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Sequence
from datetime import datetime, timedelta
from itertools import dropwhile

from msgspec import Struct

from counterfoil.domain.model import Id, LedgerState, State, Time

DUPLICATE_WINDOW = timedelta(days=5)
"""Longer than a weekend with two holidays, and shorter than a pay week that ends a day early."""
MAX_CORRECTION_WINDOW = timedelta(days=24)
"""Shorter than the shortest month with a pay date that is moved before a long weekend."""
_SHORT_CYCLE_DAYS = frozenset({7, 14, 15, 16})
"""Weekly, biweekly and semi-monthly."""
_PAY_DATE_TOLERANCE = timedelta(days=3)


class IndexedJob(Struct, frozen=True, gc=False, array_like=True):
    id: Id
    pay_at: Time
    """The scheduled time, or the end time once `has_ended` is true."""
    has_ended: bool
    has_failed_items: bool = False
    item_count: int = 0
    """Zero for a pending job, and for a correction: a job that skipped duplicate items."""

    def get_interval(self, timestamp: Time) -> timedelta:
        """Return the time from `pay_at` to `timestamp`."""
        return datetime.fromisoformat(timestamp) - datetime.fromisoformat(self.pay_at)

    def is_within_window(self, pay_at: Time, now: Time) -> bool:
        """Compare pay times. An overdue job that has not ended can pay no earlier than `now`."""
        own_pay_at = self.pay_at if self.has_ended else max(self.pay_at, now)
        interval = datetime.fromisoformat(pay_at) - datetime.fromisoformat(own_pay_at)
        return abs(interval) < DUPLICATE_WINDOW


class PayrollIndex(State, frozen=True):
    """One employer's jobs in one asset that are pending, or were paid recently."""

    jobs: tuple[IndexedJob, ...]


class Payment(Struct, frozen=True, gc=False):
    """A paid or pending item of an earlier job."""

    job: Id
    email: str
    amount_minor: int


class ComparisonScope(Struct, frozen=True):
    """The earlier jobs that may hold duplicates of a new payroll."""

    recent_jobs: frozenset[Id] = frozenset()
    """The jobs within `DUPLICATE_WINDOW` of its pay time."""
    correctable_jobs: frozenset[Id] = frozenset()
    """Older jobs that have failed items, and whose pay cycle has not ended."""
    older_jobs: tuple[Id, ...] = ()
    """The jobs that precede `recent_jobs`, in order, from the first correctable one."""
    on_cycle_jobs: frozenset[Id] = frozenset()
    """The jobs that precede it by the length of a common pay cycle."""

    def includes(self, other: ComparisonScope) -> bool:
        """Return whether this scope has every recent and correctable job of `other`."""
        return other.recent_jobs <= self.recent_jobs and (
            other.correctable_jobs <= self.correctable_jobs
        )


def get_comparison_scope(jobs: Sequence[IndexedJob], pay_at: Time, now: Time) -> ComparisonScope:
    """Classify the employer's `jobs` for the duplicate check of a payroll due at `pay_at`."""
    recent_jobs = frozenset(job.id for job in jobs if job.is_within_window(pay_at, now))
    ended_jobs = [job for job in jobs if job.has_ended]
    correctable_jobs = frozenset(
        job.id
        for job in ended_jobs
        if job.has_failed_items
        and DUPLICATE_WINDOW <= job.get_interval(pay_at) < MAX_CORRECTION_WINDOW
        and job.get_interval(pay_at) < _get_correction_window(job, ended_jobs)
    )
    older_ids = (job.id for job in ended_jobs if job.id not in recent_jobs)
    older_jobs = tuple(dropwhile(lambda job_id: job_id not in correctable_jobs, older_ids))
    on_cycle_jobs = frozenset(
        job.id
        for job in ended_jobs
        if round(job.get_interval(pay_at) / timedelta(days=1)) in _SHORT_CYCLE_DAYS
    )
    return ComparisonScope(recent_jobs, correctable_jobs, older_jobs, on_cycle_jobs)


def _get_correction_window(job: IndexedJob, ended_jobs: Iterable[IndexedJob]) -> timedelta:
    """Infer the pay cycle from jobs of a similar size. A later one has ended the cycle of `job`."""
    window = MAX_CORRECTION_WINDOW
    for other in ended_jobs:
        if 2 * other.item_count > job.item_count > 0:
            interval = other.get_interval(job.pay_at)
            if interval <= -DUPLICATE_WINDOW:
                return timedelta()
            if interval >= DUPLICATE_WINDOW:
                window = min(window, interval - _PAY_DATE_TOLERANCE)
    return window


def repeats_most_payments(items: Iterable[tuple[str, int]], payments: Sequence[Payment]) -> bool:
    """Return whether `items` has at least half of `payments`, by employee and amount."""
    paid_items = Counter((payment.email, payment.amount_minor) for payment in payments)
    return 2 * (Counter(items) & paid_items).total() >= len(payments) > 0


def get_index_key(employer: Id, asset: str) -> str:
    return f"payrolls:{employer}:{asset}"


def get_indexed_jobs(ledger_state: LedgerState, key: str) -> tuple[IndexedJob, ...]:
    index = ledger_state.states[key]
    return index.jobs if isinstance(index, PayrollIndex) else ()


def update_index(
    ledger_state: LedgerState, key: str, job_id: Id, entry: IndexedJob | None, now: Time
) -> None:
    """Replace the entry of `job_id`, or remove it if `entry` is None, and prune expired entries."""
    # A correctable job needs the one before it, which shows the length of the pay cycle.
    jobs = [
        job
        for job in get_indexed_jobs(ledger_state, key)
        if job.id != job_id
        and (not job.has_ended or job.get_interval(now) < 2 * MAX_CORRECTION_WINDOW)
    ]
    if entry:
        jobs.append(entry)
    ledger_state.put(key, PayrollIndex(tuple(jobs)) if jobs else None)


def match_duplicates(
    emails: Sequence[str], amounts_minor: Sequence[int], payments: Iterable[Payment]
) -> dict[int, Payment]:
    """Map the index of each duplicate item to the earlier payment to the same employee.

    A payment matches at most one item. Equal amounts are matched first, so that an employee's
    unpaid item is not mistaken for the paid one, in any order of items.
    """
    employees = set(emails)
    duplicates: dict[int, Payment] = {}
    by_item: dict[tuple[str, int], list[Payment]] = defaultdict(list)
    for payment in payments:
        if payment.email in employees:
            by_item[payment.email, payment.amount_minor].append(payment)
    for index, item in enumerate(zip(emails, amounts_minor, strict=True)):
        if candidates := by_item.get(item):
            duplicates[index] = candidates.pop()
    by_email: dict[str, list[Payment]] = defaultdict(list)
    for (email, _), unmatched in by_item.items():
        if unmatched:
            by_email[email] += unmatched
    for index, email in enumerate(emails):
        if index not in duplicates and (candidates := by_email.get(email)):
            duplicates[index] = candidates.pop()
    return dict(sorted(duplicates.items()))
