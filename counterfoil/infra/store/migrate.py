"""Applies the numbered SQL files of the core and of the loaded features, each once."""

import time
from collections.abc import Collection, Mapping
from importlib.resources import files
from importlib.resources.abc import Traversable
from operator import attrgetter
from pathlib import Path

import psycopg

from counterfoil.domain.errors import ConflictError
from counterfoil.infra.store import privileges
from counterfoil.infra.store.postgres import Row, build_conninfo
from counterfoil.infra.store.versions import check_version

_LOCK = 0x636F756E746572  # An arbitrary advisory lock key, the same in every process.
_LOCK_ATTEMPTS = 20
_LOCK_RETRY_DELAY_S = 2
_LIMIT_LOCK_WAIT = "SET LOCAL lock_timeout = '500ms'"
"""Running servers queue behind a migration that waits for a lock, so it must not wait long."""
_PRIVILEGES_MIGRATION = "0022_privileges.sql"
LOCK_APPENDS = "SELECT pg_advisory_xact_lock('counterfoil_events'::regclass::oid::bigint)"
_SELECT_MISNAMED_TABLE = """
SELECT changed.oid::regclass::text FROM pg_class AS changed, pg_class AS events
WHERE events.oid = 'counterfoil_events'::regclass AND changed.xmin = pg_current_xact_id()::xid
    AND changed.relkind IN ('r', 'p', 'S') AND changed.relpersistence <> 't'
    AND NOT (changed.relname ^@ 'counterfoil_' AND changed.relnamespace = events.relnamespace)
ORDER BY changed.relkind DESC LIMIT 1
"""

type FeatureDirectories = Mapping[str, Path]
"""Each feature's directory of migrations, by feature name, in the order of application."""
NO_FEATURES: FeatureDirectories = frozendict()


def migrate(database_url: str, feature_directories: FeatureDirectories = NO_FEATURES) -> list[str]:
    """Return the names of the migrations applied. A concurrent caller waits, then applies none."""
    for _ in range(_LOCK_ATTEMPTS):
        try:
            return _migrate_once(database_url, feature_directories)
        except psycopg.errors.LockNotAvailable, psycopg.errors.DeadlockDetected:
            time.sleep(_LOCK_RETRY_DELAY_S)
    raise ConflictError(
        "a long transaction, such as a backup or `audit verify`, holds a lock that the migration"
        " needs. Nothing was changed: run this again when it has ended"
    )


def _migrate_once(database_url: str, feature_directories: FeatureDirectories) -> list[str]:
    """Check the storage version and apply the pending migrations in one locked transaction."""
    with psycopg.connect(build_conninfo(database_url)) as connection:
        lock(connection)
        try:
            check_version(connection)
            return apply(connection, feature_directories)
        except psycopg.errors.InsufficientPrivilege as error:
            raise ConflictError(
                f"this role cannot migrate the database ({error.diag.message_primary}). As the"
                " owner, run `counterfoil migrate --grant ROLE`, after `counterfoil init` if new"
            ) from None


def lock(connection: psycopg.Connection[Row]) -> None:
    """Begin a transaction that holds the migration lock. Raise unless the encoding is UTF8."""
    connection.isolation_level = psycopg.IsolationLevel.READ_COMMITTED
    if (encoding := connection.info.parameter_status("server_encoding")) != "UTF8":
        raise ConflictError(f"the database at DATABASE_URL must be in UTF8, not {encoding}")
    connection.execute("SELECT pg_advisory_xact_lock(%s)", [_LOCK])


def apply(
    connection: psycopg.Connection[Row],
    feature_directories: FeatureDirectories = NO_FEATURES,
    only: Collection[str] | None = None,
) -> list[str]:
    """Apply the pending migrations, or those of a backup in `only`. Return their names."""
    scripts = _find_scripts(feature_directories)
    # IF NOT EXISTS would need the right to create tables, which the server's role may lack.
    if connection.execute("SELECT WHERE to_regclass('counterfoil_migrations') IS NULL").rowcount:
        connection.execute(
            "CREATE TABLE counterfoil_migrations"
            " (name text PRIMARY KEY, applied_at timestamptz NOT NULL DEFAULT now())"
        )
    applied_names = fetch_applied_migrations(connection)
    requested_names = set(scripts if only is None else only)
    _check_known_names(
        applied_names - scripts.keys(), requested_names - scripts.keys(), feature_directories
    )
    pending_names = [name for name in scripts if name in requested_names - applied_names]
    if not pending_names:
        return []
    # After that migration, a privilege on an existing object is the operator's own grant.
    excluded_ids = (
        privileges.get_object_ids(connection) if _PRIVILEGES_MIGRATION in applied_names else []
    )
    if applied_names:  # Running writers queue here, and so cannot deadlock with the DDL.
        connection.execute(LOCK_APPENDS)
        connection.execute(_LIMIT_LOCK_WAIT)
    for name in pending_names:
        connection.execute(scripts[name].read_bytes())
        if _get_feature_name(name):
            _check_table_names(connection, name)
        connection.execute("INSERT INTO counterfoil_migrations (name) VALUES (%s)", [name])
    privileges.revoke_default_privileges(connection, excluded_ids)
    return pending_names


def fetch_applied_migrations(connection: psycopg.Connection[Row]) -> set[str]:
    """Return the names of the migrations that have been applied."""
    return {name for (name,) in connection.execute("SELECT name FROM counterfoil_migrations")}


def _find_scripts(feature_directories: FeatureDirectories) -> dict[str, Traversable]:
    """Return the scripts in order, by stored name: `FILE`, or `FEATURE/FILE` for a feature's."""
    directories = {"": files("counterfoil.infra.store").joinpath("migrations")}
    directories |= {f"{name}/": directory for name, directory in feature_directories.items()}
    return {
        prefix + script.name: script
        for prefix, directory in directories.items()
        for script in sorted(directory.iterdir(), key=attrgetter("name"))
        if script.name.endswith(".sql")
    }


def _get_feature_name(migration_name: str) -> str:
    """Return the feature that owns `migration_name`, or an empty string for the core."""
    return migration_name.rpartition("/")[0]


def _check_known_names(
    unknown_applied_names: set[str], unknown_backup_names: set[str], feature_names: Collection[str]
) -> None:
    """Raise for a migration with no script. Only a restore needs those of an unloaded feature."""
    for name in sorted(unknown_applied_names | unknown_backup_names, reverse=True):
        feature_name = _get_feature_name(name)
        source = "backup" if name in unknown_backup_names else "database"
        if not feature_name or feature_name in feature_names:
            raise ConflictError(
                f"the {source} is from a newer {feature_name or 'Counterfoil'}: it has {name}"
            )
        if name in unknown_backup_names:
            raise ConflictError(
                f"the backup has the migration {name}: add {feature_name} to COUNTERFOIL_FEATURES"
            )


def _check_table_names(connection: psycopg.Connection[Row], migration_name: str) -> None:
    """Raise if this transaction created a table or sequence that backups and grants would omit."""
    if row := connection.execute(_SELECT_MISNAMED_TABLE).fetchone():
        raise ConflictError(
            f"the migration {migration_name} creates or alters {row[0]}, which backups would omit:"
            " use the ledger's schema, and a name that starts with counterfoil_"
        )
