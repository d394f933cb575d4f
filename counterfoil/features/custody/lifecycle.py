"""The custody key's part in host checks, backups and restores."""

from pathlib import Path

from psycopg import Connection

from counterfoil.features.chains import has_chains
from counterfoil.features.custody.infra.custody_key import (
    check_custody_key,
    lacks_key_file,
    register_custody_key,
)
from counterfoil.features.custody.infra.keepers import DEFAULT_KEY_FILE_NAME
from counterfoil.features.custody.settings import CustodySettings
from counterfoil.infra.hosts.lifecycle import LifecyclePolicy
from counterfoil.infra.settings import Settings
from counterfoil.infra.store.postgres import Row

_KEY_DESCRIPTION = "the custody key: COUNTERFOIL_CUSTODY_KEY_FILE, or else the file `custody-key`"


class CustodyLifecycle(LifecyclePolicy):
    def check_host(
        self, connection: Connection[Row], settings: Settings, *, may_replace: bool
    ) -> None:
        if has_chains(settings):
            check_custody_key(connection, settings, may_replace=may_replace)

    def register_host(self, connection: Connection[Row], settings: Settings) -> None:
        if has_chains(settings):
            register_custody_key(connection, settings)

    def list_key_files(self, settings: Settings) -> list[Path]:
        """Omit a key file that a setting names: the operator stores it separately on purpose."""
        if settings.get_section(CustodySettings).custody_key_file:
            return []
        return list(settings.data_path.glob(DEFAULT_KEY_FILE_NAME))

    def describe_external_keys(self, connection: Connection[Row], settings: Settings) -> list[str]:
        key_file = settings.get_section(CustodySettings).custody_key_file
        return [_KEY_DESCRIPTION] if key_file or lacks_key_file(connection, settings) else []

    def list_restore_warnings(self, connection: Connection[Row], settings: Settings) -> list[str]:
        warning = (
            f"Neither the backup nor this host has {_KEY_DESCRIPTION}. No token can be spent, and"
            " no server with COUNTERFOIL_CHAINS starts, until you provide it."
        )
        return [warning] if lacks_key_file(connection, settings) else []
