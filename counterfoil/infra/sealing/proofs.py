"""Checkpoints, proofs and receipts, for the API."""

from collections.abc import Collection

from counterfoil.audit import merkle, record
from counterfoil.audit.checkpoint import parse_checkpoint
from counterfoil.audit.receipt import Receipt
from counterfoil.audit.record import LogIntegrityError
from counterfoil.domain.errors import InvalidInputError, UnavailableError
from counterfoil.infra.background.waiting import Waiter
from counterfoil.infra.sealing.tree import (
    CHECKPOINT_PUBLISHED_CHANNEL,
    CHECKPOINT_REQUEST_CHANNEL,
    SELECT_CHECKPOINT,
    NodeQuery,
)
from counterfoil.infra.store.postgres import Database

_SELECT_RECORD = """
SELECT state, part FROM counterfoil_events
LEFT JOIN counterfoil_private_parts ON position = notification_id WHERE notification_id = %s
"""


class Proofs:
    def __init__(self, database: Database) -> None:
        self._database = database
        self._waiter = Waiter(database, CHECKPOINT_REQUEST_CHANNEL, CHECKPOINT_PUBLISHED_CHANNEL)

    async def wait_for_checkpoint(self, covering: int = 1) -> str:
        """Wait until the latest signed checkpoint includes position `covering`, and return it."""
        async for _ in self._waiter.iterate_attempts():
            for (note,) in await self._database.fetch_rows(SELECT_CHECKPOINT):
                if parse_checkpoint(note).size >= covering:
                    return str(note)
        raise UnavailableError(f"record {covering} has not been sealed yet")

    async def fetch_sealed_size(self) -> int:
        """Return the size of the latest checkpoint, or 0 if there is none. Do not wait."""
        return max(
            (
                parse_checkpoint(note).size
                for (note,) in await self._database.fetch_rows(SELECT_CHECKPOINT)
            ),
            default=0,
        )

    async def fetch_consistency_proof(self, old_size: int, size: int) -> list[bytes]:
        """Return the consistency proof between the trees of `old_size` and `size` records."""
        checkpoint_size = parse_checkpoint(await self.wait_for_checkpoint()).size
        if size > checkpoint_size:
            raise InvalidInputError(
                f"to is past the latest checkpoint, whose size is {checkpoint_size}"
            )
        if old_size > size:
            raise InvalidInputError("from is greater than to")
        return await self._fetch_proof(merkle.get_consistency_path(old_size, size))

    async def fetch_receipt(self, position: int) -> Receipt:
        """Return the record at `position` with its inclusion proof and signed checkpoint."""
        note = await self.wait_for_checkpoint(position)
        checkpoint, index = parse_checkpoint(note), position - 1
        proof = await self._fetch_proof(merkle.get_inclusion_path(index, checkpoint.size))
        ((line, private_part),) = await self._database.fetch_rows(_SELECT_RECORD, [position])
        if not merkle.verify_inclusion(
            checkpoint.root, checkpoint.size, index, record.hash_record(line), proof
        ):
            raise UnavailableError(
                f"record {position} cannot be proved: the log or its tree has changed"
            )
        private_text = None if private_part is None else private_part.decode()
        return Receipt(record=line.decode(), private=private_text, proof=proof, checkpoint=note)

    async def close(self) -> None:
        await self._waiter.close()

    async def _fetch_proof(self, path: Collection[range]) -> list[bytes]:
        lookup = NodeQuery(path)
        rows = await self._database.fetch_rows(lookup.statement, lookup.parameters)
        try:
            return merkle.build_proof(path, lookup.build_nodes(rows))
        except LogIntegrityError as error:
            raise UnavailableError(f"cannot build the proof: {error}") from None
