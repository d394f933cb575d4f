"""The policy through which a feature takes part in start-up, host checks and backups."""

from collections.abc import Awaitable, Callable, Collection
from pathlib import Path

from psycopg import Connection

from counterfoil.infra.settings import Settings
from counterfoil.infra.store.postgres import Row


class LifecyclePolicy:
    """A subclass's constructor has no parameters: some methods run before the database exists."""

    upload_topics: Collection[str] = ()
    """The topics of the events that refer to a file in the file store."""

    def check_startup(self, settings: Settings) -> None:
        """Raise `BadSetting` if a server cannot run. For checks too slow for every CLI command."""

    def list_initializers(self) -> Collection[Callable[..., Awaitable[object]]]:
        """Return functions to await before serving. Keyword-only parameters receive services."""
        return ()

    def check_host(
        self, connection: Connection[Row], settings: Settings, *, may_replace: bool
    ) -> None:
        """Raise `BadSetting` unless this host has the resources that `register_host` recorded.

        `may_replace` is set for a server that starts while no other is running.
        """

    def register_host(self, connection: Connection[Row], settings: Settings) -> None:
        """Record the resources that all hosts must share. Called once every check has passed."""

    def list_key_files(self, settings: Settings) -> list[Path]:
        """Return the existing key files in the data directory that a backup must include."""
        return []

    def describe_external_keys(self, connection: Connection[Row], settings: Settings) -> list[str]:
        """Describe each key that a restore needs and a backup does not include."""
        return []

    def list_restore_warnings(self, connection: Connection[Row], settings: Settings) -> list[str]:
        """Return the messages to show to the operator after a restore."""
        return []
