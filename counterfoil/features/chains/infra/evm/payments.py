"""A payment as an EVM transaction: its call, its gas limit and its proof of success."""

import re
from collections.abc import Sequence

from eth_typing import ChecksumAddress, HexStr
from hexbytes import HexBytes
from msgspec.structs import replace
from web3 import AsyncWeb3
from web3.types import Nonce, TxParams, TxReceipt, Wei

from counterfoil.features.chains.domain import Payment, SignedTransaction
from counterfoil.features.chains.infra.adapter import (
    Heads,
    SenderState,
    TransactionOutcome,
    UnsignedTransaction,
)
from counterfoil.features.chains.infra.evm import transactions
from counterfoil.features.chains.infra.evm.node import fetch_balance, fetch_nonce, get_erc20
from counterfoil.features.chains.infra.rpc import Endpoint, RpcError
from counterfoil.features.chains.settings import Chain

_GAS_MARGIN_PERCENT = 20
_NEW_HOLDER_GAS_FACTOR = 4
"""For a token that rejects unknown receivers, whose cost for a new holder cannot be estimated."""
_REVERTING_GAS_LIMIT = 150_000
_REVERTED = re.compile("revert|invalid ?(fe)?opcode|out ?of ?(gas|funds)|insufficient funds", re.I)


async def fetch_sender_state(endpoint: Endpoint, payment: Payment, heads: Heads) -> SenderState:
    sender, contract = payment.sender, payment.contract
    coin_minor = await fetch_balance(endpoint, sender, None, heads.latest)
    return SenderState(
        final_nonce=await fetch_nonce(endpoint, sender, heads.final),
        latest_nonce=await fetch_nonce(endpoint, sender, heads.latest),
        pending_nonce=await fetch_nonce(endpoint, sender, "pending"),
        coin_minor=coin_minor,
        token_minor=await fetch_balance(endpoint, sender, contract, heads.latest)
        if contract
        else 0,
    )


async def prepare_payment(
    endpoint: Endpoint,
    payment: Payment,
    earlier: Sequence[SignedTransaction],
    nonce: int | None,
    chain: Chain,
    max_fee_minor: int,
) -> UnsignedTransaction | None:
    """Build `payment`, replacing any `earlier` attempt. None if `max_fee_minor` is too low."""
    assert isinstance(chain.chain_id, int)
    gas = await _estimate_gas_limit(endpoint, payment)
    if earlier:
        nonce = earlier[-1].bound
        gas = max(gas, transactions.decode_transaction(earlier[-1])["gas"])
    elif nonce is None:
        nonce = await fetch_nonce(endpoint, payment.sender, "latest")
    transaction = _build_call(payment)
    transaction.update({"nonce": Nonce(nonce), "gas": gas, "chainId": chain.chain_id})
    return await transactions.price_transaction(
        endpoint, transaction, earlier, max_fee_minor // gas
    )


async def fetch_outcome(
    endpoint: Endpoint, payment: Payment, attempts: Sequence[SignedTransaction], final_block: int
) -> TransactionOutcome:
    return await transactions.fetch_outcome(
        endpoint, payment.sender, attempts, final_block, lambda receipt: _is_paid(payment, receipt)
    )


def _build_call(payment: Payment) -> TxParams:
    receiver, amount = AsyncWeb3.to_checksum_address(payment.receiver), int(payment.amount)
    call: TxParams = {
        "from": AsyncWeb3.to_checksum_address(payment.sender),
        # No contract can read the access list, so none can reject the label.
        "accessList": [{"address": _derive_address(payment.label), "storageKeys": []}],  # type: ignore[typeddict-item]
    }
    if payment.contract is None:
        return {**call, "to": receiver, "value": Wei(amount)}
    data: HexStr = get_erc20().encode_abi("transfer", [receiver, amount])
    contract = AsyncWeb3.to_checksum_address(payment.contract)
    return {**call, "to": contract, "value": Wei(0), "data": data}


def _derive_address(text: str) -> ChecksumAddress:
    """Return a keyless address made from the Keccak hash of `text`."""
    return AsyncWeb3.to_checksum_address(AsyncWeb3.keccak(text=text)[-20:])


async def _estimate_gas_limit(endpoint: Endpoint, payment: Payment) -> int:
    """Cover `payment` even if its receiver's balance is zero by the time it is mined.

    The cost of creating a balance depends on the token and on the fork (EIP-8037), so it is
    measured, by estimating the same payment to an unused address.
    """
    gas = await _estimate_unless_reverted(endpoint, payment)
    to_new_holder = replace(payment, receiver=_derive_address(f"new holder {payment.label}"))
    new_holder_gas = await _estimate_unless_reverted(endpoint, to_new_holder)
    if new_holder_gas is None:
        # A payment that reverts is still sent: failing on the chain ends it and frees its funds.
        return gas * _NEW_HOLDER_GAS_FACTOR if gas else _REVERTING_GAS_LIMIT
    return max(gas or 0, new_holder_gas) * (100 + _GAS_MARGIN_PERCENT) // 100


async def _estimate_unless_reverted(endpoint: Endpoint, payment: Payment) -> int | None:
    try:
        return await transactions.estimate_gas(endpoint, _build_call(payment))
    except RpcError as error:
        if _REVERTED.search(error.message):
            return None
        raise


def _is_paid(payment: Payment, receipt: TxReceipt) -> bool:
    """Require a Transfer log, since a token may reject a transfer by returning false.

    The amount is not compared: if a token kept a part as its fee, the sender has still paid.
    """
    if payment.contract is None:
        return True
    event = get_erc20().events.Transfer()
    return any(
        event.process_log(log)["args"]["from"].lower() == payment.sender.lower()
        for log in receipt["logs"]
        if log["address"].lower() == payment.contract.lower()
        and log["topics"][:1] == [HexBytes(event.topic)]
    )
