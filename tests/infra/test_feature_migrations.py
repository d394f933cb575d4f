"""A feature's own SQL migrations."""

import pytest
from msgspec.structs import replace
from psycopg.conninfo import make_conninfo

from counterfoil.bootstrap import prepare_ledger
from counterfoil.domain.errors import ConflictError
from counterfoil.feature import Feature
from counterfoil.feature_set import FeatureSet
from counterfoil.infra.backup.check import verify_backup_log
from counterfoil.infra.backup.restore import restore_from_backup
from counterfoil.infra.backup.take import create_backup
from counterfoil.infra.store.grants import grant_server_privileges
from counterfoil.infra.store.migrate import migrate
from tests.support.catalogs import CATALOG
from tests.support.cluster import execute_sql
from tests.support.direct import InProcessLedger
from tests.support.harness import make_unique_name


def write_migration(directory, name, statement):
    directory.mkdir(exist_ok=True)
    (directory / name).write_text(statement)
    return directory


@pytest.fixture
def notes_directory(tmp_path):
    statement = "CREATE TABLE counterfoil_notes (id serial PRIMARY KEY, words text)"
    return write_migration(tmp_path / "notes", "0001_tables.sql", statement)


def test_each_migration_runs_once_after_those_that_it_requires(direct, notes_directory, tmp_path):
    url = direct.settings.database_url
    statement = "CREATE TABLE counterfoil_labels (note integer REFERENCES counterfoil_notes)"
    labels_directory = write_migration(tmp_path / "labels", "0001_tables.sql", statement)
    labels = Feature(name="labels", requires=["notes"], migrations=labels_directory)
    features = FeatureSet([labels, Feature(name="notes", migrations=notes_directory)])

    with prepare_ledger(direct.settings, create=False, features=features) as environment:
        assert environment.migrated == ["notes/0001_tables.sql", "labels/0001_tables.sql"]

    assert migrate(url, features.migration_directories) == migrate(url) == []
    (labels_directory / "0001_tables.sql").unlink()
    with pytest.raises(ConflictError, match=r"newer labels: it has labels/0001_tables\.sql"):
        migrate(url, features.migration_directories)


def test_a_table_that_backups_would_omit_is_refused(direct, notes_directory):
    write_migration(notes_directory, "0002_drafts.sql", "CREATE TABLE drafts (id serial)")

    with pytest.raises(ConflictError, match=r"notes/0002_drafts\.sql creates or alters drafts,"):
        migrate(direct.settings.database_url, {"notes": notes_directory})

    assert direct.sql("SELECT to_regclass('counterfoil_notes')") == [(None,)]


def test_the_tables_are_granted_backed_up_and_restored(
    direct, new_database, notes_directory, tmp_path
):
    url, role = direct.settings.database_url, make_unique_name("server_")
    migrate(url, directories := {"notes": notes_directory})
    direct.sql(f"CREATE ROLE {role} LOGIN")
    grant_server_privileges(url, role)
    execute_sql(make_conninfo(url, user=role), "INSERT INTO counterfoil_notes (words) VALUES ('a')")
    store, backup_directory = direct.store, tmp_path / "backup"
    note, keys = (
        store.checkpoint_signer.seal_head(),
        store.checkpoint_signer.replay_ledger().verifier_keys,
    )
    manifest = create_backup(
        backup_directory, direct.settings, store.tail, note, keys, [], print, []
    )
    states = verify_backup_log(backup_directory, keys, print, CATALOG).ledger_state.states
    write_migration(
        notes_directory, "0002.sql", "ALTER TABLE counterfoil_notes RENAME words TO body"
    )
    settings = replace(
        direct.settings, database_url=new_database(), data_dir=str(tmp_path / "data")
    )

    with pytest.raises(ConflictError, match="add notes to COUNTERFOIL_FEATURES"):
        restore_from_backup(backup_directory, manifest, states, settings, print)
    restore_from_backup(backup_directory, manifest, states, settings, print, directories)

    with InProcessLedger(settings.database_url) as restored:
        restored.sql("INSERT INTO counterfoil_notes (body) VALUES ('b')")
        assert restored.sql("SELECT id, body FROM counterfoil_notes") == [(1, "a"), (2, "b")]
