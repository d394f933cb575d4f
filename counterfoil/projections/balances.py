"""Wallets with their balances, and each asset's total debits and credits."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from decimal import Decimal
from typing import Any

import msgspec
from msgspec import Struct
from msgspec.structs import replace
from psycopg import Cursor
from psycopg.rows import tuple_row

from counterfoil.domain.hold import HOLD_EVENTS
from counterfoil.domain.model import Id, RecordedEvent
from counterfoil.domain.transfer import TransferPosted
from counterfoil.domain.wallet import CREDIT_SIGN, FreezeSet, LimitSet, Wallet, WalletOpened
from counterfoil.domain.wallet_changes import WalletClosed, WalletMetadataSet, WalletRenamed
from counterfoil.infra.coalesce import Coalescer
from counterfoil.infra.store.arrays import bigints, byteas, numerics, texts, uuids
from counterfoil.infra.store.postgres import Database, Row
from counterfoil.projections.history import make_label_key
from counterfoil.projections.projection import Projection

# What changes with every posting is in a narrow table of its own, where it is cheap to rewrite.
_TABLES = """
CREATE TABLE wallets (
    id uuid PRIMARY KEY,
    position bigint NOT NULL,
    name text COLLATE "C" NOT NULL,
    asset text NOT NULL,
    owner uuid,
    wallet bytea NOT NULL,
    credit_sign smallint NOT NULL,
    held_key uuid NOT NULL,
    metadata jsonb
);
CREATE INDEX ON wallets (owner, position) WHERE owner IS NOT NULL;
CREATE INDEX ON wallets (position);
CREATE INDEX ON wallets (asset, position);
CREATE INDEX ON wallets (name);
CREATE INDEX ON wallets USING gin (metadata jsonb_path_ops) WHERE metadata IS NOT NULL;
CREATE TABLE balances (
    id uuid PRIMARY KEY,
    debits numeric NOT NULL,
    credits numeric NOT NULL,
    held numeric NOT NULL
) WITH (fillfactor = 40);
"""

_INSERT_WALLETS = """
INSERT INTO wallets SELECT id, position, name, asset, nullif(owner, '')::uuid, wallet,
    credit_sign, held_key, nullif(metadata, '')::jsonb
FROM unnest(
    %s::uuid[], %s::int8[], %s::text[], %s::text[], %s::text[], %s::bytea[],
    %s::int8[], %s::uuid[], %s::text[]
) AS new (id, position, name, asset, owner, wallet, credit_sign, held_key, metadata)
"""
_UPDATE_WALLET = """
UPDATE wallets SET wallet = %s, name = %s, metadata = nullif(%s, '')::jsonb WHERE id = %s
"""

_MERGE_BALANCES = """
MERGE INTO balances AS b USING unnest(%s::uuid[], %s::numeric[], %s::numeric[], %s::numeric[])
    AS new (id, debits, credits, held) ON b.id = new.id
WHEN MATCHED THEN UPDATE
    SET debits = b.debits + new.debits, credits = b.credits + new.credits, held = b.held + new.held
WHEN NOT MATCHED THEN INSERT VALUES (new.id, new.debits, new.credits, new.held)
"""
_decode = msgspec.json.Decoder(Wallet).decode


def encode_metadata(metadata: Mapping[str, str] | None) -> str:
    """Return `metadata` as JSON, or an empty string if it has no keys."""
    return msgspec.json.encode(metadata).decode() if metadata else ""


def _apply_events(cursor: Cursor[Any], events: Sequence[RecordedEvent[Any]]) -> None:
    """Insert or update wallets, and add the postings and holds to their balances."""
    opened_wallets: dict[int, Wallet] = {}
    debits: dict[Id, int] = defaultdict(int)
    credits_: dict[Id, int] = defaultdict(int)
    held: dict[Id, int] = defaultdict(int)
    wallet_changes = []
    for recorded in events:
        if type(recorded.event) is TransferPosted:
            for posting in recorded.event.postings:
                amount_minor = int(posting.amount)
                if amount_minor < 0:
                    debits[posting.wallet] -= amount_minor
                else:
                    credits_[posting.wallet] += amount_minor
        elif type(recorded.event) is WalletOpened:
            opened_wallets[recorded.position] = recorded.event.evolve(None, recorded)
        elif type(recorded.event) in HOLD_EVENTS:
            for wallet_id, change_minor in recorded.event.held_changes_minor.items():
                held[wallet_id] += change_minor
        else:
            wallet_changes.append(recorded)
    if wallets := opened_wallets.values():
        columns = [
            uuids([wallet.id for wallet in wallets]),
            bigints(opened_wallets),
            texts([wallet.name for wallet in wallets]),
            texts([wallet.asset for wallet in wallets]),
            texts([wallet.owner or "" for wallet in wallets]),
            byteas([msgspec.json.encode(wallet) for wallet in wallets]),
            bigints([CREDIT_SIGN[wallet.kind] for wallet in wallets]),
            uuids([make_label_key("held", wallet.id) for wallet in wallets]),
            texts([encode_metadata(wallet.metadata) for wallet in wallets]),
        ]
        cursor.execute(_INSERT_WALLETS, columns)
    for recorded in wallet_changes:
        _update_wallet(cursor.connection.cursor(row_factory=tuple_row), recorded)
    if changed_ids := sorted(debits.keys() | credits_.keys() | held.keys()):
        sums = [
            numerics([side.get(wallet_id, 0) for wallet_id in changed_ids])
            for side in (debits, credits_, held)
        ]
        cursor.execute(_MERGE_BALANCES, [uuids(changed_ids), *sums], prepare=False)


def _update_wallet(cursor: Cursor[Row], recorded: RecordedEvent[Any]) -> None:
    """Apply the event `recorded` to its wallet's stored state, name and metadata."""
    (row,) = cursor.execute(
        "SELECT wallet FROM wallets WHERE id = %s", [recorded.stream]
    ).fetchall()
    wallet = recorded.event.evolve(_decode(row[0]), recorded)
    columns = msgspec.json.encode(wallet), wallet.name, encode_metadata(wallet.metadata)
    cursor.execute(_UPDATE_WALLET, [*columns, wallet.id])


