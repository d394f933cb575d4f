"""Signs the log head, provided that it extends every checkpoint signed before."""

import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress

import msgspec
from psycopg import Cursor
from psycopg.rows import tuple_row

from counterfoil.audit import merkle, record
from counterfoil.audit.chain import HashChain
from counterfoil.audit.checkpoint import Checkpoint, parse_checkpoint, verify_checkpoint
from counterfoil.audit.merkle import Frontier
from counterfoil.audit.note import VerificationError
from counterfoil.audit.record import Head, LogIntegrityError
from counterfoil.domain.errors import UnavailableError
from counterfoil.domain.ledger import LEDGER_ID, KeyRotated, Ledger, LedgerOpened, OriginStarted
from counterfoil.infra.background.waiting import RECHECK_S, WAIT_S
from counterfoil.infra.sealing.signing_keys import SigningKeyStore
from counterfoil.infra.sealing.tree import CHECKPOINT_REQUEST_CHANNEL, Tree
from counterfoil.infra.store.log import LogTail
from counterfoil.infra.store.postgres import Datastore, Row

_LOCK = """
SELECT pg_advisory_xact_lock('counterfoil_tree'::regclass::oid::bigint),
    set_config('idle_in_transaction_session_timeout', '30s', true),
    -- A crash loses nothing that cannot be recomputed from the log.
    set_config('synchronous_commit', 'off', true)
"""

_SELECT_LEDGER_RECORDS = """
SELECT notification_id, state FROM counterfoil_events
WHERE originator_id = %s::uuid AND notification_id BETWEEN 1 AND %s ORDER BY notification_id
"""

_RESTORE_HINT = "If an older backup was restored on purpose, run `counterfoil audit new-origin`"


class SigningKeyMissingError(UnavailableError):
    """This host does not have the current signing key."""


class CheckpointSigner:
    def __init__(self, datastore: Datastore, tail: LogTail, safe: SigningKeyStore) -> None:
        self._datastore = datastore
        self._tail = tail
        self.safe = safe

    def fetch_latest_checkpoint(self) -> str | None:
        """Return the latest signed checkpoint in the database, or None."""
        with self._begin_transaction() as cursor:
            return Tree(cursor).fetch_latest_checkpoint()

    def load_checkpoint(self) -> str | None:
        """Return the last checkpoint that this host signed, or None."""
        with self._begin_transaction() as cursor:
            first_row = cursor.execute(_SELECT_LEDGER_RECORDS, [LEDGER_ID, 1]).fetchone()
        return (
            self.safe.load_checkpoint(record.decode_genesis(first_row[1]).verifier_key)
            if first_row
            else None
        )

    def replay_ledger(self) -> Ledger:
        """Return the ledger's origin and keys, replayed from the log, not read from a snapshot."""
        head = self._tail.fetch_head()
        with self._begin_transaction() as cursor:
            return _replay_ledger(cursor, head)[0]

    def seal_head(self) -> str:
        """Return a checkpoint that includes the current head. With no key, wait for the leader."""
        size, deadline = self._tail.fetch_head().position, time.monotonic() + WAIT_S
        try:
            return self.seal()
        except SigningKeyMissingError:
            while not (
                (note := self.fetch_latest_checkpoint()) and parse_checkpoint(note).size >= size
            ):
                if time.monotonic() > deadline:
                    raise
                with self._begin_transaction() as cursor:
                    cursor.execute(f"NOTIFY {CHECKPOINT_REQUEST_CHANNEL}")
                time.sleep(RECHECK_S)
            return note

    def seal(self) -> str:
        """Sign and publish a checkpoint of the head. Processes may call this concurrently.

        A head is always at the end of a commit, so a checkpoint never splits a command.
        """
        with self._begin_transaction() as cursor:
            cursor.execute(_LOCK)
            tree, head = Tree(cursor), self._tail.fetch_confirmed_head()
            ledger, key_records = _replay_ledger(cursor, head)
            if (key := self.safe.find_signing_key(ledger)) is None:
                raise SigningKeyMissingError(self.describe_missing_key(ledger))
            stored_note, local_note = (
                tree.fetch_latest_checkpoint(),
                self.safe.load_checkpoint(ledger.verifier_keys[0]),
            )
            prior_checkpoints = _get_prior_checkpoints(ledger, stored_note, local_note)
            for prior in prior_checkpoints:
                if prior.size > head.position:
                    reason = f"it is missing: {prior.size:,} records were signed. {_RESTORE_HINT}"
                    raise LogIntegrityError(head.position + 1, reason)

            # An earlier key may have leaked, so its signature alone cannot authenticate the tree.
            trusted_keys = (
                ledger.verifier_keys if stored_note == local_note else ledger.verifier_keys[-1:]
            )
            base = _try_open_checkpoint(stored_note, trusted_keys)
            root = self._extend_tree(tree, base if base in prior_checkpoints else None, head)
            checkpoint = Checkpoint(ledger.origin, head.position, root)
            _check_includes(tree, checkpoint, key_records)
            for prior in prior_checkpoints:
                _check_extends(tree, checkpoint, prior)

            note = checkpoint.sign_note(key)
            if note != local_note:  # Save it locally before it is published.
                self.safe.save_checkpoint(ledger.verifier_keys[0], note)
            if note != stored_note:
                tree.publish(note)
            return note

    def describe_missing_key(self, ledger: Ledger) -> str:
        path = self.safe.get_key_path(ledger.verifier_keys[-1])
        return (
            f"this host does not have the current signing key. Copy {path.name} into"
            f" {path.parent}, or set COUNTERFOIL_SIGNING_SECRET to what that file holds"
        )

    def _extend_tree(self, tree: Tree, base: Checkpoint | None, head: Head) -> bytes:
        """Extend `tree` to `head`, and return its root. Rebuild it if `base` is unusable."""
        resumed = self._resume_tree(tree, base) if base else None
        if resumed is None:
            tree.clear()
        frontier, chain = resumed or (Frontier(), HashChain())
        for lines in self._tail.iterate_encoded_pages(frontier.size, head.position):
            _, hashes = chain.extend(lines)
            tree.add(frontier.extend(hashes))
        if chain.head != head:
            raise LogIntegrityError(
                head.position, "the log does not end where the server last committed"
            )
        return frontier.compute_root()

    def _resume_tree(self, tree: Tree, base: Checkpoint) -> tuple[Frontier, HashChain] | None:
        """Return the state at `base`, or None unless the stored tree and last record match it."""
        index = base.size - 1
        path = merkle.get_inclusion_path(index, base.size)
        try:
            ((line,),) = self._tail.iterate_encoded_pages(index, base.size)
            nodes = tree.fetch_nodes([*path, range(base.size)])
        except LogIntegrityError:
            return None
        frontier, proof = Frontier.resume(base.size, nodes), merkle.build_proof(path, nodes)
        if frontier.compute_root() == base.root and merkle.verify_inclusion(
            base.root, base.size, index, record.hash_record(line), proof
        ):
            return frontier, HashChain(record.parse_head(line))
        return None

    @contextmanager
    def _begin_transaction(self) -> Iterator[Cursor[Row]]:
        with self._datastore.get_connection() as connection, connection.transaction():
            yield connection.cursor(row_factory=tuple_row, binary=True)


