"""The read model of the crossings that have no `MonitorCrossed` record yet.

Detection reads the log, so the write path does no work for a monitor.
"""

from collections import defaultdict
from collections.abc import Collection, Sequence
from typing import Any

import msgspec
from psycopg import Cursor
from psycopg.rows import tuple_row

from counterfoil.extension import (
    HOLD_EVENTS,
    Database,
    Id,
    Projection,
    RecordedEvent,
    TransferPosted,
    uuids,
)
from counterfoil.features.monitors.detection import Detector, get_changed_wallet_ids
from counterfoil.features.monitors.domain import (
    Crossing,
    MonitorCreated,
    MonitorCrossed,
    MonitorDeleted,
)

_TABLES = """
CREATE TABLE detectors (monitor uuid PRIMARY KEY, wallet uuid NOT NULL, state bytea NOT NULL);
CREATE INDEX ON detectors (wallet);
CREATE TABLE crossings (
    monitor uuid, number bigint, state bytea NOT NULL, PRIMARY KEY (monitor, number)
);
"""
_HAS_DETECTORS = "SELECT 1 FROM detectors LIMIT 1"
_SELECT_DETECTORS = "SELECT monitor::text, state FROM detectors WHERE wallet = ANY (%s::uuid[])"
_UPSERT_DETECTOR = """
INSERT INTO detectors VALUES (%s, %s, %s) ON CONFLICT (monitor) DO UPDATE SET state = excluded.state
"""
_DELETE_DETECTOR = "DELETE FROM detectors WHERE monitor = %s"
_INSERT_CROSSING = "INSERT INTO crossings VALUES (%s, %s, %s)"
_DELETE_CROSSING = "DELETE FROM crossings WHERE monitor = %s AND number = %s"

type _DetectorsByWallet = defaultdict[Id, dict[Id, Detector]]


def _load_detectors(
    cursor: Cursor[Any], records: Sequence[RecordedEvent[Any]]
) -> _DetectorsByWallet:
    """Return the detectors of the wallets that `records` change, by wallet and monitor id."""
    detectors: _DetectorsByWallet = defaultdict(dict)
    reader = cursor.connection.cursor(row_factory=tuple_row)
    if reader.execute(_HAS_DETECTORS).fetchone():
        wallet_ids = set[Id]().union(*(get_changed_wallet_ids(r.event) for r in records))
        for monitor_id, state in reader.execute(_SELECT_DETECTORS, [uuids(wallet_ids)]):
            detector = msgspec.json.decode(state, type=Detector)
            detectors[detector.wallet_id][monitor_id] = detector
    return detectors


def _apply_records(cursor: Cursor[Any], records: Sequence[RecordedEvent[Any]]) -> None:
    """Update the stored detectors, queue new crossings, and delete those already recorded."""
    detectors = _load_detectors(cursor, records)
    new_crossings, recorded_crossings, deleted_ids = [], [], []
    for record in records:
        match record.event:
            case MonitorCreated() as created:
                detectors[created.wallet_id][record.stream] = Detector.from_event(created)
            case MonitorCrossed(number=number):
                recorded_crossings.append((record.stream, number))
            case MonitorDeleted():
                deleted_ids.append((record.stream,))
                for wallet_detectors in detectors.values():
                    wallet_detectors.pop(record.stream, None)
            case event if detectors:
                new_crossings += [
                    (monitor_id, crossing.number, msgspec.json.encode(crossing))
                    for wallet_id in get_changed_wallet_ids(event) & detectors.keys()
                    for monitor_id, detector in detectors[wallet_id].items()
                    if (crossing := detector.apply_record(record))
                ]
    detector_rows = [
        (monitor_id, wallet_id, msgspec.json.encode(detector))
        for wallet_id, wallet_detectors in detectors.items()
        for monitor_id, detector in wallet_detectors.items()
    ]
    for statement, rows in (
        (_UPSERT_DETECTOR, detector_rows),
        (_DELETE_DETECTOR, deleted_ids),
        (_INSERT_CROSSING, new_crossings),
        (_DELETE_CROSSING, recorded_crossings),
    ):
        if rows:
            cursor.executemany(statement, rows)


_EVENTS = (MonitorCreated, MonitorCrossed, MonitorDeleted, TransferPosted, *HOLD_EVENTS)
CROSSINGS = Projection("monitors", 1, _TABLES, _EVENTS, _apply_records)

_SELECT_MONITOR_IDS = f"""
SELECT DISTINCT ON (monitor) monitor::text FROM {CROSSINGS.schema}.crossings
WHERE monitor <> ALL (%s::uuid[]) LIMIT %s
"""
_SELECT_CROSSINGS = f"""
SELECT state FROM {CROSSINGS.schema}.crossings
WHERE monitor = %s::uuid AND number > %s ORDER BY number LIMIT %s
"""


class PendingCrossings:
    def __init__(self, database: Database) -> None:
        self._database = database

    async def list_monitor_ids(self, excluded_ids: Collection[Id], limit: int) -> list[Id]:
        rows = await self._database.fetch_rows(_SELECT_MONITOR_IDS, [uuids(excluded_ids), limit])
        return [monitor_id for (monitor_id,) in rows]

    async def list_crossings(self, monitor_id: Id, after_number: int, limit: int) -> list[Crossing]:
        rows = await self._database.fetch_rows(_SELECT_CROSSINGS, [monitor_id, after_number, limit])
        return [msgspec.json.decode(state, type=Crossing) for (state,) in rows]
