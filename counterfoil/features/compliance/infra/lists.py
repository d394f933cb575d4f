"""Stores the sanctions list, and looks names and chain addresses up in it."""

import asyncio
import re
from collections.abc import AsyncIterator, Iterable, Sequence
from contextlib import asynccontextmanager
from functools import cached_property
from hashlib import sha256

import msgspec
import psycopg

from counterfoil.domain.errors import UnavailableError
from counterfoil.features.compliance.domain.sanctions import (
    SANCTIONS_LIST_ID,
    Entry,
    SanctionsList,
    SanctionsMatch,
)
from counterfoil.infra.store.postgres import Database
from counterfoil.infra.store.snapshots import SnapshotRepository
lazy from counterfoil.features.compliance.infra.names import NameIndex

_SELECT = """
SELECT number, kind, programs, names, addresses FROM counterfoil_sanctions
WHERE list = %s ORDER BY number
"""
_match_hex = re.compile("(?:0x)?([0-9a-f]{40,})").fullmatch
_match_bech32 = re.compile("(?:bc|ltc|bnb)1[02-9ac-hj-np-z]{30,}").fullmatch


def _normalize_address(address: str) -> str:
    """Normalize case, which matters in base58, is a checksum in hex, and is unused in bech32."""
    lower = address.strip().lower()
    if match := _match_hex(lower):
        return match[1]
    return lower if _match_bech32(lower) else address.strip()


def _hash_entries(entries: Sequence[Entry]) -> str:
    return sha256(msgspec.json.encode(entries)).hexdigest()


class _ListVersion:
    """One version of the list, indexed by address and by name."""

    def __init__(self, entries: Sequence[Entry]) -> None:
        self.digest = _hash_entries(entries)
        self.addresses = {
            _normalize_address(address): entry for entry in entries for address in entry.addresses
        }
        self._entries = entries

    def match_names(self, names: Iterable[str]) -> list[list[SanctionsMatch]]:
        return [self._name_index.find_matches(name) for name in names]

    @cached_property
    def _name_index(self) -> NameIndex:
        return NameIndex(self._entries)


class Sanctions:
    """The stored sanctions list. The active version is cached in memory."""

    def __init__(self, database: Database, snapshots: SnapshotRepository) -> None:
        self._database = database
        self._snapshots = snapshots
        self._cached_version = _ListVersion([])
        self._lock = asyncio.Lock()

    async def get_active_list(self) -> SanctionsList | None:
        """Return the active list's metadata, or None if no list is loaded."""
        return await self._snapshots.find(SanctionsList, SANCTIONS_LIST_ID)

    async def find_entry_by_address(self, address: str) -> Entry | None:
        """Return the entry of the active list that has `address`, or None."""
        return (await self._load_active_version()).addresses.get(_normalize_address(address))

    async def match_names(self, names: Iterable[str]) -> tuple[str, list[list[SanctionsMatch]]]:
        """Return the digest of the active list, and the matches for each of `names`."""
        version = await self._load_active_version()
        async with self._lock:  # More threads would only starve the event loop.
            return version.digest, await asyncio.to_thread(version.match_names, names)

    @asynccontextmanager
    async def replace_list(self, entries: Sequence[Entry]) -> AsyncIterator[str]:
        """Store `entries` and yield their digest. Delete other lists if the block succeeds."""
        digest = _hash_entries(entries)
        connection = await psycopg.AsyncConnection.connect(self._database.conninfo, autocommit=True)
        async with connection:
            await connection.execute("SELECT pg_advisory_lock(hashtext('counterfoil_sanctions'))")
            async with connection.transaction():
                await connection.execute(
                    "DELETE FROM counterfoil_sanctions WHERE list = %s", [digest]
                )
                async with connection.cursor().copy(
                    "COPY counterfoil_sanctions FROM STDIN"
                ) as copy:
                    for entry in entries:
                        await copy.write_row((digest, *msgspec.structs.astuple(entry)))
            yield digest
            await connection.execute("DELETE FROM counterfoil_sanctions WHERE list <> %s", [digest])

    async def _load_active_version(self) -> _ListVersion:
        """Load the active list. Check it against the logged digest, so corruption fails closed."""
        loaded_digest = None
        while (
            active_list := await self.get_active_list()
        ) and active_list.digest != self._cached_version.digest:
            if active_list.digest == loaded_digest:
                raise UnavailableError("the stored sanctions list is damaged: load it again")
            async with self._lock:
                if (loaded_digest := active_list.digest) != self._cached_version.digest:
                    rows = await self._database.fetch_rows(_SELECT, [loaded_digest])
                    self._cached_version = await asyncio.to_thread(
                        _ListVersion, [Entry(*row) for row in rows]
                    )
        return self._cached_version
