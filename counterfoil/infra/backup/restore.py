"""Restores a ledger from a backup into an empty database, in one transaction."""

from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path

import psycopg

from counterfoil.audit import record
from counterfoil.audit.export import Export
from counterfoil.audit.verify import ProgressCallback
from counterfoil.domain.errors import AlreadyExistsError
from counterfoil.domain.model import State
from counterfoil.infra import durable
from counterfoil.infra.background import effects
from counterfoil.infra.backup import tables
from counterfoil.infra.backup.keys import restore_keys
from counterfoil.infra.backup.manifest import Manifest
from counterfoil.infra.files.folder import FILES_DIRECTORY_NAME
from counterfoil.infra.settings import Settings
from counterfoil.infra.store import migrate, postgres
from counterfoil.infra.store.postgres import Row
from counterfoil.infra.store.snapshot_rebuild import store_snapshots

_SELECT_ANY_TABLE = """
SELECT oid::regclass::text FROM pg_class
WHERE relkind IN ('r', 'p') AND relnamespace::regnamespace::text !~ '^(pg_|information_schema$)'
    AND NOT EXISTS (SELECT FROM pg_depend WHERE objid = pg_class.oid AND deptype = 'e')
ORDER BY oid LIMIT 1
"""
"""Excludes the tables of Postgres and of its extensions."""

_COPY_EVENTS = """
COPY counterfoil_events (notification_id, originator_version, originator_id, topic, state)
FROM STDIN
"""


def restore_from_backup(
    backup_directory: Path,
    manifest: Manifest,
    states: Mapping[str, State | None],
    settings: Settings,
    progress: ProgressCallback,
    feature_directories: migrate.FeatureDirectories = migrate.NO_FEATURES,
) -> None:
    """Restore a verified backup, and pause side effects. `states` is the replay of its log."""
    assert settings.database_url
    with psycopg.connect(postgres.build_conninfo(settings.database_url)) as connection:
        migrate.lock(connection)
        if table_row := connection.execute(_SELECT_ANY_TABLE).fetchone():
            raise AlreadyExistsError(
                f"the database is not empty: it has the table {table_row[0]}. Set DATABASE_URL"
                " to an empty database, or COUNTERFOIL_DATA_DIR to a new directory"
            )
        # The rows go into the schema that they came from, and are then migrated like any others.
        migrate.apply(connection, feature_directories, only=manifest.migrations)
        _load_log(connection, Export(backup_directory).iterate_pages(), progress)
        tables.load_tables(connection, backup_directory, manifest.tables, manifest.sequences)
        migrate.apply(connection, feature_directories)
        store_snapshots(connection, states, states.keys())
        effects.pause_effects(connection, manifest.position)
        connection.execute("ANALYZE")
        restore_keys(backup_directory, manifest, settings)
        _copy_uploads(backup_directory, manifest, settings.data_path)


def _load_log(
    connection: psycopg.Connection[Row],
    pages: Iterable[Sequence[bytes]],
    progress: ProgressCallback,
) -> None:
    with connection.cursor().copy(_COPY_EVENTS) as copy:
        for lines in pages:
            for line in lines:
                parsed_record = record.parse_record(line)
                copy.write_row(
                    (
                        parsed_record.position,
                        parsed_record.version,
                        parsed_record.stream,
                        parsed_record.topic,
                        line,
                    )
                )
            progress(parsed_record.position)


def _copy_uploads(backup_directory: Path, manifest: Manifest, data_path: Path) -> None:
    """Copy the backup's uploads to `data_path`. Call before committing references to them."""
    for name in manifest.digests:
        if name.startswith(f"{FILES_DIRECTORY_NAME}/"):
            durable.copy_file(backup_directory / name, data_path / name)