BALANCES = Projection(
    "balances",
    2,
    _TABLES,
    {
        WalletOpened,
        WalletRenamed,
        WalletMetadataSet,
        WalletClosed,
        FreezeSet,
        LimitSet,
        TransferPosted,
        *HOLD_EVENTS,
    },
    _apply_events,
)

_SELECT = f"""
SELECT position, wallet, coalesce(credits - debits, 0), coalesce(held, 0)
FROM {BALANCES.schema}.wallets LEFT JOIN {BALANCES.schema}.balances USING (id)
"""


class Totals(Struct, frozen=True):
    asset: str
    debits_minor: int
    credits_minor: int


class Balances:
    def __init__(self, database: Database) -> None:
        self._database = database
        self.wallet = Coalescer(self._fetch_by_id).get

    async def search_wallets(
        self,
        before: int,
        limit: int,
        *,
        prefix: str | None = None,
        owner: Id | None = None,
        asset: str | None = None,
        metadata: Mapping[str, str] | None = None,
    ) -> dict[int, Wallet]:
        """Return the wallets that match the filters, newest first, by opening position."""
        filters = {
            "name ^@ %s": prefix,
            "owner = %s::uuid": owner,
            "asset = %s": asset,
            "metadata @> %s::jsonb": encode_metadata(metadata),
        }
        active_filters = {condition: value for condition, value in filters.items() if value}
        condition = " AND ".join([*active_filters, "position < %s ORDER BY position DESC LIMIT %s"])
        return await self._select_wallets(
            condition, [*active_filters.values(), before, limit], prepare=False
        )

    async def fetch_position(self) -> int:
        """Return the position of this read model."""
        ((position,),) = await self._database.fetch_rows(
            "SELECT notification_id FROM counterfoil_tracking WHERE application_name = %s",
            [BALANCES.schema],
        )
        return int(position)

    async def fetch_all_wallets(self) -> tuple[int, list[Wallet]]:
        """Return a position and all wallets open at it, oldest first and without balances."""
        position = await self.fetch_position()
        rows = await self._database.fetch_rows(
            f"SELECT wallet FROM {BALANCES.schema}.wallets WHERE position <= %s ORDER BY position",
            [position],
        )
        return position, [_decode(wallet) for (wallet,) in rows]

    async def fetch_owned_wallet_ids(self, owner: Id) -> set[Id]:
        statement = f"SELECT id::text FROM {BALANCES.schema}.wallets WHERE owner = %s::uuid"
        return {wallet for (wallet,) in await self._database.fetch_rows(statement, [owner])}

    async def fetch_totals(self) -> list[Totals]:
        """Return each asset's total debits and credits."""
        rows = await self._database.fetch_rows(
            f"SELECT asset, sum(debits), sum(credits) FROM {BALANCES.schema}.wallets"
            f" JOIN {BALANCES.schema}.balances USING (id) GROUP BY asset ORDER BY asset"
        )
        return [Totals(asset, int(debits), int(credits_)) for asset, debits, credits_ in rows]

    async def _fetch_by_id(self, ids: set[Id]) -> dict[Id, Wallet]:
        wallets_by_position = await self._select_wallets("id = ANY (%s::uuid[])", [uuids(ids)])
        return {wallet.id: wallet for wallet in wallets_by_position.values()}

    async def _select_wallets(
        self, condition: str, parameters: Sequence[Any], prepare: bool | None = None
    ) -> dict[int, Wallet]:
        """Return the wallets that match the SQL `condition`, with balances, by opening position."""
        rows = await self._database.fetch_rows(
            f"{_SELECT} WHERE {condition}", parameters, prepare=prepare
        )
        return {position: _add_balances(_decode(wallet), *sums) for position, wallet, *sums in rows}


def _add_balances(wallet: Wallet, net: Decimal, held: Decimal) -> Wallet:
    """Return `wallet` with `held`, and with `net` (credits minus debits) signed by its kind."""
    return replace(wallet, balance_minor=CREDIT_SIGN[wallet.kind] * int(net), held_minor=int(held))
