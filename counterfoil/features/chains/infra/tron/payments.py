"""Builds Tron transactions locally, never on the node, and signs, broadcasts and tracks them."""

from collections.abc import Mapping, Sequence
from hashlib import sha256
from typing import Any

from tronpy.keys import PrivateKey, to_raw_address
from tronpy.proto import tron_pb2

from counterfoil.features.chains.domain import Payment, SignedTransaction
from counterfoil.features.chains.infra.adapter import (
    ChainUnavailableError,
    Status,
    TransactionOutcome,
    UnsignedTransaction,
)
from counterfoil.features.chains.infra.rpc import Endpoint
from counterfoil.features.chains.infra.tron.blocks import (
    fetch_solidified_receipts,
    parse_transfer_logs,
)
from counterfoil.features.chains.infra.tron.node import (
    FINAL,
    LATEST,
    fetch_account,
    fetch_header,
    is_call_successful,
    post_request,
    simulate_call,
    to_unprefixed_hex,
)
from counterfoil.features.chains.infra.tron.window import find_including_block

LIFETIME_MS = 60_000

_TRANSFER_SELECTOR = "a9059cbb"
_OVERHEAD_BYTES = 3 + 67 + 64
"""Bandwidth is also charged for the framing, the signature and the reserved result bytes."""
_DEFAULT_BASE_ENERGY = 50_000
"""Assumed for a transfer whose simulation reverted."""
_NEW_HOLDER_ENERGY = 20_000 - 5_000
"""The extra cost of an SSTORE to an empty storage slot."""
_ENERGY_FACTOR_SCALE = 10_000
_ENERGY_MARGIN_PERCENT = 10


async def prepare_payment(endpoint: Endpoint, payment: Payment) -> UnsignedTransaction:
    """Build the unsigned transaction for `payment`, with an upper bound on its fee."""
    parameters = (await post_request(endpoint, LATEST, "getchainparameters"))["chainParameter"]
    prices = {parameter["key"]: int(parameter.get("value", 0)) for parameter in parameters}
    sender, amount = to_raw_address(payment.sender), int(payment.amount)
    energy_minor = activation_minor = 0
    if payment.contract:
        data = f"{_TRANSFER_SELECTOR}{to_unprefixed_hex(payment.receiver):0>64}{amount:064x}"
        simulation = await simulate_call(endpoint, LATEST, payment.sender, payment.contract, data)
        # A transfer that reverts is still sent: failing on chain releases its funds.
        energy_minor = _compute_energy_limit(simulation, prices) * prices["getEnergyFee"]
        contract_message = tron_pb2.TriggerSmartContract(
            owner_address=sender,
            contract_address=to_raw_address(payment.contract),
            data=bytes.fromhex(data),
        )
    else:
        contract_message = tron_pb2.TransferContract(
            owner_address=sender, to_address=to_raw_address(payment.receiver), amount=amount
        )
        if not await fetch_account(endpoint, FINAL, payment.receiver):
            activation_minor = (
                prices["getCreateNewAccountFeeInSystemContract"] + prices["getCreateAccountFee"]
            )
    reference = bytes.fromhex((await fetch_header(endpoint, FINAL)).id)  # Cannot be reorganised.
    raw_data = tron_pb2.Transaction.raw(
        ref_block_bytes=reference[6:8],
        ref_block_hash=reference[8:16],
        expiration=(await fetch_header(endpoint, LATEST)).time_ms + LIFETIME_MS,
        # Nodes ignore this field, so it distinguishes equal payments. A memo would cost a fee.
        timestamp=int(sha256(payment.label.encode()).hexdigest()[:13], 16),
        fee_limit=energy_minor,
    )
    raw_data.contract.add(type=contract_message.DESCRIPTOR.name).parameter.Pack(contract_message)
    bandwidth_minor = (raw_data.ByteSize() + _OVERHEAD_BYTES) * prices["getTransactionFee"]
    return UnsignedTransaction(raw_data, energy_minor + bandwidth_minor + activation_minor)


