"""Computes how much of a deposit address's token balance a sweep may transfer."""

from counterfoil.features.chains import Address, ChainUnavailableError
from counterfoil.features.custody.domain.deposit import (
    Deposit,
    derive_deposit_id,
    format_retained_prefix,
)
from counterfoil.features.custody.domain.payout import Payout, Purpose
from counterfoil.features.custody.tasks.listener import MAX_SPAN, ChainListener
from counterfoil.features.custody.tasks.service import Custody

MAX_ATTEMPTS = 3


async def exceeds_sweepable(custody: Custody, payout: Payout) -> bool:
    """Whether `payout` is a sweep that must not be signed. Its sender must have none in flight."""
    if payout.purpose is not Purpose.SWEEP:
        return False
    sweepable_minor = await fetch_sweepable_minor(custody, payout.asset, payout.payment.sender)
    return payout.amount_minor > sweepable_minor


async def fetch_sweepable_minor(custody: Custody, asset: str, address: Address) -> int:
    """Return the latest balance of `address`, less its retained and its unscreened deposits.

    After a restore or a deep reorganisation, the credited amount exceeds what is left of it at
    `address`. The balance alone is then no limit: other tokens may make up the difference.
    """
    chain, token = custody.chains.get_token(asset)
    adapter = custody.chains.get_adapter(chain.name)

    async def fetch_balance_minor() -> int:
        return (await adapter.fetch_balances([address], token.contract, final=False))[address]

    balance_minor = await fetch_balance_minor()
    for _ in range(MAX_ATTEMPTS):
        excluded_minor = await _fetch_excluded_minor(custody, asset, address)
        previous_minor, balance_minor = balance_minor, await fetch_balance_minor()
        if balance_minor == previous_minor:
            return max(balance_minor - excluded_minor, 0)
    raise ChainUnavailableError(
        f"the {asset} balance of {address} changed in each of {MAX_ATTEMPTS} readings"
    )


async def _fetch_excluded_minor(custody: Custody, asset: str, address: Address) -> int:
    """Sum the retained and the not yet recorded deposits of `asset` at `address`."""
    chain, token = custody.chains.get_token(asset)
    checkpoint = await custody.listeners.fetch_checkpoint(chain.name)
    final_block = (await custody.chains.get_adapter(chain.name).fetch_heads()).final
    if checkpoint.block is None or final_block - checkpoint.block > MAX_SPAN:
        raise ChainUnavailableError(
            f"the {chain.name} listener is more than {MAX_SPAN} blocks behind"
        )
    unprocessed_transfers = {
        derive_deposit_id(chain.name, transfer): transfer
        for transfer in await ChainListener(custody, chain.name).fetch_unprocessed(final=False)
        if transfer.receiver == address and transfer.contract.lower() == token.contract.lower()
    }
    # In this order, a deposit that the listener quarantines meanwhile is in at least one set.
    recorded = await custody.snapshots.get_many(Deposit, unprocessed_transfers)
    retained = await custody.snapshots.list_by_alias_prefix(
        Deposit, format_retained_prefix(asset, address)
    )
    excluded = {
        key: transfer for key, transfer in unprocessed_transfers.items() if key not in recorded
    }
    excluded |= {deposit.id: deposit.arrival for deposit in retained}
    return sum(int(transfer.amount) for transfer in excluded.values())
