"""Daily volume and fees, and balances as of any effective time."""

from collections import defaultdict
from collections.abc import AsyncIterator, Sequence
from datetime import date
from typing import Any

from msgspec import Struct
from msgspec.structs import astuple, replace
from psycopg import Cursor

from counterfoil.domain.model import Id, RecordedEvent, Time
from counterfoil.domain.time import EARLIEST, LATEST
from counterfoil.domain.transfer import Kind, TransferPosted
from counterfoil.domain.wallet import CREDIT_SIGN, Wallet
from counterfoil.infra.store.arrays import numerics, texts
from counterfoil.infra.store.log import EventLogReader
from counterfoil.infra.store.postgres import Database
from counterfoil.projections.balance_sums import BalanceSum, WalletFilter, fetch_balance_sums
from counterfoil.projections.balances import Balances
from counterfoil.projections.history import History, Span, make_label_key
from counterfoil.projections.projection import Projection

_TABLES = """
CREATE TABLE days (
    day date NOT NULL,
    asset text COLLATE "C" NOT NULL,
    transactions numeric NOT NULL,
    volume numeric NOT NULL,
    refunds numeric NOT NULL,
    fees numeric NOT NULL,
    PRIMARY KEY (day, asset)
) WITH (fillfactor = 50);
"""

_ADD = """
INSERT INTO days SELECT * FROM unnest(
    %s::text[]::date[], %s::text[], %s::numeric[], %s::numeric[], %s::numeric[], %s::numeric[]
)
ON CONFLICT (day, asset) DO UPDATE
SET transactions = days.transactions + excluded.transactions,
    volume = days.volume + excluded.volume,
    refunds = days.refunds + excluded.refunds,
    fees = days.fees + excluded.fees
"""

_PAGE_ROWS = 1_000


class Turnover(Struct, gc=False):
    """Sums for one asset."""

    transactions: int = 0
    volume_minor: int = 0
    """Credits, excluding fees and refunds."""
    refunds_minor: int = 0
    """The refunded part of that volume."""
    fees_minor: int = 0
    """Fees charged minus fees refunded."""


def _apply_events(cursor: Cursor[Any], events: Sequence[RecordedEvent[TransferPosted]]) -> None:
    """Add the transfers' counts, volume, refunds and fees to each effective day and asset."""
    days: dict[tuple[str, str], Turnover] = defaultdict(Turnover)
    for recorded in events:
        event = recorded.event
        day, fee, is_refund = (
            (event.effective_at or recorded.at)[:10],
            event.fee,
            event.kind is Kind.REFUND,
        )
        counted_assets: tuple[str, ...] = ()
        asset = None
        for posting in event.postings:
            if posting.asset != asset:
                asset = posting.asset
                turnover = days[day, asset]
                turnover.transactions += asset not in counted_assets
                counted_assets += (asset,)
            if posting is fee:
                turnover.fees_minor += int(posting.amount)
            elif posting.amount[0] == "-":
                if is_refund:
                    turnover.refunds_minor -= int(posting.amount)
            elif not is_refund:
                turnover.volume_minor += int(posting.amount)
    keys = map(texts, zip(*days, strict=True))
    sums = map(numerics, zip(*map(astuple, days.values()), strict=True))
    cursor.execute(_ADD, [*keys, *sums])


REPORTING = Projection("reporting", 1, _TABLES, {TransferPosted}, _apply_events)

_DAYS = f"""
SELECT * FROM {REPORTING.schema}.days
WHERE day BETWEEN %s::date AND %s::date AND asset = coalesce(%s, asset) ORDER BY day, asset
"""
_TOTALS = f"""
SELECT asset, sum(transactions), sum(volume), sum(refunds), sum(fees)
FROM {REPORTING.schema}.days GROUP BY asset ORDER BY asset
"""


class Movement(Struct, frozen=True, gc=False):
    """One transaction's net effect on one wallet."""

    position: int
    transaction: Id
    effective_at: Time
    amount_minor: int
    """Positive if it raised the wallet's balance, as a deposit does that of an ASSET."""
    reference: str | None
    description: str | None
    kind: Kind


