"""The versions of the stored data, which stop a process that is too old to understand it."""

from collections.abc import Iterator
from contextlib import contextmanager

import psycopg

from counterfoil.domain.errors import UnavailableError
from counterfoil.infra.store.postgres import Row

STORAGE_VERSION = 2
"""Increment it in the first change after a release that adds a topic, a field or an enum value."""
STORAGE_RELEASE = "0.2.0"
"""The first release with `STORAGE_VERSION`. Older processes name it when they stop."""
SNAPSHOT_VERSION = 2
"""Increment it when existing records replay to other states. The snapshots are then rebuilt."""

VERSION_CHECK = f"counterfoil_check_version({STORAGE_VERSION})"
"""A SQL condition that is true, or raises if a newer release has written to the ledger."""

_UPGRADE_REQUIRED_SQLSTATE = "55V01"
_HAS_VERSION_TABLE = "SELECT WHERE to_regclass('counterfoil_storage_version') IS NOT NULL"
_MARK_SNAPSHOTS_REBUILT = """
UPDATE counterfoil_storage_version SET snapshot_generation = snapshot_generation + 1,
    version = %s, release = %s, snapshot_version = %s
"""


class UpgradeRequiredError(UnavailableError):
    """The ledger holds data of a newer release. The message names that release."""


@contextmanager
def translate_version_error() -> Iterator[None]:
    """Raise `UpgradeRequiredError` in place of the database error from `VERSION_CHECK`."""
    try:
        yield
    except psycopg.OperationalError as error:
        if error.sqlstate != _UPGRADE_REQUIRED_SQLSTATE:
            raise
        raise UpgradeRequiredError(error.diag.message_primary or str(error)) from None


def check_version(connection: psycopg.Connection[Row]) -> None:
    """Raise `UpgradeRequiredError` if a newer release has written to the ledger."""
    if connection.execute(_HAS_VERSION_TABLE).rowcount:
        with translate_version_error():
            connection.execute(f"SELECT {VERSION_CHECK}")


def has_current_snapshots(connection: psycopg.Connection[Row]) -> bool:
    """Return True if the stored snapshot version is at least `SNAPSHOT_VERSION`."""
    ((version,),) = connection.execute("SELECT snapshot_version FROM counterfoil_storage_version")
    return bool(version >= SNAPSHOT_VERSION)


def mark_snapshots_rebuilt(connection: psycopg.Connection[Row]) -> None:
    """Record that this release wrote every snapshot. The caller excludes all other writers."""
    check_version(connection)
    connection.execute(
        _MARK_SNAPSHOTS_REBUILT, [STORAGE_VERSION, STORAGE_RELEASE, SNAPSHOT_VERSION]
    )
