"""Divides a part of a transaction over its legs. A leg is (wallet id, amount); credits are > 0."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Sequence

from counterfoil.domain.model import Id
from counterfoil.domain.money import allocate_proportionally


def _compute_nets(legs: Iterable[tuple[Id, int]]) -> Counter[Id]:
    nets_minor = Counter[Id]()
    for wallet_id, amount_minor in legs:
        nets_minor[wallet_id] += amount_minor
    return nets_minor


def compute_net_total(legs: Iterable[tuple[Id, int]]) -> int:
    """Return the sum of the wallets' net credits. Money that passes through one counts once."""
    return (+_compute_nets(legs)).total()


def prorate_legs(legs: Sequence[tuple[Id, int]], part_minor: int) -> list[int]:
    """Return each leg's unsigned share of `part_minor`, which is from 1 to their net total.

    The shares balance, and none exceeds its leg. A wallet's net share has the sign of its net,
    so rounding never takes money from a wallet that the money only passed through.
    """
    nets_minor = _compute_nets(legs)
    total_minor = (+nets_minor).total()
    net_shares_minor: dict[tuple[Id, bool], int] = {}
    for is_credit, side in ((True, +nets_minor), (False, -nets_minor)):
        allocation = allocate_proportionally(part_minor, list(side.values()))
        for wallet_id, share_minor in zip(side, allocation, strict=True):
            net_shares_minor[wallet_id, is_credit] = share_minor

    weights_by_side: dict[tuple[Id, bool], dict[int, int]] = defaultdict(dict)
    for index, (wallet_id, amount_minor) in enumerate(legs):
        if amount_minor:
            weights_by_side[wallet_id, amount_minor > 0][index] = abs(amount_minor)
    shares_minor = [0] * len(legs)
    for (wallet_id, is_credit), weights in weights_by_side.items():
        net_minor = nets_minor[wallet_id] if is_credit else -nets_minor[wallet_id]
        # This is equal on both sides of a wallet, so its two shares cancel.
        pass_through_minor = sum(weights.values()) - max(net_minor, 0)
        side_minor = pass_through_minor * part_minor // total_minor
        side_minor += net_shares_minor.get((wallet_id, is_credit), 0)
        allocation = allocate_proportionally(side_minor, list(weights.values()))
        for index, share_minor in zip(weights, allocation, strict=True):
            shares_minor[index] = share_minor
    return shares_minor
