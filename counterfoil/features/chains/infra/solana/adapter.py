"""The adapter for Solana."""

from collections.abc import Mapping, Sequence
from functools import partial

from solders import system_program
from solders.keypair import Keypair
from solders.pubkey import Pubkey

from counterfoil.domain.errors import InvalidInputError
from counterfoil.features.chains.domain import (
    Address,
    IncomingTransfer,
    Payment,
    SignedTransaction,
)
from counterfoil.features.chains.infra.adapter import (
    Adapter,
    AddressFilter,
    ChainUnavailableError,
    Heads,
    RangeTooWideError,
    TransactionOutcome,
    UnsignedTransaction,
    filter_watched_transfers,
)
from counterfoil.features.chains.infra.rpc import Endpoint, EndpointPool, fetch_concurrently
from counterfoil.features.chains.infra.solana import payments
from counterfoil.features.chains.infra.solana.blocks import Block, parse_block
from counterfoil.features.chains.infra.solana.node import (
    CONFIRMED,
    FINALIZED,
    fetch_block,
    fetch_genesis_hash,
    fetch_lamports,
    fetch_latest_slot,
    fetch_mint_decimals,
    find_block_at_or_before,
)
from counterfoil.features.chains.infra.solana.token_accounts import TokenAccountReader
from counterfoil.features.chains.infra.solana.window import WindowSearch
from counterfoil.features.chains.settings import Chain

MAX_LAG_SLOTS = 150
"""About one blockhash lifetime, whatever the slot time."""
MAX_RANGE_SLOTS = 128
MAX_CACHED_BLOCKS = 256
MAX_CONCURRENCY = 8


class Solana:
    def __init__(self, chain: Chain) -> None:
        self._chain = chain
        self._mints = {str(_parse_public_key(token.contract)) for token in chain.tokens}
        self._endpoints = EndpointPool(chain, fetch_genesis_hash, fetch_latest_slot, MAX_LAG_SLOTS)
        self._token_accounts = TokenAccountReader(self._endpoints, len(chain.rpc))
        self._window_search = WindowSearch()
        # A block is megabytes, and the listener requests it on every poll until it is final.
        self._block_cache: dict[int, Block] = {}

    def normalize_address(self, raw_address: str) -> Address:
        """Validate `raw_address` as a wallet address and return it in base58."""
        key = _parse_public_key(raw_address)
        if key == system_program.ID or not key.is_on_curve():
            raise InvalidInputError(
                "no key controls this address: give a wallet's, not a token account's"
            )
        if raw_address in self._mints:
            raise InvalidInputError("that is the address of a token's mint, where tokens are lost")
        return str(key)

    def derive_address(self, secret: bytes) -> Address:
        """Derive the address of the Ed25519 seed `secret`."""
        return str(Keypair.from_seed(secret).pubkey())

    async def fetch_heads(self) -> Heads:
        """Fetch the latest confirmed and finalized slots."""

        async def fetch_heads(endpoint: Endpoint) -> Heads:
            final = await endpoint.call("getSlot", FINALIZED)
            return Heads(latest=await fetch_latest_slot(endpoint), final=final)

        return await self._endpoints.call_with_failover(fetch_heads)

    async def fetch_block_hash(self, number: int) -> str:
        """Fetch the hash of the newest block at or before slot `number`."""
        return (
            await self._endpoints.call_with_failover(partial(find_block_at_or_before, slot=number))
        )[1]

    async def fetch_arrivals(
        self, first: int, last: int, watched: AddressFilter
    ) -> list[IncomingTransfer]:
        """Fetch the token transfers to `watched` addresses in slots `first` to `last`."""
        if last - first >= MAX_RANGE_SLOTS:
            raise RangeTooWideError(f"Solana is read {MAX_RANGE_SLOTS} slots at a time")
        blocks = await self._endpoints.call_with_failover(
            partial(self._fetch_linked_blocks, first=first, last=last)
        )
        return await filter_watched_transfers(
            [transfer for block in blocks for transfer in block.arrivals], watched
        )

    async def _fetch_linked_blocks(self, endpoint: Endpoint, first: int, last: int) -> list[Block]:
        """Return the blocks of slots `first` to `last`, verified by their parent hashes.

        A node responds identically for a skipped slot and for a block that it lacks.
        """
        slot, expected_hash = await find_block_at_or_before(endpoint, last)
        slots = await endpoint.call("getBlocks", first, last, CONFIRMED)
        blocks = {
            number: self._block_cache[number] for number in slots if number in self._block_cache
        }
        uncached_slots = [number for number in slots if number not in blocks]
        blocks |= await fetch_concurrently(
            uncached_slots, partial(self._fetch_and_cache_block, endpoint), MAX_CONCURRENCY
        )
        linked_blocks = []
        while slot >= first:
            block = blocks.get(slot)
            if block is None or block.hash != expected_hash:
                self._block_cache.clear()
                raise ChainUnavailableError(
                    f"the node lacks the block of slot {slot}, or it has changed"
                )
            linked_blocks.append(block)
            if slot == 0:
                break
            slot, expected_hash = block.parent_slot, block.parent_hash
        return linked_blocks[::-1]

    async def _fetch_and_cache_block(self, endpoint: Endpoint, slot: int) -> Block:
        block = self._block_cache[slot] = parse_block(
            slot, await fetch_block(endpoint, slot, "full"), self._mints
        )
        if len(self._block_cache) > MAX_CACHED_BLOCKS:
            del self._block_cache[next(iter(self._block_cache))]
        return block

    async def fetch_decimals(self, contract: Address) -> int:
        """Fetch the number of decimal places of the mint `contract`."""
        return await self._endpoints.call_with_failover(partial(fetch_mint_decimals, mint=contract))

    async def fetch_balances(
        self, addresses: Sequence[Address], contract: Address | None, *, final: bool = True
    ) -> Mapping[Address, int]:
        """Fetch balances in minor units of the mint `contract`, or in lamports for None."""
        commitment = FINALIZED if final else CONFIRMED

        async def fetch_balance(owner: Address) -> int:
            if contract is None:
                return await self._endpoints.call_with_failover(
                    lambda endpoint: fetch_lamports(endpoint, owner, commitment)
                )
            accounts = await self._token_accounts.fetch_accounts(owner, contract, commitment)
            return sum(account.amount for account in accounts.values())

        return await fetch_concurrently(addresses, fetch_balance, MAX_CONCURRENCY)

    async def prepare(
        self, payment: Payment, earlier: Sequence[SignedTransaction]
    ) -> UnsignedTransaction | None:
        """Build a transaction. Return None if `earlier` has one, or `max_fee` is too low."""
        if earlier:
            return None  # With no nonce, both transactions could be executed.
        if int(payment.amount) >= 2**64:
            raise InvalidInputError("this is more than one Solana transfer can carry")
        source_accounts = (
            await self._token_accounts.fetch_accounts(payment.sender, payment.contract, CONFIRMED)
            if payment.contract
            else {}
        )
        return await self._endpoints.call_with_failover(
            lambda endpoint: payments.prepare_payment(
                endpoint, payment, self._chain, source_accounts
            )
        )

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
            lambda endpoint: payments.fetch_outcome(
                endpoint, payment, attempts, self._window_search
            )
        )

    async def close(self) -> None:
        await self._endpoints.close()


def connect(chain: Chain) -> Adapter:
    """Create the adapter for `chain`. No request is sent yet."""
    return Solana(chain)


def _parse_public_key(raw_address: str) -> Pubkey:
    try:
        return Pubkey.from_string(raw_address)
    except ValueError:
        raise InvalidInputError("a Solana address is 32 bytes, written in base58") from None
