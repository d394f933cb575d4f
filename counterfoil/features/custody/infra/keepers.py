"""Encrypts the private keys of addresses, with AWS KMS or a key in a local file."""

import hmac
import json
from collections.abc import Mapping
from functools import cached_property
from pathlib import Path
from secrets import token_bytes, token_urlsafe
from typing import Any

from cryptography.exceptions import InvalidTag
from cryptography.hazmat.primitives.ciphers.aead import AESGCM
lazy import boto3
lazy from botocore.config import Config
lazy from botocore.exceptions import BotoCoreError, ClientError  # They need the extra `aws`.

from counterfoil.domain.errors import UnavailableError
from counterfoil.features.custody.settings import CustodySettings
from counterfoil.infra import durable
from counterfoil.infra.settings import Settings

EncryptionContext = Mapping[str, str]
"""Identifies a key's owner. Decryption requires the same context as encryption."""

KMS = "kms"
DEFAULT_KEY_FILE_NAME = "custody-key"
_NONCE_BYTES = 12
_MIN_KEY_CHARACTERS = 32


def get_key_path(settings: Settings) -> Path:
    key_file = settings.get_section(CustodySettings).custody_key_file
    return Path(key_file or settings.data_path / DEFAULT_KEY_FILE_NAME).expanduser()


class KeyFile:
    def __init__(self, path: Path) -> None:
        self._path = path

    def create(self) -> None:
        """Write a random key to the file, unless it exists."""
        if not self._path.exists():
            durable.write_once(self._path, token_urlsafe(32) + "\n")

    def name(self) -> str:
        """Return a fingerprint that identifies the key without revealing it."""
        return f"file {self._derive_key(b'name').hex()[:16]}"

    def generate_private_key(self, seed: bytes) -> bytes:
        """Derive it from `seed`, so that an address can be recreated after a restore."""
        return hmac.digest(self._derive_key(b"private keys"), seed, "sha256")

    def encrypt(self, secret: bytes, context: EncryptionContext) -> bytes:
        nonce = token_bytes(_NONCE_BYTES)
        return nonce + AESGCM(self._derive_key(b"cipher")).encrypt(
            nonce, secret, _encode_context(context)
        )

    def decrypt(self, ciphertext: bytes, context: EncryptionContext) -> tuple[bytes, str]:
        """Return the plaintext and this key's fingerprint."""
        nonce, encrypted_secret = ciphertext[:_NONCE_BYTES], ciphertext[_NONCE_BYTES:]
        try:
            secret = AESGCM(self._derive_key(b"cipher")).decrypt(
                nonce, encrypted_secret, _encode_context(context)
            )
        except InvalidTag, ValueError:
            raise UnavailableError(
                f"the custody key file cannot decrypt the key of {context['owner']}"
            ) from None
        return secret, self.name()

    def _derive_key(self, purpose: bytes) -> bytes:
        try:
            key = self._path.read_bytes().strip()
        except OSError as error:
            raise UnavailableError(
                f"the custody key file cannot be read: {error.strerror}"
            ) from None
        if len(key) < _MIN_KEY_CHARACTERS:
            raise UnavailableError(
                f"the custody key file needs {_MIN_KEY_CHARACTERS} random characters"
            )
        return hmac.digest(key, purpose, "sha256")


def _encode_context(context: EncryptionContext) -> bytes:
    return json.dumps(context, sort_keys=True).encode()


class Kms:
    def __init__(self, key: str | None) -> None:
        self._key = key

    def name(self) -> str:
        return KMS

    def generate_private_key(self, _seed: bytes) -> bytes:
        """Random: a derived key could be computed without a call that KMS authorizes and logs."""
        return token_bytes(32)

    def encrypt(self, secret: bytes, context: EncryptionContext) -> bytes:
        assert self._key
        response = self._call_kms("encrypt", context, KeyId=self._key, Plaintext=secret)
        return bytes(response["CiphertextBlob"])

    def decrypt(self, ciphertext: bytes, context: EncryptionContext) -> tuple[bytes, str]:
        """Return the plaintext and the ARN of the KMS key that `ciphertext` names.

        `KeyId` is omitted: the setting, or its alias, may now refer to another key. A substituted
        ciphertext gains nothing, because `Vault.sign` checks the plaintext against the address.
        """
        response = self._call_kms("decrypt", context, CiphertextBlob=ciphertext)
        return bytes(response["Plaintext"]), response["KeyId"]

    def _call_kms(self, action: str, context: EncryptionContext, **parameters: bytes | str) -> Any:
        try:
            call = getattr(self._client, action)
            return call(EncryptionContext=dict(context), **parameters)
        except ClientError as error:
            cause = error.response["Error"]["Code"]  # The message would name our AWS account.
        except BotoCoreError as error:
            cause = type(error).__name__
        raise UnavailableError(f"KMS did not {action} the key of {context['owner']}: {cause}")

    @cached_property
    def _client(self) -> Any:
        config = Config(connect_timeout=5, read_timeout=10, retries={"mode": "standard"})
        return boto3.Session().client("kms", config=config)
