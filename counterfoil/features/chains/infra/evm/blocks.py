"""Reads the token transfers in a block range from event logs."""

import asyncio
import re
from collections import Counter
from collections.abc import Collection, Iterable, Mapping
from contextlib import suppress
from functools import cache
from itertools import chain
from typing import Any
from zlib import crc32

from eth_utils.address import to_checksum_address
from eth_utils.crypto import keccak
from msgspec import Struct, convert, to_builtins
from web3.types import BlockData

from counterfoil.features.chains.domain import Address, IncomingTransfer
from counterfoil.features.chains.infra.adapter import (
    AddressFilter,
    ChainUnavailableError,
    RangeTooWideError,
)
from counterfoil.features.chains.infra.evm.node import (
    fetch_block,
    get_erc20,
    translate_web3_errors,
)
from counterfoil.features.chains.infra.rpc import (
    Endpoint,
    RpcError,
    RpcTimeoutError,
    fetch_concurrently,
)

TRANSFER = get_erc20().events.Transfer().topic
_MAX_CONCURRENCY = 8
_THROTTLED = re.compile(r"\brate\b|too many requests|per second", re.I)


class Log(Struct, gc=False, rename="camel"):
    address: str
    topics: tuple[str, ...]
    data: str
    block_number: str
    log_index: str
    transaction_hash: str
    transaction_index: str
    block_hash: str
    removed: bool = False

    @property
    def is_transfer(self) -> bool:
        # ERC-721 has the same event, with a fourth topic.
        return not self.removed and len(self.topics) == 3 and self.topics[0] == TRANSFER


async def fetch_logs(
    endpoint: Endpoint, first: int, last: int, contracts: Collection[Address]
) -> list[Log]:
    """Return the logs of blocks `first` to `last`, with every transfer of `contracts` among them.

    Behind a load balancer, any request may reach a node that lacks some of these blocks, and it
    omits their logs with no error. So each block with no log is checked against its own header.
    """
    last_header = await fetch_block(endpoint, last)
    logs = await _fetch_range_logs(endpoint, first, last_header, contracts)
    covered = {int(number, 16) for number in {log.block_number for log in logs}}
    if not all(first <= number <= last for number in covered):
        raise ChainUnavailableError(f"it returned logs from outside blocks {first} to {last}")
    headers = await fetch_concurrently(
        [number for number in range(first, last) if number not in covered],
        lambda number: fetch_block(endpoint, number),
        _MAX_CONCURRENCY,
    )
    headers[last] = last_header
    candidates = [
        number
        for number, header in headers.items()
        if number not in covered and _may_have_transfers(header, contracts)
    ]
    logs_by_block = await fetch_concurrently(
        candidates, lambda number: _fetch_block_logs(endpoint, headers[number]), _MAX_CONCURRENCY
    )
    logs += chain.from_iterable(logs_by_block.values())
    _check_block_hashes(logs, [*headers.values(), await fetch_block(endpoint, last)])
    return logs


async def _fetch_range_logs(
    endpoint: Endpoint, first: int, last_header: BlockData, contracts: Iterable[Address]
) -> list[Log]:
    """Fetch the Transfer logs of `contracts`. Raise `RangeTooWideError` if a range is refused."""
    last = last_header["number"]
    log_filter = {
        "fromBlock": hex(first),
        "toBlock": hex(last),
        "address": sorted(map(str.lower, contracts)),
        "topics": [TRANSFER],
    }
    try:
        # Not web3's get_logs, which formats every field of every log on the event loop.
        return await _parse_logs(await endpoint.call("eth_getLogs", log_filter))
    except (RpcError, RpcTimeoutError) as error:
        # Providers share no code or wording for their limits, so any error may be one.
        if _THROTTLED.search(str(error)):
            raise
        if first < last:
            raise RangeTooWideError(str(error)) from None
        with suppress(RpcError):  # One block alone can hold more logs than a provider allows.
            return await _fetch_receipt_logs(endpoint, last_header)
        raise


async def _fetch_block_logs(endpoint: Endpoint, header: BlockData) -> list[Log]:
    """Return all logs of a block whose bloom is not empty, so that no logs is a wrong result.

    A node must return an error for a `blockHash` that it does not have (EIP-234).
    """
    try:
        log_filter = {"blockHash": header["hash"].to_0x_hex()}
        logs = await _parse_logs(await endpoint.call("eth_getLogs", log_filter))
    except RpcError as error:  # Some providers require an address in the filter.
        if _THROTTLED.search(str(error)):
            raise
        logs = await _fetch_receipt_logs(endpoint, header)
    if not logs:
        raise ChainUnavailableError(
            f"it returned no logs for block {header['number']}, whose bloom has some"
        )
    return logs


