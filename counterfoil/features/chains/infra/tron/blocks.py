"""Reads the token transfers in a block range from transaction receipts."""

from collections.abc import Container, Iterator
from typing import Any, NamedTuple

from counterfoil.features.chains.infra.adapter import ChainUnavailableError
from counterfoil.features.chains.infra.rpc import Endpoint
from counterfoil.features.chains.infra.tron.node import (
    FINAL,
    LATEST,
    Block,
    Header,
    fetch_header,
    fetch_solidified_blocks,
    post_request,
)

MAX_CACHED_BLOCKS = 256

_TRANSFER_TOPIC = "ddf252ad1be2c89b69c2b068fc378daa952ba7f163c4a11628f55a4df523b3ef"


class TransferLog(NamedTuple):
    """A decoded Transfer log. Addresses are 20 bytes, in hex."""

    ordinal: int
    contract: str
    sender: str
    receiver: str
    amount: int


class _ReceiptSummary(NamedTuple):
    """What is cached of one block's receipts. Receipts do not name their block's id."""

    time_ms: int | None
    transaction_ids: tuple[str, ...]
    transfers: list[tuple[str, int, TransferLog]]


class BlockReader:
    """Fetches each block's receipts once, and validates them when the block is solidified."""

    def __init__(self, tokens: Container[str]) -> None:
        self._tokens = tokens
        self._summaries: dict[int, _ReceiptSummary] = {}
        self.solidified_head: Header | None = None
        """The highest solidified block seen, as most recently reported."""

    async def fetch_solidified_head(self, endpoint: Endpoint) -> Header:
        header = await fetch_header(endpoint, FINAL)
        self._record_head(header)
        return header

    async def read_transfers(
        self, endpoint: Endpoint, first: int, last: int
    ) -> list[tuple[str, int, TransferLog]]:
        """Return each nonzero transfer of the tokens, with its transaction id and block number."""
        head = self.solidified_head or await self.fetch_solidified_head(endpoint)
        first = max(first, 1)  # The genesis has no receipts.
        summaries = []
        for block in await fetch_solidified_blocks(endpoint, first, min(last, head.number)):
            self._record_head(block.header)
            summaries.append(await self._read_solidified_block(endpoint, block))
        for number in range(max(first, head.number + 1), last + 1):
            summaries.append(
                self._summaries.get(number)
                or self._cache_receipts(number, await _fetch_pending_receipts(endpoint, number))
            )
        return [transfer for summary in summaries for transfer in summary.transfers]

    def _record_head(self, header: Header) -> None:
        if self.solidified_head is None or header.number >= self.solidified_head.number:
            self.solidified_head = header

    async def _read_solidified_block(self, endpoint: Endpoint, block: Block) -> _ReceiptSummary:
        number = block.header.number
        if summary := self._summaries.get(number):
            time_ms = block.header.time_ms if block.transaction_ids else None
            if (summary.time_ms, summary.transaction_ids) == (time_ms, block.transaction_ids):
                return summary
            self._summaries.clear()  # It came from a dropped fork, and so may its descendants.
        return self._cache_receipts(number, await fetch_solidified_receipts(endpoint, block))

    def _cache_receipts(self, number: int, receipts: list[Any]) -> _ReceiptSummary:
        summary = self._summaries[number] = _ReceiptSummary(
            receipts[0]["blockTimeStamp"] if receipts else None,
            tuple(receipt["id"] for receipt in receipts),
            [
                (receipt["id"], number, transfer)
                for receipt in receipts
                for transfer in parse_transfer_logs(receipt)
                if transfer.amount and transfer.contract in self._tokens
            ],
        )
        if len(self._summaries) > MAX_CACHED_BLOCKS:
            del self._summaries[next(iter(self._summaries))]
        return summary


def parse_transfer_logs(receipt: Any) -> Iterator[TransferLog]:
    """Yield the TRC-20 Transfer logs of `receipt`, if its transaction succeeded."""
    if receipt.get("result") == "FAILED" or receipt.get("receipt", {}).get("result") != "SUCCESS":
        return
    for ordinal, log in enumerate(receipt.get("log", ())):
        topics, data = log.get("topics", ()), log.get("data", "")
        if len(topics) == 3 and topics[0] == _TRANSFER_TOPIC and len(data) == 64:
            contract, sender, receiver = (
                word[-40:].zfill(40) for word in (log["address"], *topics[1:])
            )
            yield TransferLog(ordinal, contract, sender, receiver, int(data, 16))


async def fetch_solidified_receipts(endpoint: Endpoint, block: Block) -> list[Any]:
    """Return one receipt for each transaction of `block`, or raise `ChainUnavailableError`."""
    number = block.header.number
    receipts = await _fetch_receipts(endpoint, FINAL, number) if block.transaction_ids else []
    if tuple(receipt["id"] for receipt in receipts) != block.transaction_ids:
        raise ChainUnavailableError(f"the receipts of block {number} do not match its transactions")
    return receipts


async def _fetch_pending_receipts(endpoint: Endpoint, number: int) -> list[Any]:
    if receipts := await _fetch_receipts(endpoint, LATEST, number):
        return receipts
    # The response is the same for an empty block, a missing block and a node with no receipts.
    block = await post_request(endpoint, LATEST, "getblock", id_or_num=str(number), detail=True)
    if not block or block.get("transactions"):
        raise ChainUnavailableError(f"it has no receipts for block {number}")
    return []


async def _fetch_receipts(endpoint: Endpoint, api_prefix: str, number: int) -> list[Any]:
    receipts = list(
        await post_request(endpoint, api_prefix, "gettransactioninfobyblocknum", num=number)
    )
    if any(receipt["blockNumber"] != number for receipt in receipts):
        raise ChainUnavailableError(f"it returned receipts of a block other than {number}")
    return receipts
