"""The policy through which a feature adds a type of document to the public verify page."""

from collections.abc import Sequence
from typing import Any, ClassVar

from counterfoil.domain.model import Event, RecordedEvent


class DocumentVerifier:
    """Each method returns variables for the page's template, or raises `VerificationError`."""

    document_name: ClassVar[str]
    """With its article, as in `a receipt`."""
    identifying_field: ClassVar[str]
    """The top-level JSON field that only this type of document has."""

    async def verify_document(self, document: bytes, keys: Sequence[str]) -> dict[str, Any]:
        """Verify `document`, which has `identifying_field`, against the ledger's `keys`."""
        raise NotImplementedError

    async def check_receipt_event(self, recorded_event: RecordedEvent[Event]) -> dict[str, Any]:
        """Check that the event in a verified receipt has not been invalidated since."""
        return {}
