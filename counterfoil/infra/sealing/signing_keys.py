"""Stores the signing keys and the last signed checkpoint outside the database."""

from pathlib import Path
from secrets import token_urlsafe

from cryptography.hazmat.primitives.asymmetric.ed25519 import Ed25519PrivateKey

from counterfoil.domain.ledger import Ledger
from counterfoil.infra import durable
from counterfoil.infra.keyring import Keyring
from counterfoil.infra.settings import Settings


class SigningKeyStore:
    def __init__(self, settings: Settings) -> None:
        self._settings = settings

    def get_key_path(self, verifier_key: str) -> Path:
        """Return the path of the file with the secret for `verifier_key`."""
        return self._settings.data_path / f"signing-secret-{_get_key_id(verifier_key)}"

    def generate_key(self, origin: str) -> str:
        """Generate and save a signing key, and return its verifier key.

        It is independent of the ledger secret, which may have leaked.
        """
        secret = token_urlsafe(32)
        verifier_key = Keyring(secret).derive_verifier_key(origin)
        durable.write_once(self.get_key_path(verifier_key), secret + "\n")
        return verifier_key

    def find_signing_key(self, ledger: Ledger) -> Ed25519PrivateKey | None:
        """Return the current private key of `ledger`, or None if this host lacks it."""
        current_verifier_key = ledger.verifier_keys[-1]
        secrets = [self._settings.secret, self._settings.signing_secret]
        if (path := self.get_key_path(current_verifier_key)).exists():
            secrets.append(path.read_text().strip())
        for keyring in map(Keyring, filter(None, secrets)):
            if keyring.derive_verifier_key(ledger.origin) == current_verifier_key:
                return keyring.derive_signing_key(ledger.origin)
        return None

    def load_checkpoint(self, first_key: str) -> str | None:
        """Return the checkpoint saved for the ledger whose first key is `first_key`, or None."""
        path = self._get_checkpoint_path(first_key)
        return path.read_bytes().decode(errors="replace") if path.exists() else None

    def save_checkpoint(self, first_key: str, note: str) -> None:
        """Replace this host's checkpoint file for the ledger whose first key is `first_key`."""
        durable.overwrite_file(self._get_checkpoint_path(first_key), note)

    def _get_checkpoint_path(self, first_key: str) -> Path:
        """`first_key` identifies a ledger across key rotations, new origins and restores."""
        return self._settings.data_path / f"checkpoint-{_get_key_id(first_key)}"


def _get_key_id(verifier_key: str) -> str:
    return verifier_key.split("+")[1]
