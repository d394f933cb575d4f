"""A wallet's statement: opening balance, movements with a running balance, closing balance."""

from collections.abc import AsyncIterator
from dataclasses import dataclass

import msgspec
from msgspec import Struct
from msgspec.structs import astuple

from counterfoil.domain.model import Id, Time
from counterfoil.domain.money import Unit
from counterfoil.domain.wallet import CREDIT_SIGN, Wallet
from counterfoil.infra.csv_writer import stream_csv
from counterfoil.infra.store.snapshots import SnapshotRepository
from counterfoil.projections.history import History
from counterfoil.projections.reporting import Movement, Reporting
from counterfoil.reports.formats import Format, get_column_names

_PAGE_LINES = 1_000


class StatementLine(Struct, rename="camel", gc=False):
    effective_at: Time | None
    type: str
    amount: str | None
    balance: str
    reference: str | None = None
    description: str | None = None
    transaction_id: Id | None = None
    position: int | None = None


class _Heading(Struct, rename="camel"):
    wallet_id: Id
    name: str
    currency: str
    opening_balance: str
    closing_balance: str


class Statement(_Heading):
    lines: list[StatementLine]


@dataclass(frozen=True)
class StatementReport:
    """Needs `HISTORY` to be current."""

    snapshots: SnapshotRepository
    history: History
    reporting: Reporting

    async def stream_chunks(
        self,
        wallet: Wallet,
        start_time: Time,
        end_time: Time,
        output_format: Format,
    ) -> AsyncIterator[bytes]:
        unit, sign = await self.snapshots.fetch_unit(wallet.asset), CREDIT_SIGN[wallet.kind]
        span = await self.history.fetch_span(start_time, end_time)
        (opening_net,) = await self.history.fetch_opening_nets([wallet.id], span)
        (closing_net,) = await self.history.fetch_closing_nets([wallet.id], span)
        opening, closing = unit.to_major(sign * opening_net), unit.to_major(sign * closing_net)
        pages = _paginate_lines(
            self.reporting.iterate_movements_in_span(wallet, span), unit, sign * opening_net
        )
        heading = _Heading(wallet.id, wallet.name, wallet.asset, opening, closing)
        if output_format == "json":
            chunks = _stream_json(heading, pages)
        else:
            chunks = stream_csv(get_column_names(StatementLine), _iterate_csv_rows(heading, pages))
        async for chunk in chunks:
            yield chunk


async def _paginate_lines(
    movements: AsyncIterator[Movement], unit: Unit, balance_minor: int
) -> AsyncIterator[list[StatementLine]]:
    """Yield pages of statement lines, with a running balance that starts at `balance_minor`."""
    page = []
    async for movement in movements:
        balance_minor += movement.amount_minor
        page.append(
            StatementLine(
                movement.effective_at,
                movement.kind,
                unit.to_major(movement.amount_minor),
                unit.to_major(balance_minor),
                movement.reference,
                movement.description,
                movement.transaction,
                movement.position,
            )
        )
        if len(page) == _PAGE_LINES:
            yield page
            page = []
    if page:
        yield page


async def _stream_json(
    heading: _Heading, pages: AsyncIterator[list[StatementLine]]
) -> AsyncIterator[bytes]:
    yield msgspec.json.encode(heading).removesuffix(b"}") + b',"lines":['
    separator = b""
    async for page in pages:
        yield separator + msgspec.json.encode(page)[1:-1]
        separator = b","
    yield b"]}"


async def _iterate_csv_rows(
    heading: _Heading, pages: AsyncIterator[list[StatementLine]]
) -> AsyncIterator[list[tuple[object, ...]]]:
    yield [astuple(StatementLine(None, "OPENING", None, heading.opening_balance))]
    async for page in pages:
        yield [astuple(line) for line in page]
    yield [astuple(StatementLine(None, "CLOSING", None, heading.closing_balance))]
