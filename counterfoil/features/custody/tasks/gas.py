"""Compares native coin balances on the chain with the ledger, and books a surplus as funding."""

import asyncio
import logging
from collections.abc import Mapping

from msgspec import Struct

from counterfoil.domain.errors import ConflictError
from counterfoil.domain.model import CompleteStates, LedgerState
from counterfoil.domain.user import OPERATOR_ACTOR
from counterfoil.domain.wallet import Wallet, format_wallet_alias
from counterfoil.features.chains import Address, ChainUnavailableError, Status, has_chains
from counterfoil.features.custody.commands.gas import BookGasFunding, format_gas_equity_name
from counterfoil.features.custody.domain.deposit import format_custody_wallet_name
from counterfoil.features.custody.domain.payout import Payout
from counterfoil.features.custody.tasks.service import Custody, list_chain_names
from counterfoil.workers.task import Task

POLLS_PER_CHECK = 20
POLLS_PER_CONFIRMATION = 100
"""The time between the two readings that must both show a surplus."""

log = logging.getLogger(__name__)


class CoinBalances(Struct, frozen=True):
    """The ledger's balances for a chain's native coin."""

    custody_minor: int
    equity_minor: int
    unsettled_fee_minor: int
    """Fees that are final on the chain and not yet booked."""

    @property
    def expected_minor(self) -> int:
        return self.custody_minor - self.unsettled_fee_minor


class GasReading(Struct, frozen=True):
    books: CoinBalances
    balances: Mapping[Address, int]
    """In the final block, read after `books`."""

    @property
    def surplus_minor(self) -> int:
        return sum(self.balances.values()) - self.books.expected_minor


async def fetch_coin_balances(custody: Custody, chain_name: str) -> CoinBalances:
    """Fetch the ledger's coin balances and unbooked fees. Call before reading chain balances."""
    code, adapter = custody.chains[chain_name].coin.code, custody.chains.get_adapter(chain_name)
    fees = {}
    for payout in await custody.list_open_payouts(chain_name):
        if payout.attempts:
            outcome = await adapter.fetch_outcome(payout.payment, payout.attempts)
            if outcome.status in (Status.SUCCEEDED, Status.FAILED):
                fees[payout.id] = payout.attempts[0], outcome.fee_minor
    custody_wallet, equity = [
        await custody.snapshots.find(Wallet, format_wallet_alias(name))
        for name in (format_custody_wallet_name(code), format_gas_equity_name(code))
    ]
    keys = {*fees, *(wallet.id for wallet in (custody_wallet, equity) if wallet)}
    ledger_state = LedgerState(
        CompleteStates(await custody.snapshots.fetch(keys))
    )  # All as of one commit.
    return CoinBalances(
        ledger_state.get(Wallet, custody_wallet.id).balance_minor if custody_wallet else 0,
        ledger_state.get(Wallet, equity.id).balance_minor if equity else 0,
        sum(
            fee
            for key, (attempt, fee) in fees.items()
            if attempt in ledger_state.get(Payout, key).attempts
        ),
    )


async def fetch_gas_reading(custody: Custody, chain_name: str) -> GasReading:
    """Read the ledger's native coin balances, then the final balance of every address."""
    books = await fetch_coin_balances(custody, chain_name)
    addresses = sorted(await custody.vault.fetch_all_owners(chain_name))
    return GasReading(
        books, await custody.chains.get_adapter(chain_name).fetch_balances(addresses, None)
    )


async def book_gas_funding(custody: Custody, chain_name: str, earlier: GasReading) -> None:
    """Book as much of the surplus of `earlier` as the current balances confirm.

    A lagging node reports balances that still include booked fees, so `earlier` must be older than
    any node's lag. A shortfall is never booked: `chains reconcile` reports it.
    """
    current = await fetch_gas_reading(custody, chain_name)
    # The minimum counts coin that moves between two of our addresses at most once.
    total_minor = sum(min(minor, current.balances[key]) for key, minor in earlier.balances.items())
    booked_since_minor = current.books.equity_minor - earlier.books.equity_minor
    if (surplus_minor := total_minor - earlier.books.expected_minor - booked_since_minor) > 0:
        coin = custody.chains[chain_name].coin
        command = BookGasFunding(chain_name, coin, surplus_minor, current.books.equity_minor)
        await custody.bus.execute(OPERATOR_ACTOR, command)


async def _watch_funding(chain_name: str, *, custody: Custody) -> None:
    """Book coin surpluses forever, checking at startup and when a hot or funding balance rises."""
    adapter = custody.chains.get_adapter(chain_name)
    poll_s = custody.chains[chain_name].poll_seconds
    previous_balances: dict[str, int] = {}
    while True:
        try:
            tiers = await custody.vault.fetch_tier_addresses(chain_name)
            if tiers and await custody.may_send(chain_name):
                balances = dict(await adapter.fetch_balances(tiers, None))
                if any(balances[key] > previous_balances.get(key, -1) for key in tiers):
                    reading = await fetch_gas_reading(custody, chain_name)
                    if reading.surplus_minor > 0:
                        await asyncio.sleep(poll_s * POLLS_PER_CONFIRMATION)
                        await book_gas_funding(custody, chain_name, reading)
                previous_balances = balances
        except (ChainUnavailableError, ConflictError) as error:
            log.debug("gas funding on %s was not booked: %s", chain_name, error)
        await asyncio.sleep(poll_s * POLLS_PER_CHECK)


BOOK_FUNDING = Task(
    "book gas funding",
    list_chain_names,
    _watch_funding,
    is_enabled=has_chains,
    requires_server=True,
)
