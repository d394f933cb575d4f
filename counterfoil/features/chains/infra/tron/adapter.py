"""The adapter for Tron."""

from collections.abc import Mapping, Sequence
from decimal import Decimal

from tronpy.keys import PrivateKey, is_base58check_address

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
    RangeTooWideError,
    TransactionOutcome,
    UnsignedTransaction,
)
from counterfoil.features.chains.infra.rpc import Endpoint, EndpointPool
from counterfoil.features.chains.infra.tron import blocks, payments
from counterfoil.features.chains.infra.tron.node import (
    FINAL,
    LATEST,
    ZERO_ADDRESS,
    fetch_balance,
    fetch_decimals,
    fetch_genesis_id,
    fetch_header,
    fetch_height,
    to_base58_address,
    to_prefixed_hex,
    to_unprefixed_hex,
)
from counterfoil.features.chains.settings import Chain

MAX_BLOCKS = 200
MAX_FEE = Decimal(100)
MAX_LAG = 20


class Tron:
    def __init__(self, chain: Chain) -> None:
        self._max_fee_minor = chain.coin.to_minor(chain.max_fee or MAX_FEE, "max_fee")
        self._tokens = {
            to_unprefixed_hex(self._validate_format(token.contract)): token.contract
            for token in chain.tokens
        }
        self._endpoints = EndpointPool(chain, fetch_genesis_id, fetch_height, MAX_LAG)
        self._reader = blocks.BlockReader(self._tokens)

    def normalize_address(self, raw_address: str) -> Address:
        """Validate `raw_address` as a destination for tokens, and return it."""
        if self._validate_format(raw_address) == ZERO_ADDRESS:
            raise InvalidInputError("tokens sent to the zero address are lost")
        if raw_address in self._tokens.values():
            raise InvalidInputError("that is a token's contract, and tokens sent to it are lost")
        return raw_address

    @staticmethod
    def _validate_format(raw_address: str) -> Address:
        """Require Base58Check. Hex has no checksum, and may be an address of another chain."""
        try:
            if (
                len(raw_address) == 34
                and is_base58check_address(raw_address)
                and to_prefixed_hex(raw_address)[:2] == "41"
            ):
                return raw_address
        except ValueError:
            pass
        raise InvalidInputError(
            "a Tron address is 34 characters from T, with a checksum that matches"
        )

    def derive_address(self, secret: bytes) -> Address:
        """Derive the address of the private key `secret`."""
        return str(PrivateKey(secret).public_key.to_base58check_address())

    async def fetch_heads(self) -> Heads:
        """Fetch the latest and solidified block numbers."""

        async def fetch_heads(endpoint: Endpoint) -> Heads:
            final = (await self._reader.fetch_solidified_head(endpoint)).number
            latest = await fetch_height(endpoint)
            return Heads(latest, min(final, latest))

        return await self._endpoints.call_with_failover(fetch_heads)

    async def fetch_block_hash(self, number: int) -> str:
        if (head := self._reader.solidified_head) and head.number == number:
            return head.id
        return (
            await self._endpoints.call_with_failover(
                lambda endpoint: fetch_header(endpoint, LATEST, number)
            )
        ).id

    async def fetch_arrivals(
        self, first: int, last: int, watched: AddressFilter
    ) -> list[IncomingTransfer]:
        """Fetch the token transfers to `watched` addresses in blocks `first` to `last`."""
        if last - first >= MAX_BLOCKS:
            raise RangeTooWideError(f"Tron is read {MAX_BLOCKS} blocks at a time")
        transfers = await self._endpoints.call_with_failover(
            lambda endpoint: self._reader.read_transfers(endpoint, first, last)
        )
        # Base58 encoding is slow: encode each receiver once, and senders only after filtering.
        receivers = {
            hex_address: to_base58_address(hex_address)
            for hex_address in {transfer.receiver for *_, transfer in transfers}
        }
        watched_receivers = await watched.filter_watched(set(receivers.values()))
        return [
            IncomingTransfer(
                transaction=transaction,
                ordinal=transfer.ordinal,
                block=number,
                contract=self._tokens[transfer.contract],
                sender=to_base58_address(transfer.sender),
                receiver=receivers[transfer.receiver],
                amount=str(transfer.amount),
            )
            for transaction, number, transfer in transfers
            if receivers[transfer.receiver] in watched_receivers
        ]

    async def fetch_decimals(self, contract: Address) -> int:
        """Fetch the number of decimal places of the token `contract`."""
        return await self._endpoints.call_with_failover(
            lambda endpoint: fetch_decimals(endpoint, contract)
        )

    async def fetch_balances(
        self, addresses: Sequence[Address], contract: Address | None, *, final: bool = True
    ) -> Mapping[Address, int]:
        """Fetch balances in minor units of `contract`, or of TRX for None."""
        api_prefix = FINAL if final else LATEST

        async def fetch_balances(endpoint: Endpoint) -> dict[Address, int]:
            return {
                address: await fetch_balance(endpoint, api_prefix, address, contract)
                for address in addresses
            }

        return await self._endpoints.call_with_failover(fetch_balances)

    async def prepare(
        self, payment: Payment, earlier: Sequence[SignedTransaction]
    ) -> UnsignedTransaction | None:
        """Build a transaction. Return None if `earlier` has one, or `max_fee` is too low."""
        if earlier:
            return None  # With no nonce, both transactions could be executed.
        unsigned = await self._endpoints.call_with_failover(
            lambda endpoint: payments.prepare_payment(endpoint, payment)
        )
        return unsigned if unsigned.most_fee_minor <= self._max_fee_minor else None

    def sign(self, unsigned: UnsignedTransaction, secret: bytes) -> SignedTransaction:
        return payments.sign_transaction(unsigned, secret)

    async def broadcast(self, signed: SignedTransaction) -> None:
        await self._endpoints.call_with_failover(
            lambda endpoint: payments.broadcast_transaction(endpoint, signed)
        )

    async def fetch_outcome(
        self, payment: Payment, attempts: Sequence[SignedTransaction]
    ) -> TransactionOutcome:
        """Fetch the on-chain outcome of the signed `attempts` of `payment`."""
        return await self._endpoints.call_with_failover(
            lambda endpoint: payments.fetch_outcome(endpoint, payment, attempts)
        )

    async def close(self) -> None:
        await self._endpoints.close()


def connect(chain: Chain) -> Tron:
    """Create the adapter for `chain`. No request is sent yet."""
    return Tron(chain)
