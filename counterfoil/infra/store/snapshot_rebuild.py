"""Rebuilds the snapshots from the log, concurrently with writers."""

from collections.abc import Collection, Iterator, Mapping
from functools import partial
from itertools import batched

import msgspec
from psycopg import Connection

from counterfoil.audit.record import LogIntegrityError
from counterfoil.audit.verify import ProgressCallback, Verifier
from counterfoil.domain.catalog import Catalog
from counterfoil.domain.model import State
from counterfoil.infra.store import snapshots, versions
from counterfoil.infra.store.arrays import texts
from counterfoil.infra.store.log import PAGE_RECORDS, LogTail
from counterfoil.infra.store.migrate import LOCK_APPENDS
from counterfoil.infra.store.postgres import Datastore, Row

type States = Mapping[str, State | None]

_BATCH_SIZE = 10_000
_BEGIN_LOCKED = f"""
SET TRANSACTION ISOLATION LEVEL READ COMMITTED;
SET LOCAL idle_in_transaction_session_timeout = '30s';
{LOCK_APPENDS}
"""
_DELETE = "DELETE FROM counterfoil_snapshots WHERE key = ANY (%s::text[])"
_INSERT = "INSERT INTO counterfoil_snapshots SELECT unnest(%s::text[]), unnest(%s::text[])"


def rebuild_snapshots(datastore: Datastore, tail: LogTail, progress: ProgressCallback) -> int:
    """Make every snapshot equal to the replay of the log. Return how many differed.

    The replay and the comparison hold no lock. The append lock is held only to replay the records
    written since, and to store the snapshots that differed or that those records changed.
    """
    verifier = Verifier((), tail.fetch_private_parts, progress, catalog=tail.catalog)
    states = verifier.ledger_state.states

    def replay_until(position: int) -> None:
        pages = tail.iterate_encoded_pages(verifier.head.position, position)
        verifier.read(pages, partial(tail.iterate_encoded_pages, 0, position))

    while (position := tail.fetch_head().position) - verifier.head.position > PAGE_RECORDS:
        replay_until(position)
    with datastore.connect() as connection:
        with connection.transaction():
            ((position,),) = connection.execute("SELECT position FROM counterfoil_log_head")
            replay_until(position)
            differing_keys = set(iterate_differing_keys(connection, states, tail.catalog))
        if not differing_keys and versions.has_current_snapshots(connection):
            return 0
        compared_states = dict(states)
        replay_until(tail.fetch_head().position)
        with connection.transaction():
            connection.execute(_BEGIN_LOCKED)
            replay_until((head := tail.fetch_head()).position)
            if verifier.head != head:
                raise LogIntegrityError(
                    head.position, "the log does not end where the server last committed"
                )
            changed_keys = {k for k, state in states.items() if state is not compared_states.get(k)}
            store_snapshots(connection, states, differing_keys | changed_keys)
    return len(differing_keys)


def iterate_differing_keys(
    connection: Connection[Row], states: States, catalog: Catalog
) -> Iterator[str]:
    """Yield the keys whose snapshot is missing, unreadable or different from `states`."""
    unseen_keys = {key for key, state in states.items() if state is not None}
    for key, text in connection.cursor().stream("SELECT key, state FROM counterfoil_snapshots"):
        unseen_keys.discard(key)
        try:
            is_equal = catalog.decode_state(text) == states.get(key)
        except msgspec.DecodeError:
            is_equal = False
        if not is_equal:
            yield key
    yield from sorted(unseen_keys)


def store_snapshots(connection: Connection[Row], states: States, keys: Collection[str]) -> None:
    """Replace the snapshots of `keys` by `states`. All other snapshots must already equal it."""
    versions.mark_snapshots_rebuilt(connection)
    for key_batch in batched(keys, _BATCH_SIZE, strict=False):
        connection.execute(_DELETE, [texts(key_batch)])
        live_states = {key: state for key in key_batch if (state := states.get(key)) is not None}
        connection.execute(_INSERT, snapshots.encode_columns(live_states))
