"""Signed notes with Ed25519 keys (https://c2sp.org/signed-note)."""

import re
from base64 import b64decode, b64encode
from collections.abc import Sequence
from hashlib import sha256

from cryptography.exceptions import InvalidSignature
from cryptography.hazmat.primitives.asymmetric.ed25519 import Ed25519PrivateKey, Ed25519PublicKey

_ED25519 = b"\x01"
_MAX_SIGNATURES = 100
_KEY = re.compile(r"([^\s+]+)\+[0-9a-f]{8}\+([A-Za-z0-9+/]{44})")
_SIGNATURE = re.compile(r"— ([^\s+]+) (\S{8,})")
_FORBIDDEN_CHARACTERS = re.compile(r"[\x00-\x09\x0b-\x1f\ud800-\udfff]")


class VerificationError(Exception):
    """A note, checkpoint, receipt or bundle is malformed or fails verification."""


def format_verifier_key(name: str, key: Ed25519PublicKey) -> str:
    """Return `key` as the text NAME+ID+KEY."""
    material = b64encode(_ED25519 + key.public_bytes_raw()).decode()
    return f"{name}+{_compute_key_id(name, key).hex()}+{material}"


def parse_key(text: str) -> tuple[str, Ed25519PublicKey]:
    """Return the name and public key of a NAME+ID+KEY verifier key."""
    if (match := _KEY.fullmatch(text)) and not _FORBIDDEN_CHARACTERS.search(text):
        name, key = match[1], Ed25519PublicKey.from_public_bytes(b64decode(match[2])[1:])
        if format_verifier_key(name, key) == text:
            return name, key
    raise VerificationError(
        "the key is malformed: it must be NAME+ID+KEY, as `counterfoil audit key` prints"
    )


def sign_note(text: str, name: str, key: Ed25519PrivateKey) -> str:
    signature = _compute_key_id(name, key.public_key()) + key.sign(text.encode())
    return f"{text}\n— {name} {b64encode(signature).decode()}\n"


def verify_note(note: str, keys: Sequence[str], label: str = "note") -> tuple[str, set[str]]:
    """Verify `note`; return its text and the names of the `keys` that signed it.

    Signatures by other keys are ignored. `label` names the document in error messages.
    """
    keys_by_id = {(name, _compute_key_id(name, key)): key for name, key in map(parse_key, keys)}
    text, signatures = _split_note(note, label)
    signers = set()
    for name, signature in signatures:
        if key := keys_by_id.get((name, signature[:4])):
            try:
                key.verify(signature[4:], text.encode())
            except InvalidSignature:
                raise VerificationError(
                    f"the {label} has been altered since it was signed"
                ) from None
            signers.add(name)
    if not signers:
        name, signature = signatures[0]
        raise VerificationError(
            f"the {label} is signed by another key, {name}+{signature[:4].hex()}"
        )
    return text, signers


def decode_base64(text: str) -> bytes | None:
    """Decode `text`, or return None unless it is canonical base64."""
    try:
        decoded = b64decode(text, validate=True)
    except ValueError:
        return None
    return decoded if b64encode(decoded).decode() == text else None


def _split_note(note: str, label: str) -> tuple[str, list[tuple[str, bytes]]]:
    if _FORBIDDEN_CHARACTERS.search(note):
        raise VerificationError(f"the {label} is malformed: it holds a control character")
    text, separator, signature_block = note.rpartition("\n\n")
    if not (separator and signature_block):
        raise VerificationError(f"the {label} is unsigned")
    *lines, unterminated_line = signature_block.split("\n")
    if unterminated_line:
        raise VerificationError(f"the {label} is malformed: its last line has no line end")
    if len(lines) > _MAX_SIGNATURES:
        raise VerificationError(
            f"the {label} is malformed: it has over {_MAX_SIGNATURES} signatures"
        )
    signatures = []
    for line in lines:
        if not ((match := _SIGNATURE.fullmatch(line)) and (signature := decode_base64(match[2]))):
            raise VerificationError(f"the {label} is malformed: a signature line cannot be read")
        signatures.append((match[1], signature))
    return text + "\n", signatures


def _compute_key_id(name: str, key: Ed25519PublicKey) -> bytes:
    return sha256(name.encode() + b"\n" + _ED25519 + key.public_bytes_raw()).digest()[:4]
