"""Nonce assignment and reserved funds of one sender."""

from random import Random

import pytest

from counterfoil.features.custody.domain.in_flight import InFlight, Reservation, sum_reserved


@pytest.mark.parametrize("seed", range(20))
def test_nonces_are_consecutive_whatever_the_settlement_order_and_node_lag(seed):
    random, in_flight = Random(seed), InFlight()
    final_nonce = assigned_count = 0
    for _ in range(200):
        final_nonce = random.randint(final_nonce, assigned_count)
        final_entries = [entry for entry in in_flight.reservations if entry.bound < final_nonce]
        if final_entries and random.random() < 0.5:
            entry = random.choice(final_entries)
            in_flight = in_flight.remove_reservation(entry.payout_id, entry.bound)
        else:
            nonce = in_flight.get_next_nonce(random.randint(0, final_nonce))
            assert nonce == assigned_count
            in_flight = in_flight.add_reservation(Reservation(str(nonce), nonce, "USDC", "1", "1"))
            assigned_count += 1


def test_reserved_funds_count_each_payout_once_at_its_newest_fee():
    in_flight = (
        InFlight()
        .add_reservation(Reservation("a", 0, "USDC", "700", "3"))
        .add_reservation(Reservation("b", 1, "ETH", "50", "2"))
        .add_reservation(Reservation("c", 2, "DAI", "9000", "4"))
        .add_reservation(Reservation("a", 0, "USDC", "700", "5"))
    )
    assert sum_reserved(in_flight.reservations, "USDC", "ETH") == 700
    assert sum_reserved(in_flight.reservations, "ETH", "ETH") == 61
