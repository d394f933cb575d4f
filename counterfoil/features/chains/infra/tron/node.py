"""HTTP API queries to one Tron endpoint. `api_prefix` is LATEST, or FINAL for solidified state."""

from itertools import pairwise
from typing import Any, NamedTuple

from tronpy.keys import to_base58check_address, to_raw_address

from counterfoil.features.chains.domain import Address
from counterfoil.features.chains.infra.adapter import ChainUnavailableError
from counterfoil.features.chains.infra.rpc import Endpoint

LATEST, FINAL = "wallet", "walletsolidity"
ZERO_ADDRESS: Address = to_base58check_address(bytes(20))

BLOCKS_PER_CALL = 20
"""A node allows 100, but a full block can be a megabyte of JSON."""

_BALANCE_OF, _DECIMALS = "70a08231", "313ce567"


class Header(NamedTuple):
    number: int
    id: str
    time_ms: int


class Block(NamedTuple):
    header: Header
    parent_id: str
    transaction_ids: tuple[str, ...]


async def fetch_genesis_id(endpoint: Endpoint) -> str:
    return (await fetch_header(endpoint, LATEST, 0)).id


async def fetch_height(endpoint: Endpoint) -> int:
    return (await fetch_header(endpoint, LATEST)).number


async def fetch_header(endpoint: Endpoint, api_prefix: str, number: int | None = None) -> Header:
    """Return the header of block `number`, or of the newest block for None."""
    selector = {} if number is None else {"id_or_num": str(number)}
    if not (
        block := await post_request(endpoint, api_prefix, "getblock", detail=False, **selector)
    ):
        raise ChainUnavailableError(f"it has not reached block {number}")
    return _parse_header(block)


async def fetch_solidified_blocks(endpoint: Endpoint, first: int, last: int) -> list[Block]:
    """Return blocks `first` to `last` inclusive; raise `ChainUnavailableError` at a gap."""
    blocks: list[Block] = []
    for start in range(first, last + 1, BLOCKS_PER_CALL):
        end = min(start + BLOCKS_PER_CALL, last + 1)
        response = await post_request(
            endpoint, FINAL, "getblockbylimitnext", startNum=start, endNum=end
        )
        blocks += (
            Block(
                _parse_header(block),
                block["block_header"]["raw_data"]["parentHash"],
                tuple(transaction["txID"] for transaction in block.get("transactions", ())),
            )
            for block in response.get("block", ())
        )
    blocks.sort(key=lambda block: block.header.number)
    if [block.header.number for block in blocks] != list(range(first, last + 1)):
        raise ChainUnavailableError(f"the node lacks solidified blocks between {first} and {last}")
    if any(child.parent_id != parent.header.id for parent, child in pairwise(blocks)):
        raise ChainUnavailableError(f"blocks {first} to {last} are not linked by parentHash")
    return blocks


def _parse_header(block: Any) -> Header:
    header = block["block_header"]["raw_data"]  # Nodes leave out every field that is zero.
    return Header(int(header.get("number", 0)), block["blockID"], int(header.get("timestamp", 0)))


async def fetch_account(endpoint: Endpoint, api_prefix: str, address: Address) -> Any:
    """Return the account at `address`, which is empty until it first receives TRX."""
    return await post_request(endpoint, api_prefix, "getaccount", address=to_prefixed_hex(address))


async def fetch_balance(
    endpoint: Endpoint, api_prefix: str, owner: Address, contract: Address | None
) -> int:
    """Return the balance of `owner` in the token `contract`, or in TRX for None."""
    if contract is None:
        return int((await fetch_account(endpoint, api_prefix, owner)).get("balance", 0))
    return await _call_view_function(
        endpoint, api_prefix, contract, f"{_BALANCE_OF}{to_unprefixed_hex(owner):0>64}"
    )


async def fetch_decimals(endpoint: Endpoint, contract: Address) -> int:
    return await _call_view_function(endpoint, LATEST, contract, _DECIMALS)


async def _call_view_function(
    endpoint: Endpoint, api_prefix: str, contract: Address, data: str
) -> int:
    """Call a read-only function of `contract` with calldata `data`, and decode its uint256."""
    if not is_call_successful(
        simulation := await simulate_call(endpoint, api_prefix, ZERO_ADDRESS, contract, data)
    ):
        raise ChainUnavailableError(f"{contract} does not answer as a token")
    return int(simulation["constant_result"][0][:64], 16)


async def simulate_call(
    endpoint: Endpoint, api_prefix: str, sender: Address, contract: Address, data: str
) -> Any:
    """Execute calldata `data` on `contract` as `sender`, without creating a transaction."""
    call = {
        "owner_address": to_prefixed_hex(sender),
        "contract_address": to_prefixed_hex(contract),
        "data": data,
    }
    return await post_request(endpoint, api_prefix, "triggerconstantcontract", **call)


def is_call_successful(simulation: Any) -> bool:
    """Check `message` too: a reverted call still has `result` true."""
    return bool(simulation["result"].get("result")) and "message" not in simulation["result"]


async def post_request(endpoint: Endpoint, api_prefix: str, route: str, **body: Any) -> Any:
    """POST `body` to `route` and return the JSON, or raise `ChainUnavailableError`."""
    response = await endpoint.post(f"/{api_prefix}/{route}", body)
    if not isinstance(response, dict | list) or "Error" in response:  # These come with HTTP 200.
        raise ChainUnavailableError(f"it answered {route} with an error")
    return response


def to_prefixed_hex(address: Address) -> str:
    """Return `address` as 21 bytes of hex, with the 41 prefix."""
    return str(to_raw_address(address).hex())


def to_unprefixed_hex(address: Address) -> str:
    """Return `address` as 20 bytes of hex, as in logs and calldata."""
    return to_prefixed_hex(address)[2:]


def to_base58_address(hex_address: str) -> Address:
    return str(to_base58check_address(bytes.fromhex(hex_address)))
