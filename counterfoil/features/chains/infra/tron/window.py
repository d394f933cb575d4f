"""Searches a transaction's validity window, to prove that it was or was not executed.

An empty receipt proves nothing: the node may lag or be pruned, and consecutive calls to one URL
may reach different backends. A solidified block lists its own transactions and its parent's id,
so linked blocks are proof whichever backends sent them.
"""

from tronpy.proto import tron_pb2

from counterfoil.features.chains.domain import SignedTransaction
from counterfoil.features.chains.infra.adapter import ChainUnavailableError
from counterfoil.features.chains.infra.rpc import Endpoint
from counterfoil.features.chains.infra.tron.node import (
    BLOCKS_PER_CALL,
    FINAL,
    Block,
    Header,
    fetch_header,
    fetch_solidified_blocks,
)

BLOCK_INTERVAL_MS = 3000
MAX_LIFETIME_MS = 86_400_000
"""A block rejects a transaction whose expiration is further ahead than this."""


async def find_including_block(
    endpoint: Endpoint, attempt: SignedTransaction, head: Header
) -> Block | None:
    """Return the block that includes `attempt`, or None if no block does.

    `head` is a solidified block whose timestamp is past the attempt's expiration.
    """
    raw_data = tron_pb2.Transaction.FromString(attempt.raw).raw_data
    reference = (raw_data.ref_block_bytes + raw_data.ref_block_hash).hex()
    last_header = await _find_expiration_block(endpoint, attempt.bound, head)
    number, expected_id = last_header.number, last_header.id
    while number >= 0:
        first_number = max(number - BLOCKS_PER_CALL + 1, 0)
        for block in reversed(await fetch_solidified_blocks(endpoint, first_number, number)):
            header = block.header
            if header.id != expected_id:
                raise ChainUnavailableError(f"block {header.number} does not have id {expected_id}")
            if attempt.transaction in block.transaction_ids:
                return block
            if header.id[12:32] == reference or header.time_ms < attempt.bound - MAX_LIFETIME_MS:
                return None
            number, expected_id = header.number - 1, block.parent_id
    return None


async def _find_expiration_block(endpoint: Endpoint, expiration_ms: int, head: Header) -> Header:
    """Bisect for the first block at or past `expiration_ms`. No later block accepts the attempt."""
    low = max(head.number - (head.time_ms - expiration_ms) // BLOCK_INTERVAL_MS, 0)
    upper_header = head
    high = head.number
    while low < high:
        middle = (low + high) // 2
        header = await fetch_header(endpoint, FINAL, middle)
        if header.time_ms >= expiration_ms:
            high, upper_header = middle, header
        else:
            low = middle + 1
    return upper_header
