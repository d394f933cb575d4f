"""Each user's notifications: their activity, with read marks and muted types.

The last two are in ordinary tables, because they are not ledger state.
"""

from collections.abc import Collection

from counterfoil.domain.model import Id
from counterfoil.infra.store.arrays import bigints, texts, uuids
from counterfoil.infra.store.postgres import Database
from counterfoil.projections.activity import ACTIVITY, OCCASION

MAX_UNREAD = 1_000

_READ_THROUGH = (
    "coalesce((SELECT read_through FROM counterfoil_inboxes WHERE person = %(person)s), 0)"
)

_UNREAD = f"""
position > {_READ_THROUGH} AND NOT EXISTS (
    SELECT FROM counterfoil_read_marks AS mark
    WHERE mark.person = %(person)s AND mark.position = activity.position
)
"""

_FROM_USER_ACTIVITY = f"FROM {ACTIVITY.schema}.activity WHERE person = %(person)s"
_FROM_SELECTED = f"{_FROM_USER_ACTIVITY} AND {OCCASION} = ANY (%(occasions)s::text[])"

_PAGE = f"""
SELECT position, {OCCASION}, NOT ({_UNREAD}) {_FROM_SELECTED}
AND position < %(before)s AND (NOT %(unread)s OR {_UNREAD}) ORDER BY position DESC LIMIT %(limit)s
"""

_COUNT = (
    f"SELECT count(*) FROM (SELECT {_FROM_SELECTED} AND {_UNREAD} LIMIT {MAX_UNREAD}) AS unread"
)

_MARK = f"""
INSERT INTO counterfoil_read_marks SELECT person, position {_FROM_USER_ACTIVITY}
AND position = ANY (%(positions)s::int8[]) AND {_UNREAD} ON CONFLICT DO NOTHING RETURNING 1
"""

_MARK_THROUGH = f"""
WITH covered AS (
    DELETE FROM counterfoil_read_marks WHERE person = %(person)s AND position <= %(position)s
)
INSERT INTO counterfoil_inboxes AS inbox (person, read_through)
SELECT %(person)s, coalesce(max(position), 0) {_FROM_USER_ACTIVITY} AND position <= %(position)s
ON CONFLICT (person) DO UPDATE
SET read_through = greatest(inbox.read_through, excluded.read_through) RETURNING 1
"""

_MUTED = """
SELECT person::text, unnest(muted) FROM counterfoil_inboxes WHERE person = ANY (%s::uuid[])
"""

_UPDATE_MUTED = """
INSERT INTO counterfoil_inboxes AS inbox (person, muted) VALUES (%s::uuid, %s::text[])
ON CONFLICT (person) DO UPDATE SET muted = ARRAY(
    SELECT unnest(inbox.muted || excluded.muted) EXCEPT SELECT unnest(%s::text[])
) RETURNING 1
"""


class Inboxes:
    def __init__(self, database: Database) -> None:
        self._database = database

    async def fetch_page(
        self, user_id: Id, occasions: Collection[str], before: int, limit: int, *, unread: bool
    ) -> dict[int, tuple[str, bool]]:
        """Return (occasion, is_read) by position, newest first."""
        filters = {"person": user_id, "occasions": texts(occasions), "unread": unread}
        parameters = filters | {"before": before, "limit": limit}
        rows = await self._database.fetch_rows(_PAGE, parameters, prepare=False)
        return {position: (occasion, is_read) for position, occasion, is_read in rows}

    async def count_unread(self, user_id: Id, occasions: Collection[str]) -> int:
        """Return the number of unread notifications, at most `MAX_UNREAD`."""
        parameters = {"person": user_id, "occasions": texts(occasions)}
        return int((await self._database.fetch_rows(_COUNT, parameters, prepare=False))[0][0])

    async def mark_read(self, user_id: Id, positions: Collection[int]) -> None:
        await self._database.fetch_rows(_MARK, {"person": user_id, "positions": bigints(positions)})

    async def mark_read_through(self, user_id: Id, position: int) -> None:
        """Mark the existing notifications up to `position` as read, but no future one."""
        await self._database.fetch_rows(_MARK_THROUGH, {"person": user_id, "position": position})

    async def fetch_muted(self, user_ids: Collection[Id]) -> set[tuple[Id, str]]:
        """Return the (user id, notification setting) pairs that are muted."""
        return set(await self._database.fetch_rows(_MUTED, [uuids(user_ids)], prepare=False))

    async def set_preferences(
        self, user_id: Id, *, off: Collection[str], on: Collection[str]
    ) -> None:
        """Mute the settings in `off`, and unmute those in `on`."""
        await self._database.fetch_rows(_UPDATE_MUTED, [user_id, texts(off), texts(on)])
