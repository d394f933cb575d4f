"""Identifies the ledger's custody key by its fingerprint."""

from hashlib import sha256
from pathlib import Path

from psycopg import Connection

from counterfoil.domain.errors import UnavailableError
from counterfoil.features.custody.infra.keepers import KMS, KeyFile, get_key_path
from counterfoil.features.custody.settings import CustodySettings
from counterfoil.infra.hosts.identities import fetch_identity, save_identity
from counterfoil.infra.settings import BadSetting, Settings
from counterfoil.infra.store.postgres import Row

_RESOURCE_NAME = "custody key"
_SELECT_KEEPERS = "SELECT DISTINCT keeper FROM counterfoil_vault"


def check_custody_key(
    connection: Connection[Row], settings: Settings, *, may_replace: bool
) -> None:
    """Raise `BadSetting` unless this host has the keys in use, and the registered one.

    With `may_replace`, the registered key is needed only if an address uses it.
    """
    if lacks_key_file(connection, settings):
        raise BadSetting(
            f"{get_key_path(settings)} is missing, or is not the custody key that encrypts this"
            " ledger's addresses. Set COUNTERFOIL_CUSTODY_KEY_FILE to a copy of that key: by"
            " default it is the file `custody-key` in the first host's data directory."
            " To change keys, run `counterfoil chains reencrypt` to completion"
        )
    # Only `chains reencrypt` registers a key file while KMS encrypts an address.
    if _is_leaving_kms(connection, settings) and not is_registered_key(connection, settings):
        raise BadSetting(
            "KMS encrypts this ledger's addresses: set COUNTERFOIL_CUSTODY_KMS_KEY, or move them"
            " to a key file with `counterfoil chains reencrypt`"
        )
    _check_identity(connection, settings, may_replace=may_replace)


def register_reencryption_key(
    connection: Connection[Row], settings: Settings, old_key_path: Path | None, *, may_replace: bool
) -> None:
    """Register this host's key as the target of a re-encryption, or raise `BadSetting`."""
    key_file = settings.get_section(CustodySettings).custody_key_file
    if _is_leaving_kms(connection, settings) and not key_file:
        raise BadSetting(
            "KMS encrypts this ledger's addresses: name the new key in"
            " COUNTERFOIL_CUSTODY_KMS_KEY or COUNTERFOIL_CUSTODY_KEY_FILE"
        )
    if lacks_key_file(connection, settings, old_key_path):
        raise BadSetting(
            f"some addresses are encrypted by a key file other than {get_key_path(settings)}:"
            " pass that file as --old-key-file"
        )
    _check_identity(connection, settings, may_replace=may_replace)
    register_custody_key(connection, settings)


def is_registered_key(connection: Connection[Row], settings: Settings) -> bool:
    identity = _get_identity(settings)
    return identity is not None and identity == fetch_identity(connection, _RESOURCE_NAME)


def _is_leaving_kms(connection: Connection[Row], settings: Settings) -> bool:
    """Return whether KMS encrypts a stored key although `custody_kms_key` is unset."""
    kms_key = settings.get_section(CustodySettings).custody_kms_key
    return not kms_key and KMS in _fetch_keepers(connection)


def _check_identity(connection: Connection[Row], settings: Settings, *, may_replace: bool) -> None:
    """Raise `BadSetting` if another custody key is registered, unless `may_replace`."""
    expected_identity = fetch_identity(connection, _RESOURCE_NAME)
    if not may_replace and expected_identity not in (None, _get_identity(settings)):
        raise BadSetting(
            "this host's custody key is not the one that the ledger's servers use. Set the same"
            " COUNTERFOIL_CUSTODY_KMS_KEY on every host, or COUNTERFOIL_CUSTODY_KEY_FILE to"
            " copies of one key. To move to another key, stop all servers first"
        )


def register_custody_key(connection: Connection[Row], settings: Settings) -> None:
    """Save the key's identity, creating any default key file. Call `check_custody_key` first."""
    section = settings.get_section(CustodySettings)
    if not (section.custody_kms_key or section.custody_key_file):
        KeyFile(get_key_path(settings)).create()
    if (identity := _get_identity(settings)) is None:
        raise BadSetting(f"COUNTERFOIL_CUSTODY_KEY_FILE: {get_key_path(settings)} does not exist")
    save_identity(connection, _RESOURCE_NAME, identity)


def lacks_key_file(
    connection: Connection[Row], settings: Settings, old_key_path: Path | None = None
) -> bool:
    """Whether stored addresses need a key file other than this host's and `old_key_path`."""
    fingerprints = {keeper for keeper in _fetch_keepers(connection) if keeper.startswith("file ")}
    if old_key_path:
        fingerprints.discard(KeyFile(old_key_path).name())
    return bool(fingerprints) and fingerprints != {_read_file_fingerprint(settings)}


def _fetch_keepers(connection: Connection[Row]) -> set[str]:
    """Return what encrypts the stored private keys: `KMS` and key file fingerprints."""
    return {keeper for (keeper,) in connection.execute(_SELECT_KEEPERS)}


def _get_identity(settings: Settings) -> str | None:
    """Return the KMS key name's hash if one is set, or else the key file's fingerprint."""
    if kms_key := settings.get_section(CustodySettings).custody_kms_key:
        return f"{KMS} {sha256(kms_key.encode()).hexdigest()}"
    return _read_file_fingerprint(settings)


def _read_file_fingerprint(settings: Settings) -> str | None:
    path = get_key_path(settings)
    try:
        return KeyFile(path).name() if path.exists() else None
    except UnavailableError as error:
        raise BadSetting(f"COUNTERFOIL_CUSTODY_KEY_FILE (or else {path}): {error}") from None