async def _fetch_receipt_logs(endpoint: Endpoint, header: BlockData) -> list[Log]:
    receipts = await endpoint.call("eth_getBlockReceipts", header["hash"].to_0x_hex())
    if receipts is None or len(receipts) < len(header["transactions"]):
        raise ChainUnavailableError(f"it does not have the receipts of block {header['number']}")
    return await _parse_logs([log for receipt in receipts for log in receipt["logs"]])


async def _parse_logs(raw_logs: Any) -> list[Log]:
    logs = await asyncio.to_thread(convert, raw_logs, list[Log])
    return [log for log in logs if not log.removed]


def _may_have_transfers(header: BlockData, contracts: Iterable[Address]) -> bool:
    bloom = int.from_bytes(header["logsBloom"])
    masks = (_get_bloom_mask(contract) | _get_bloom_mask(TRANSFER) for contract in contracts)
    return any(bloom & mask == mask for mask in masks)


@cache
def _get_bloom_mask(hex_value: str) -> int:
    """Return the bits that an address or topic sets in a 2,048-bit `logsBloom`."""
    digest = keccak(hexstr=hex_value)
    return sum({1 << int.from_bytes(digest[index : index + 2]) % 2048 for index in (0, 2, 4)})


def _check_block_hashes(logs: Iterable[Log], headers: Iterable[BlockData]) -> None:
    """Raise `ChainUnavailableError` if `logs` and `headers` give one block two hashes."""
    pairs = {(int(log.block_number, 16), log.block_hash) for log in logs}
    for header in headers:
        pairs.add((header["number"], header["hash"].to_0x_hex()))
        pairs.add((header["number"] - 1, header["parentHash"].to_0x_hex()))
    if len(dict(pairs)) < len(pairs):
        raise ChainUnavailableError("its logs and headers are from different forks")


async def extract_arrivals(
    logs: Iterable[Log], contracts: Iterable[Address], watched: AddressFilter
) -> list[IncomingTransfer]:
    """Return the transfers above zero to `watched` addresses. `logs` holds whole transactions.

    Decoding is slow and few logs are ours, so they are first filtered by the receiver's topic.
    """
    configured = {contract.lower(): contract for contract in contracts}
    transfers, receivers = await asyncio.to_thread(_number_transfers, logs, configured)
    if not transfers:
        return []
    watched_receivers = await watched.filter_watched(set(receivers.values()))
    matches = [pair for pair in transfers if receivers[pair[1].topics[2]] in watched_receivers]
    return await asyncio.to_thread(_decode_transfers, matches, configured) if matches else []


def _number_transfers(
    logs: Iterable[Log], contracts: Collection[str]
) -> tuple[list[tuple[int, Log]], dict[str, Address]]:
    """Return each transfer with its ordinal, in chain order, and the receivers by topic."""
    by_position = {
        (int(log.block_number, 16), int(log.log_index, 16), log.transaction_hash): log
        for log in logs
        if log.is_transfer and log.address.lower() in contracts
    }
    counts: Counter[tuple[str, str]] = Counter()
    transfers = []
    for (_, _, transaction), log in sorted(by_position.items()):
        contract = log.address.lower()
        transfers.append((get_first_ordinal(contract) + counts[transaction, contract], log))
        counts[transaction, contract] += 1
    topics = {log.topics[2] for log in by_position.values()}
    return transfers, {topic: to_checksum_address("0x" + topic[-40:]) for topic in topics}


def _decode_transfers(
    transfers: Iterable[tuple[int, Log]], contracts: Mapping[str, Address]
) -> list[IncomingTransfer]:
    event, arrivals = get_erc20().events.Transfer(), []
    for ordinal, log in transfers:
        with translate_web3_errors():
            arguments = event.process_log(to_builtins(log))["args"]
        if amount := arguments["value"]:
            block, contract = int(log.block_number, 16), contracts[log.address.lower()]
            addresses = arguments["from"], arguments["to"]
            arrivals.append(
                IncomingTransfer(
                    log.transaction_hash, ordinal, block, contract, *addresses, str(amount)
                )
            )
    return arrivals


def get_first_ordinal(contract: str) -> int:
    """Return the ordinal from which transfers of `contract` are counted in a transaction.

    A log index changes after a reorganisation, and a shared counter would when a token is added.
    """
    return crc32(contract.encode()) << 20
