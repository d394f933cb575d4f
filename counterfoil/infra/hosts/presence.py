"""Which servers are running, and whether they use the same Redis.

Each server holds an advisory lock on its id in Postgres, and keeps a key with that id in Redis.
Nothing outlasts the server, so a flushed or replaced Redis needs no repair.
"""

import logging
import time
from collections.abc import Iterator
from contextlib import contextmanager
from secrets import randbits
from typing import NoReturn

import psycopg
lazy from redis import Redis, RedisError

from counterfoil.infra.background.leader_election import build_idle_timeout_statement
from counterfoil.infra.settings import BadSetting, Settings
from counterfoil.infra.store.postgres import Row, build_conninfo

HEARTBEAT_INTERVAL_S = 1
REDIS_KEY_TIMEOUT_S = 5.0
"""How long to wait for running servers to write their keys again after a flush."""

_POLL_INTERVAL_S = 0.1
_REDIS_KEY_TTL_S = 120  # Longer than Postgres keeps the lock of a host that has vanished.
_REDIS_TIMEOUT_S = 3
_SERVER_LOCK_CLASS = 0x686F7374
_STARTUP_LOCK = 0x73746172747570

_SELECT_SERVER_IDS = """
SELECT objid::int8 FROM pg_locks JOIN pg_database ON database = pg_database.oid
WHERE locktype = 'advisory' AND classid = %s AND objsubid = 2 AND datname = current_database()
"""

log = logging.getLogger(__name__)


@contextmanager
def lock_startup(connection: psycopg.Connection[Row]) -> Iterator[None]:
    """Serialize startups, so that of two servers that start together one sees the other."""
    connection.execute("SELECT pg_advisory_lock(%s)", [_STARTUP_LOCK])
    try:
        yield
    finally:
        if not connection.broken:
            connection.execute("SELECT pg_advisory_unlock(%s)", [_STARTUP_LOCK])


def fetch_server_ids(connection: psycopg.Connection[Row]) -> list[int]:
    """Return the ids of the running servers, from their advisory locks."""
    rows = connection.execute(_SELECT_SERVER_IDS, [_SERVER_LOCK_CLASS])
    return [server_id for (server_id,) in rows]


class Presence:
    def __init__(self, settings: Settings) -> None:
        self._conninfo = build_conninfo(settings.database_url or "")
        self._redis_url = settings.redis_url or ""
        self._server_id = randbits(31)

    @contextmanager
    def connect(self) -> Iterator[psycopg.Connection[Row]]:
        """Open a session that Postgres ends, with its locks, once it has been idle for too long."""
        with psycopg.connect(self._conninfo, autocommit=True) as connection:
            connection.execute(build_idle_timeout_statement())
            yield connection

    def check_redis(self, connection: psycopg.Connection[Row]) -> None:
        """Raise `BadSetting` unless this host's Redis has the key of every running server."""
        deadline_s = time.monotonic() + REDIS_KEY_TIMEOUT_S
        with self._connect_redis() as redis:
            while not all(map(redis.exists, map(_get_redis_key, fetch_server_ids(connection)))):
                if time.monotonic() >= deadline_s:
                    raise BadSetting(
                        "another running server of this ledger uses a different Redis, so a logout"
                        " would miss one of them. Set the same REDIS_URL on every host."
                        " To move to another Redis, stop all servers first"
                    )
                time.sleep(_POLL_INTERVAL_S)

    def register(self, connection: psycopg.Connection[Row]) -> None:
        """Mark this server as running, for as long as `connection` lasts."""
        with self._connect_redis() as redis:
            self._write_redis_key(redis)
        connection.execute(
            "SELECT pg_advisory_lock_shared(%s::int4, %s::int4)",
            [_SERVER_LOCK_CLASS, self._server_id],
        )

    def run_heartbeat(self) -> NoReturn:
        """Keep this server registered, across outages of Postgres and Redis."""
        while True:
            try:
                with self.connect() as connection, self._connect_redis() as redis:
                    self.register(connection)
                    while True:
                        time.sleep(HEARTBEAT_INTERVAL_S)
                        connection.execute("SELECT")
                        self._write_redis_key(redis)
            except psycopg.Error as error:
                log.debug("the heartbeat cannot reach Postgres: %r", error)
                time.sleep(HEARTBEAT_INTERVAL_S)

    def _write_redis_key(self, redis: Redis) -> None:
        """Set or renew this server's expiring presence key. Only log a Redis error."""
        try:
            redis.set(_get_redis_key(self._server_id), "", ex=_REDIS_KEY_TTL_S)
        except RedisError as error:  # The server is still running, so it keeps its lock.
            log.debug("the heartbeat cannot reach Redis: %r", error)

    def _connect_redis(self) -> Redis:
        return Redis.from_url(
            self._redis_url,
            socket_timeout=_REDIS_TIMEOUT_S,
            socket_connect_timeout=_REDIS_TIMEOUT_S,
        )


def _get_redis_key(server_id: int) -> str:
    return f"counterfoil:server:{server_id}"
