"""Finds the webhooks that have events to deliver, from the core's read models."""

from collections.abc import Collection

from counterfoil.domain.model import Id
from counterfoil.features.webhooks.infra.deliveries import UNBOUNDED_POSITION
from counterfoil.infra.store.arrays import uuids
from counterfoil.infra.store.postgres import Database
from counterfoil.projections.activity import ACTIVITY
from counterfoil.projections.directory import DIRECTORY

_DUE = f"""
WITH hook AS MATERIALIZED (
    SELECT id, tags[1]::uuid AS owner, tags[2] = 'LIVE' AS live, tags[3] = 'LOG' AS whole_log
    FROM {DIRECTORY.schema}.aggregates WHERE kind = 'Webhook' AND id <> ALL (%s::uuid[])
)
SELECT id::text FROM hook
LEFT JOIN counterfoil_delivery_cursors AS sent ON webhook = id AND until = {UNBOUNDED_POSITION}
WHERE CASE
    WHEN NOT live THEN sent.position IS NOT NULL
    WHEN sent.is_disabled THEN false
    WHEN NOT (SELECT 'ACTIVE' = ANY (tags) FROM {DIRECTORY.schema}.aggregates WHERE id = owner)
        THEN false
    WHEN sent.position IS NULL THEN true
    WHEN EXISTS (
        SELECT FROM counterfoil_delivery_cursors
        WHERE webhook = id AND until < {UNBOUNDED_POSITION} AND position < until
    ) THEN true
    WHEN whole_log THEN sent.position < (SELECT position FROM counterfoil_log_head)
    ELSE EXISTS (
        SELECT FROM {ACTIVITY.schema}.activity WHERE person = owner AND position > sent.position
    )
END LIMIT %s
"""


async def list_due_webhooks(
    database: Database, excluded_ids: Collection[Id], limit: int
) -> list[Id]:
    """Return the ids of webhooks with undelivered events, or deleted with cursors left."""
    return [
        webhook_id
        for (webhook_id,) in await database.fetch_rows(_DUE, [uuids(excluded_ids), limit])
    ]