class Reporting:
    """Catch up with BALANCES and HISTORY first, or with REPORTING for days and totals."""

    def __init__(
        self, database: Database, log: EventLogReader, balances: Balances, history: History
    ) -> None:
        self._database = database
        self._log = log
        self._balances = balances
        self._history = history

    async def fetch_daily_turnovers(
        self, first: Time, last: Time, asset: str | None
    ) -> list[tuple[date, str, Turnover]]:
        """Return (day, asset, turnover) for each day from `first` to `last`."""
        rows = await self._database.fetch_rows(_DAYS, [first[:10], last[:10], asset])
        return [(day, code, Turnover(*map(int, sums))) for day, code, *sums in rows]

    async def fetch_total_turnovers(self) -> dict[str, Turnover]:
        """Return the all-time turnover by asset."""
        rows = await self._database.fetch_rows(_TOTALS)
        return {asset: Turnover(*map(int, sums)) for asset, *sums in rows}

    async def fetch_wallet_as_of(self, wallet: Wallet, at: Time) -> Wallet:
        """Return `wallet` with its balance and held amount at the effective time `at`."""
        span = await self._history.fetch_span(last=at)
        net, held = await self._history.fetch_closing_nets(
            [wallet.id, make_label_key("held", wallet.id)], span
        )
        return replace(wallet, balance_minor=CREDIT_SIGN[wallet.kind] * net, held_minor=held)

    async def sum_balances(self, wallet_filter: WalletFilter, at: Time | None) -> list[BalanceSum]:
        """Return each asset's sum: now, or at the effective time `at`, which needs `HISTORY`."""
        span = None
        if at is not None:
            span = await self._history.fetch_span(
                last=at, until=await self._balances.fetch_position()
            )
        return await fetch_balance_sums(self._database, wallet_filter, span)

    async def fetch_nets_as_of(self, at: Time) -> tuple[Span, list[tuple[Wallet, int]]]:
        """Return the span that ends at `at`, and every wallet with its credits minus debits."""
        # History may be ahead, and know of money in wallets that are not listed yet.
        until, wallets = await self._balances.fetch_all_wallets()
        span = await self._history.fetch_span(last=at, until=until)
        nets = await self._history.fetch_closing_nets([wallet.id for wallet in wallets], span)
        return span, list(zip(wallets, nets, strict=True))

    async def iterate_transactions(self, span: Span) -> AsyncIterator[list[RecordedEvent[Any]]]:
        """Yield pages of the transfers that are effective in `span`, in log order."""
        for start in range(1, span.until + 1, _PAGE_ROWS):
            events = await self._log.fetch_events(
                range(start, min(start + _PAGE_ROWS, span.until + 1))
            )
            yield [
                recorded
                for recorded in events
                if type(recorded.event) is TransferPosted
                and span.first <= (recorded.event.effective_at or recorded.at) <= span.last
            ]

    async def iterate_movements(
        self, wallet: Wallet, first: Time = EARLIEST, last: Time = LATEST
    ) -> AsyncIterator[Movement]:
        """Yield the wallet's movements from `first` to `last` inclusive, by effective time."""
        async for movement in self.iterate_movements_in_span(
            wallet, await self._history.fetch_span(first, last)
        ):
            yield movement

    async def iterate_movements_in_span(
        self, wallet: Wallet, span: Span
    ) -> AsyncIterator[Movement]:
        """Yield the wallet's movements in `span`, by effective time."""
        dated = self._iterate_movements(wallet, span, dated=True)
        next_dated = await anext(dated, None)
        async for movement in self._iterate_movements(wallet, span, dated=False):
            while next_dated and _get_sort_key(next_dated) < _get_sort_key(movement):
                yield next_dated
                next_dated = await anext(dated, None)
            yield movement
        if next_dated:
            yield next_dated
        async for movement in dated:
            yield movement

    async def _iterate_movements(
        self, wallet: Wallet, span: Span, *, dated: bool
    ) -> AsyncIterator[Movement]:
        """Yield the movements with an explicit effective time if `dated`, or else the others."""
        after = span.first, 0
        while positions := await self._history.list_positions_after(
            wallet.id, span, after, _PAGE_ROWS, dated=dated
        ):
            page = sorted(
                (
                    _build_movement(wallet, recorded)
                    for recorded in await self._log.fetch_events(positions)
                ),
                key=_get_sort_key,
            )
            for movement in page:
                yield movement
            after = _get_sort_key(page[-1])


def _build_movement(wallet: Wallet, recorded: RecordedEvent[Any]) -> Movement:
    posted: TransferPosted = recorded.event
    net = sum(int(posting.amount) for posting in posted.postings if posting.wallet == wallet.id)
    return Movement(
        recorded.position,
        recorded.stream,
        posted.effective_at or recorded.at,
        CREDIT_SIGN[wallet.kind] * net,
        posted.reference,
        recorded.private.get("description") if recorded.private else None,
        posted.kind,
    )


def _get_sort_key(movement: Movement) -> tuple[Time, int]:
    return movement.effective_at, movement.position
