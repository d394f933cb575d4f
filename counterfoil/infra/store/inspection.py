"""Verifies the stored log, and compares the snapshots and the Merkle tree with its replay."""

from collections.abc import Iterable, Iterator, Mapping
from functools import partial

from psycopg import Connection

from counterfoil.audit import record
from counterfoil.audit.checkpoint import Checkpoint, parse_checkpoint
from counterfoil.audit.merkle import Frontier
from counterfoil.audit.note import VerificationError
from counterfoil.audit.record import LogIntegrityError
from counterfoil.audit.verify import ProgressCallback, Verifier
from counterfoil.domain.catalog import Catalog
from counterfoil.domain.model import State
from counterfoil.infra.sealing.tree import Tree
from counterfoil.infra.store.log import PAGE_RECORDS, LogTail
from counterfoil.infra.store.postgres import Datastore, Row
from counterfoil.infra.store.snapshot_rebuild import iterate_differing_keys

_SELECT_POSITION_RANGE = """
SELECT coalesce(min(notification_id), 1), coalesce(max(notification_id), 0),
    (SELECT position FROM counterfoil_log_head)
FROM counterfoil_events
"""


def verify_stored_log(
    datastore: Datastore,
    tail: LogTail,
    checkpoints: Iterable[Checkpoint],
    progress: ProgressCallback,
    *,
    replay: bool = True,
) -> Verifier:
    """Verify the log against `checkpoints`, and return the verifier with the replayed state.

    Without `replay`, no event is applied and the snapshots are not compared.
    Only the last page is read in a transaction, because a long one would bloat busy tables.
    """
    catalog = tail.catalog if replay else None
    verifier = Verifier(checkpoints, tail.fetch_private_parts, progress, catalog=catalog)
    with datastore.connect() as connection:
        while (
            last := _select_position_range(connection)[1]
        ) - verifier.head.position > PAGE_RECORDS:
            pages = _iterate_checked_pages(tail, verifier.head.position, last)
            verifier.read(pages, partial(tail.iterate_encoded_pages, 0, last))
        with connection.transaction():
            first, last, head_position = _select_position_range(connection)
            if first < 1:
                raise LogIntegrityError(first, "the server did not write it")
            reread_pages = partial(tail.iterate_encoded_pages, 0, last)
            verifier.read(_iterate_checked_pages(tail, verifier.head.position, last), reread_pages)
            verifier.finish(reread_pages)
            if head_position is None:
                raise VerificationError(
                    "the head, which says where the server last committed, is missing"
                )
            if head_position != last:
                reason = "the server did not write it" if head_position < last else "it is missing"
                raise LogIntegrityError(min(head_position, last) + 1, reason)
            tail.fetch_head()
            if catalog:
                _compare_snapshots(connection, verifier.ledger_state.states, catalog)
        _compare_tree(Tree(connection.cursor()), tail)
    return verifier


def _select_position_range(connection: Connection[Row]) -> Row:
    """Return the first and last stored positions, and the head's position."""
    return connection.execute(_SELECT_POSITION_RANGE).fetchall()[0]


def _iterate_checked_pages(tail: LogTail, after: int, until: int) -> Iterator[list[bytes]]:
    """Yield pages of lines. After the caller has verified a page, check its index columns."""
    for page in tail.iterate_notification_pages(after, until):
        yield [row.state for row in page]
        for row in page:
            parsed = record.parse_record(row.state)
            columns = row.id, row.originator_id, row.originator_version, row.topic
            if columns != (parsed.position, parsed.stream, parsed.version, parsed.topic):
                raise LogIntegrityError(
                    parsed.position, "the columns that index it disagree with it"
                )


def _compare_snapshots(
    connection: Connection[Row], replayed: Mapping[str, State | None], catalog: Catalog
) -> None:
    """Raise `VerificationError` if any stored snapshot differs from `replayed`."""
    if differing_keys := list(iterate_differing_keys(connection, replayed, catalog)):
        raise VerificationError(
            f"the snapshot of {differing_keys[0]!r} is missing, or is not what the log makes it."
            " `counterfoil snapshots rebuild` replaces it"
        )


def _compare_tree(tree: Tree, tail: LogTail) -> None:
    """Check the stored Merkle tree. Verification does not use it, but receipts do."""
    note, frontier = tree.fetch_latest_checkpoint(), Frontier()
    for lines in tail.iterate_encoded_pages(
        0, min(parse_checkpoint(note).size, tail.fetch_head().position) if note else 0
    ):
        if position := tree.find_first_mismatch(
            frontier.extend(list(map(record.hash_record, lines)))
        ):
            raise VerificationError(
                f"the stored tree is not what the log makes it, from record {position}."
                " Empty counterfoil_tree and counterfoil_checkpoint: the sealer will refill them"
            )
