"""Checkpoints: a tree's size and root, in a signed note (https://c2sp.org/tlog-checkpoint)."""

import re
from base64 import b64encode
from collections.abc import Sequence

from cryptography.hazmat.primitives.asymmetric.ed25519 import Ed25519PrivateKey
from msgspec import Struct

from counterfoil.audit.merkle import HASH_BYTES
from counterfoil.audit.note import VerificationError, decode_base64, sign_note, verify_note

_BODY = re.compile(r"(.+)\n(0|[1-9][0-9]{0,18})\n(.+)\n")


class Checkpoint(Struct, frozen=True):
    origin: str
    size: int
    root: bytes

    def sign_note(self, key: Ed25519PrivateKey) -> str:
        """Return this checkpoint as a note signed with `key`."""
        text = f"{self.origin}\n{self.size}\n{b64encode(self.root).decode()}\n"
        return sign_note(text, self.origin, key)


def verify_checkpoint(note: str, keys: Sequence[str]) -> Checkpoint:
    """Verify and parse `note`. One of `keys`, named after its origin, must have signed it."""
    text, signers = verify_note(note, keys, "checkpoint")
    checkpoint = parse_checkpoint(text)
    if checkpoint.origin not in signers:
        raise VerificationError(
            f"the checkpoint is of {checkpoint.origin}, but signed by another key"
        )
    return checkpoint


def parse_checkpoint(note: str) -> Checkpoint:
    """Parse `note` without verifying its signatures."""
    match = _BODY.match(note)
    if not match or len(root := decode_base64(match[3]) or b"") != HASH_BYTES:
        raise VerificationError(
            "the checkpoint is malformed: it must give an origin, a size and a root"
        )
    return Checkpoint(match[1], int(match[2]), root)
