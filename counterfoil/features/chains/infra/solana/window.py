"""Searches a transaction's validity window, to prove that it was or was not executed.

A null signature status proves nothing: the node may lag, be pruned or have failed to query its
archive, and consecutive calls to one URL may reach different backends. A finalized block lists
its own signatures and its parent's hash, so linked blocks are proof whichever backends sent them.
"""

from solders.transaction import Transaction

from counterfoil.features.chains.domain import SignedTransaction
from counterfoil.features.chains.infra.adapter import ChainUnavailableError
from counterfoil.features.chains.infra.rpc import Endpoint
from counterfoil.features.chains.infra.solana.node import FINALIZED, fetch_block

BLOCKHASH_QUEUE_LENGTH = 300
"""An upper bound on a window, in blocks. It ends the search for a blockhash of a dropped fork."""
MAX_CURSORS = 1024


class WindowSearch:
    def __init__(self) -> None:
        # By signature, the slot and hash of the next block to read. A window takes 151 calls, so
        # a search must resume after an error to finish on a rate-limited endpoint.
        self._cursors: dict[str, tuple[int, str]] = {}

    async def find_slot(
        self, endpoint: Endpoint, attempt: SignedTransaction, finalized_slot: int
    ) -> int | None:
        """Return the slot that includes the expired `attempt`, or None if no block does."""
        signature = attempt.transaction
        recent_blockhash = str(Transaction.from_bytes(attempt.raw).message.recent_blockhash)
        # A blockhash's age is measured at the parent block, so `bound` + 1 can still include it.
        slot, expected_hash = self._cursors.get(signature) or await _find_block_at_height(
            endpoint, attempt.bound + 1, finalized_slot
        )
        while True:
            self._cursors[signature] = slot, expected_hash
            if len(self._cursors) > MAX_CURSORS:
                del self._cursors[next(iter(self._cursors))]
            block = await fetch_block(endpoint, slot, "signatures", FINALIZED)
            if block["blockhash"] != expected_hash:
                self._cursors.pop(signature, None)
                raise ChainUnavailableError(
                    f"the block of slot {slot} does not have hash {expected_hash}"
                )
            if signature in block["signatures"]:
                return slot
            slot, expected_hash = block["parentSlot"], block["previousBlockhash"]
            if expected_hash == recent_blockhash:
                return None
            if block["blockHeight"] <= max(attempt.bound - BLOCKHASH_QUEUE_LENGTH, 0):
                return None


async def _find_block_at_height(
    endpoint: Endpoint, height: int, start_slot: int
) -> tuple[int, str]:
    """Return the slot and hash of the finalized block at `height`, at or before `start_slot`."""
    slot = start_slot
    while True:
        header = await fetch_block(endpoint, slot, "none", FINALIZED)
        distance = header["blockHeight"] - height
        if distance == 0:
            return slot, header["blockhash"]
        # A slot has at most one block, so this step cannot pass `height`.
        slots = await endpoint.call("getBlocksWithLimit", slot - distance, 1, FINALIZED)
        if distance < 0 or not slots or header["parentSlot"] >= slot:
            raise ChainUnavailableError(f"the node lacks the finalized block at height {height}")
        slot = min(slots[0], header["parentSlot"])
