"""Writes group commits to the event table, with their snapshots and idempotency records."""

from collections.abc import Collection, Mapping, Sequence
from datetime import datetime

import msgspec
import psycopg
from msgspec import Struct, field
from psycopg.types.numeric import Int8

from counterfoil.domain.catalog import Catalog
from counterfoil.domain.model import Id, State, Time
from counterfoil.infra.store import snapshots
from counterfoil.infra.store.arrays import Array, bigints, byteas, texts, uuids
from counterfoil.infra.store.postgres import Parameters, Row
from counterfoil.infra.store.standby import ReplicationCheck
from counterfoil.infra.store.topics import SCAN_TOPICS, TopicGuard
from counterfoil.infra.store.versions import (
    STORAGE_RELEASE,
    STORAGE_VERSION,
    translate_version_error,
)

HOLD_TIMEOUT_S = 5
"""Postgres ends the session of a writer that holds the lock and is idle this long."""

_CONFIGURE_SESSION = f"""
SET default_transaction_isolation = 'read committed';
SET DateStyle = ISO;
SET lock_timeout = '{2 * HOLD_TIMEOUT_S}s';
-- Plans are made once, perhaps while the tables are empty, and must suit them when full.
SET plan_cache_mode = force_generic_plan;
SET enable_seqscan = off;
SET jit = off;
SET client_min_messages = warning;
SELECT set_config('synchronous_commit', 'on', false)
WHERE current_setting('synchronous_commit') IN ('off', 'local');
SELECT set_config('counterfoil.snapshot_generation', snapshot_generation::text, false)
FROM counterfoil_storage_version;
"""

_LOCK_HEAD = "SELECT * FROM counterfoil_hold_head(%s::uuid[], %s::text[], %s)"
_APPEND = f"""
SELECT counterfoil_append({", ".join(["%b"] * 20)}, {STORAGE_VERSION}, '{STORAGE_RELEASE}')
"""


class EncodedRecord(Struct, frozen=True, gc=False):
    """A record's bytes, and the columns that index it."""

    stream: Id
    version: int
    topic: str
    text: bytes


class UsedKey(Struct, frozen=True, gc=False, array_like=True):
    """An idempotency key's stored result: the records from `first` to `last`."""

    fingerprint: int
    first: int
    last: int
    at: datetime


class LockedHead(Struct, frozen=True):
    """The head, the database time and the used idempotency keys, read under the append lock."""

    position: int
    last_line: bytes | None
    head_mac: bytes
    now: datetime
    used_keys: dict[str, UsedKey]


class Commit(Struct):
    """Everything that one commit stores."""

    after: int
    after_mac: bytes
    at: Time
    lines: list[EncodedRecord] = field(default_factory=list)
    private_parts: dict[int, bytes] = field(default_factory=dict)
    used_keys: dict[str, UsedKey] = field(default_factory=dict)
    states: dict[str, State | None] = field(default_factory=dict)
    credentials: dict[str, str] = field(default_factory=dict)


_decode_used_keys = msgspec.json.Decoder(dict[str, UsedKey]).decode


def _decode_locked_head(row: Row) -> LockedHead:
    position, line, mac, now, used_keys = row
    return LockedHead(
        position or 0, line, mac, now, _decode_used_keys(used_keys) if used_keys else {}
    )


def _encode_event_columns(lines: Sequence[EncodedRecord]) -> list[Array]:
    return [
        uuids([line.stream for line in lines]),
        bigints([line.version for line in lines]),
        texts([line.topic for line in lines]),
        byteas([line.text for line in lines]),
    ]


