"""Verifies the log in a backup, both when it is created and when it is restored."""

from collections.abc import Sequence
from pathlib import Path

from counterfoil.audit.checkpoint import verify_checkpoint
from counterfoil.audit.export import Export
from counterfoil.audit.verify import ProgressCallback, Verifier, verify_log
from counterfoil.domain.catalog import Catalog
from counterfoil.infra.backup import tables


def verify_backup_log(
    backup_directory: Path, keys: Sequence[str], progress: ProgressCallback, catalog: Catalog
) -> Verifier:
    """Verify the backup's log against its checkpoint, which one of `keys` must have signed.

    The log may extend past the checkpoint, by records written while the backup started.
    """
    export = Export(backup_directory)
    with tables.open_private_parts(backup_directory) as parts:
        return verify_log(
            export.iterate_pages,
            [verify_checkpoint(export.note, keys)],
            parts,
            progress,
            catalog=catalog,
        )
