"""The metrics of one process: plain numbers in memory, which `metric_files` shares."""

from abc import ABC, abstractmethod
from bisect import bisect_left
from collections import defaultdict
from collections.abc import Callable, Sequence
from itertools import product

Labels = tuple[str | int, ...]

_DURATION_BOUNDS_S = (0.0005, 0.001, 0.0025, 0.005, 0.01, 0.025, 0.05, 0.1, 0.25, 0.5, 1, 2.5, 10)


class Metric(ABC):
    def __init__(self, name: str, description: str, labels: Sequence[str]) -> None:
        """Prefix `name` with `counterfoil_`, and add the metric to `REGISTRY`."""
        self.name, self.description, self.labels = f"counterfoil_{name}", description, labels
        REGISTRY.append(self)

    @abstractmethod
    def reset_values(self) -> None:
        """Discard all recorded values."""

    @abstractmethod
    def copy_values(self) -> dict[Labels, list[float]]:
        """Return the values by label values. Other threads may record concurrently."""


REGISTRY: list[Metric] = []


class Counter(Metric):
    """Label values are declared, so each series starts at 0 and its first increase is visible."""

    def __init__(self, name: str, description: str, **labels: Sequence[str]) -> None:
        super().__init__(name, description, list(labels))
        self.totals: dict[Labels, int] = dict.fromkeys(product(*labels.values()), 0)

    def add(self, *labels: str, count: int = 1) -> None:
        self.totals[labels] += count

    def reset_values(self) -> None:
        self.totals = dict.fromkeys(self.totals, 0)

    def copy_values(self) -> dict[Labels, list[float]]:
        return {labels: [total] for labels, total in self.totals.copy().items()}


class Gauge(Metric):
    """A scrape reports the sum of `read()` over the running processes."""

    read: Callable[[], float] = staticmethod(lambda: 0)

    def reset_values(self) -> None:
        """Replace the `read` callback with one that returns 0."""
        self.read = lambda: 0

    def copy_values(self) -> dict[Labels, list[float]]:
        return {(): [self.read()]}


class Histogram(Metric):
    def __init__(
        self,
        name: str,
        description: str,
        *labels: str,
        bounds: Sequence[float] = _DURATION_BOUNDS_S,
    ) -> None:
        super().__init__(name, description, labels)
        self.bounds = tuple(map(float, bounds))
        self.rows = defaultdict[Labels, list[float]](lambda: [0] * (len(bounds) + 2))
        """By label values: a count for each bucket, the count of the +Inf bucket, then the sum."""

    def observe(self, value: float, *labels: str | int) -> None:
        row = self.rows[labels]
        row[bisect_left(self.bounds, value)] += 1
        row[-1] += value

    def reset_values(self) -> None:
        self.rows.clear()

    def copy_values(self) -> dict[Labels, list[float]]:
        return {labels: row.copy() for labels, row in self.rows.copy().items()}


REQUESTS = Histogram(
    "http_request_duration_seconds", "Time until an answer begins.", "method", "route", "status"
)
BATCH_SIZE = Histogram(
    "commit_batch_size", "Commands in a commit.", bounds=(1, 2, 4, 8, 16, 32, 64, 256, 1024, 5000)
)
COMMITS = Histogram("commit_duration_seconds", "Time to lock, decide and store a batch.")
LOCK_WAIT = Histogram("lock_wait_seconds", "Time to take the append lock.")
QUEUE_DEPTH = Gauge("write_queue_depth", "Commands that wait for a commit to begin.", ())
REPLAYS = Counter("idempotency_replays_total", "Retries that were given their first answer.")
CONFLICTS = Counter("idempotency_conflicts_total", "Keys that were sent with another request.")
VIOLATIONS = Counter(
    "invariant_violations_total",
    "Times that the log or its seals were found to be altered.",
    found_by=("writer", "projector", "sealer"),
)
DELIVERIES = Counter(
    "webhook_deliveries_total", "Attempts to deliver an event.", outcome=("ok", "failed")
)
OUTSIDE_CALLS = Counter(
    "outside_calls_total",
    "Calls to other services.",
    service=("chain", "download", "kafka", "mail", "sumsub", "webhook"),
    outcome=("ok", "failed"),
)
