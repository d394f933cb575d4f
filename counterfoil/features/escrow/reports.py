"""Escrows' volume, fees and disputes, by period, chain and currency."""

from collections.abc import AsyncIterator
from dataclasses import dataclass
from datetime import date

from msgspec import Struct

from counterfoil.domain.asset import Asset, derive_asset_id
from counterfoil.domain.model import Time
from counterfoil.domain.money import divide_half_even
from counterfoil.features.escrow.projections import EscrowSums, Interval, fetch_escrow_sums
from counterfoil.infra.store.postgres import Database
from counterfoil.infra.store.snapshots import SnapshotRepository
from counterfoil.reports.formats import Format, encode_table

_RATE_SCALE = 10_000
_SECOND_US = 1_000_000


class EscrowPeriod(Struct, rename="camel", gc=False):
    period: date
    chain: str | None
    currency: str
    created: int
    funded: int
    gmv: str
    released: str
    refunded: str
    fees: str
    disputes: int
    dispute_rate: str | None
    resolved: int
    mean_resolution_seconds: int | None


@dataclass(frozen=True)
class EscrowReport:
    database: Database
    snapshots: SnapshotRepository

    async def stream_chunks(
        self,
        interval: Interval,
        period: tuple[Time, Time],
        output_format: Format,
        currency: str | None = None,
        chain: str | None = None,
    ) -> AsyncIterator[bytes]:
        """Yield an encoded table, with a row for each `interval` of `period` and each asset."""
        sums = await fetch_escrow_sums(self.database, interval, *period, currency)
        asset_ids = {code: derive_asset_id(code) for _, code, _ in sums}
        assets = await self.snapshots.get_many(Asset, asset_ids.values())
        rows = [_build_period_row(day, assets[asset_ids[code]], total) for day, code, total in sums]
        rows = [row for row in rows if chain in (None, row.chain)]
        rows.sort(key=lambda row: (row.period, row.chain or "", row.currency))
        yield encode_table(EscrowPeriod, rows, output_format)


def _build_period_row(start: date, asset: Asset, sums: EscrowSums) -> EscrowPeriod:
    to_major = asset.unit.to_major
    rate = mean_s = None
    if sums.funded:
        scaled_rate = divide_half_even(sums.disputes * _RATE_SCALE, sums.funded)
        rate = f"{scaled_rate // _RATE_SCALE}.{scaled_rate % _RATE_SCALE:04}"
    if sums.resolved:
        mean_s = divide_half_even(sums.resolution_us, sums.resolved * _SECOND_US)
    return EscrowPeriod(
        period=start,
        chain=asset.chain,
        currency=asset.unit.code,
        created=sums.created,
        funded=sums.funded,
        gmv=to_major(sums.funded_minor),
        released=to_major(sums.released_minor),
        refunded=to_major(sums.refunded_minor),
        fees=to_major(sums.fees_minor),
        disputes=sums.disputes,
        dispute_rate=rate,
        resolved=sums.resolved,
        mean_resolution_seconds=mean_s,
    )
