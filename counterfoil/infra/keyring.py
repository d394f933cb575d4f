"""Derives every server key from the ledger secret, one key per purpose."""

import hmac
from hashlib import blake2b

from cryptography.hazmat.primitives.asymmetric.ed25519 import Ed25519PrivateKey

from counterfoil.audit.note import format_verifier_key


class Keyring:
    def __init__(self, secret: str) -> None:
        self._secret = secret.encode()
        self._head_key = self.derive("head")
        self._hasher = blake2b(key=self.derive("digest"), digest_size=16)

    def derive(self, purpose: str) -> bytes:
        """Return the 32-byte key for `purpose`."""
        return hmac.digest(self._secret, purpose.encode(), "sha256")

    def compute_head_mac(self, position: int, record_hash: bytes) -> bytes:
        """Return the HMAC that authenticates the log head at `position`."""
        return hmac.digest(self._head_key, position.to_bytes(8) + record_hash, "sha256")

    def verify_head_mac(self, position: int, record_hash: bytes, mac: bytes) -> bool:
        return hmac.compare_digest(self.compute_head_mac(position, record_hash), mac)

    def digest(self, data: bytes) -> bytes:
        """Return a 16-byte keyed hash of `data`, which only the secret's holder can compute."""
        hasher = self._hasher.copy()
        hasher.update(data)
        return hasher.digest()

    def derive_signing_key(self, origin: str) -> Ed25519PrivateKey:
        """Derive the private key that signs the checkpoints of `origin`."""
        return Ed25519PrivateKey.from_private_bytes(self.derive(f"checkpoint {origin}"))

    def derive_verifier_key(self, origin: str) -> str:
        """Return the encoded public key that verifies the checkpoints of `origin`."""
        return format_verifier_key(origin, self.derive_signing_key(origin).public_key())
