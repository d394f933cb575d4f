"""Verifies bundles on the public verify page, and checks that their attestations are live."""

import asyncio
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from counterfoil.audit.note import VerificationError
from counterfoil.domain.model import Event, Id, RecordedEvent, Time
from counterfoil.features.attestations.domain.attestation import Attestation, AttestationMade
from counterfoil.infra.store.log import EventLogReader
from counterfoil.infra.store.snapshots import SnapshotRepository
from counterfoil.queries.documents import DocumentVerifier
lazy from counterfoil.features.attestations.audit.bundle import verify_bundle
lazy from counterfoil.features.attestations.views import findings
lazy from counterfoil.features.attestations.views.attestations import (
    build_record_view,
    build_total_view,
)

_MAX_DISPLAYED_RECORDS = 200


@dataclass(frozen=True)
class BundleVerifier(DocumentVerifier):
    document_name = "a bundle"
    identifying_field = "attestation"

    snapshots: SnapshotRepository
    log: EventLogReader

    async def verify_document(self, document: bytes, keys: Sequence[str]) -> dict[str, Any]:
        """Verify the bundle and that its attestation is live; return the template values."""
        bundle = await asyncio.to_thread(verify_bundle, document, keys)
        attestation = bundle.attestation
        if reason := findings.describe_invalidation(attestation):
            raise VerificationError(reason)
        leaves = sorted(bundle.records, key=lambda leaf: leaf.date)[:_MAX_DISPLAYED_RECORDS]
        return {
            "verdict": findings.describe_verified_bundle(bundle),
            "finding": bundle,
            "live_at": await self._check_attestation_live(attestation.id),
            "disclosure": findings.describe_disclosure(bundle),
            "totals": [build_total_view(total) for total in attestation.totals],
            "records": [build_record_view(leaf, attestation) for leaf in leaves],
        }

    async def check_receipt_event(self, recorded_event: RecordedEvent[Event]) -> dict[str, Any]:
        """For an `AttestationMade`, return `live_at` or raise if not live. Otherwise return {}."""
        if not isinstance(recorded_event.event, AttestationMade):
            return {}
        return {"live_at": await self._check_attestation_live(recorded_event.stream)}

    async def _check_attestation_live(self, attestation_id: Id) -> Time:
        """Return the time of the check. Raise unless the attestation is live in this ledger."""
        now = await self.log.fetch_time()
        attestation = await self.snapshots.find(Attestation, attestation_id)
        if attestation is None:
            raise VerificationError(
                "this ledger has no such attestation, so its standing is unknown"
            )
        if reason := findings.describe_invalidation(attestation):
            raise VerificationError(reason)
        return now
