"""Creates a consistent backup of a ledger while its servers run."""

import shutil
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path

import psycopg

from counterfoil.audit import export
from counterfoil.audit.record import LogIntegrityError
from counterfoil.audit.verify import ProgressCallback
from counterfoil.domain.errors import AlreadyExistsError, ConflictError, InvalidInputError
from counterfoil.infra.backup import manifest, tables
from counterfoil.infra.backup.check import verify_backup_log
from counterfoil.infra.backup.keys import back_up_keys
from counterfoil.infra.backup.manifest import Manifest
from counterfoil.infra.files.folder import FILES_DIRECTORY_NAME
from counterfoil.infra.hosts.lifecycle import LifecyclePolicy
from counterfoil.infra.keyring import Keyring
from counterfoil.infra.settings import Settings
from counterfoil.infra.store import migrate, postgres
from counterfoil.infra.store.log import LogTail


def create_backup(
    backup_directory: Path,
    settings: Settings,
    tail: LogTail,
    note: str,
    verifier_keys: Sequence[str],
    external_keys: Sequence[str],
    progress: ProgressCallback,
    policies: Sequence[LifecyclePolicy],
) -> Manifest:
    """Write and verify a backup in `backup_directory`, and return its manifest.

    `note` must be signed before the call, so that the backup has every record that it covers.
    `external_keys` describes the keys that a restore needs and the backup omits.
    """
    assert settings.database_url
    assert settings.secret
    keyring, uploads_directory = Keyring(settings.secret), settings.data_path / FILES_DIRECTORY_NAME
    if backup_directory.resolve().is_relative_to(uploads_directory.resolve()):
        raise InvalidInputError(f"a backup cannot go inside {uploads_directory}, which it copies")
    backup_directory.mkdir(mode=0o700, parents=True, exist_ok=True)
    if any(backup_directory.iterdir()):
        raise AlreadyExistsError(
            f"{backup_directory} is not empty: each backup needs its own directory"
        )
    backup_directory.chmod(0o700)
    with psycopg.connect(postgres.build_conninfo(settings.database_url)) as connection:
        connection.execute("SET TRANSACTION ISOLATION LEVEL REPEATABLE READ, READ ONLY")
        [(position, mac)] = connection.execute("SELECT position, mac FROM counterfoil_log_head")
        migrations = sorted(migrate.fetch_applied_migrations(connection))
        columns, sequences = (
            tables.dump_tables(connection, backup_directory),
            tables.fetch_sequences(connection),
        )
        connection.commit()
        # To an older snapshot, a table that a migration has rewritten looks empty.
        if sorted(migrate.fetch_applied_migrations(connection)) != migrations:
            raise ConflictError("the schema was migrated during the backup: take it again")
    # Records and uploads never change, so copying them need not block vacuum.
    export.write_export(backup_directory, tail.iterate_encoded_pages(0, position), note)
    _copy_existing_files(uploads_directory, backup_directory / FILES_DIRECTORY_NAME)
    # After the tables, so every key that they need exists.
    back_up_keys(backup_directory, settings, policies)
    head = verify_backup_log(backup_directory, verifier_keys, progress, tail.catalog).head
    if not keyring.verify_head_mac(head.position, head.hash, mac):
        raise LogIntegrityError(position, "the log does not end where the server last committed")
    backup_manifest = Manifest(
        position=position,
        at=head.at,
        verifier_keys=list(verifier_keys),
        keep=list(external_keys),
        migrations=migrations,
        tables=columns,
        sequences=sequences,
        digests=manifest.hash_files(backup_directory),
    )
    manifest.write_manifest(backup_directory, backup_manifest, keyring)
    return backup_manifest


def _copy_existing_files(source: Path, target: Path) -> None:
    """Copy recursively, skipping files deleted meanwhile: temporary uploads and erased files."""
    with suppress(FileNotFoundError):
        if source.is_dir():
            target.mkdir(mode=0o700)
            for child in source.iterdir():
                _copy_existing_files(child, target / child.name)
        else:
            shutil.copy(source, target)
