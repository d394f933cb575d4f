"""Builds, signs and broadcasts Solana transactions, and fetches their outcomes."""

import struct
from base64 import b64encode
from collections.abc import Mapping, Sequence
from hashlib import sha256
from math import inf

from solders import system_program
from solders.compute_budget import set_compute_unit_limit, set_compute_unit_price
from solders.hash import Hash
from solders.instruction import AccountMeta, Instruction
from solders.keypair import Keypair
from solders.message import Message
from solders.pubkey import Pubkey
from solders.token.associated import get_associated_token_address
from solders.token.state import TokenAccount, TokenAccountState
from solders.transaction import Transaction

from counterfoil.domain.errors import InvalidInputError
from counterfoil.features.chains.domain import Payment, SignedTransaction
from counterfoil.features.chains.infra.adapter import (
    ChainUnavailableError,
    Status,
    TransactionOutcome,
    UnsignedTransaction,
)
from counterfoil.features.chains.infra.rpc import Endpoint
from counterfoil.features.chains.infra.solana.blocks import TRANSFER_CHECKED
from counterfoil.features.chains.infra.solana.node import (
    ALL_VERSIONS,
    BASE64,
    CONFIRMED,
    FINALIZED,
    TOKEN_PROGRAM,
    Json,
    decode_account_data,
    fetch_account,
    fetch_block,
    fetch_mint_decimals,
    fetch_rent_exemption,
)
from counterfoil.features.chains.infra.solana.window import WindowSearch
from counterfoil.features.chains.settings import Chain

TOKEN = Pubkey.from_string(TOKEN_PROGRAM)
ASSOCIATED_TOKEN_PROGRAM = Pubkey.from_string("ATokenGPvbdGVxr1b2hvZbsiqW5xWH25efTNsLJA8knL")
MEMO = Pubkey.from_string("MemoSq4gqABAXKb96qnH8TysNcWxMyWCqXgDLGmfcHr")

SIGNATURE_FEE_MINOR = 5000
COMPUTE_UNITS = 200_000
TOKEN_ACCOUNT_BYTES = 165
MAX_SOURCES = 12
"""Maximum source token accounts per payment. A transaction is limited to 1,232 bytes."""


