"""The adapter for Ethereum, BSC and Polygon."""

import re
from collections.abc import Awaitable, Callable, Mapping, Sequence
from decimal import Decimal

from eth_account import Account
from eth_utils.address import to_checksum_address

from counterfoil.domain.errors import InvalidInputError
from counterfoil.features.chains.domain import (
    Address,
    IncomingTransfer,
    Payment,
    SignedTransaction,
)
from counterfoil.features.chains.infra.adapter import (
    AddressFilter,
    Heads,
    SenderState,
    TransactionOutcome,
    UnsignedTransaction,
)
from counterfoil.features.chains.infra.evm import blocks, payments, transactions
from counterfoil.features.chains.infra.evm.node import (
    fetch_balance,
    fetch_block_hash,
    fetch_chain_id,
    fetch_decimals,
    fetch_heads,
    fetch_height,
    translate_web3_errors,
)
from counterfoil.features.chains.infra.rpc import Endpoint, EndpointPool, fetch_concurrently
from counterfoil.features.chains.settings import Chain

MAX_LAG = {"ethereum": 3, "bsc": 80, "polygon": 15}
"""In blocks: about half a minute on each chain."""
MAX_FEE = {"ethereum": Decimal("0.01"), "bsc": Decimal("0.01"), "polygon": Decimal(2)}

_MAX_CONCURRENCY = 16


class Evm:
    def __init__(self, chain: Chain) -> None:
        self._chain = chain
        self._endpoints = EndpointPool(chain, fetch_chain_id, fetch_height, MAX_LAG[chain.name])
        self._contracts = {token.contract.lower(): token.contract for token in chain.tokens}
        self._max_fee_minor = chain.coin.to_minor(chain.max_fee or MAX_FEE[chain.name], "max_fee")
        if len(set(map(blocks.get_first_ordinal, self._contracts))) < len(self._contracts):
            raise InvalidInputError(
                f"the transfers of two tokens on {chain.name} cannot be told apart"
            )

    def normalize_address(self, raw_address: str) -> Address:
        """Validate `raw_address` and return it with its EIP-55 checksum."""
        if not re.fullmatch("0x[0-9a-fA-F]{40}", raw_address):
            raise InvalidInputError(
                f"an address on {self._chain.name} is 0x and 40 hexadecimal digits"
            )
        address, digits = to_checksum_address(raw_address), raw_address[2:]
        if raw_address != address and digits not in (digits.lower(), digits.upper()):
            raise InvalidInputError("the address fails its checksum, so it has a typing mistake")
        if int(digits, 16) <= 0xFFFF:
            raise InvalidInputError(
                "that is the zero address or a reserved one, where tokens are lost"
            )
        if raw_address.lower() in self._contracts:
            raise InvalidInputError(
                "that is the address of a token's contract, where tokens are lost"
            )
        return address

    def derive_address(self, secret: bytes) -> Address:
        """Derive the address of the private key `secret`."""
        return str(Account.from_key(secret).address)

    async def fetch_heads(self) -> Heads:
        """Fetch the latest and final block numbers."""
        return await self._call_with_failover(self._fetch_heads)

    async def fetch_block_hash(self, number: int) -> str:
        return await self._call_with_failover(lambda endpoint: fetch_block_hash(endpoint, number))

    async def fetch_arrivals(
        self, first: int, last: int, watched: AddressFilter
    ) -> list[IncomingTransfer]:
        """Fetch the token transfers to `watched` addresses in blocks `first` to `last`."""
        contracts = self._contracts.values()
        logs = await self._call_with_failover(
            lambda endpoint: blocks.fetch_logs(endpoint, first, last, contracts)
        )
        return await blocks.extract_arrivals(logs, contracts, watched)

    async def fetch_decimals(self, contract: Address) -> int:
        """Fetch the number of decimal places of the token `contract`."""
        return await self._call_with_failover(lambda endpoint: fetch_decimals(endpoint, contract))

    async def fetch_balances(
        self, addresses: Sequence[Address], contract: Address | None, *, final: bool = True
    ) -> Mapping[Address, int]:
        """Fetch balances in minor units of `contract`, or of the native coin for None."""

        async def fetch_balances(endpoint: Endpoint) -> dict[Address, int]:
            heads = await self._fetch_heads(endpoint)
            block = heads.final if final else heads.latest
            return await fetch_concurrently(
                addresses,
                lambda address: fetch_balance(endpoint, address, contract, block),
                _MAX_CONCURRENCY,
            )

        return await self._call_with_failover(fetch_balances)

    async def fetch_sender_state(self, payment: Payment) -> SenderState:
        async def fetch_state(endpoint: Endpoint) -> SenderState:
            return await payments.fetch_sender_state(
                endpoint, payment, await self._fetch_heads(endpoint)
            )

        return await self._call_with_failover(fetch_state)

    async def prepare(
        self, payment: Payment, earlier: Sequence[SignedTransaction], nonce: int | None = None
    ) -> UnsignedTransaction | None:
        """Build a transaction that replaces `earlier`, or None if `max_fee` is too low."""
        return await self._call_with_failover(
            lambda endpoint: payments.prepare_payment(
                endpoint, payment, earlier, nonce, self._chain, self._max_fee_minor
            )
        )

    def sign(self, unsigned: UnsignedTransaction, secret: bytes) -> SignedTransaction:
        return transactions.sign_transaction(unsigned, secret)

    async def broadcast(self, signed: SignedTransaction) -> None:
        await self._call_with_failover(
            lambda endpoint: transactions.broadcast_transaction(endpoint, signed)
        )

    async def fetch_outcome(
        self, payment: Payment, attempts: Sequence[SignedTransaction]
    ) -> TransactionOutcome:
        """Fetch the on-chain outcome of the signed `attempts` of `payment`."""

        async def fetch_outcome(endpoint: Endpoint) -> TransactionOutcome:
            heads = await self._fetch_heads(endpoint)
            return await payments.fetch_outcome(endpoint, payment, attempts, heads.final)

        return await self._call_with_failover(fetch_outcome)

    async def close(self) -> None:
        await self._endpoints.close()

    async def _call_with_failover[T](self, operation: Callable[[Endpoint], Awaitable[T]]) -> T:
        async def call_endpoint(endpoint: Endpoint) -> T:
            with translate_web3_errors():
                return await operation(endpoint)

        return await self._endpoints.call_with_failover(call_endpoint)

    async def _fetch_heads(self, endpoint: Endpoint) -> Heads:
        return await fetch_heads(endpoint, self._chain.confirmations)


def connect(chain: Chain) -> Evm:
    """Create the adapter for `chain`. No request is sent yet."""
    return Evm(chain)