def _replay_ledger(cursor: Cursor[Row], head: Head) -> tuple[Ledger, dict[int, bytes]]:
    """Return the ledger state at `head`, and the hashes of its key records by position."""
    state, key_records = None, {}
    for position, line in cursor.execute(_SELECT_LEDGER_RECORDS, [LEDGER_ID, head.position]):
        try:
            recorded_event = record.decode_record(record.parse_record(line))
            state = recorded_event.evolve_state(state)
        except (msgspec.DecodeError, UnicodeDecodeError, AttributeError, TypeError) as error:
            raise LogIntegrityError(position, f"it cannot be applied ({error})") from None
        if isinstance(recorded_event.event, LedgerOpened | KeyRotated | OriginStarted):
            key_records[position] = record.hash_record(line)
    if not isinstance(state, Ledger):
        raise LogIntegrityError(1, "the log does not begin by opening a ledger")
    return state, key_records


def _get_prior_checkpoints(
    ledger: Ledger, stored_note: str | None, local_note: str | None
) -> set[Checkpoint]:
    """Return the checkpoints that the next one must extend.

    A rollback may have removed the key of `local_note` from the log, so it is not verified.
    """
    candidates = [
        _try_open_checkpoint(stored_note, ledger.verifier_keys),
        parse_checkpoint(local_note) if local_note else None,
    ]
    return {
        checkpoint
        for checkpoint in candidates
        if checkpoint and checkpoint.origin not in ledger.abandoned_origins
    }


def _try_open_checkpoint(note: str | None, keys: tuple[str, ...]) -> Checkpoint | None:
    """Return the checkpoint in `note` if one of `keys` signed it, or else None."""
    with suppress(VerificationError):
        return verify_checkpoint(note or "", keys)
    return None


def _check_includes(tree: Tree, new_checkpoint: Checkpoint, leaves: dict[int, bytes]) -> None:
    """Verify that `leaves` are in the tree. Other signed records are not reread, but these
    determine the keys and origin.
    """
    for position, leaf in leaves.items():
        proof = tree.fetch_proof(merkle.get_inclusion_path(position - 1, new_checkpoint.size))
        if not merkle.verify_inclusion(
            new_checkpoint.root, new_checkpoint.size, position - 1, leaf, proof
        ):
            raise LogIntegrityError(
                position, "it, or its part of the tree, has changed since it was signed"
            )


def _check_extends(tree: Tree, new_checkpoint: Checkpoint, old_checkpoint: Checkpoint) -> None:
    """Raise `LogIntegrityError` unless `new_checkpoint` is consistent with `old_checkpoint`."""
    proof = tree.fetch_proof(merkle.get_consistency_path(old_checkpoint.size, new_checkpoint.size))
    if not merkle.verify_consistency(
        new_checkpoint.root, new_checkpoint.size, old_checkpoint.root, old_checkpoint.size, proof
    ):
        reason = f"the log up to here is not the one that was signed. {_RESTORE_HINT}"
        raise LogIntegrityError(old_checkpoint.size, reason)
