"""The positions, times and running balances of each wallet's transactions.

A row's key is a wallet id, or a label such as a type or a reference. The transactions themselves
are read from the log.
"""

from collections import defaultdict
from collections.abc import Collection, Mapping, Sequence
from functools import lru_cache
from hashlib import blake2b
from typing import Any

from msgspec import Struct
from psycopg import Cursor
from psycopg.rows import tuple_row

from counterfoil.domain.hold import HOLD_EVENTS
from counterfoil.domain.model import Id, RecordedEvent, Time
from counterfoil.domain.time import EARLIEST, LATEST
from counterfoil.domain.transfer import TransferPosted
from counterfoil.infra.store.arrays import bigints, numerics, texts, uuids
from counterfoil.infra.store.postgres import Database
from counterfoil.projections.projection import Projection

# Times in the log never go back, so for `entries` a span of time is a span of positions, and a
# balance is one row's running `net`. An entry with an effective time is in `dated`, where it
# invalidates no later row.
_TABLES = """
CREATE TABLE entries (
    key uuid NOT NULL,
    position bigint NOT NULL,
    net numeric NOT NULL,
    PRIMARY KEY (key, position)
);
CREATE TABLE dated (
    key uuid NOT NULL,
    position bigint NOT NULL,
    at timestamptz NOT NULL,
    amount numeric NOT NULL,
    PRIMARY KEY (key, position)
);
CREATE INDEX ON dated (key, at, position) INCLUDE (amount);
CREATE TABLE instants (
    at timestamptz PRIMARY KEY,
    first_position bigint NOT NULL
);
CREATE TABLE reached (mark text NOT NULL);
INSERT INTO reached VALUES ('');
"""

_LAST_NETS = """
SELECT array_to_string(ARRAY(
    SELECT coalesce((SELECT net FROM entries WHERE key = id ORDER BY position DESC LIMIT 1), 0)
    FROM unnest(%s::uuid[]) WITH ORDINALITY AS requested (id, n) ORDER BY n
), ' ')
"""
_ADD_ENTRIES = (
    "INSERT INTO entries SELECT unnest(%s::uuid[]), unnest(%s::int8[]), unnest(%s::numeric[])"
)
_ADD_DATED = """
INSERT INTO dated SELECT
    unnest(%s::uuid[]), unnest(%s::int8[]), unnest(%s::text[])::timestamptz, unnest(%s::numeric[])
"""
_ADD_INSTANTS = """
INSERT INTO instants SELECT unnest(%s::text[])::timestamptz, unnest(%s::int8[])
ON CONFLICT DO NOTHING
"""

Key = str
_Amounts = dict[Key, dict[int, int]]
"""What each key was credited with, by position."""

_MAX_CACHED_NETS = 100_000
_cached_nets: dict[str, dict[Key, int]] = {}
"""The last page's closing nets, by its marker. Querying them would double the cost of a page."""


@lru_cache(maxsize=1024)
def make_label_key(*parts: str) -> Key:
    """Return the index key for `parts`, such as ("kind", "PAYROLL")."""
    return blake2b("\0".join(parts).encode(), digest_size=16).hexdigest()


def make_label_keys(reference: str | None, metadata: dict[str, str] | None) -> list[Key]:
    """Return the index keys for a transaction's `reference` and `metadata`."""
    pairs = [make_label_key("metadata", *pair) for pair in metadata.items()] if metadata else []
    return pairs if reference is None else [make_label_key("reference", reference), *pairs]


def _apply_events(cursor: Cursor[Any], events: Sequence[RecordedEvent[Any]]) -> None:
    """Index transfers by wallet and label, holds by wallet, and each time's first position."""
    undated: _Amounts = defaultdict(dict)
    dated: _Amounts = defaultdict(dict)
    dates: dict[int, Time] = {}
    for recorded in events:
        event, position, amounts = recorded.event, recorded.position, undated
        if type(event) is not TransferPosted:
            for wallet_id, change_minor in event.held_changes_minor.items():
                undated[make_label_key("held", wallet_id)][position] = change_minor
            continue
        if event.effective_at:
            amounts, dates[position] = dated, event.effective_at
        for posting in event.postings:
            wallet_amounts = amounts[posting.wallet]
            wallet_amounts[position] = wallet_amounts.get(position, 0) + int(posting.amount)
        amounts[make_label_key("kind", event.kind)][position] = 0
        if event.link:
            amounts[make_label_key("link", event.link)][position] = 0
        if event.reference is not None or event.metadata:
            for key in make_label_keys(event.reference, event.metadata):
                amounts[key][position] = 0
    _add_entries(cursor.connection.cursor(row_factory=tuple_row), undated, events[-1])
    if dated:
        _add_dated(cursor, dated, dates)
    instants = {recorded.at: recorded.position for recorded in reversed(events)}
    cursor.execute(_ADD_INSTANTS, [texts(instants), bigints(instants.values())])


