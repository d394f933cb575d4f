"""Each user's activity: the announced events of the aggregates that they are a party to."""

from collections import defaultdict
from collections.abc import Collection, Mapping, Sequence
from itertools import chain
from typing import Any

from psycopg import Cursor
from psycopg.rows import tuple_row

from counterfoil.domain.catalog import CORE_CATALOG, Catalog
from counterfoil.domain.model import Event, Id, RecordedEvent
from counterfoil.domain.transfer import Kind, TransferPosted
from counterfoil.infra.store.arrays import bigints, texts, uuids
from counterfoil.infra.store.postgres import Database
from counterfoil.projections.projection import Projection

_TABLES = """
CREATE TABLE parties (subject uuid, person uuid, PRIMARY KEY (subject, person));
CREATE TABLE activity (
    person uuid,
    position bigint,
    topic text NOT NULL,
    side text NOT NULL,
    PRIMARY KEY (person, position)
);
CREATE INDEX ON activity (position);
"""

_INSERT_PARTIES = "INSERT INTO parties SELECT unnest(%s::uuid[]), unnest(%s::uuid[])"
_PARTIES = "SELECT subject::text, person::text FROM parties WHERE subject = ANY (%s::uuid[])"
_INSERT_ACTIVITY = """
INSERT INTO activity
SELECT unnest(%s::uuid[]), unnest(%s::int8[]), unnest(%s::text[]), unnest(%s::text[])
"""

OCCASION = "rtrim(topic || ' ' || side)"
"""The notification type of a row: its topic and the user's side."""


_SIDES_BY_KIND = {
    Kind.DEPOSIT: ("deposit", "deposit"),
    Kind.WITHDRAWAL: ("withdrawn", "withdrawn"),
    Kind.PAYROLL: ("wages", "salary"),
    Kind.ESCROW_FUNDING: ("escrow", "escrow"),
    Kind.ESCROW_RELEASE: ("escrow", "escrow"),
    Kind.ESCROW_REFUND: ("escrow", "escrow"),
}
"""The debit side and the credit side, for transfer kinds other than plain payments."""


def _get_sides_by_user(
    event: Event, streams: Sequence[Id], parties: Mapping[Id, list[Id]]
) -> dict[Id, str]:
    """Return the side of each party to `event`. For a transfer, it is the money's direction."""
    if type(event) is not TransferPosted:
        return {
            user_id: event.get_side(user_id)
            for stream in streams
            for user_id in parties.get(stream, ())
        }
    debit_side, credit_side = _SIDES_BY_KIND.get(event.kind, ("sent", "received"))
    sides: dict[Id, str] = {}
    for posting in event.postings:
        for user_id in parties.get(posting.wallet, ()):
            side = debit_side if posting.amount.startswith("-") else credit_side
            sides[user_id] = side if sides.get(user_id, side) == side else "moved"
    return sides


def _apply_events(cursor: Cursor[Any], events: Sequence[RecordedEvent[Any]]) -> None:
    """Store new parties, then an activity row for each party to each announced event."""
    if new_parties := {
        (recorded.stream, user_id)
        for recorded in events
        for user_id in recorded.event.parties(recorded)
    }:
        cursor.execute(
            _INSERT_PARTIES, [uuids(column) for column in zip(*new_parties, strict=True)]
        )

    announced_events = [recorded for recorded in events if recorded.event.announced]
    subjects = [recorded.event.subjects(recorded) for recorded in announced_events]
    parties: dict[Id, list[Id]] = defaultdict(list)
    reader = cursor.connection.cursor(row_factory=tuple_row)
    subject_ids = uuids(set(chain.from_iterable(subjects)))
    for subject, user_id in reader.execute(_PARTIES, [subject_ids], prepare=False):
        parties[subject].append(user_id)
    if parties:
        rows = [
            (user_id, recorded.position, recorded.event.topic, side)
            for recorded, streams in zip(announced_events, subjects, strict=True)
            for user_id, side in _get_sides_by_user(recorded.event, streams, parties).items()
        ]
        user_ids, positions, topics, sides = zip(*rows, strict=True)
        cursor.execute(
            _INSERT_ACTIVITY, [uuids(user_ids), bigints(positions), texts(topics), texts(sides)]
        )


def make_activity_projection(catalog: Catalog) -> Projection:
    events = [
        event for event in catalog.events if event.announced or event.parties is not Event.parties
    ]
    return Projection("activity", 1, _TABLES, events, _apply_events)


ACTIVITY = make_activity_projection(CORE_CATALOG)

_SELECT_POSITION = f"""
SELECT notification_id FROM counterfoil_tracking WHERE application_name = '{ACTIVITY.schema}'
"""

_AFTER = f"""
SELECT position FROM {ACTIVITY.schema}.activity
WHERE person = %s::uuid AND position > %s AND position <= %s AND topic = ANY (%s::text[])
ORDER BY position LIMIT %s
"""

_ACTIVE = f"""
SELECT who::text FROM unnest(%s::uuid[]) AS who, LATERAL (
    SELECT FROM {ACTIVITY.schema}.activity
    WHERE person = who AND position > %s AND position <= %s LIMIT 1
) AS found
"""

_BETWEEN = f"""
SELECT person::text, position, {OCCASION} FROM {ACTIVITY.schema}.activity
WHERE position > %s AND position <= %s AND {OCCASION} = ANY (%s::text[])
"""

_SELECT_PARTY_SUBJECTS = f"""
SELECT subject::text FROM {ACTIVITY.schema}.parties
WHERE subject = ANY (%s::uuid[]) AND person = %s::uuid
"""


class Activity:
    def __init__(self, database: Database) -> None:
        self._database = database

    async def fetch_position(self) -> int:
        """Return the position of this read model."""
        return int((await self._database.fetch_rows(_SELECT_POSITION))[0][0])

    async def list_positions(
        self, user_id: Id, after: int, until: int, topics: Collection[str], limit: int
    ) -> list[int]:
        """Return the user's positions with `topics` in (`after`, `until`], oldest first."""
        rows = await self._database.fetch_rows(
            _AFTER, [user_id, after, until, texts(topics), limit]
        )
        return [position for (position,) in rows]

    async def filter_active_users(
        self, user_ids: Collection[Id], after: int, until: int
    ) -> list[Id]:
        """Return those of `user_ids` with any activity in (`after`, `until`]."""
        rows = await self._database.fetch_rows(_ACTIVE, [uuids(user_ids), after, until])
        return [user_id for (user_id,) in rows]

    async def list_entries(
        self, after: int, until: int, occasions: Collection[str]
    ) -> list[tuple[Id, int, str]]:
        """Return (user id, position, occasion) for all activity in (`after`, `until`]."""
        return await self._database.fetch_rows(
            _BETWEEN, [after, until, texts(occasions)], prepare=False
        )

    async def filter_subjects_by_party(self, user_id: Id, subjects: Collection[Id]) -> set[Id]:
        """Return those of `subjects` that the user is a party to."""
        rows = await self._database.fetch_rows(_SELECT_PARTY_SUBJECTS, [uuids(subjects), user_id])
        return {subject for (subject,) in rows}
