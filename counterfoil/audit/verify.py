"""Verifies a log from its bytes alone: hash chain, Merkle tree and domain invariants."""

from collections import deque
from collections.abc import Callable, Iterable, Sequence

from counterfoil.audit.chain import HashChain
from counterfoil.audit.checkpoint import Checkpoint, verify_checkpoint
from counterfoil.audit.export import Export
from counterfoil.audit.merkle import Frontier
from counterfoil.audit.record import Head, LogIntegrityError, check_private_part
from counterfoil.audit.replay import PageReader, PrivatePartReader, Replay
from counterfoil.audit.streams import DuplicateStreamDetector
from counterfoil.domain.catalog import Catalog
from counterfoil.domain.model import LedgerState

ProgressCallback = Callable[[int], None]


class Verifier:
    """With no `catalog`, it checks only hashes: it replays no event, and builds no state."""

    def __init__(
        self,
        checkpoints: Iterable[Checkpoint],
        parts: PrivatePartReader | None = None,
        progress: ProgressCallback | None = None,
        *,
        catalog: Catalog | None,
    ) -> None:
        self._pending_checkpoints = sorted(checkpoints, key=lambda checkpoint: checkpoint.size)
        self._progress = progress
        self._chain = HashChain()
        self._tree = Frontier()
        self._duplicate_detector = DuplicateStreamDetector()
        self._parts = parts
        self._replay = Replay(catalog, parts) if catalog else None
        self._is_mid_command = False
        self.ledger_state = self._replay.ledger_state if self._replay else LedgerState()

    @property
    def head(self) -> Head:
        return self._chain.head

    def read(self, new_pages: Iterable[Sequence[bytes]], read_all_pages: PageReader) -> None:
        """Verify `new_pages`. `read_all_pages` rereads the log to locate a duplicate stream."""
        try:
            for lines in new_pages:
                self._verify_page(lines)
                if self._progress:
                    self._progress(self.head.position)
        except LogIntegrityError as error:
            self._duplicate_detector.check(read_all_pages, error.position - 1)
            raise

    def finish(self, read_all_pages: PageReader) -> None:
        """Check that the log is not truncated and has no duplicate stream."""
        end = self.head.position
        self._duplicate_detector.check(read_all_pages, end)
        if not end:
            raise LogIntegrityError(1, "it is missing: the log is empty")
        if self._pending_checkpoints:
            size = self._pending_checkpoints[-1].size
            raise LogIntegrityError(
                end + 1, f"it is missing: a checkpoint was signed for {size:,} records"
            )
        if self._is_mid_command:
            raise LogIntegrityError(
                end + 1, "it is missing: the log ends in the middle of a command"
            )

    def _verify_page(self, lines: Sequence[bytes]) -> None:
        """Extend the chain, replay and tree with `lines`; check the checkpoints reached."""
        start = self.head.position
        try:
            records, hashes = self._chain.extend(lines)
        except LogIntegrityError as error:
            self._verify_page(lines[: max(error.position - start - 1, 0)])  # May fail earlier.
            raise
        self._duplicate_detector.add_records(records)
        if self._replay:
            deque(self._replay.iterate_steps(records), maxlen=0)
        elif self._parts and records:
            private_parts = self._parts(start + 1, self.head.position)
            for record in records:
                check_private_part(record, private_parts.get(record.position))
        while self._pending_checkpoints and self._pending_checkpoints[0].size <= self.head.position:
            checkpoint = self._pending_checkpoints.pop(0)
            self._tree.extend(hashes[self._tree.size - start : checkpoint.size - start])
            if self._tree.compute_root() != checkpoint.root:
                raise LogIntegrityError(
                    checkpoint.size,
                    "the log up to here is not the one that a checkpoint was signed for:"
                    " this record or one before it has been rewritten",
                )
        self._tree.extend(hashes[self._tree.size - start :])
        if records:
            self._is_mid_command = records[-1].more


def verify_log(
    pages: PageReader,
    checkpoints: Iterable[Checkpoint],
    parts: PrivatePartReader | None = None,
    progress: ProgressCallback | None = None,
    *,
    catalog: Catalog | None,
) -> Verifier:
    """Verify the whole log. Raise `LogIntegrityError` for the first invalid record."""
    verifier = Verifier(checkpoints, parts, progress, catalog=catalog)
    verifier.read(pages(), pages)
    verifier.finish(pages)
    return verifier


def verify_export(
    export: Export,
    keys: Sequence[str],
    since: Checkpoint | None = None,
    parts: PrivatePartReader | None = None,
    progress: ProgressCallback | None = None,
    *,
    catalog: Catalog | None,
) -> Verifier:
    """Verify `export` against its checkpoint, signed by one of `keys`, and against `since`."""
    checkpoint = verify_checkpoint(export.note, keys)
    verifier = verify_log(
        export.iterate_pages,
        [checkpoint, since] if since else [checkpoint],
        parts,
        progress,
        catalog=catalog,
    )
    if verifier.head.position > checkpoint.size:
        raise LogIntegrityError(checkpoint.size + 1, "the export's checkpoint does not cover it")
    return verifier
