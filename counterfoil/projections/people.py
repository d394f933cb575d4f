"""Searches users by name, email or external id. Only the snapshots hold those."""

import re
from collections.abc import Collection

from counterfoil.domain.model import Id
from counterfoil.infra.store.arrays import texts
from counterfoil.infra.store.postgres import Database
from counterfoil.projections.directory import DIRECTORY

_SEARCH = f"""
SELECT position, id::text FROM {DIRECTORY.schema}.aggregates
WHERE kind = 'User' AND tags @> %s::text[] AND position < %s AND (
    SELECT concat_ws(' ',
        who ->> 'firstName', who ->> 'lastName', who ->> 'email', who ->> 'externalId'
    ) ~ %s
    FROM counterfoil_snapshots AS snapshot, json_extract_path(snapshot.state::json, 'profile') who
    WHERE key = id::text
) ORDER BY position DESC LIMIT %s
"""


def _build_caseless_pattern(text: str) -> str:
    """Return a case-insensitive regex for `text`. In the C locale, Postgres folds only ASCII."""
    case_variants = (sorted({char, char.lower(), char.upper()}) for char in text)
    return "".join(f"(?:{'|'.join(map(re.escape, variants))})" for variants in case_variants)


class People:
    def __init__(self, database: Database) -> None:
        self._database = database

    async def search(
        self, text: str, tags: Collection[str], before: int, limit: int
    ) -> dict[int, Id]:
        """Return the ids of users with `tags` whose profile contains `text`, by position."""
        parameters = [texts(tags), before, _build_caseless_pattern(text), limit]
        return dict(await self._database.fetch_rows(_SEARCH, parameters, prepare=False))
