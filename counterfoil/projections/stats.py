"""Running counts of users, wallets and transactions."""

from collections import Counter
from collections.abc import Sequence
from typing import Any

from psycopg import Cursor

from counterfoil.domain.model import Event, RecordedEvent
from counterfoil.domain.transfer import TransferPosted
from counterfoil.domain.user import UserRegistered
from counterfoil.domain.wallet import WalletOpened
from counterfoil.infra.store.arrays import bigints, texts
from counterfoil.infra.store.postgres import Database
from counterfoil.projections.projection import Projection

_TABLES = """
CREATE TABLE figures (
    name text PRIMARY KEY,
    value bigint NOT NULL
) WITH (fillfactor = 20);
"""

_ADD = """
INSERT INTO figures SELECT * FROM unnest(%s::text[], %s::int8[])
ON CONFLICT (name) DO UPDATE SET value = figures.value + excluded.value
"""

_COUNTER_NAMES: dict[type[Event], str] = {
    UserRegistered: "users",
    WalletOpened: "wallets",
    TransferPosted: "transactions",
}


def _apply_events(cursor: Cursor[Any], events: Sequence[RecordedEvent[Any]]) -> None:
    """Increment the counts of users, wallets and transactions."""
    counts = Counter([_COUNTER_NAMES[type(recorded.event)] for recorded in events])
    cursor.execute(_ADD, [texts(counts), bigints(counts.values())])


STATS = Projection("stats", 1, _TABLES, _COUNTER_NAMES, _apply_events)


class Stats:
    def __init__(self, database: Database) -> None:
        self._database = database

    async def fetch_counts(self) -> Counter[str]:
        """Return the counts of users, wallets and transactions."""
        return Counter(
            dict(await self._database.fetch_rows(f"SELECT * FROM {STATS.schema}.figures"))
        )
