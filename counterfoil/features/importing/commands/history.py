"""What earlier imports posted: their idempotency keys and signatures."""

import asyncio
from collections.abc import AsyncIterator, Callable, Collection
from contextlib import asynccontextmanager

import psycopg

from counterfoil.infra.store.arrays import uuids
from counterfoil.infra.store.postgres import Database

_LOCK_POLL_INTERVAL_S = 0.1
_TRY_LOCK = """
SELECT WHERE pg_try_advisory_lock('counterfoil_import_signatures'::regclass::oid::bigint)
"""
_SELECT_USED_KEYS = """
SELECT replace(key::text, '-', ''), fingerprint, last FROM counterfoil_idempotency
WHERE key = ANY (%s::uuid[])
"""
_INSERT_PAGE = """
INSERT INTO counterfoil_import_signatures (label_hash, keys, signatures)
VALUES (%s::int8, %b, %b) RETURNING 1
"""
_SELECT_PAGES = """
SELECT id::text, keys, signatures FROM counterfoil_import_signatures
WHERE label_hash = %s::int8 AND id > %s::uuid ORDER BY counterfoil_import_signatures.id LIMIT 8
"""
_MIN_UUID = "0" * 32


class ImportHistory:
    def __init__(self, database: Database) -> None:
        self._database = database
        self._process_lock = asyncio.Lock()

    @asynccontextmanager
    async def acquire_lock(self, on_wait: Callable[[], None]) -> AsyncIterator[None]:
        """Serialise imports: two concurrent versions of one file would not see each other."""
        async with (
            self._process_lock,
            await psycopg.AsyncConnection.connect(
                self._database.conninfo, autocommit=True
            ) as connection,
        ):
            while not (await connection.execute(_TRY_LOCK)).rowcount:
                on_wait()
                await asyncio.sleep(_LOCK_POLL_INTERVAL_S)
            yield

    async def fetch_used_keys(self, keys: Collection[str]) -> dict[str, tuple[int, int]]:
        """Return the file fingerprint and the log position of each of `keys` that was posted."""
        rows = await self._database.fetch_rows(_SELECT_USED_KEYS, [uuids(keys)], prepare=False)
        return {key: (fingerprint, position) for key, fingerprint, position in rows}

    async def save_page(self, label_hash: int, keys: Collection[str], signatures: bytes) -> None:
        """Store `keys` and `signatures`. Call before posting, so that a crash loses none."""
        packed_keys = bytes.fromhex("".join(keys))
        await self._database.fetch_rows(_INSERT_PAGE, [label_hash, packed_keys, signatures])

    async def iterate_pages(self, label_hash: int) -> AsyncIterator[tuple[bytes, bytes]]:
        """Yield packed keys and signatures, including those of pages that never committed."""
        last_id = _MIN_UUID
        while rows := await self._database.fetch_rows(_SELECT_PAGES, [label_hash, last_id]):
            last_id = rows[-1][0]
            for _, keys, signatures in rows:
                yield keys, signatures
