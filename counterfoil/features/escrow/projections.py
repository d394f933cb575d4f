"""Escrow activity, summed by UTC day and asset."""

from collections import defaultdict
from collections.abc import Sequence
from datetime import date, datetime, timedelta
from typing import Any, Literal

from msgspec import Struct
from msgspec.structs import astuple
from psycopg import Cursor

from counterfoil.domain.model import RecordedEvent, Time
from counterfoil.features.escrow.domain.escrow import EscrowCreated, EscrowDecided, EscrowMoved
from counterfoil.features.escrow.domain.rules import Action
from counterfoil.infra.store.arrays import numerics, texts
from counterfoil.infra.store.postgres import Database
from counterfoil.projections.projection import Projection

Interval = Literal["day", "week", "month"]


class EscrowSums(Struct, gc=False):
    """Sums for one asset. Except in `created`, each milestone counts separately."""

    created: int = 0
    funded: int = 0
    funded_minor: int = 0
    released_minor: int = 0
    refunded_minor: int = 0
    fees_minor: int = 0
    disputes: int = 0
    resolved: int = 0
    resolution_us: int = 0


def _format_columns(template: str) -> str:
    """Format `template` with each field name of `EscrowSums`, and join with commas."""
    return ", ".join(map(template.format, EscrowSums.__struct_fields__))


_TABLES = f"""
CREATE TABLE days (
    day date NOT NULL,
    asset text COLLATE "C" NOT NULL,
    {_format_columns("{} numeric NOT NULL")},
    PRIMARY KEY (day, asset)
) WITH (fillfactor = 50);
"""
_ADD = f"""
INSERT INTO days
SELECT * FROM unnest(%s::text[]::date[], %s::text[], {_format_columns("%s::numeric[]")})
ON CONFLICT (day, asset) DO UPDATE SET {_format_columns("{0} = days.{0} + excluded.{0}")}
"""


def _add_to_daily_sums(
    cursor: Cursor[Any], events: Sequence[RecordedEvent[EscrowCreated | EscrowMoved]]
) -> None:
    days: dict[tuple[str, str], EscrowSums] = defaultdict(EscrowSums)
    for recorded in events:
        event = recorded.event
        sums = days[recorded.at[:10], event.asset]
        if isinstance(event, EscrowCreated):
            sums.created += 1
            continue
        sums.funded += len(event.parts) if event.action is Action.FUND else 0
        sums.funded_minor += int(event.funded)
        sums.released_minor += int(event.released) - int(event.fee)
        sums.refunded_minor += int(event.refunded)
        sums.fees_minor += int(event.fee)
        sums.disputes += event.action is Action.DISPUTE
        for disputed_at in event.disputes_since:
            duration = datetime.fromisoformat(recorded.at) - datetime.fromisoformat(disputed_at)
            sums.resolved += 1
            sums.resolution_us += duration // timedelta.resolution
    keys = map(texts, zip(*days, strict=True))
    columns = map(numerics, zip(*map(astuple, days.values()), strict=True))
    cursor.execute(_ADD, [*keys, *columns])


ESCROW_DAYS = Projection(
    "escrow_days", 1, _TABLES, {EscrowCreated, EscrowMoved, EscrowDecided}, _add_to_daily_sums
)

_PERIODS = f"""
SELECT date_trunc(%s, day::timestamp)::date, asset, {_format_columns("sum({})")}
FROM {ESCROW_DAYS.schema}.days
WHERE day BETWEEN %s::date AND %s::date AND asset = coalesce(%s, asset) GROUP BY 1, 2
"""


async def fetch_escrow_sums(
    database: Database, by: Interval, first: Time, last: Time, asset: str | None
) -> list[tuple[date, str, EscrowSums]]:
    """Return (period start, asset, sums) for each period from `first` to `last`, unordered."""
    rows = await database.fetch_rows(_PERIODS, [by, first[:10], last[:10], asset])
    return [(start, code, EscrowSums(*map(int, sums))) for start, code, *sums in rows]