def _add_entries(cursor: Cursor[Any], amounts: _Amounts, last_event: RecordedEvent[Any]) -> None:
    # After a rollback, or a page by another process, the marker differs and the cache misses.
    """Insert each key's running nets, and cache the closing nets under a `last_event` marker."""
    ((marker,),) = cursor.execute("SELECT mark FROM reached").fetchall()
    nets_by_key = _cached_nets.pop(marker, {})
    if uncached_keys := [key for key in amounts if key not in nets_by_key]:
        ((nets_text,),) = cursor.execute(
            _LAST_NETS, [uuids(uncached_keys)], prepare=False
        ).fetchall()
        nets_by_key.update(zip(uncached_keys, map(int, nets_text.split()), strict=True))
    keys, positions, nets = [], [], []
    for key in sorted(amounts):  # The index is then filled sequentially.
        net = nets_by_key[key]
        for position, amount_minor in amounts[key].items():
            keys.append(key)
            positions.append(position)
            nets.append(net := net + amount_minor)
        nets_by_key[key] = net
    cursor.execute(_ADD_ENTRIES, [uuids(keys), bigints(positions), numerics(nets)])
    marker = f"{last_event.position} {last_event.stream} {last_event.at}"
    cursor.execute("UPDATE reached SET mark = %s", [marker])
    _cached_nets.clear()
    if len(nets_by_key) <= _MAX_CACHED_NETS:
        _cached_nets[marker] = nets_by_key


def _add_dated(cursor: Cursor[Any], amounts: _Amounts, dates: dict[int, Time]) -> None:
    """Insert `amounts` into `dated`, with each position's effective time from `dates`."""
    keys = sorted(amounts)
    positions = [position for key in keys for position in amounts[key]]
    columns = [
        uuids([key for key in keys for _ in amounts[key]]),
        bigints(positions),
        texts([dates[position] for position in positions]),
        numerics([amount_minor for key in keys for amount_minor in amounts[key].values()]),
    ]
    cursor.execute(_ADD_DATED, columns)


HISTORY = Projection("history", 2, _TABLES, {TransferPosted, *HOLD_EVENTS}, _apply_events)

_ENTRIES, _DATED = f"{HISTORY.schema}.entries", f"{HISTORY.schema}.dated"
_MAX_POSITION = 2**63 - 1

_BOUNDS = f"""
SELECT (SELECT first_position FROM {HISTORY.schema}.instants
        WHERE at >= %s::timestamptz ORDER BY at LIMIT 1),
    (SELECT first_position - 1 FROM {HISTORY.schema}.instants
        WHERE at > %s::timestamptz ORDER BY at LIMIT 1),
    notification_id
FROM counterfoil_tracking WHERE application_name = '{HISTORY.schema}'
"""

_IN_ENTRIES = "position BETWEEN %(low)s::int8 AND %(high)s::int8"
_IN_DATED = "at BETWEEN %(first)s::timestamptz AND %(last)s::timestamptz AND position <= %(until)s"

NET = f"""
(coalesce((SELECT net FROM {_ENTRIES} WHERE key = id AND position <= %(entries)s::int8
        ORDER BY position DESC LIMIT 1), 0)
    + coalesce((SELECT sum(amount) FROM {_DATED}
        WHERE key = id AND at {{}} %(at)s::timestamptz AND position <= %(until)s), 0))
"""
"""The net of the key `id`. Format it with `<=` to include the time `at`, or `<` to exclude it."""

_NETS = f"""
SELECT {NET}::text FROM unnest(%(keys)s::uuid[]) WITH ORDINALITY AS requested (id, n) ORDER BY n
"""

_NEWEST = f"""
SELECT DISTINCT position FROM unnest(%(keys)s::uuid[]) AS requested (id), LATERAL (
    (SELECT position FROM {_ENTRIES} WHERE key = id AND {_IN_ENTRIES} AND position < %(before)s
        ORDER BY position DESC LIMIT %(limit)s)
    UNION ALL
    (SELECT position FROM {_DATED} WHERE key = id AND {_IN_DATED} AND position < %(before)s
        ORDER BY position DESC LIMIT %(limit)s)
) AS newest ORDER BY position DESC LIMIT %(limit)s
"""

_AMONG = f"""
SELECT candidate FROM unnest(%(positions)s::int8[]) AS candidate, LATERAL (
    SELECT FROM {_ENTRIES} WHERE key = ANY (%(keys)s::uuid[]) AND position = candidate
    UNION ALL
    SELECT FROM {_DATED} WHERE key = ANY (%(keys)s::uuid[]) AND position = candidate
    LIMIT 1
) AS found
"""

