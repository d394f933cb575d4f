from collections.abc import Sequence
from typing import Any

from psycopg import Cursor

from counterfoil.extension import Database, Id, Projection, RecordedEvent
from gift_cards.domain import GiftCardRedeemed

_TABLES = "CREATE TABLE totals (merchant uuid PRIMARY KEY, amount_minor numeric NOT NULL)"
_ADD = """
INSERT INTO totals VALUES (%s, %s) ON CONFLICT (merchant)
DO UPDATE SET amount_minor = totals.amount_minor + excluded.amount_minor
"""


def add_redemptions(cursor: Cursor[Any], records: Sequence[RecordedEvent[Any]]) -> None:
    cursor.executemany(_ADD, [(r.event.merchant, r.event.amount_minor) for r in records])


MERCHANT_TOTALS = Projection("gift_cards", 1, _TABLES, [GiftCardRedeemed], add_redemptions)
_SELECT = f"SELECT amount_minor FROM {MERCHANT_TOTALS.schema}.totals WHERE merchant = %s::uuid"


class MerchantTotals:
    def __init__(self, database: Database) -> None:
        self._database = database

    async def fetch_total_minor(self, merchant_wallet_id: Id) -> int:
        rows = await self._database.fetch_rows(_SELECT, [merchant_wallet_id])
        return int(rows[0][0]) if rows else 0
