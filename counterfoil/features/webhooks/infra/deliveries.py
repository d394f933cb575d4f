"""The delivery cursors and recent delivery attempts of each webhook."""

from collections.abc import Sequence
from datetime import datetime

import msgspec
from msgspec import Struct

from counterfoil.domain.errors import ConflictError
from counterfoil.domain.model import Id
from counterfoil.features.webhooks.domain import Webhook
from counterfoil.infra.store.postgres import Database
from counterfoil.infra.store.versions import VERSION_CHECK

TASK = "deliver webhooks"
UNBOUNDED_POSITION = 2**63 - 1
KEPT_ATTEMPTS = 1_000
MAX_REPLAYS = 100

_INSERT_CURSOR = f"""
INSERT INTO counterfoil_delivery_cursors VALUES (%s::uuid, {UNBOUNDED_POSITION}, %s)
ON CONFLICT DO NOTHING RETURNING 1
"""
_SELECT_CURSORS = """
SELECT until, position, stuck_at FROM counterfoil_delivery_cursors
WHERE webhook = %s::uuid AND position < until ORDER BY until
"""
_ADVANCE_CURSOR = f"""
WITH logged AS (
    INSERT INTO counterfoil_webhook_attempts
        (webhook, position, topic, at, duration_ms, response_status, error)
    SELECT %(webhook)s::uuid, position, topic, at, duration_ms, response_status, error
    FROM json_populate_recordset(NULL::counterfoil_webhook_attempts, %(attempts)s::json)
)
UPDATE counterfoil_delivery_cursors SET position = %(to)s, stuck_at = %(stuck_at)s
WHERE webhook = %(webhook)s::uuid AND until = %(until)s AND position = %(from)s
    AND {VERSION_CHECK}
RETURNING 1
"""
_PRUNE = f"""
WITH replayed AS (
    DELETE FROM counterfoil_delivery_cursors WHERE webhook = %(webhook)s::uuid AND position >= until
)
DELETE FROM counterfoil_webhook_attempts WHERE webhook = %(webhook)s::uuid AND number <= (
    SELECT number FROM counterfoil_webhook_attempts WHERE webhook = %(webhook)s::uuid
    ORDER BY number DESC OFFSET {KEPT_ATTEMPTS} LIMIT 1
) RETURNING 1
"""
_SKIP = """
WITH marked AS (
    UPDATE counterfoil_webhook_attempts SET skipped = true
    WHERE webhook = %(webhook)s::uuid AND number = (
        SELECT max(number) FROM counterfoil_webhook_attempts
        WHERE webhook = %(webhook)s::uuid AND position = %(position)s
    ) AND EXISTS (
        SELECT FROM counterfoil_delivery_cursors
        WHERE webhook = %(webhook)s::uuid AND stuck_at = %(position)s
    )
)
UPDATE counterfoil_delivery_cursors SET position = stuck_at, stuck_at = NULL
WHERE webhook = %(webhook)s::uuid AND stuck_at = %(position)s RETURNING 1
"""
_REPLAY = """
INSERT INTO counterfoil_delivery_cursors AS old VALUES (%s::uuid, %s, %s)
ON CONFLICT (webhook, until)
DO UPDATE SET position = least(old.position, excluded.position), stuck_at = NULL RETURNING 1
"""
_SELECT_ATTEMPTS = """
SELECT number, position, topic, at, duration_ms, response_status, error, skipped
FROM counterfoil_webhook_attempts
WHERE webhook = %s::uuid AND number < %s AND position = coalesce(%s::int8, position)
ORDER BY number DESC LIMIT %s
"""
_SET_DISABLED = f"""
UPDATE counterfoil_delivery_cursors SET is_disabled = %s
WHERE webhook = %s::uuid AND until = {UNBOUNDED_POSITION} RETURNING 1
"""
_IS_DISABLED = "SELECT 1 FROM counterfoil_delivery_cursors WHERE webhook = %s::uuid AND is_disabled"
_SELECT_RETRY_AT = "SELECT retry_at FROM counterfoil_failures WHERE task = %s AND subject = %s"
_DELETE_ALL = """
WITH attempts AS (DELETE FROM counterfoil_webhook_attempts WHERE webhook = %(webhook)s::uuid)
DELETE FROM counterfoil_delivery_cursors WHERE webhook = %(webhook)s::uuid RETURNING 1
"""


