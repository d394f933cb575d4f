"""Extracts incoming token transfers from a `getBlock` response in the "json" encoding.

Token balances determine an owner's net gain, across all instructions and accounts. Instructions
only attribute that gain to senders, so a misparsed instruction can never increase it.
"""

from collections import Counter, defaultdict
from collections.abc import Container, Iterator

from base58 import b58decode
from msgspec import Struct
from msgspec.structs import replace

from counterfoil.features.chains.domain import Address, IncomingTransfer
from counterfoil.features.chains.infra.adapter import ChainUnavailableError
from counterfoil.features.chains.infra.solana.node import TOKEN_PROGRAM, Json

TRANSFER = 3
TRANSFER_CHECKED = 12
_DESTINATION_INDEX = {TRANSFER: 1, TRANSFER_CHECKED: 2}
"""By opcode, the destination's index in an instruction's accounts. The authority follows it."""


class Block(Struct, frozen=True):
    hash: str
    parent_hash: str
    parent_slot: int
    arrivals: list[IncomingTransfer]
    """Incoming transfers to every address, watched or not."""


def parse_block(slot: int, block: Json, mints: Container[Address]) -> Block:
    """Extract the transfers of `mints` from the successful transactions of `block`."""
    arrivals = []
    for entry in block.get("transactions", ()):
        if entry["meta"] is None:
            raise ChainUnavailableError(f"the node has no transaction metadata for slot {slot}")
        if entry["meta"]["err"] is None:
            arrivals += sorted(
                _extract_transfers(slot, entry, mints), key=lambda transfer: transfer.ordinal
            )
    return Block(block["blockhash"], block["previousBlockhash"], block["parentSlot"], arrivals)


def _extract_transfers(
    slot: int, entry: Json, mints: Container[Address]
) -> Iterator[IncomingTransfer]:
    """Yield transfers that sum to each owner's net gain in the transaction `entry`."""
    transaction, meta = entry["transaction"], entry["meta"]
    before, after = (
        {row["accountIndex"]: row for row in meta[field_name] if row["mint"] in mints}
        for field_name in ("preTokenBalances", "postTokenBalances")
    )
    if not after:
        return
    gains = Counter[tuple[Address, Address]]()
    for sign, rows in ((1, after), (-1, before)):
        for row in rows.values():
            gains[_get_mint_and_owner(row)] += sign * _get_amount(row)

    loaded_addresses = meta.get("loadedAddresses") or {"writable": [], "readonly": []}
    keys = (
        transaction["message"]["accountKeys"]
        + loaded_addresses["writable"]
        + loaded_addresses["readonly"]
    )
    signature = transaction["signatures"][0]
    instructions = _flatten_instructions(entry)
    transfers = defaultdict(list)
    for ordinal, instruction in enumerate(instructions):
        data = (
            b58decode(instruction["data"])
            if keys[instruction["programIdIndex"]] == TOKEN_PROGRAM
            else b""
        )
        if len(data) < 9 or data[0] not in _DESTINATION_INDEX:
            continue
        destination, authority = instruction["accounts"][_DESTINATION_INDEX[data[0]] :][:2]
        source, row = before.get(instruction["accounts"][0]), after.get(destination)
        sender = source["owner"] if source else keys[authority]
        amount = int.from_bytes(data[1:9], "little")
        if row and amount and sender != row["owner"]:
            transfers[_get_mint_and_owner(row)].append(
                IncomingTransfer(
                    signature, ordinal, slot, row["mint"], sender, row["owner"], str(amount)
                )
            )

    for (mint, owner), gain in gains.items():
        attributed = transfers[mint, owner]
        if sum(int(transfer.amount) for transfer in attributed) == gain:
            yield from attributed
            continue
        if gain <= 0:
            continue
        if attributed:
            arrival = replace(
                max(attributed, key=lambda transfer: int(transfer.amount)), amount=str(gain)
            )
        else:
            # Minted or reassigned: the sender is the most debited owner, or else the fee payer.
            lowest_change, debited_owner = min(
                (change, key[1]) for key, change in gains.items() if key[0] == mint
            )
            account_index = min(
                index for index, row in after.items() if _get_mint_and_owner(row) == (mint, owner)
            )
            sender = debited_owner if lowest_change < 0 else keys[0]
            arrival = IncomingTransfer(
                signature, len(instructions) + account_index, slot, mint, sender, owner, str(gain)
            )
        # No instruction attributes the remainder, so any debited owner may have sent it.
        senders = {transfer.sender for transfer in attributed} | _get_debited_owners(
            before, after, mint
        )
        yield replace(arrival, other_senders=tuple(sorted(senders - {arrival.sender, owner})))


def _get_debited_owners(
    before: dict[int, Json], after: dict[int, Json], mint: Address
) -> set[Address]:
    """Return each owner whose account of `mint` lost tokens, or was reassigned with a balance."""
    owners = set()
    for index, row in before.items():
        is_retained = index in after and _get_mint_and_owner(after[index]) == _get_mint_and_owner(
            row
        )
        remaining_minor = _get_amount(after[index]) if is_retained else 0
        if row["mint"] == mint and remaining_minor < _get_amount(row):
            owners.add(row["owner"])
    return owners


def _get_amount(row: Json) -> int:
    return int(row["uiTokenAmount"]["amount"])


def _get_mint_and_owner(row: Json) -> tuple[Address, Address]:
    return row["mint"], row["owner"]


def _flatten_instructions(entry: Json) -> list[Json]:
    """Return the outer and inner instructions of `entry` in execution order."""
    if (groups := entry["meta"].get("innerInstructions")) is None:
        raise ChainUnavailableError("the node does not record inner instructions")
    inner = {group["index"]: group["instructions"] for group in groups}
    outer = entry["transaction"]["message"]["instructions"]
    return [
        instruction
        for index, outer_instruction in enumerate(outer)
        for instruction in (outer_instruction, *inner.get(index, ()))
    ]
