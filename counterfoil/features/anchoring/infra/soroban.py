"""Anchors in a Soroban contract, which keeps one root for each account and label."""

import asyncio
import logging
from collections.abc import Callable, Sequence
from datetime import datetime

from stellar_sdk import (
    Account,
    Keypair,
    SorobanServer,
    TransactionBuilder,
    TransactionEnvelope,
    scval,
    xdr,
)
from stellar_sdk.client.requests_client import RequestsClient
from stellar_sdk.soroban_rpc import GetTransactionStatus, SimulateTransactionResponse

from counterfoil.features.anchoring.domain import AnchorReceipt, Root, SignedAnchor
from counterfoil.features.anchoring.infra.chain import TIMEOUT_S, ChainError
from counterfoil.features.anchoring.settings import AnchorSettings
from counterfoil.features.chains import Status, TransactionOutcome
from counterfoil.infra.telemetry.tracing import trace_external_call

LIFETIME_S = 300
INCLUSION_FEE_STROOPS = 10_000


for _library in ("urllib3", "stellar_sdk"):  # They log URLs, which may hold a key.
    logging.getLogger(_library).setLevel(logging.CRITICAL)


class SorobanAnchorClient:
    def __init__(self, settings: AnchorSettings) -> None:
        assert settings.anchor_soroban_url
        assert settings.anchor_soroban_key
        assert settings.anchor_soroban_contract
        assert settings.anchor_soroban_passphrase
        client = RequestsClient(num_retries=0, post_timeout=TIMEOUT_S)
        self._server = SorobanServer(settings.anchor_soroban_url, client)
        self._key = Keypair.from_secret(settings.anchor_soroban_key)
        self._contract = settings.anchor_soroban_contract
        self.contract: str | None = self._contract
        self._passphrase = settings.anchor_soroban_passphrase
        self._max_fee = settings.anchor_soroban_max_fee_stroops

    async def check(self) -> None:
        """Raise `ChainError` unless the node has the configured network passphrase."""
        if (
            passphrase := (await _call_in_thread(self._server.get_network)).passphrase
        ) != self._passphrase:
            raise ChainError(f"the node is of the network {passphrase!r}, not {self._passphrase!r}")

    async def sign_first(
        self, root: Root, last: AnchorReceipt | None
    ) -> SignedAnchor | AnchorReceipt:
        """Sign a call that stores `root`, or return a receipt if the contract already has it."""
        address, root_hash = self._key.public_key, bytes.fromhex(root.hash)
        # Read first, so a transaction that executes after the lookup conflicts on this sequence.
        sequence = (await _call_in_thread(self._server.load_account, address)).sequence
        storage_key = [scval.to_address(address), scval.to_string(root.label)]
        _, lookup = await self._simulate_call(sequence, "get_attestation", storage_key)
        assert lookup.results
        if stored_value := scval.to_native(lookup.results[0].xdr):
            if not isinstance(stored_value, list) or stored_value[0] != root_hash:
                raise ChainError(f"the contract holds another root for {root.label}")
            return AnchorReceipt(address, contract=self._contract)
        arguments = [
            *storage_key,
            scval.to_bytes(root_hash),
            scval.to_uint64(int(datetime.fromisoformat(root.at).timestamp())),
            scval.to_uint32(root.number),
            scval.to_void(),
            scval.to_void(),
        ]
        envelope = self._server.prepare_transaction(
            *await self._simulate_call(sequence, "submit_attestation", arguments)
        )
        if (fee := envelope.transaction.fee) > self._max_fee:
            raise ChainError(f"the fee would be {fee} stroops, and the limit is {self._max_fee}")
        envelope.sign(self._key)
        return SignedAnchor(address, sequence + 1, envelope.hash_hex(), envelope.to_xdr())

    async def sign_replacement(self, root: Root, attempts: Sequence[SignedAnchor]) -> None:
        """A transaction is never replaced: it expires after `LIFETIME_S`."""

    async def broadcast(self, signed: SignedAnchor) -> None:
        """TRY_AGAIN_LATER needs nothing: the transaction stays unseen, and is sent again."""
        response = await _call_in_thread(
            self._server.send_transaction, self._decode_envelope(signed)
        )
        if response.error_result_xdr:
            code = xdr.TransactionResult.from_xdr(response.error_result_xdr).result.code
            if code is not xdr.TransactionResultCode.txBAD_SEQ:  # It may have just executed.
                raise ChainError(f"the node refused the transaction: {code.name}")

    async def fetch_outcome(self, attempts: Sequence[SignedAnchor]) -> TransactionOutcome:
        (signed,) = attempts
        response = await _call_in_thread(self._server.get_transaction, signed.transaction)
        if response.status is GetTransactionStatus.SUCCESS:
            return TransactionOutcome(Status.SUCCEEDED, signed.transaction, block=response.ledger)
        if response.status is GetTransactionStatus.FAILED:
            return TransactionOutcome(Status.FAILED, signed.transaction, block=response.ledger)
        # If it executed before the node's history begins, `sign_first` finds the stored root.
        conditions = self._decode_envelope(signed).transaction.preconditions
        assert conditions
        assert conditions.time_bounds
        is_expired = response.latest_ledger_close_time > conditions.time_bounds.max_time
        return TransactionOutcome(Status.DEAD if is_expired else Status.UNSEEN)

    async def aclose(self) -> None:
        self._server.close()

    def _decode_envelope(self, signed: SignedAnchor) -> TransactionEnvelope:
        return TransactionEnvelope.from_xdr(signed.raw, self._passphrase)

    async def _simulate_call(
        self, sequence: int, function: str, arguments: list[xdr.SCVal]
    ) -> tuple[TransactionEnvelope, SimulateTransactionResponse]:
        source = Account(self._key.public_key, sequence)
        envelope = (
            TransactionBuilder(source, self._passphrase, INCLUSION_FEE_STROOPS)
            .append_invoke_contract_function_op(self._contract, function, arguments)
            .set_timeout(LIFETIME_S)
            .build()
        )
        simulation = await _call_in_thread(self._server.simulate_transaction, envelope)
        if simulation.error:
            raise ChainError(f"the contract refused {function}: {simulation.error[:200]}")
        return envelope, simulation


async def _call_in_thread[**P, T](call: Callable[P, T], *args: P.args, **kwargs: P.kwargs) -> T:
    with trace_external_call("chain"):
        return await asyncio.to_thread(call, *args, **kwargs)
