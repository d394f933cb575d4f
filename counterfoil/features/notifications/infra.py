"""The queue of email notifications. Addresses and text are not stored, but loaded when sending."""

from collections.abc import Collection, Sequence
from datetime import datetime

from msgspec import Struct

from counterfoil.domain.model import Id
from counterfoil.infra.store.arrays import bigints, texts, uuids
from counterfoil.infra.store.postgres import Database

MAX_REFUSALS = 80
"""For a full or disabled mailbox. With a backoff of 1 to 60 minutes, it is about three days."""

_INSERT = """
INSERT INTO counterfoil_outbox (person, position, occasion, category)
SELECT unnest(%s::uuid[]), unnest(%s::int8[]), unnest(%s::text[]), unnest(%s::text[])
ON CONFLICT DO NOTHING RETURNING 1
"""

_NOW = "(SELECT counterfoil_now())"  # As a subquery, it can bound a scan of the index.

_SELECT_DUE = f"""
SELECT person::text, position, occasion, category, refusals FROM counterfoil_outbox
WHERE category = %s AND due_at <= {_NOW} ORDER BY due_at, position LIMIT %s
"""

_SELECT_DUE_CATEGORIES = f"""
SELECT requested FROM unnest(%s::text[]) AS requested
WHERE (SELECT min(due_at) FROM counterfoil_outbox WHERE category = requested) <= {_NOW}
"""

_WHERE_ITEM = "WHERE person = %s::uuid AND position = %s RETURNING 1"
_DEFER = f"""
UPDATE counterfoil_outbox SET refusals = %s, due_at = %s + %s * interval '1 minute'
{_WHERE_ITEM}
"""


class Item(Struct, frozen=True, gc=False):
    person: Id
    position: int
    occasion: str
    category: str
    refusals: int = 0


class Outbox:
    def __init__(self, database: Database) -> None:
        self._database = database

    async def add_items(self, items: Sequence[Item]) -> None:
        columns = [
            uuids([item.person for item in items]),
            bigints([item.position for item in items]),
            texts([item.occasion for item in items]),
            texts([item.category for item in items]),
        ]
        await self._database.fetch_rows(_INSERT, columns)

    async def list_due_categories(self, categories: Collection[str]) -> list[str]:
        """Return the subset of `categories` that have a due item."""
        rows = await self._database.fetch_rows(
            _SELECT_DUE_CATEGORIES, [texts(categories)], prepare=False
        )
        return [category for (category,) in rows]

    async def list_due_items(self, category: str, limit: int) -> list[Item]:
        """Return up to `limit` due items of `category`, earliest first."""
        rows = await self._database.fetch_rows(_SELECT_DUE, [category, limit], prepare=False)
        return [Item(*row) for row in rows]

    async def count_items(self) -> int:
        return int(
            (await self._database.fetch_rows("SELECT count(*) FROM counterfoil_outbox"))[0][0]
        )

    async def remove_item(self, item: Item) -> None:
        statement = f"DELETE FROM counterfoil_outbox {_WHERE_ITEM}"
        await self._database.fetch_rows(statement, [item.person, item.position], prepare=False)

    async def defer_item(self, item: Item, now: datetime, *, refused: bool) -> None:
        """Move `item` to the back of the queue, with exponential backoff if `refused`."""
        delay_minutes = min(2**item.refusals, 60) if refused else 0
        parameters = [item.refusals + refused, now, delay_minutes, item.person, item.position]
        await self._database.fetch_rows(_DEFER, parameters, prepare=False)