async def prepare_payment(
    endpoint: Endpoint,
    payment: Payment,
    chain: Chain,
    source_accounts: Mapping[Pubkey, TokenAccount],
) -> UnsignedTransaction | None:
    """Build the transaction for `payment`, or return None if it would exceed `chain.max_fee`."""
    sender, receiver = Pubkey.from_string(payment.sender), Pubkey.from_string(payment.receiver)
    account = await fetch_account(endpoint, payment.receiver)
    if account and account["owner"] != str(system_program.ID):
        raise InvalidInputError(
            "this address is a token account, a mint or a program, not a wallet"
        )
    priority_fee_minor = chain.priority_lamports
    cost_minor = SIGNATURE_FEE_MINOR + priority_fee_minor
    max_fee_minor = inf if chain.max_fee is None else chain.coin.to_minor(chain.max_fee)
    if payment.contract:
        mint = Pubkey.from_string(payment.contract)
        instructions = _build_transfers(
            payment, mint, await fetch_mint_decimals(endpoint, payment.contract), source_accounts
        )
        has_account = await _has_associated_account(endpoint, receiver, mint)
        rent_minor = await fetch_rent_exemption(endpoint, TOKEN_ACCOUNT_BYTES)
        # The receiver can close its account before inclusion, so an existing account is also
        # created idempotently, unless `max_fee` does not allow for its rent.
        if not has_account or cost_minor + rent_minor <= max_fee_minor:
            instructions.insert(0, build_create_account_instruction(sender, receiver, mint))
            cost_minor += rent_minor
    else:
        transfer_params = system_program.TransferParams(
            from_pubkey=sender, to_pubkey=receiver, lamports=int(payment.amount)
        )
        instructions = [system_program.transfer(transfer_params)]
    if cost_minor > max_fee_minor:
        return None
    latest_blockhash = (await endpoint.call("getLatestBlockhash", CONFIRMED))["value"]
    message = Message.new_with_blockhash(
        [
            set_compute_unit_limit(COMPUTE_UNITS),
            set_compute_unit_price(priority_fee_minor * 1_000_000 // COMPUTE_UNITS),
            *instructions,
            Instruction(MEMO, sha256(payment.label.encode()).hexdigest()[:32].encode(), []),
        ],
        sender,
        Hash.from_string(latest_blockhash["blockhash"]),
    )
    # The sender must also retain the rent-exempt minimum of an empty account.
    required_minor = cost_minor + await fetch_rent_exemption(endpoint, 0)
    return UnsignedTransaction((message, latest_blockhash["lastValidBlockHeight"]), required_minor)


def build_create_account_instruction(payer: Pubkey, owner: Pubkey, mint: Pubkey) -> Instruction:
    """Return the instruction that idempotently creates the associated token account of `owner`."""
    account = get_associated_token_address(owner, mint)
    writable = [AccountMeta(payer, True, True), AccountMeta(account, False, True)]
    readonly = [AccountMeta(key, False, False) for key in (owner, mint, system_program.ID, TOKEN)]
    return Instruction(ASSOCIATED_TOKEN_PROGRAM, b"\x01", writable + readonly)


async def _has_associated_account(endpoint: Endpoint, owner: Pubkey, mint: Pubkey) -> bool:
    """Return whether it exists. Raise `InvalidInputError` if it now has another owner."""
    account = await fetch_account(endpoint, str(get_associated_token_address(owner, mint)))
    if account is None or account["owner"] != TOKEN_PROGRAM:
        return False
    if TokenAccount.from_bytes(decode_account_data(account)).owner != owner:
        raise InvalidInputError("this wallet's account for the token now belongs to someone else")
    return True


def _build_transfers(
    payment: Payment, mint: Pubkey, decimals: int, source_accounts: Mapping[Pubkey, TokenAccount]
) -> list[Instruction]:
    sender = Pubkey.from_string(payment.sender)
    destination = get_associated_token_address(Pubkey.from_string(payment.receiver), mint)
    associated_account = get_associated_token_address(sender, mint)
    instructions = []
    for source, amount in _allocate_sources(
        int(payment.amount), source_accounts, associated_account
    ):
        account_metas = [
            AccountMeta(source, False, True),
            AccountMeta(mint, False, False),
            AccountMeta(destination, False, True),
            AccountMeta(sender, True, False),
        ]
        data = struct.pack("<BQB", TRANSFER_CHECKED, amount, decimals)
        instructions.append(Instruction(TOKEN, data, account_metas))
    return instructions


def _allocate_sources(
    amount: int, accounts: Mapping[Pubkey, TokenAccount], associated_account: Pubkey
) -> list[tuple[Pubkey, int]]:
    """Split `amount` across unfrozen `accounts`, largest balance first.

    If they do not cover it, debit `associated_account` in full, so that the payment fails on chain.
    """
    allocations: list[tuple[Pubkey, int]] = []
    remaining_minor = amount
    for key in sorted(accounts, key=lambda key: -accounts[key].amount):
        if accounts[key].state != TokenAccountState.Frozen and len(allocations) < MAX_SOURCES:
            allocations.append((key, min(remaining_minor, accounts[key].amount)))
            if not (remaining_minor := remaining_minor - allocations[-1][1]):
                return allocations
    return [(associated_account, amount)]


def sign_transaction(unsigned: UnsignedTransaction, secret: bytes) -> SignedTransaction:
    message, last_valid_height = unsigned.content
    transaction = Transaction([Keypair.from_seed(secret)], message, message.recent_blockhash)
    return SignedTransaction(str(transaction.signatures[0]), bytes(transaction), last_valid_height)


async def broadcast_transaction(endpoint: Endpoint, signed: SignedTransaction) -> None:
    # Preflight would reject a rebroadcast, and a blockhash newer than the node's.
    options = BASE64 | {"skipPreflight": True}
    await endpoint.call("sendTransaction", b64encode(signed.raw).decode(), options)


async def fetch_outcome(
    endpoint: Endpoint,
    payment: Payment,
    attempts: Sequence[SignedTransaction],
    window_search: WindowSearch,
) -> TransactionOutcome:
    """Return the outcome of `attempts`: DEAD only if all expired and no block includes one."""
    signatures = [attempt.transaction for attempt in attempts]
    response = await endpoint.call(
        "getSignatureStatuses", signatures, {"searchTransactionHistory": True}
    )
    known_statuses = {
        signature: status
        for signature, status in zip(signatures, response["value"], strict=True)
        if status
    }
    for signature, status in sorted(
        known_statuses.items(), key=lambda item: item[1]["err"] is not None
    ):
        if status["confirmationStatus"] == "finalized":
            entry = await endpoint.call("getTransaction", signature, FINALIZED | ALL_VERSIONS)
            if entry is None:
                raise ChainUnavailableError(
                    f"the node has no record of finalized transaction {signature}"
                )
            return _get_outcome(payment, entry, entry["slot"])
        if status["confirmationStatus"] == "confirmed":
            return TransactionOutcome(Status.MINED, signature, block=status["slot"])
    epoch_info = await endpoint.call("getEpochInfo", FINALIZED)
    if known_statuses or epoch_info["blockHeight"] <= max(attempt.bound for attempt in attempts):
        return TransactionOutcome(Status.UNSEEN)
    for attempt in attempts:
        slot = await window_search.find_slot(endpoint, attempt, epoch_info["absoluteSlot"])
        if slot is not None:
            block = await fetch_block(endpoint, slot, "full", FINALIZED)
            entries = {row["transaction"]["signatures"][0]: row for row in block["transactions"]}
            return _get_outcome(payment, entries[attempt.transaction], slot)
    return TransactionOutcome(Status.DEAD)


def _get_outcome(payment: Payment, entry: Json, slot: int) -> TransactionOutcome:
    signature, meta = entry["transaction"]["signatures"][0], entry["meta"]
    if meta is None:
        raise ChainUnavailableError(f"the node has no status metadata for transaction {signature}")
    spent_minor = meta["preBalances"][0] - meta["postBalances"][0]
    if meta["err"] is not None:
        return TransactionOutcome(Status.FAILED, signature, spent_minor, slot)
    fee_minor = spent_minor if payment.contract else meta["fee"]
    return TransactionOutcome(Status.SUCCEEDED, signature, fee_minor, slot)
