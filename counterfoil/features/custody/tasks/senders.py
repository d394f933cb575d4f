"""Computes a sender's spendable balance and next nonce, net of its in-flight payouts."""

from msgspec import Struct

from counterfoil.features.chains import (
    Address,
    ChainUnavailableError,
    NonceAdapter,
    SenderState,
)
from counterfoil.features.custody.domain.in_flight import (
    InFlight,
    get_in_flight,
    get_in_flight_key,
    sum_reserved,
)
from counterfoil.features.custody.domain.payout import Payout
from counterfoil.features.custody.tasks.service import Custody

MAX_UNMINED = 16
"""Per sender: the transaction pools of geth, Erigon and Reth guarantee an account 16 slots."""
MAX_IN_FLIGHT = 1_000


class Capacity(Struct, frozen=True):
    asset_minor: int
    """The unreserved balance in the payout's asset."""
    coin_minor: int
    final_nonce: int | None = None
    nonce: int | None = None
    has_unknown_transactions: bool = False
    """The node's pool has a transaction of the sender that is not in the log."""


class SenderStateCache:
    """Caches each sender's chain state for one round, so that waiting payouts cost no RPC calls."""

    def __init__(self, custody: Custody) -> None:
        self._custody = custody
        self._states: dict[tuple[str, Address, Address | None], SenderState] = {}

    async def fetch_in_flight(self, payout: Payout) -> InFlight:
        key = get_in_flight_key(payout.chain, payout.payment.sender)
        return get_in_flight((await self._custody.snapshots.fetch({key})).get(key))

    async def fetch_state(self, payout: Payout, min_nonce: int = 0) -> SenderState | None:
        """Return None on a chain without nonces. A cached state below `min_nonce` is refreshed."""
        adapter, payment = self._custody.chains.get_adapter(payout.chain), payout.payment
        if not isinstance(adapter, NonceAdapter):
            return None
        key = payout.chain, payment.sender, payment.contract
        if key not in self._states or self._states[key].latest_nonce < min_nonce:
            self._states[key] = await adapter.fetch_sender_state(payment)
        return self._states[key]

    async def fetch_capacity(self, payout: Payout, in_flight: InFlight) -> Capacity | None:
        """Return None if the sender has reached its limit of transactions."""
        if len(in_flight.reservations) >= MAX_IN_FLIGHT:
            return None
        if state := await self.fetch_state(payout, in_flight.min_nonce):
            return self._compute_capacity(payout, in_flight, state)
        if len(in_flight.reservations) >= MAX_UNMINED:
            return None
        coin = self._custody.chains[payout.chain].coin.code
        return Capacity(
            await self._fetch_unreserved(payout, in_flight, payout.payment.contract, payout.asset),
            await self._fetch_unreserved(payout, in_flight, None, coin),
        )

    def _compute_capacity(
        self, payout: Payout, in_flight: InFlight, state: SenderState
    ) -> Capacity | None:
        """Return None at `MAX_UNMINED`. Raise if the node's nonce contradicts `in_flight`."""
        sender, nonce = payout.payment.sender, in_flight.get_next_nonce(state.final_nonce)
        if state.latest_nonce < in_flight.min_nonce:
            raise ChainUnavailableError(
                f"the next nonce of {sender} is {state.latest_nonce} on the node,"
                f" expected at least {in_flight.min_nonce}"
            )
        if nonce < state.latest_nonce:  # If a reorganisation removed it, it would leave a gap.
            raise ChainUnavailableError(
                f"an unknown transaction of {sender} with nonce {nonce} is not final"
            )
        unmined = [entry for entry in in_flight.reservations if entry.bound >= state.latest_nonce]
        if len(unmined) >= MAX_UNMINED:
            return None
        coin = self._custody.chains[payout.chain].coin.code
        balance_minor = state.token_minor if payout.payment.contract else state.coin_minor
        return Capacity(
            asset_minor=balance_minor - sum_reserved(unmined, payout.asset, coin),
            coin_minor=state.coin_minor - sum_reserved(unmined, coin, coin),
            final_nonce=state.final_nonce,
            nonce=nonce,
            has_unknown_transactions=state.pending_nonce > nonce,
        )

    async def _fetch_unreserved(
        self, payout: Payout, in_flight: InFlight, contract: Address | None, asset: str
    ) -> int:
        """Return the sender's balance less reservations, from the final block if it has any."""
        chains, sender = self._custody.chains, payout.payment.sender
        reserved_minor = sum_reserved(in_flight.reservations, asset, chains[payout.chain].coin.code)
        adapter = chains.get_adapter(payout.chain)
        balances = await adapter.fetch_balances([sender], contract, final=reserved_minor > 0)
        return balances[sender] - reserved_minor
