"""Re-encrypts the private keys of addresses under the configured custody key."""

from collections.abc import Iterator
from pathlib import Path

from msgspec import Struct
from psycopg import Connection

from counterfoil.domain.errors import ConflictError, UnavailableError
from counterfoil.features.custody.infra.custody_key import is_registered_key
from counterfoil.features.custody.infra.keepers import (
    KMS,
    EncryptionContext,
    KeyFile,
    Kms,
    get_key_path,
)
from counterfoil.features.custody.settings import CustodySettings
from counterfoil.infra.settings import Settings
from counterfoil.infra.store.postgres import Row

_SELECT_PAGE = """
SELECT family, owner, keeper, ciphertext FROM counterfoil_vault WHERE (family, owner) > (%s, %s)
ORDER BY family, owner LIMIT 500
"""
_UPDATE = """
UPDATE counterfoil_vault SET keeper = %s, ciphertext = %s WHERE family = %s AND owner = %s
"""


class ReencryptionReport(Struct):
    reencrypted_count: int = 0
    unchanged_count: int = 0
    errors: list[str] = []
    """One message for each key that could not be decrypted. Its row is unchanged."""


def reencrypt_keys(
    connection: Connection[Row], settings: Settings, old_key_path: Path | None = None
) -> ReencryptionReport:
    """Commit each row separately, so that an interrupted run leaves every key decryptable.

    `old_key_path` decrypts the rows that neither KMS nor the configured key file encrypted.
    """
    kms_key = settings.get_section(CustodySettings).custody_kms_key
    kms, key_file = Kms(kms_key), KeyFile(get_key_path(settings))
    target = kms if kms_key else key_file
    old_file = KeyFile(old_key_path) if old_key_path else None
    sources: dict[str, Kms | KeyFile] = {KMS: kms}
    if old_file:
        sources[old_file.name()] = old_file
    report = ReencryptionReport()
    for family, owner, keeper_name, ciphertext in _iterate_rows(connection):
        context = {"family": family, "owner": owner}
        try:
            secret, old_key_id = sources.get(keeper_name, key_file).decrypt(ciphertext, context)
        except UnavailableError as error:
            report.errors.append(f"{family}: {error}")
            continue
        new_ciphertext, new_key_id = _encrypt_and_verify(target, secret, context)
        if new_key_id == old_key_id:
            report.unchanged_count += 1
            continue
        if not is_registered_key(connection, settings):
            raise ConflictError("a server registered another custody key during the re-encryption")
        connection.execute(_UPDATE, [target.name(), new_ciphertext, family, owner])
        report.reencrypted_count += 1
    return report


def _encrypt_and_verify(
    keeper: Kms | KeyFile, secret: bytes, context: EncryptionContext
) -> tuple[bytes, str]:
    """Return the ciphertext and its key id. A key policy may allow Encrypt and deny Decrypt."""
    ciphertext = keeper.encrypt(secret, context)
    decrypted_secret, key_id = keeper.decrypt(ciphertext, context)
    assert decrypted_secret == secret
    return ciphertext, key_id


def _iterate_rows(connection: Connection[Row]) -> Iterator[Row]:
    cursor: Row = ("", "")
    while rows := connection.execute(_SELECT_PAGE, cursor).fetchall():
        yield from rows
        cursor = rows[-1][:2]
