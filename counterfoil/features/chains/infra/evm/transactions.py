"""Pricing, signing, broadcasting and tracking any EVM transaction: payouts and anchors alike."""

import re
from collections.abc import Callable, Iterable, Sequence
from typing import Any

from eth_account import Account
from eth_account.typed_transactions.typed_transaction import TypedTransaction
from hexbytes import HexBytes
from web3.exceptions import TransactionNotFound
from web3.types import TxParams, TxReceipt

from counterfoil.features.chains.domain import Address, SignedTransaction
from counterfoil.features.chains.infra.adapter import (
    ChainUnavailableError,
    Status,
    TransactionOutcome,
    UnsignedTransaction,
)
from counterfoil.features.chains.infra.evm.node import (
    fetch_block,
    fetch_block_hash,
    fetch_nonce,
    find_block_by_nonce,
    get_web3,
)
from counterfoil.features.chains.infra.rpc import Endpoint, RpcError

_ALREADY_SENT = re.compile("already (known|imported)|known transaction|nonce too low", re.I)


async def estimate_gas(endpoint: Endpoint, call: TxParams) -> int:
    """Estimate on the latest block: the pending state may already include `call` itself."""
    return await get_web3(endpoint).eth.estimate_gas(call, "latest")


def decode_transaction(signed: SignedTransaction) -> dict[str, Any]:
    return TypedTransaction.from_bytes(HexBytes(signed.raw)).as_dict()


async def price_transaction(
    endpoint: Endpoint,
    transaction: TxParams,
    earlier: Sequence[SignedTransaction],
    max_fee_per_gas: int,
) -> UnsignedTransaction | None:
    """Add fees that replace the `earlier` attempts. Return None if `max_fee_per_gas` is too low."""
    base_fee = (await fetch_block(endpoint, "latest")).get("baseFeePerGas") or 0
    previous = [decode_transaction(attempt) for attempt in earlier]
    min_tip = _get_replacement_price(fields["maxPriorityFeePerGas"] for fields in previous)
    min_fee = _get_replacement_price(fields["maxFeePerGas"] for fields in previous)
    tip = max(await get_web3(endpoint).eth.max_priority_fee, min_tip)
    fee = min(max(2 * base_fee + tip, min_fee), max_fee_per_gas)
    if fee < min_fee:
        return None
    fees = {"maxFeePerGas": fee, "maxPriorityFeePerGas": min(tip, fee)}
    return UnsignedTransaction({**transaction, **fees}, transaction["gas"] * fee)


def sign_transaction(unsigned: UnsignedTransaction, secret: bytes) -> SignedTransaction:
    signed = Account.sign_transaction(unsigned.content, secret)
    return SignedTransaction(
        signed.hash.to_0x_hex(), bytes(signed.raw_transaction), unsigned.content["nonce"]
    )


async def broadcast_transaction(endpoint: Endpoint, signed: SignedTransaction) -> None:
    """Send `signed`, ignoring the error for a transaction that was already sent."""
    try:
        await get_web3(endpoint).eth.send_raw_transaction(signed.raw)
    except RpcError as error:
        if not _ALREADY_SENT.search(error.message):
            raise


async def fetch_outcome(
    endpoint: Endpoint,
    sender: Address,
    attempts: Sequence[SignedTransaction],
    final_block: int,
    is_effective: Callable[[TxReceipt], bool] = lambda _: True,
) -> TransactionOutcome:
    """A final transaction has FAILED if it reverted, or if `is_effective` rejects its receipt."""
    for attempt in reversed(attempts):
        if receipt := await _fetch_canonical_receipt(endpoint, attempt):
            block = receipt["blockNumber"]
            if block > final_block:
                status = Status.MINED
            elif receipt["status"] and is_effective(receipt):
                status = Status.SUCCEEDED
            else:
                status = Status.FAILED
            fee_minor = receipt["gasUsed"] * receipt["effectiveGasPrice"]
            return TransactionOutcome(status, attempt.transaction, fee_minor, block)
    nonces = {attempt.bound for attempt in attempts}
    if await fetch_nonce(endpoint, sender, final_block) <= max(nonces):
        return TransactionOutcome(Status.UNSEEN)
    # A missing receipt is no proof, as nodes prune their index: find what used the nonce.
    hashes = [HexBytes(attempt.transaction) for attempt in attempts]
    for nonce in nonces:
        nonce_block = await find_block_by_nonce(endpoint, sender, nonce, final_block)
        if any(transaction_hash in nonce_block["transactions"] for transaction_hash in hashes):
            raise ChainUnavailableError(
                f"it has no receipt for a transaction in block {nonce_block['number']}"
            )
    return TransactionOutcome(Status.DEAD)


async def _fetch_canonical_receipt(
    endpoint: Endpoint, signed: SignedTransaction
) -> TxReceipt | None:
    """Return None also for a receipt from a block that a reorganisation has removed."""
    try:
        receipt = await get_web3(endpoint).eth.get_transaction_receipt(HexBytes(signed.transaction))
    except TransactionNotFound:
        return None
    block_hash = await fetch_block_hash(endpoint, receipt["blockNumber"])
    return receipt if receipt["blockHash"].to_0x_hex() == block_hash else None


def _get_replacement_price(prices: Iterable[int]) -> int:
    """Nodes require an increase of 10% to 12.5%. With no `prices`, return 0."""
    return max((price * 9 // 8 + 1 for price in prices), default=0)
