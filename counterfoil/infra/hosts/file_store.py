"""Identifies the ledger's file store by a marker file with random content."""

import asyncio
from pathlib import Path
from secrets import token_hex
from tempfile import NamedTemporaryFile

from psycopg import Connection

from counterfoil.domain.errors import NotFoundError
from counterfoil.infra.files.store import FileStore
from counterfoil.infra.hosts.identities import fetch_identity, save_identity
from counterfoil.infra.settings import BadSetting
from counterfoil.infra.store.postgres import Row

_RESOURCE_NAME = "file store"
_MARKER_KEY = "store/id"
_SELECT_UPLOAD = "SELECT FROM counterfoil_events WHERE topic = ANY (%s) LIMIT 1"


def check_file_store(
    connection: Connection[Row], files: FileStore, upload_topics: list[str], *, may_replace: bool
) -> None:
    """Raise `BadSetting` unless `files` is the registered store, or none is registered.

    With `may_replace`, any store passes while the log has no event of `upload_topics`.
    """
    expected_marker = fetch_identity(connection, _RESOURCE_NAME)
    if expected_marker in (None, asyncio.run(_read_marker(files))):
        return
    if not may_replace or connection.execute(_SELECT_UPLOAD, [upload_topics]).rowcount:
        raise BadSetting(
            "this host's file store is not the ledger's, so reads, backups and erasures would miss"
            " uploaded files. Set the same COUNTERFOIL_FILES_URL on every host, or mount one"
            " directory as `files` in each data directory. If the ledger's store is lost,"
            " run `counterfoil files adopt`"
        )


def register_file_store(connection: Connection[Row], files: FileStore) -> None:
    """Record the marker that identifies `files` in the database, creating it if absent."""
    if (marker := asyncio.run(_read_marker(files))) is None:
        marker = token_hex(16)
        with NamedTemporaryFile("w") as marker_file:
            marker_file.write(marker)
            marker_file.flush()
            asyncio.run(files.put(_MARKER_KEY, Path(marker_file.name)))
    save_identity(connection, _RESOURCE_NAME, marker)


async def _read_marker(files: FileStore) -> str | None:
    try:
        return b"".join([chunk async for chunk in files.get(_MARKER_KEY)]).decode()
    except NotFoundError:
        return None