class Cursor(Struct, frozen=True):
    until: int
    position: int
    stuck_at: int | None = None


class Attempt(Struct, frozen=True):
    position: int
    topic: str
    at: datetime
    duration_ms: int
    response_status: int | None
    error: str | None
    skipped: bool = False
    retry_after_s: float = 0
    """From the response's Retry-After header. It is not stored."""


class Deliveries:
    def __init__(self, database: Database) -> None:
        self._database = database

    async def create_cursor(self, webhook: Webhook) -> None:
        """Create the live cursor of `webhook`, unless it exists."""
        await self._database.fetch_rows(_INSERT_CURSOR, [webhook.id, webhook.position])

    async def list_cursors(self, webhook: Webhook) -> list[Cursor]:
        """Return the cursors in delivery order: replays first, then the unbounded live cursor."""
        cursors = [
            Cursor(*row) for row in await self._database.fetch_rows(_SELECT_CURSORS, [webhook.id])
        ]
        has_live_cursor = cursors and cursors[-1].until == UNBOUNDED_POSITION
        return (
            cursors if has_live_cursor else [*cursors, Cursor(UNBOUNDED_POSITION, webhook.position)]
        )

    async def move_cursor(
        self, webhook: Id, cursor: Cursor, new_cursor: Cursor, attempts: Sequence[Attempt]
    ) -> bool:
        """Record `attempts`, and replace `cursor` with `new_cursor`.

        Return False, leaving the cursor unchanged, if a skip or replay has moved it concurrently.
        """
        parameters = {
            "webhook": webhook,
            "attempts": msgspec.json.encode(attempts).decode(),
            "until": cursor.until,
            "from": cursor.position,
            "to": new_cursor.position,
            "stuck_at": new_cursor.stuck_at,
        }
        updated_rows = await self._database.fetch_rows(_ADVANCE_CURSOR, parameters)
        await self._database.fetch_rows(_PRUNE, {"webhook": webhook})
        return bool(updated_rows)

    async def skip_event(self, webhook: Id, position: int) -> None:
        """Advance past the failing event at `position`. If none, raise `ConflictError`."""
        if not await self._database.fetch_rows(_SKIP, {"webhook": webhook, "position": position}):
            raise ConflictError(f"webhook {webhook} is not failing at position {position}")

    async def schedule_replay(self, webhook: Webhook, first: int, last: int) -> None:
        """Schedule redelivery of the positions `first` to `last`, inclusive."""
        *replays, live_cursor = await self.list_cursors(webhook)
        if last > live_cursor.position:
            raise ConflictError(
                f"webhook {webhook.id} has only reached position {live_cursor.position}"
            )
        if len(replays) >= MAX_REPLAYS:
            raise ConflictError(
                f"webhook {webhook.id} is at the limit of {MAX_REPLAYS} pending replays"
            )
        await self._database.fetch_rows(_REPLAY, [webhook.id, last, first - 1])

    async def list_attempts(
        self, webhook: Id, before: int, limit: int, position: int | None = None
    ) -> dict[int, Attempt]:
        """Return up to `limit` attempts numbered below `before`, by number, newest first."""
        rows = await self._database.fetch_rows(_SELECT_ATTEMPTS, [webhook, before, position, limit])
        return {number: Attempt(*columns) for number, *columns in rows}

    async def set_disabled(self, webhook_id: Id, *, is_disabled: bool) -> None:
        """A disabled webhook keeps its cursors, so enabling it delivers every pending event."""
        await self._database.fetch_rows(_SET_DISABLED, [is_disabled, webhook_id])

    async def is_disabled(self, webhook_id: Id) -> bool:
        return bool(await self._database.fetch_rows(_IS_DISABLED, [webhook_id]))

    async def fetch_retry_time(self, webhook: Id) -> datetime | None:
        """Return the time of the next retry, or None if `webhook` is not failing."""
        rows = await self._database.fetch_rows(_SELECT_RETRY_AT, [TASK, webhook])
        return rows[0][0] if rows else None

    async def delete_history(self, webhook: Id) -> None:
        """Delete the cursors and attempts of `webhook`."""
        await self._database.fetch_rows(_DELETE_ALL, {"webhook": webhook})
