"""Fetches an attestation's view, and its bundle."""

from dataclasses import dataclass
from typing import Literal

from msgspec.structs import replace

from counterfoil.features.anchoring import Anchors, build_anchor_views, derive_anchors_id
from counterfoil.features.attestations.audit.bundle import Bundle
from counterfoil.features.attestations.domain.attestation import Attestation
from counterfoil.features.attestations.infra import RevenueTrees
from counterfoil.features.attestations.views.attestations import (
    AttestationView,
    build_attestation_view,
)
from counterfoil.infra.sealing.proofs import Proofs
from counterfoil.infra.store.snapshots import SnapshotRepository


@dataclass(frozen=True)
class AttestationQueries:
    snapshots: SnapshotRepository
    proofs: Proofs
    trees: RevenueTrees

    async def fetch_view(self, attestation: Attestation) -> AttestationView:
        anchors = await self.snapshots.find(Anchors, derive_anchors_id(attestation.id))
        return build_attestation_view(attestation, build_anchor_views(anchors))

    async def fetch_bundle(
        self, attestation: Attestation, record_ids: list[str] | Literal["all"]
    ) -> Bundle:
        """Return the receipts of `attestation`, with a disclosure for each of `record_ids`."""
        if record_ids == "all":
            records = await self.trees.disclose_all_records(attestation)
        else:
            records = await self.trees.disclose_records(attestation, record_ids)
        end_receipt = None
        if position := attestation.ended_position:  # The lender must not see the private reason.
            end_receipt = replace(await self.proofs.fetch_receipt(position), private=None)
        return Bundle(await self.proofs.fetch_receipt(attestation.position), records, end_receipt)
