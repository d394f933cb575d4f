"""The queue of requests to email a token. Enqueuing loads no user, so timing reveals none."""

from collections.abc import Collection

from counterfoil.domain.model import Id
from counterfoil.features.identity.infra.tokens import Purpose
from counterfoil.infra.background.wakeups import WakeupSender
from counterfoil.infra.store.arrays import uuids
from counterfoil.infra.store.postgres import Database

TASK_NAME = "mail tokens"

_INSERT = "INSERT INTO counterfoil_token_requests (purpose, address) VALUES (%s, %s) RETURNING 1"
_SELECT_PENDING = """
SELECT id::text FROM counterfoil_token_requests WHERE id <> ALL (%s::uuid[])
ORDER BY asked_at LIMIT %s
"""
_SELECT_UNEXPIRED = """
SELECT purpose, address FROM counterfoil_token_requests
WHERE id = %s::uuid AND asked_at > counterfoil_now() - interval '1 day'
"""
_DELETE = "DELETE FROM counterfoil_token_requests WHERE id = %s::uuid RETURNING 1"


class TokenRequests:
    def __init__(self, database: Database, wakeups: WakeupSender) -> None:
        self._database = database
        self._wakeups = wakeups

    async def add(self, purpose: Purpose, address: str) -> None:
        """Queue a token email to `address`, and wake the task that sends it."""
        await self._database.fetch_rows(_INSERT, [purpose.value, address])
        await self._wakeups.send(TASK_NAME)

    async def list_pending_ids(self, excluded_ids: Collection[Id], limit: int) -> list[Id]:
        """Return up to `limit` pending request ids not in `excluded_ids`, oldest first."""
        rows = await self._database.fetch_rows(
            _SELECT_PENDING, [uuids(excluded_ids), limit], prepare=False
        )
        return [request_id for (request_id,) in rows]

    async def find_unexpired(self, request_id: Id) -> tuple[Purpose, str] | None:
        """Return the request's purpose and address, or None if it is missing or a day old."""
        rows = await self._database.fetch_rows(_SELECT_UNEXPIRED, [request_id])
        return (Purpose(rows[0][0]), rows[0][1]) if rows else None

    async def remove(self, request_id: Id) -> None:
        await self._database.fetch_rows(_DELETE, [request_id])
