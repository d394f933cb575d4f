"""The signed, unsettled payouts of one sender: the nonces and the funds that they reserve."""

from collections.abc import Iterable
from itertools import count

from msgspec import Struct

from counterfoil.domain.model import Id, State
from counterfoil.domain.money import Digits
from counterfoil.features.chains import Address


class Reservation(Struct, frozen=True, gc=False):
    payout_id: Id
    bound: int
    """`SignedTransaction.bound`: the nonce, on a chain that has nonces."""
    asset: str
    amount: Digits
    max_fee: Digits
    """In the chain's native coin."""


class InFlight(State, frozen=True):
    reservations: tuple[Reservation, ...] = ()
    min_nonce: int = 0
    """Every lower nonce was used in a final block. It has no meaning on a chain without nonces."""

    def add_reservation(self, reservation: Reservation) -> InFlight:
        """A replacement attempt supersedes the reservation of its payout."""
        return InFlight((*self._list_others(reservation.payout_id), reservation), self.min_nonce)

    def remove_reservation(self, payout_id: Id, bound: int) -> InFlight:
        """Remove the reservation of `payout_id`, and raise `min_nonce` above `bound`."""
        return InFlight(self._list_others(payout_id), max(self.min_nonce, bound + 1))

    def get_payout_ids(self) -> frozenset[Id]:
        return frozenset(reservation.payout_id for reservation in self.reservations)

    def get_next_nonce(self, final_nonce: int) -> int:
        """Return the lowest unreserved nonce, given the sender's next nonce in the final block.

        A reservation ends only when its nonce is used in a final block, so no gap can open.
        """
        reserved = {reservation.bound for reservation in self.reservations}
        candidates = count(max(final_nonce, self.min_nonce))
        return next(nonce for nonce in candidates if nonce not in reserved)

    def _list_others(self, payout_id: Id) -> tuple[Reservation, ...]:
        return tuple(other for other in self.reservations if other.payout_id != payout_id)


def get_in_flight_key(chain: str, sender: Address) -> str:
    return f"in-flight:{chain}:{sender}"


def get_in_flight(state: State | None) -> InFlight:
    """Interpret the `state` under an in-flight key, which is None until the sender first signs."""
    return state if isinstance(state, InFlight) else InFlight()


def sum_reserved(reservations: Iterable[Reservation], asset: str, coin: str) -> int:
    """Return the most of `asset` that `reservations` can spend. Fees are paid in `coin`."""
    return sum(
        (int(reservation.amount) if reservation.asset == asset else 0)
        + (int(reservation.max_fee) if asset == coin else 0)
        for reservation in reservations
    )
