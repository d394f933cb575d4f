"""Reconciles the finalized on-chain balances of custody addresses with the ledger."""

from collections.abc import Awaitable, Callable
from functools import partial

from counterfoil.domain.model import CompleteStates, LedgerState
from counterfoil.domain.wallet import Wallet, format_wallet_alias
from counterfoil.features.chains import Chain, Status, Token
from counterfoil.features.custody.domain.deposit import (
    Deposit,
    derive_deposit_id,
    format_custody_wallet_name,
)
from counterfoil.features.custody.domain.payout import Payout
from counterfoil.features.custody.infra.vault import FUNDING, HOT
from counterfoil.features.custody.tasks.gas import fetch_coin_balances
from counterfoil.features.custody.tasks.listener import ChainListener
from counterfoil.features.custody.tasks.service import Custody
from counterfoil.views.base import View

MAX_READINGS = 5


class HoldingView(View):
    currency: str
    hot: str
    cold: str
    unswept: str
    """At all of our other addresses."""
    ledger: str
    arriving: str
    """Final on the chain, and not yet credited."""
    leaving: str
    """Final on the chain, and not yet settled."""
    difference: str
    """Above zero if the chain has more than the books account for."""
    reconciled: bool


class CoinHoldingView(View):
    """A chain's native coin, at all of our addresses."""

    currency: str
    balance: str
    ledger: str
    arriving: str
    """Funding that is final on the chain, and not yet booked."""
    leaving: str
    """Fees that are final on the chain, and not yet booked."""
    difference: str
    """Below zero if the chain has less than the books account for."""
    reconciled: bool


class TierView(View):
    """An address that pays fees, and what it has to pay them with."""

    tier: str
    address: str
    currency: str
    balance: str


class HoldingsView(View):
    reconciled: bool
    tokens: list[HoldingView]
    gas: list[TierView]
    coins: list[CoinHoldingView]


async def reconcile_holdings(custody: Custody) -> HoldingsView:
    """Compare each token's and coin's balances on its chain with those in the ledger."""
    tokens: list[HoldingView] = []
    gas: list[TierView] = []
    coins: list[CoinHoldingView] = []
    for chain in custody.chains.values():
        gas += [await _fetch_tier_balance(custody, chain, tier) for tier in (HOT, FUNDING)]
        for token in chain.tokens:
            tokens.append(
                await _read_until_stable(partial(_reconcile_token, custody, chain, token))
            )
        coins.append(await _read_until_stable(partial(_reconcile_coin, custody, chain)))
    is_reconciled = all(row.reconciled for row in tokens) and all(row.reconciled for row in coins)
    return HoldingsView(is_reconciled, tokens, gas, coins)


async def _fetch_tier_balance(custody: Custody, chain: Chain, tier: str) -> TierView:
    address = await custody.vault.get_or_create_address(chain.name, tier)
    balances = await custody.chains.get_adapter(chain.name).fetch_balances(
        [address], None, final=False
    )
    return TierView(tier, address, chain.coin.code, chain.coin.to_major(balances[address]))


async def _read_until_stable[V: (HoldingView, CoinHoldingView)](
    read_holding: Callable[[], Awaitable[V]],
) -> V:
    """Repeat `read_holding` until it reconciles or repeats: finalization can skew one read."""
    reading = await read_holding()
    for _ in range(MAX_READINGS - 1):
        if reading.reconciled:
            break
        earlier, reading = reading, await read_holding()
        if reading == earlier:
            break
    return reading


async def _reconcile_coin(custody: Custody, chain: Chain) -> CoinHoldingView:
    books = await fetch_coin_balances(custody, chain.name)
    addresses = sorted(await custody.vault.fetch_all_owners(chain.name))
    balances = await custody.chains.get_adapter(chain.name).fetch_balances(addresses, None)
    total_minor, to_major = sum(balances.values()), chain.coin.to_major
    surplus_minor = total_minor - books.expected_minor
    return CoinHoldingView(
        currency=chain.coin.code,
        balance=to_major(total_minor),
        ledger=to_major(books.custody_minor),
        arriving=to_major(max(surplus_minor, 0)),
        leaving=to_major(books.unsettled_fee_minor),
        difference=to_major(min(surplus_minor, 0)),
        reconciled=surplus_minor >= 0,
    )


async def _reconcile_token(custody: Custody, chain: Chain, token: Token) -> HoldingView:
    chain_name, adapter, unit = (
        chain.name,
        custody.chains.get_adapter(chain.name),
        chain.get_unit(token),
    )
    hot, cold = (
        await custody.vault.get_or_create_address(chain_name, HOT),
        chain.cold and adapter.normalize_address(chain.cold),
    )
    custody_addresses = {
        *await custody.vault.fetch_all_owners(chain_name),
        *([cold] if cold else []),
    }
    unprocessed_amounts = {
        derive_deposit_id(chain_name, transfer): int(transfer.amount)
        for transfer in await ChainListener(custody, chain_name).fetch_unprocessed()
        if transfer.contract.lower() == token.contract.lower()
    }
    paid_payouts = [
        payout
        for payout in await custody.list_open_payouts(chain_name)
        if payout.claimant
        and payout.asset == unit.code
        and payout.attempts
        and (await adapter.fetch_outcome(payout.payment, payout.attempts)).status
        is Status.SUCCEEDED
    ]
    balances = await adapter.fetch_balances(sorted(custody_addresses), token.contract)

    wallet = await custody.snapshots.find(
        Wallet, format_wallet_alias(format_custody_wallet_name(unit.code))
    )
    keys = {
        *unprocessed_amounts,
        *(payout.id for payout in paid_payouts),
        *([wallet.id] if wallet else []),
    }
    ledger_state = LedgerState(
        CompleteStates(await custody.snapshots.fetch(keys))
    )  # All as of one commit.
    ledger_minor = ledger_state.get(Wallet, wallet.id).balance_minor if wallet else 0
    incoming_minor = sum(
        amount_minor
        for key, amount_minor in unprocessed_amounts.items()
        if not ledger_state.find(Deposit, key)
    )
    outgoing_minor = sum(
        payout.amount_minor
        for payout in paid_payouts
        if not ledger_state.get(Payout, payout.id).ended_at
    )

    total_minor, cold_minor = sum(balances.values()), balances[cold] if cold else 0
    difference_minor = total_minor - (ledger_minor + incoming_minor - outgoing_minor)
    to_major = unit.to_major
    return HoldingView(
        unit.code,
        to_major(balances[hot]),
        to_major(cold_minor),
        to_major(total_minor - balances[hot] - cold_minor),
        to_major(ledger_minor),
        to_major(incoming_minor),
        to_major(outgoing_minor),
        to_major(difference_minor),
        not difference_minor,
    )
