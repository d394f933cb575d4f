"""One-time codes (RFC 6238), recovery codes, and their encrypted storage format."""

import os
from base64 import b32encode, b64decode, b64encode

import msgspec
import pyotp
from cryptography.hazmat.primitives.ciphers.aead import AESGCM
from msgspec import Struct
from pyotp.utils import strings_equal

from counterfoil.domain.model import Id
from counterfoil.features.identity.domain import RECOVERY_CODE_COUNT
from counterfoil.infra.keyring import Keyring

STEP_S = 30
_NONCE_BYTES = 12
_CODE_BYTES = 10


class Factor(Struct, frozen=True):
    secret: str
    recovery_codes: tuple[str, ...]

    def __repr__(self) -> str:
        return "Factor(...)"

    def format_uri(self, account: str) -> str:
        """Return the provisioning URI that an authenticator app reads from a QR code."""
        return pyotp.TOTP(self.secret).provisioning_uri(account, issuer_name="Counterfoil")

    def find_time_step(self, code: str, now_s: float) -> int | None:
        """Return the time step near `now_s` for which `code` is valid, or None."""
        totp, steps = pyotp.TOTP(self.secret), get_valid_steps(now_s)
        return next((step for step in steps if is_same_code(code, totp.generate_otp(step))), None)

    def find_recovery_code_index(self, code: str) -> int | None:
        """Return the index of `code` in `recovery_codes`, or None."""
        return next(
            (
                index
                for index, recovery_code in enumerate(self.recovery_codes)
                if is_same_code(code, recovery_code)
            ),
            None,
        )

    def encrypt(self, keyring: Keyring, user: Id) -> str:
        """Encrypt this factor with AES-GCM, using the id `user` as associated data."""
        nonce = os.urandom(_NONCE_BYTES)
        ciphertext = _build_cipher(keyring).encrypt(nonce, msgspec.json.encode(self), user.encode())
        return b64encode(nonce + ciphertext).decode()


def get_valid_steps(now_s: float) -> tuple[int, ...]:
    """Return the time step of `now_s` and both adjacent steps, to tolerate clock skew."""
    step = int(now_s // STEP_S)
    return step + 1, step, step - 1


def decrypt_factor(keyring: Keyring, user: Id, encrypted_factor: str) -> Factor:
    """Decrypt the output of `Factor.encrypt`."""
    nonce_and_ciphertext = b64decode(encrypted_factor)
    plaintext = _build_cipher(keyring).decrypt(
        nonce_and_ciphertext[:_NONCE_BYTES], nonce_and_ciphertext[_NONCE_BYTES:], user.encode()
    )
    return msgspec.json.decode(plaintext, type=Factor)


def generate_factor() -> Factor:
    return Factor(
        pyotp.random_base32(),
        tuple(format_code(os.urandom(_CODE_BYTES)) for _ in range(RECOVERY_CODE_COUNT)),
    )


def format_code(entropy: bytes) -> str:
    """Encode the first 80 bits of `entropy` for a person to type."""
    letters = b32encode(entropy[:_CODE_BYTES]).decode().lower()
    return "-".join(letters[start : start + 4] for start in range(0, len(letters), 4))


def is_same_code(entered_code: str, code: str) -> bool:
    """Compare in constant time, ignoring the case and punctuation of `entered_code`."""
    return strings_equal("".join(filter(str.isalnum, entered_code)).lower(), code.replace("-", ""))


def _build_cipher(keyring: Keyring) -> AESGCM:
    return AESGCM(keyring.derive("totp"))