def _compute_energy_limit(simulation: Any, parameters: Mapping[str, int]) -> int:
    """Return the energy to pay a new holder, at the maximum factor of the dynamic energy model.

    Before inclusion, the receiver's balance can fall to zero and the contract's factor can rise.
    """
    base_energy = _DEFAULT_BASE_ENERGY
    if is_call_successful(simulation):
        base_energy = int(simulation["energy_used"]) - int(simulation.get("energy_penalty", 0))
    factor = _ENERGY_FACTOR_SCALE
    if parameters.get("getAllowDynamicEnergy"):
        factor += parameters["getDynamicEnergyMaxFactor"]
    energy = (base_energy + _NEW_HOLDER_ENERGY) * factor // _ENERGY_FACTOR_SCALE
    return energy * (100 + _ENERGY_MARGIN_PERCENT) // 100


def sign_transaction(unsigned: UnsignedTransaction, secret: bytes) -> SignedTransaction:
    digest = sha256(unsigned.content.SerializeToString()).digest()
    signature = PrivateKey(secret).sign_msg_hash(digest).to_bytes()
    transaction = tron_pb2.Transaction(raw_data=unsigned.content, signature=[signature])
    return SignedTransaction(
        digest.hex(), transaction.SerializeToString(), unsigned.content.expiration
    )


async def broadcast_transaction(endpoint: Endpoint, signed: SignedTransaction) -> None:
    """Send `signed`, ignoring the errors for a duplicate or expired transaction."""
    response = await post_request(endpoint, LATEST, "broadcasthex", transaction=signed.raw.hex())
    code = response.get("code")
    # An expired transaction needs no rebroadcast, whether or not it was included.
    is_ignorable = code in ("DUP_TRANSACTION_ERROR", "TRANSACTION_EXPIRATION_ERROR")
    if not response.get("result") and not is_ignorable:
        raise ChainUnavailableError(f"it refused the transaction with {code!s:.40}")


async def fetch_outcome(
    endpoint: Endpoint, payment: Payment, attempts: Sequence[SignedTransaction]
) -> TransactionOutcome:
    """Return the outcome of `attempts`: DEAD only if all expired and no block includes one."""
    for api_prefix in (FINAL, LATEST):
        for attempt in attempts:
            if receipt := await post_request(
                endpoint, api_prefix, "gettransactioninfobyid", value=attempt.transaction
            ):
                if receipt["id"] != attempt.transaction:
                    raise ChainUnavailableError(f"the receipt's id is not {attempt.transaction}")
                status = (
                    _get_receipt_status(payment, receipt) if api_prefix == FINAL else Status.MINED
                )
                return TransactionOutcome(
                    status, receipt["id"], receipt.get("fee", 0), receipt["blockNumber"]
                )
    final = await fetch_header(endpoint, FINAL)
    if any(final.time_ms <= attempt.bound for attempt in attempts):
        return TransactionOutcome(Status.UNSEEN)
    for attempt in attempts:
        if block := await find_including_block(endpoint, attempt, final):
            receipts = await fetch_solidified_receipts(endpoint, block)
            receipt = receipts[block.transaction_ids.index(attempt.transaction)]
            status = _get_receipt_status(payment, receipt)
            return TransactionOutcome(
                status, receipt["id"], receipt.get("fee", 0), block.header.number
            )
    return TransactionOutcome(Status.DEAD)


def _get_receipt_status(payment: Payment, receipt: Any) -> Status:
    """Decide by the Transfer log: a successful `transfer` may return nothing, or false."""
    if receipt.get("result") == "FAILED":
        return Status.FAILED
    if payment.contract is None:
        return Status.SUCCEEDED
    expected = (
        to_unprefixed_hex(payment.contract),
        to_unprefixed_hex(payment.sender),
        to_unprefixed_hex(payment.receiver),
    )
    if any(
        (log.contract, log.sender, log.receiver) == expected for log in parse_transfer_logs(receipt)
    ):
        return Status.SUCCEEDED
    if receipt["receipt"]["result"] == "SUCCESS" and "".join(receipt["contractResult"]).strip("0"):
        raise ChainUnavailableError("the token returned success, but its receipt logs no transfer")
    return Status.FAILED
