"""Webhook signatures, as in the Standard Webhooks specification."""

import hmac
import time
from base64 import b64encode
from collections.abc import Iterable

from counterfoil.domain.model import Id
from counterfoil.infra.keyring import Keyring


def derive_webhook_secret(keyring: Keyring, key_id: Id) -> str:
    """Return the `whsec_` signing secret for `key_id`."""
    return "whsec_" + b64encode(_derive_key(keyring, key_id)).decode()


def build_signature_headers(
    keyring: Keyring, key_ids: Iterable[Id], message_id: Id, body: bytes
) -> dict[str, str]:
    """Return the id, timestamp and signature headers for `body`, with one signature per key."""
    timestamp = str(int(time.time()))  # System time: the receiver compares it with its clock.
    signed_content = f"{message_id}.{timestamp}.".encode() + body
    digests = [
        hmac.digest(_derive_key(keyring, key_id), signed_content, "sha256") for key_id in key_ids
    ]
    return {
        "webhook-id": message_id,
        "webhook-timestamp": timestamp,
        "webhook-signature": " ".join(f"v1,{b64encode(digest).decode()}" for digest in digests),
    }


def _derive_key(keyring: Keyring, key_id: Id) -> bytes:
    return keyring.derive(f"webhook {key_id}")
