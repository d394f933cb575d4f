"""Shares each process's metric values through a file, and sums the files for a scrape."""

import fcntl
import logging
import os
import time
from collections.abc import Iterator
from itertools import accumulate, count
from pathlib import Path
from threading import Lock, Thread
from typing import NoReturn

from msgspec import msgpack
from prometheus_client import Metric as MetricFamily
from prometheus_client.core import CounterMetricFamily, GaugeMetricFamily, HistogramMetricFamily

from counterfoil.infra.telemetry.metrics import REGISTRY, Counter, Gauge, Histogram, Metric

FLUSH_INTERVAL_S = 1

type _Series = dict[tuple[str, ...], list[float]]
"""The values of one metric, by label values."""
type _Snapshot = dict[str, _Series]
"""By metric name."""

log = logging.getLogger(__name__)


class MetricFiles:
    """Each process locks a numbered slot, and adds to the totals that its last owner wrote.

    So no total decreases, and restarts do not increase the number of files.
    """

    def __init__(self, directory: Path) -> None:
        """Reset this process's metrics, lock a slot in `directory`, and start the flush thread."""
        for metric in REGISTRY:  # Otherwise every process would report values from before the fork.
            metric.reset_values()
        self._path = _acquire_slot(directory).with_suffix(".msgpack")
        self._inherited = _read_snapshot(self._path, include_gauges=False)
        self._flushed = b""
        self._flush_lock = Lock()
        Thread(target=self._flush_periodically, name="metrics", daemon=True).start()

    def collect(self) -> list[MetricFamily]:
        """Return the totals of all processes. Gauges count only for running processes."""
        self.flush()
        totals: _Snapshot = {}
        for path in sorted(self._path.parent.glob("*.msgpack")):
            is_running = _is_locked(path.with_suffix(".lock"))
            _add_snapshot(totals, _read_snapshot(path, include_gauges=is_running))
        return list(_build_families(totals))

    def flush(self) -> None:
        """Replace this process's file atomically, if a value has changed."""
        with self._flush_lock:
            snapshot = {metric.name: _copy_series(metric) for metric in REGISTRY}
            _add_snapshot(snapshot, self._inherited)
            if (encoded := msgpack.encode(snapshot)) == self._flushed:
                return
            temporary_path = self._path.with_suffix(".tmp")
            try:
                temporary_path.write_bytes(encoded)
                temporary_path.replace(self._path)
                self._flushed = encoded
            except OSError as error:
                log.warning("cannot write metrics to %s: %s", self._path, error)

    def _flush_periodically(self) -> NoReturn:
        while True:
            self.flush()
            time.sleep(FLUSH_INTERVAL_S)


def _acquire_slot(directory: Path) -> Path:
    """Lock the first free slot until this process exits, and return the lock file's path."""
    for slot in count():
        lock_path = directory / f"{slot}.lock"
        descriptor = os.open(lock_path, os.O_CREAT | os.O_WRONLY, 0o600)
        try:
            fcntl.flock(descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)
            break
        except BlockingIOError:
            os.close(descriptor)
    return lock_path


def _is_locked(lock_path: Path) -> bool:
    with lock_path.open() as lock_file:
        try:
            fcntl.flock(lock_file, fcntl.LOCK_SH | fcntl.LOCK_NB)
        except BlockingIOError:
            return True
    return False


def _read_snapshot(path: Path, *, include_gauges: bool) -> _Snapshot:
    snapshot: _Snapshot = msgpack.decode(path.read_bytes(), type=_Snapshot) if path.exists() else {}
    for metric in REGISTRY:
        if isinstance(metric, Gauge) and not include_gauges:
            snapshot.pop(metric.name, None)
    return snapshot


def _copy_series(metric: Metric) -> _Series:
    return {tuple(map(str, labels)): values for labels, values in metric.copy_values().items()}


def _add_snapshot(totals: _Snapshot, snapshot: _Snapshot) -> None:
    """Add the values of `snapshot` to `totals`, in place."""
    for name, series in snapshot.items():
        total_series = totals.setdefault(name, {})
        for labels, values in series.items():
            previous = total_series.get(labels, [0] * len(values))
            total_series[labels] = [a + b for a, b in zip(previous, values, strict=True)]


def _build_families(totals: _Snapshot) -> Iterator[MetricFamily]:
    for metric in REGISTRY:
        if not (series := totals.get(metric.name)):
            continue
        if isinstance(metric, Histogram):
            histogram = HistogramMetricFamily(metric.name, metric.description, labels=metric.labels)
            bounds = [*map(str, metric.bounds), "+Inf"]
            for labels, (*bucket_counts, value_sum) in series.items():
                buckets = list(zip(bounds, accumulate(bucket_counts), strict=True))
                histogram.add_metric(labels, buckets, value_sum)
            yield histogram
        else:
            family_type = CounterMetricFamily if isinstance(metric, Counter) else GaugeMetricFamily
            family = family_type(metric.name, metric.description, labels=metric.labels)
            for labels, (value,) in series.items():
                family.add_metric(labels, value)
            yield family
