"""Stores the Merkle trees of revenue attestations, and builds inclusion proofs."""

import asyncio
from collections.abc import Collection, Sequence

import msgspec

from counterfoil.domain.errors import NotFoundError
from counterfoil.domain.model import Id
from counterfoil.features.attestations.audit.revenue_tree import (
    Disclosure,
    TreeIndex,
    disclose_all_records,
    disclose_records,
)
from counterfoil.features.attestations.domain.attestation import Attestation
from counterfoil.infra.store.arrays import bigints, byteas
from counterfoil.infra.store.postgres import Database

_INSERT_TREE = """
WITH tree AS (
    INSERT INTO counterfoil_revenue_trees VALUES (%s::text::uuid, %s, %s)
    ON CONFLICT DO NOTHING RETURNING owner, root
), sheets AS (
    INSERT INTO counterfoil_revenue_sheets SELECT owner, root, n - 1, leaves
    FROM tree, unnest(%s::bytea[]) WITH ORDINALITY AS sheet (leaves, n)
) SELECT 1
"""
_WHERE_TREE = "WHERE owner = %s::text::uuid AND root = %s"
_SELECT_TREE_INDEX = f"SELECT crown FROM counterfoil_revenue_trees {_WHERE_TREE}"
_SELECT_CHUNKS = f"""
SELECT number, leaves FROM counterfoil_revenue_sheets {_WHERE_TREE} AND number = ANY (%s::int8[])
ORDER BY number
"""


class RevenueTrees:
    def __init__(self, database: Database) -> None:
        self._database = database

    async def store_tree(self, owner: Id, tree_index: TreeIndex, chunks: Sequence[bytes]) -> None:
        """Store a tree atomically. Equal records give an equal root, so a retry is a no-op."""
        tree = [owner, tree_index.root.hex(), msgspec.msgpack.encode(tree_index)]
        await self._database.fetch_rows(
            _INSERT_TREE, [*tree, await asyncio.to_thread(byteas, chunks)]
        )

    async def disclose_records(
        self, attestation: Attestation, record_ids: Collection[str]
    ) -> list[Disclosure]:
        """Return a disclosure for each of `record_ids`. Raise `NotFoundError` if one is missing."""
        if not record_ids:
            return []
        tree_index = await self._fetch_tree_index(attestation)
        indexes = {tree_index.find_chunk_index(record_id) for record_id in record_ids}
        chunks = await self._fetch_chunks(attestation, indexes if attestation.count else ())
        disclosures = await asyncio.to_thread(disclose_records, tree_index, chunks, set(record_ids))
        for record_id in record_ids:
            if record_id not in disclosures:
                raise NotFoundError(
                    f"attestation {attestation.id} has no record {record_id[:255]!r}"
                )
        return list(disclosures.values())

    async def disclose_all_records(self, attestation: Attestation) -> list[Disclosure]:
        """Return a disclosure for every record of `attestation`."""
        chunk_count = len((await self._fetch_tree_index(attestation)).sheet_roots)
        chunks = await self._fetch_chunks(attestation, range(chunk_count))
        return await asyncio.to_thread(list, disclose_all_records(chunks.values()))

    async def _fetch_tree_index(self, attestation: Attestation) -> TreeIndex:
        for (tree_index,) in await self._database.fetch_rows(
            _SELECT_TREE_INDEX, [attestation.owner, attestation.root]
        ):
            return msgspec.msgpack.decode(tree_index, type=TreeIndex)
        raise _make_missing_records_error(attestation)

    async def _fetch_chunks(
        self, attestation: Attestation, indexes: Collection[int]
    ) -> dict[int, bytes]:
        rows = await self._database.fetch_rows(
            _SELECT_CHUNKS, [attestation.owner, attestation.root, bigints(indexes)]
        )
        if len(rows) < len(indexes):
            raise _make_missing_records_error(attestation)
        return dict(rows)


def _make_missing_records_error(attestation: Attestation) -> NotFoundError:
    return NotFoundError(f"the records of attestation {attestation.id} are no longer stored")
