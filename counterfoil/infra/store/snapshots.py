"""The ledger state as of the last commit: one row for each aggregate and alias."""

from collections.abc import AsyncIterator, Iterable, Mapping

import msgspec

from counterfoil.domain.asset import Asset, derive_asset_id
from counterfoil.domain.catalog import Catalog
from counterfoil.domain.model import Aggregate, Alias, State
from counterfoil.domain.money import Unit
from counterfoil.infra.coalesce import Coalescer
from counterfoil.infra.store.arrays import Array, byteas, texts
from counterfoil.infra.store.postgres import Database, Row

SELECT = "SELECT key, state FROM counterfoil_snapshots WHERE key = ANY (%s::text[])"
_WITH_PREFIX = "SELECT key, state FROM counterfoil_snapshots WHERE key ^@ %s"

_WITH_TYPE = """
SELECT key, state FROM counterfoil_snapshots WHERE key > %s AND state ^@ %s ORDER BY key LIMIT 500
"""

_encode = msgspec.json.Encoder().encode


def encode_columns(states: Mapping[str, State]) -> list[Array]:
    """Encode `states` as a key array and a JSON array."""
    return [texts(states), byteas([_encode(state) for state in states.values()], "text")]


def decode(rows: Iterable[Row], catalog: Catalog) -> dict[str, State]:
    """Decode (key, JSON) rows into states by key."""
    return {key: catalog.decode_state(state) for key, state in rows}


class SnapshotRepository:
    """Reads current states without the append lock, as authentication must."""

    def __init__(self, database: Database, catalog: Catalog) -> None:
        self.catalog = catalog
        self._database = database
        self._states = Coalescer(self.fetch)
        self._units: dict[str, Unit] = {}

    async def find[A: Aggregate](self, aggregate_type: type[A], key: str) -> A | None:
        """Return the aggregate with the id or alias `key`, if it is of `aggregate_type`."""
        state = await self._states.get(key)
        if type(state) is Alias:
            state = await self._states.get(state.target)
        return state if type(state) is aggregate_type else None

    async def get_many[A: Aggregate](
        self, aggregate_type: type[A], ids: Iterable[str]
    ) -> dict[str, A]:
        """Return the aggregates by id, omitting missing ids, aliases and other types."""
        states = await self.fetch(set(ids))
        return {key: state for key, state in states.items() if type(state) is aggregate_type}

    async def list_by_alias_prefix[A: Aggregate](
        self, aggregate_type: type[A], alias_prefix: str
    ) -> list[A]:
        """Return every aggregate with an alias under `alias_prefix`. The result is not paged."""
        aliases = decode(
            await self._database.fetch_rows(_WITH_PREFIX, [alias_prefix]), self.catalog
        ).values()
        states = await self.fetch({key for alias in aliases for key in alias.get_related_keys()})
        return [state for state in states.values() if type(state) is aggregate_type]

    async def iterate_pages[A: Aggregate](self, aggregate_type: type[A]) -> AsyncIterator[list[A]]:
        """Yield pages of all such aggregates. A full scan: use it only in background tasks."""
        after, json_prefix = "", f'{{"type":"{aggregate_type.get_type_tag()}",'
        while states := decode(
            await self._database.fetch_rows(_WITH_TYPE, [after, json_prefix], prepare=False),
            self.catalog,
        ):
            yield [state for state in states.values() if type(state) is aggregate_type]
            after = max(states)

    async def fetch_unit(self, code: str) -> Unit:
        """Return the unit of the existing asset `code`. It is cached: decimals never change."""
        if code not in self._units:
            asset = await self.find(Asset, derive_asset_id(code))
            assert asset
            self._units[code] = asset.unit
        return self._units[code]

    async def find_credential(self, name: str) -> str | None:
        """Return the stored credential `name`, such as a password hash."""
        rows = await self._database.fetch_rows(
            "SELECT value FROM counterfoil_credentials WHERE name = %s", [name]
        )
        return rows[0][0] if rows else None

    async def fetch(self, keys: set[str]) -> dict[str, State]:
        """Return the states of those `keys` that exist, without resolving aliases."""
        return decode(await self._database.fetch_rows(SELECT, [texts(keys)]), self.catalog)
