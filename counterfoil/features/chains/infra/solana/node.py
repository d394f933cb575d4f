"""JSON-RPC queries to one Solana endpoint."""

from base64 import b64decode
from typing import Any

from solders.token.state import Mint

from counterfoil.domain.errors import InvalidInputError
from counterfoil.features.chains.domain import Address
from counterfoil.features.chains.infra.adapter import ChainUnavailableError
from counterfoil.features.chains.infra.rpc import Endpoint

TOKEN_PROGRAM = "TokenkegQfeZyiNwAJbNbGKPFXCWuBvf9Ss623VQ5DA"
CONFIRMED = {"commitment": "confirmed"}
FINALIZED = {"commitment": "finalized"}
BASE64 = {"encoding": "base64"}
ALL_VERSIONS = {"encoding": "json", "maxSupportedTransactionVersion": 1}

Json = dict[str, Any]


async def fetch_genesis_hash(endpoint: Endpoint) -> str:
    return str(await endpoint.call("getGenesisHash"))


async def fetch_latest_slot(endpoint: Endpoint) -> int:
    """Return the latest confirmed slot."""
    return int(await endpoint.call("getSlot", CONFIRMED))


async def find_block_at_or_before(endpoint: Endpoint, slot: int) -> tuple[int, str]:
    """Return the slot and hash of the newest block at or before `slot`.

    If `slot` was skipped, they come from the parent fields of the next block.
    """
    next_slots = await endpoint.call("getBlocksWithLimit", slot, 1, CONFIRMED)
    if not next_slots:
        raise ChainUnavailableError(f"the node has not reached slot {slot}")
    header = await fetch_block(endpoint, next_slots[0], "none")
    if next_slots[0] == slot:
        return slot, header["blockhash"]
    if header["parentSlot"] >= slot:
        raise ChainUnavailableError(f"the node lacks the block of slot {header['parentSlot']}")
    return header["parentSlot"], header["previousBlockhash"]


async def fetch_block(
    endpoint: Endpoint, slot: int, details: str, commitment: Json = CONFIRMED
) -> Json:
    """Return the block of `slot`, with `details` as its `transactionDetails` level."""
    options = commitment | ALL_VERSIONS | {"transactionDetails": details, "rewards": False}
    block: Json | None = await endpoint.call("getBlock", slot, options)
    if block is None:
        raise ChainUnavailableError(f"the node lacks the block of slot {slot}")
    return block


async def fetch_lamports(endpoint: Endpoint, owner: Address, commitment: Json) -> int:
    return int((await endpoint.call("getBalance", owner, commitment))["value"])


async def fetch_mint_decimals(endpoint: Endpoint, mint: Address) -> int:
    account = await fetch_account(endpoint, mint)
    if not account or account["owner"] != TOKEN_PROGRAM or len(decode_account_data(account)) != 82:
        raise InvalidInputError(f"{mint} is not a mint of the original Token program")
    return Mint.from_bytes(decode_account_data(account)).decimals


async def fetch_account(endpoint: Endpoint, address: Address) -> Json | None:
    """Return the confirmed account at `address`, or None if it does not exist."""
    response = await endpoint.call("getAccountInfo", address, CONFIRMED | BASE64)
    return dict(response["value"]) if response["value"] else None


async def fetch_rent_exemption(endpoint: Endpoint, size_bytes: int) -> int:
    """Return the lamports that make an account of `size_bytes` rent-exempt."""
    return int(await endpoint.call("getMinimumBalanceForRentExemption", size_bytes))


def decode_account_data(account: Json) -> bytes:
    return b64decode(account["data"][0])
