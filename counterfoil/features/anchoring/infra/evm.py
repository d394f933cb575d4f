"""Anchors on an EVM chain: a transaction from the account to itself, with the root as its data."""

from collections.abc import Sequence
from datetime import datetime
from typing import cast

from eth_account import Account
from hexbytes import HexBytes
from web3.types import BlockData, Nonce, TxData, TxParams

from counterfoil.features.anchoring.domain import AnchorReceipt, Root, SignedAnchor
from counterfoil.features.anchoring.infra.chain import TIMEOUT_S, ChainError
from counterfoil.features.anchoring.settings import AnchorSettings
from counterfoil.features.chains import (
    Endpoint,
    RpcError,
    SignedTransaction,
    Status,
    TransactionOutcome,
    broadcast_transaction,
    estimate_gas,
    fetch_chain_id,
    fetch_heads,
    fetch_height,
    fetch_nonce,
    fetch_outcome,
    find_block_by_nonce,
    price_transaction,
    sign_transaction,
)
from counterfoil.infra.download import create_http_client

_CLOCK_SKEW_S = 3600


class EvmAnchorClient:
    contract: str | None = None

    def __init__(self, settings: AnchorSettings) -> None:
        assert settings.anchor_evm_url
        assert settings.anchor_evm_chain_id
        self._account = Account.from_key(settings.anchor_evm_key)
        self._chain_id = settings.anchor_evm_chain_id
        self._confirmations = settings.anchor_evm_confirmations
        self._max_fee_wei = settings.anchor_evm_max_fee_gwei * 10**9
        self._client = create_http_client()
        self._endpoint = Endpoint(settings.anchor_evm_url, self._client, TIMEOUT_S)

    async def check(self) -> None:
        """Raise `ChainError` unless the node has the configured chain id."""
        if (chain_id := await fetch_chain_id(self._endpoint)) != self._chain_id:
            raise ChainError(f"the node is of chain {chain_id}, not {self._chain_id}")

    async def sign_first(
        self, root: Root, last: AnchorReceipt | None
    ) -> SignedAnchor | AnchorReceipt | None:
        """Sign `root`. If it is already mined, return its receipt, or None until it is final."""
        address, height = self._account.address, await fetch_height(self._endpoint)
        # Not "pending": a transaction that a restore dropped from the log competes for this nonce.
        nonce = await fetch_nonce(self._endpoint, address, height)
        last_nonce = last.sequence if last and last.account == address else None
        unrecorded_nonces = range(0 if last_nonce is None else last_nonce + 1, nonce)
        min_timestamp = datetime.fromisoformat(root.at).timestamp() - _CLOCK_SKEW_S
        for unrecorded_nonce in reversed(unrecorded_nonces):
            block = await self._find_block(unrecorded_nonce, height)
            if block["timestamp"] < min_timestamp:
                break
            if mined := self._find_anchor(block, unrecorded_nonce, root):
                outcome = await self.fetch_outcome([mined])
                if outcome.status is Status.SUCCEEDED:
                    return AnchorReceipt(
                        address, unrecorded_nonce, mined.transaction, outcome.block
                    )
                if outcome.status is not Status.FAILED:
                    return None
        return await self._sign_anchor(root, nonce, [])

    async def sign_replacement(
        self, root: Root, attempts: Sequence[SignedAnchor]
    ) -> SignedAnchor | None:
        """Sign with a higher fee. Return None if the key changed or the fee is at its cap."""
        if attempts[0].account != self._account.address:
            return None  # The key has changed, so a second transaction would not share the nonce.
        return await self._sign_anchor(root, attempts[0].sequence, attempts)

    async def broadcast(self, signed: SignedAnchor) -> None:
        await broadcast_transaction(self._endpoint, _convert_attempt(signed))

    async def fetch_outcome(self, attempts: Sequence[SignedAnchor]) -> TransactionOutcome:
        heads = await fetch_heads(self._endpoint, self._confirmations)
        return await fetch_outcome(
            self._endpoint, attempts[0].account, list(map(_convert_attempt, attempts)), heads.final
        )

    async def aclose(self) -> None:
        await self._client.aclose()

    async def _sign_anchor(
        self, root: Root, nonce: int, previous_attempts: Sequence[SignedAnchor]
    ) -> SignedAnchor | None:
        """Sign `root` with `nonce`. Return None if a replacement would exceed the fee cap."""
        address = self._account.address
        call: TxParams = {"from": address, "to": address, "data": _encode_root(root)}
        gas = await estimate_gas(self._endpoint, call)
        call.update({"chainId": self._chain_id, "nonce": Nonce(nonce), "gas": gas})
        unsigned = await price_transaction(
            self._endpoint, call, list(map(_convert_attempt, previous_attempts)), self._max_fee_wei
        )
        if unsigned is None:
            return None
        signed = sign_transaction(unsigned, self._account.key)
        return SignedAnchor(address, nonce, signed.transaction, HexBytes(signed.raw).to_0x_hex())

    async def _find_block(self, nonce: int, height: int) -> BlockData:
        try:
            return await find_block_by_nonce(
                self._endpoint, self._account.address, nonce, height, full_transactions=True
            )
        except RpcError as error:
            raise ChainError(
                f"the account's transaction with nonce {nonce} is not in the log,"
                f" and finding it may need an archive node: {error}"
            ) from None

    def _find_anchor(self, block: BlockData, nonce: int, root: Root) -> SignedAnchor | None:
        """Return the account's transaction with `nonce` in `block`, if it publishes `root`."""
        expected = self._account.address, nonce, _encode_root(root)
        for transaction in cast("Sequence[TxData]", block["transactions"]):
            if (transaction["from"], transaction["nonce"], transaction["input"]) == expected:
                return SignedAnchor(
                    self._account.address, nonce, transaction["hash"].to_0x_hex(), ""
                )
        return None


def _encode_root(root: Root) -> HexBytes:
    return HexBytes(bytes.fromhex(root.hash) + root.label.encode())


def _convert_attempt(signed: SignedAnchor) -> SignedTransaction:
    return SignedTransaction(signed.transaction, HexBytes(signed.raw), signed.sequence)
