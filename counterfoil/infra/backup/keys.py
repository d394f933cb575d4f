"""The key files of the data directory, encrypted in a backup under the ledger's secret."""

from collections.abc import Sequence
from pathlib import Path
from secrets import token_bytes

from cryptography.hazmat.primitives.ciphers.aead import AESGCM

from counterfoil.domain.errors import ConflictError
from counterfoil.infra import durable
from counterfoil.infra.backup.manifest import Manifest
from counterfoil.infra.hosts.lifecycle import LifecyclePolicy
from counterfoil.infra.keyring import Keyring
from counterfoil.infra.settings import Settings

_DIRECTORY_NAME = "keys"
_NONCE_BYTES = 12


def back_up_keys(
    backup_directory: Path, settings: Settings, policies: Sequence[LifecyclePolicy]
) -> None:
    """Encrypt the signing keys, and the key files that `policies` list, into the backup."""
    feature_paths = [path for policy in policies for path in policy.list_key_files(settings)]
    for path in (*settings.data_path.glob("signing-secret-*"), *feature_paths):
        nonce = token_bytes(_NONCE_BYTES)
        ciphertext = _build_cipher(settings).encrypt(nonce, path.read_bytes(), path.name.encode())
        (backup_directory / _DIRECTORY_NAME).mkdir(mode=0o700, exist_ok=True)
        (backup_directory / _DIRECTORY_NAME / path.name).write_bytes(nonce + ciphertext)


def restore_keys(backup_directory: Path, manifest: Manifest, settings: Settings) -> None:
    """Decrypt the backup's keys into the data directory. Raise rather than overwrite another."""
    for relative_path in map(Path, manifest.digests):
        if relative_path.parent != Path(_DIRECTORY_NAME):
            continue
        content, name = (backup_directory / relative_path).read_bytes(), relative_path.name
        nonce, ciphertext = content[:_NONCE_BYTES], content[_NONCE_BYTES:]
        key = _build_cipher(settings).decrypt(nonce, ciphertext, name.encode())
        key_path = settings.data_path / name
        durable.write_once(key_path, key.decode())
        if key_path.read_bytes().strip() != key.strip():
            raise ConflictError(
                f"{key_path} differs from the backup's key. Move it away,"
                " or set COUNTERFOIL_DATA_DIR to a new directory"
            )


def _build_cipher(settings: Settings) -> AESGCM:
    assert settings.secret
    return AESGCM(Keyring(settings.secret).derive("backup keys"))
