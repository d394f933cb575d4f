"""Iterates over the private parts, and deletes a user's other personal data."""

import re
from collections.abc import AsyncIterator, Collection

from msgspec import Struct

from counterfoil.audit import record
from counterfoil.domain.catalog import Catalog
from counterfoil.domain.model import Event, Id, RecordedEvent
from counterfoil.domain.refund import RefundMade
from counterfoil.infra.store.arrays import bigints, texts
from counterfoil.infra.store.postgres import Database

_PAGE_PARTS = 500
_PAGE = """
SELECT state, part, state || coalesce((
    SELECT state FROM counterfoil_events AS first WHERE event.originator_version > 1
        AND first.originator_id = event.originator_id AND first.originator_version = 1
), '') || coalesce((
    SELECT state FROM counterfoil_events AS money
    WHERE event.topic = %s AND money.notification_id = position + 1
), '')
FROM (SELECT * FROM counterfoil_private_parts WHERE position > %s ORDER BY position LIMIT %s) parts
JOIN counterfoil_events AS event ON notification_id = position ORDER BY position
"""
_DELETE = "DELETE FROM counterfoil_private_parts WHERE position = ANY (%s::int8[]) RETURNING 1"
_DELETE_USER_ROWS = """
WITH mail AS (DELETE FROM counterfoil_outbox WHERE person = %(user)s::text::uuid),
    tokens AS (DELETE FROM counterfoil_token_requests WHERE address = ANY (%(addresses)s::text[])),
    trees AS (DELETE FROM counterfoil_revenue_trees WHERE owner = %(user)s::text::uuid),
    sheets AS (DELETE FROM counterfoil_revenue_sheets WHERE owner = %(user)s::text::uuid),
    inbox AS (DELETE FROM counterfoil_inboxes WHERE person = %(user)s::text::uuid),
    marks AS (DELETE FROM counterfoil_read_marks WHERE person = %(user)s::text::uuid)
DELETE FROM counterfoil_credentials WHERE strpos(name || value, %(user)s::text) > 0 RETURNING 1
"""
_NON_ACTOR_ID = re.compile(r'(?<!"actor":)"([0-9a-f-]{36})"')


class PrivatePart(Struct, frozen=True):
    recorded_event: RecordedEvent[Event]
    about: Collection[Id]
    """The ids in its record, in the first of its stream and, for a refund, in its transfer."""


def _decode_part(line: bytes, part: bytes, context: bytes, catalog: Catalog) -> PrivatePart:
    """Decode a record with its private `part`. Set `about` to the non-actor ids in `context`."""
    return PrivatePart(
        record.decode_record(record.parse_record(line), part, catalog),
        _NON_ACTOR_ID.findall(context.decode()),
    )


class PersonalData:
    def __init__(self, database: Database, catalog: Catalog) -> None:
        self._catalog = catalog
        self._database = database

    async def iterate_parts(self) -> AsyncIterator[list[PrivatePart]]:
        """Yield pages of all private parts, including those written during the iteration."""
        after = 0
        while rows := await self._database.fetch_rows(
            _PAGE, [RefundMade.topic, after, _PAGE_PARTS]
        ):
            page = [
                _decode_part(line, part, context, self._catalog) for line, part, context in rows
            ]
            yield page
            after = page[-1].recorded_event.position

    async def delete_parts(self, positions: Collection[int]) -> None:
        if positions:
            await self._database.fetch_rows(_DELETE, [bigints(positions)])

    async def delete_rows(self, user: Id, addresses: Collection[str]) -> None:
        """Delete `user`'s credentials, queued mail, revenue records and notification settings."""
        await self._database.fetch_rows(
            _DELETE_USER_ROWS, {"user": user, "addresses": texts(addresses)}
        )
