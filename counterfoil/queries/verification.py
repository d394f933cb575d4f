"""Verification of a live ledger: its log, checkpoints, snapshots and read models."""

from collections.abc import Sequence
from contextlib import suppress

import msgspec

from counterfoil.audit.checkpoint import Checkpoint, parse_checkpoint, verify_checkpoint
from counterfoil.audit.note import VerificationError
from counterfoil.container import SyncContainer
from counterfoil.domain.ledger import LEDGER_ID, Ledger
from counterfoil.domain.model import Time
from counterfoil.infra.store.inspection import verify_stored_log
from counterfoil.infra.store.snapshots import SnapshotRepository
from counterfoil.projections.comparison import compare_projections
from counterfoil.queries.progress import ProgressDisplay, hide_progress
from counterfoil.views.base import View


class VerificationReport(View):
    ok: bool
    position: int
    at: Time
    sealed: int
    """How many records a signed checkpoint covers."""
    since: int | None
    compared: list[str]
    replayed: bool
    """False if only the hashes and signatures were checked, and not the rules."""


def verify_live_ledger(
    container: SyncContainer,
    ledger: Ledger,
    trusted_keys: Sequence[str],
    earlier_note: str | None,
    show_progress: ProgressDisplay = hide_progress,
    *,
    replay: bool = True,
) -> VerificationReport:
    """Replay the log and compare all derived data. `trusted_keys` default to those of `ledger`.

    Raise `LogIntegrityError` or `VerificationError` at the first mismatch.
    Without `replay`, check only the hash chain, the tree and the signatures.
    """
    stored_note, local_note = (
        container.checkpoint_signer.fetch_latest_checkpoint(),
        container.checkpoint_signer.load_checkpoint(),
    )
    if trusted_keys and stored_note is None:
        raise VerificationError(
            "the database holds no checkpoint, so --key has no signature to verify"
        )
    keys = trusted_keys or ledger.verifier_keys
    latest = None if stored_note is None else verify_checkpoint(stored_note, keys)
    earlier = open_earlier_checkpoint(earlier_note, keys)
    # This host signed `local_note`, perhaps with a key that a rollback has removed.
    checkpoints = [
        checkpoint
        for checkpoint in (latest, parse_checkpoint(local_note) if local_note else None)
        if checkpoint and checkpoint.origin not in ledger.abandoned_origins
    ]
    checkpoints += [earlier] if earlier else []
    projections = container.features.projections
    with show_progress("Verifying", container.recorder.max_notification_id()) as progress:
        head = verify_stored_log(
            container.datastore, container.tail, checkpoints, progress, replay=replay
        ).head
    if replay:
        with show_progress("Comparing read models", head.position) as progress:
            compare_projections(container.datastore, container.tail, projections, progress)
    return VerificationReport(
        ok=True,
        position=head.position,
        at=head.at,
        sealed=max((checkpoint.size for checkpoint in checkpoints), default=0),
        since=earlier.size if earlier else None,
        compared=["snapshots", *(projection.name for projection in projections)] if replay else [],
        replayed=replay,
    )


def open_earlier_checkpoint(note: str | None, keys: Sequence[str]) -> Checkpoint | None:
    """Verify the signature of `note`, a checkpoint that the log must extend."""
    try:
        return None if note is None else verify_checkpoint(note, keys)
    except VerificationError as error:
        raise VerificationError(f"--since: {error}") from None


async def fetch_ledger_state(snapshots: SnapshotRepository) -> Ledger:
    """Return the ledger's own aggregate. Raise `VerificationError` if it cannot be read."""
    with suppress(msgspec.DecodeError):
        if ledger := await snapshots.find(Ledger, LEDGER_ID):
            return ledger
    raise VerificationError("the snapshot of the ledger itself is missing or damaged")
