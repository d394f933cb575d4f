"""web3 over one `Endpoint`, which keeps its URL out of errors and bounds each response."""

from collections.abc import Iterator
from contextlib import contextmanager
from functools import cache, lru_cache
from typing import Any

import msgspec
from eth_abi.exceptions import DecodingError
from web3 import AsyncWeb3
from web3.contract import AsyncContract
from web3.exceptions import BadFunctionCallOutput, BlockNotFound, Web3Exception
from web3.middleware import ExtraDataToPOAMiddleware
from web3.providers import AsyncBaseProvider
from web3.types import BlockData, BlockIdentifier, RPCEndpoint, RPCResponse

from counterfoil.features.chains.domain import Address
from counterfoil.features.chains.infra.adapter import ChainUnavailableError, Heads
from counterfoil.features.chains.infra.rpc import Endpoint

_MAX_CACHED_OBJECTS = 256
_ERC20_ABI = [
    {
        "type": "function",
        "name": "decimals",
        "stateMutability": "view",
        "inputs": [],
        "outputs": [{"name": "", "type": "uint8"}],
    },
    {
        "type": "function",
        "name": "balanceOf",
        "stateMutability": "view",
        "inputs": [{"name": "owner", "type": "address"}],
        "outputs": [{"name": "", "type": "uint256"}],
    },
    {
        "type": "function",
        "name": "transfer",
        "stateMutability": "nonpayable",
        "inputs": [{"name": "to", "type": "address"}, {"name": "value", "type": "uint256"}],
        "outputs": [],  # USDT returns nothing, so the Transfer log is the only proof of success.
    },
    {
        "type": "event",
        "name": "Transfer",
        "anonymous": False,
        "inputs": [
            {"name": "from", "type": "address", "indexed": True},
            {"name": "to", "type": "address", "indexed": True},
            {"name": "value", "type": "uint256", "indexed": False},
        ],
    },
]


class EndpointProvider(AsyncBaseProvider):
    """Raises `RpcError` for a JSON-RPC error, or else `ChainUnavailableError` on failure."""

    global_ccip_read_enabled = False  # It would let a contract choose a URL for us to request.

    def __init__(self, endpoint: Endpoint) -> None:
        super().__init__()
        self._endpoint = endpoint

    async def make_request(self, method: RPCEndpoint, params: Any) -> RPCResponse:
        json_params = msgspec.json.decode(AsyncWeb3.to_json(params))
        result = await self._endpoint.call(method, *json_params)
        return {"jsonrpc": "2.0", "id": 1, "result": result}


@lru_cache(_MAX_CACHED_OBJECTS)
def get_web3(endpoint: Endpoint) -> AsyncWeb3[EndpointProvider]:
    """Return a client whose requests all go to `endpoint`. Results are plain dicts.

    The default middleware is left out: it resolves ENS names and adds requests of its own. The
    PoA middleware accepts the long `extraData` of BSC and Polygon.
    """
    middleware = [(ExtraDataToPOAMiddleware, "poa")]
    return AsyncWeb3(EndpointProvider(endpoint), middleware=middleware)


@lru_cache(_MAX_CACHED_OBJECTS)
def get_token(endpoint: Endpoint, contract: Address) -> AsyncContract:
    """Return the ERC-20 contract at `contract`, which may be in any letter case."""
    return get_web3(endpoint).eth.contract(AsyncWeb3.to_checksum_address(contract), abi=_ERC20_ABI)


@cache
def get_erc20() -> type[AsyncContract]:
    """Return the ERC-20 interface with no endpoint, to encode calls and decode logs."""
    return AsyncWeb3(AsyncBaseProvider(), middleware=[]).eth.contract(abi=_ERC20_ABI)


@contextmanager
def translate_web3_errors() -> Iterator[None]:
    """Raise `ChainUnavailableError` for web3 exceptions, which may quote a whole response."""
    try:
        yield
    except (Web3Exception, DecodingError) as error:
        raise ChainUnavailableError(f"invalid response ({type(error).__name__})") from None


async def fetch_chain_id(endpoint: Endpoint) -> int:
    with translate_web3_errors():
        return await get_web3(endpoint).eth.chain_id


async def fetch_block(
    endpoint: Endpoint, block: BlockIdentifier, *, full_transactions: bool = False
) -> BlockData:
    with translate_web3_errors():
        try:
            return await get_web3(endpoint).eth.get_block(block, full_transactions)
        except BlockNotFound:
            raise ChainUnavailableError(f"it does not have block {block!s}") from None


async def fetch_height(endpoint: Endpoint) -> int:
    return int((await fetch_block(endpoint, "latest"))["number"])


async def fetch_heads(endpoint: Endpoint, confirmations: int | None) -> Heads:
    """With `confirmations` None, the final block is the one that has the `finalized` tag."""
    if confirmations is None:
        final = int((await fetch_block(endpoint, "finalized"))["number"])
        return Heads(max(await fetch_height(endpoint), final), final)
    latest = await fetch_height(endpoint)
    return Heads(latest, max(latest - confirmations + 1, 0))


async def fetch_block_hash(endpoint: Endpoint, number: int) -> str:
    return (await fetch_block(endpoint, number))["hash"].to_0x_hex()


async def fetch_nonce(endpoint: Endpoint, address: Address, block: BlockIdentifier) -> int:
    """Return the next nonce of `address` after `block`."""
    account = AsyncWeb3.to_checksum_address(address)
    with translate_web3_errors():
        return int(await get_web3(endpoint).eth.get_transaction_count(account, block))


async def fetch_decimals(endpoint: Endpoint, contract: Address) -> int:
    return await _call_token(endpoint, contract, "latest", "decimals")


async def fetch_balance(
    endpoint: Endpoint, owner: Address, contract: Address | None, block: BlockIdentifier
) -> int:
    """Return the balance of `owner` in the token `contract`, or in the native coin for None."""
    account = AsyncWeb3.to_checksum_address(owner)
    if contract is not None:
        return await _call_token(endpoint, contract, block, "balanceOf", account)
    with translate_web3_errors():
        return int(await get_web3(endpoint).eth.get_balance(account, block))


async def find_block_by_nonce(
    endpoint: Endpoint,
    address: Address,
    nonce: int,
    used_by: int,
    *,
    full_transactions: bool = False,
) -> BlockData:
    """Return the block, at most `used_by`, in which `address` used `nonce`.

    The search starts from recent blocks, since only an archive node keeps old state.
    """
    low, high, step = 0, used_by, 1
    while low < high:
        probe = max(high - step, (low + high) // 2)
        if await fetch_nonce(endpoint, address, probe) > nonce:
            high, step = probe, step * 2
        else:
            low = probe + 1
    return await fetch_block(endpoint, high, full_transactions=full_transactions)


async def _call_token(
    endpoint: Endpoint, contract: Address, block: BlockIdentifier, function: str, *arguments: Any
) -> int:
    call = get_token(endpoint, contract).functions[function](*arguments)
    with translate_web3_errors():
        try:
            return int(await call.call(block_identifier=block))
        except BadFunctionCallOutput:
            raise ChainUnavailableError(f"it has no token at {contract}") from None
