"""The trial balance of one level of the wallet name hierarchy."""

from dataclasses import dataclass

from counterfoil.domain.model import Id
from counterfoil.infra.store.postgres import Database
from counterfoil.infra.store.snapshots import SnapshotRepository
from counterfoil.projections.balances import Balances
from counterfoil.projections.history import History
from counterfoil.projections.levels import fetch_wallet_level
from counterfoil.reports.formats import parse_as_of
from counterfoil.views.base import View

MAX_LINES = 100


class LevelLine(View):
    name: str
    currency: str
    wallets: int
    debit: str
    credit: str
    net: str
    wallet_id: Id | None = None


class Level(View):
    prefix: str
    lines: list[LevelLine]
    totals: list[LevelLine]
    next_offset: int | None


@dataclass(frozen=True)
class LevelQueries:
    """Needs `BALANCES` and `HISTORY` to be current."""

    snapshots: SnapshotRepository
    database: Database
    balances: Balances
    history: History

    async def fetch_level(
        self, prefix: str | None, currency: str | None, as_of: str | None, offset: int
    ) -> Level:
        """Return up to `MAX_LINES` wallets and groups directly under `prefix`, from `offset`."""
        span, end_offset = None, offset + MAX_LINES
        if as_of is not None:
            until_position = await self.balances.fetch_position()
            span = await self.history.fetch_span(last=parse_as_of(as_of), until=until_position)
        prefix = prefix.removesuffix(":") + ":" if prefix else ""
        lines: list[LevelLine] = []
        totals: list[LevelLine] = []
        for row in await fetch_wallet_level(
            self.database, prefix, currency, span, range(offset, end_offset + 1)
        ):
            to_major = (await self.snapshots.fetch_unit(row.asset)).to_major
            amounts_minor = row.debit_minor, row.credit_minor, row.credit_minor - row.debit_minor
            debit, credit, net = map(to_major, amounts_minor)
            name = prefix + (row.part or "")
            line = LevelLine(name, row.asset, row.wallets, debit, credit, net, row.wallet)
            (totals if row.part is None else lines).append(line)
        return Level(
            prefix, lines[:MAX_LINES], totals, end_offset if len(lines) > MAX_LINES else None
        )
