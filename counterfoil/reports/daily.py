"""Volume and fees, by effective day in UTC and by currency."""

import datetime
from collections.abc import AsyncIterator
from dataclasses import dataclass

from msgspec import Struct

from counterfoil.domain.model import Time
from counterfoil.infra.store.snapshots import SnapshotRepository
from counterfoil.projections.reporting import Reporting
from counterfoil.reports.formats import Format, encode_table


class Day(Struct, gc=False):
    date: datetime.date
    currency: str
    transactions: int
    volume: str
    refunds: str
    fees: str


@dataclass(frozen=True)
class DailyReport:
    """Needs `REPORTING` to be current."""

    snapshots: SnapshotRepository
    reporting: Reporting

    async def stream_chunks(
        self,
        start_time: Time,
        end_time: Time,
        currency: str | None,
        output_format: Format,
    ) -> AsyncIterator[bytes]:
        days = []
        for day, asset, turnover in await self.reporting.fetch_daily_turnovers(
            start_time, end_time, currency
        ):
            to_major = (await self.snapshots.fetch_unit(asset)).to_major
            sums = turnover.volume_minor, turnover.refunds_minor, turnover.fees_minor
            days.append(Day(day, asset, turnover.transactions, *map(to_major, sums)))
        yield encode_table(Day, days, output_format)