class Appender:
    """Appends group commits from an event loop, on a dedicated connection."""

    def __init__(self, conninfo: str, catalog: Catalog) -> None:
        self.catalog = catalog
        self._conninfo = conninfo
        self._replication_check = ReplicationCheck()
        self._topic_guard = TopicGuard(catalog)
        self._must_scan_topics = False
        self._connection: psycopg.AsyncConnection[Row] | None = None
        self._cursors: dict[str, psycopg.AsyncCursor[Row]] = {}

    async def lock(
        self, keys: Collection[str], state_keys: Collection[str]
    ) -> tuple[LockedHead, Mapping[str, State]]:
        """Hold the append lock until `commit`, and read `keys` and `state_keys` under it."""
        parameters = [uuids(keys), texts(state_keys), f"{HOLD_TIMEOUT_S}s"]
        ((*head, states),) = await self._fetch_rows(_LOCK_HEAD, parameters)
        if self._must_scan_topics:
            await self._check_topics()
        return _decode_locked_head(tuple(head)), self.catalog.decode_states(states or "{}")

    async def load(self, keys: Collection[str]) -> dict[str, State]:
        """Return the snapshots of `keys`."""
        return snapshots.decode(
            await self._fetch_rows(snapshots.SELECT, [texts(keys)]), self.catalog
        )

    async def commit(
        self, commit: Commit, new_mac: bytes, unused_keys: Collection[str] = ()
    ) -> datetime | None:
        """Store `commit` and return the database time.

        Return None if the head has moved, or an idempotency key was already used.
        """
        try:
            with translate_version_error():
                rows = await self._fetch_rows(
                    _APPEND, _encode_append_arguments(commit, new_mac, unused_keys)
                )
        except psycopg.errors.UniqueViolation as error:
            if error.diag.table_name != "counterfoil_idempotency":
                raise
            return None
        self._replication_check.check()
        database_time: datetime | None = rows[0][0]
        return database_time

    async def close(self) -> None:
        """Close the connection, which releases the lock. The next call reconnects."""
        if self._connection is not None:
            await self._connection.close()
            self._connection = None
            self._cursors.clear()

    async def _fetch_rows(self, statement: str, parameters: Parameters) -> list[Row]:
        """Run `statement` on a cursor of its own, which caches the parameter adapters."""
        if (cursor := self._cursors.get(statement)) is None:
            connection = await self._ensure_connection()
            cursor = self._cursors[statement] = connection.cursor(binary=True)
        return await (await cursor.execute(statement, parameters)).fetchall()

    async def _ensure_connection(self) -> psycopg.AsyncConnection[Row]:
        """Return the connection. If there is none, open and configure one, and check the topics."""
        if self._connection is None:
            self._connection = await psycopg.AsyncConnection.connect(
                self._conninfo, autocommit=True, prepare_threshold=0
            )
            self._connection.add_notice_handler(self._replication_check.record_notice)
            await self._connection.execute(_CONFIGURE_SESSION, prepare=False)
            await self._check_topics()
        return self._connection

    async def _check_topics(self) -> None:
        """Raise `UnownedTopicError` if the log has a topic that is not in the catalog."""
        rows = await self._fetch_rows(SCAN_TOPICS, self._topic_guard.get_scan_parameters())
        self._must_scan_topics = bool(rows)
        self._topic_guard.check_scan(rows)


def _encode_append_arguments(
    commit: Commit, new_mac: bytes, unused_keys: Collection[str]
) -> list[object]:
    used_keys = commit.used_keys.values()
    live_states = {key: state for key, state in commit.states.items() if state is not None}
    return [
        Int8(commit.after),
        commit.after_mac,
        uuids([key for key in unused_keys if key not in commit.used_keys]) if unused_keys else None,
        new_mac,
        datetime.fromisoformat(commit.at),
        *_encode_event_columns(commit.lines),
        uuids(commit.used_keys),
        bigints([key.fingerprint for key in used_keys]),
        bigints([key.first for key in used_keys]),
        bigints([key.last for key in used_keys]),
        *snapshots.encode_columns(live_states),
        texts(
            commit.states.keys() - live_states.keys()
            if len(live_states) < len(commit.states)
            else ()
        ),
        bigints(commit.private_parts),
        byteas(commit.private_parts.values()),
        texts(commit.credentials),
        texts(commit.credentials.values()),
    ]