_NEXT_ENTRIES = f"""
SELECT position FROM {_ENTRIES} WHERE key = %(key)s::uuid AND {_IN_ENTRIES} AND position > %(after)s
ORDER BY position LIMIT %(limit)s
"""
_NEXT_DATED = f"""
SELECT position FROM {_DATED} WHERE key = %(key)s::uuid AND {_IN_DATED}
    AND (at, position) > (%(at)s::timestamptz, %(after)s::int8)
ORDER BY at, position LIMIT %(limit)s
"""

_MAX_CANDIDATES = 10_000


class Span(Struct, frozen=True):
    """An inclusive range of effective times, as known at the position `until`."""

    first: Time = EARLIEST
    last: Time = LATEST
    until: int = _MAX_POSITION
    low: int = 1
    high: int = _MAX_POSITION
    """The records written in that period are at the positions `low` to `high`."""

    def build_parameters(self, **extra: object) -> dict[str, object]:
        """Return the fields and `extra` as SQL parameters."""
        return {name: getattr(self, name) for name in self.__struct_fields__} | extra


class History:
    def __init__(self, database: Database) -> None:
        self._database = database

    async def fetch_span(
        self, first: Time = EARLIEST, last: Time = LATEST, until: int = _MAX_POSITION
    ) -> Span:
        """Return a `Span` fixed at the current position, so that its queries are consistent."""
        ((low, high, projected_position),) = await self._database.fetch_rows(_BOUNDS, [first, last])
        until = min(until, projected_position)
        return Span(
            first, last, until, low or until + 1, until if high is None else min(high, until)
        )

    async def fetch_closing_nets(self, keys: Collection[Key], span: Span) -> list[int]:
        """Return each key's credits minus debits at the end of `span`."""
        return await self._fetch_nets(
            "<=", span.build_parameters(at=span.last, entries=span.high), keys
        )

    async def fetch_opening_nets(self, keys: Collection[Key], span: Span) -> list[int]:
        """Return each key's credits minus debits just before `span`."""
        entries = min(span.low - 1, span.until)
        return await self._fetch_nets(
            "<", span.build_parameters(at=span.first, entries=entries), keys
        )

    async def list_positions(
        self, keys: Collection[Key], before: int, limit: int, span: Span | None = None
    ) -> list[int]:
        """Return the positions of the transactions under any of `keys`, newest first."""
        parameters = (span or Span()).build_parameters(keys=uuids(keys), before=before, limit=limit)
        return await self._fetch_integers(_NEWEST, parameters, prepare=False if span else None)

    async def search_positions(
        self, filters: Sequence[Collection[Key]], before: int, limit: int, span: Span | None
    ) -> list[int]:
        """Return the positions that are under some key of every filter, newest first.

        Each iteration takes its candidates from the filter that is sparsest in that range.
        """
        matched_positions: list[int] = []
        batch_size = limit
        while True:
            positions_by_filter = [
                await self.list_positions(keys, before, batch_size, span) for keys in filters
            ]
            sparsest = min(
                positions_by_filter, key=lambda positions: (len(positions), positions[-1:])
            )
            candidates = sparsest
            for keys, positions in zip(filters, positions_by_filter, strict=True):
                if candidates and positions is not sparsest:
                    parameters = {"keys": uuids(keys), "positions": bigints(candidates)}
                    candidates = await self._fetch_integers(_AMONG, parameters, prepare=False)
            matched_positions += sorted(candidates, reverse=True)
            if len(matched_positions) >= limit or len(sparsest) < batch_size:
                return matched_positions[:limit]
            before, batch_size = sparsest[-1], min(batch_size * 4, _MAX_CANDIDATES)

    async def list_positions_after(
        self, wallet: Id, span: Span, after: tuple[Time, int], limit: int, *, dated: bool
    ) -> list[int]:
        """Return the wallet's positions after `after`, ordered by effective time.

        `dated` selects the transactions with an explicit effective time, or those without.
        """
        parameters = span.build_parameters(key=wallet, at=after[0], after=after[1], limit=limit)
        return await self._fetch_integers(
            _NEXT_DATED if dated else _NEXT_ENTRIES, parameters, False
        )

    async def _fetch_nets(
        self, comparison: str, parameters: dict[str, object], keys: Collection[Key]
    ) -> list[int]:
        """Return each key's credits minus debits. `comparison`, `<` or `<=`, applies to `at`."""
        return await self._fetch_integers(
            _NETS.format(comparison), parameters | {"keys": uuids(keys)}, False
        )

    async def _fetch_integers(
        self, statement: str, parameters: Mapping[str, object], prepare: bool | None
    ) -> list[int]:
        return [
            int(value)
            for (value,) in await self._database.fetch_rows(statement, parameters, prepare=prepare)
        ]
