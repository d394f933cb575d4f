"""Supplies each attestation's root for publication on a chain."""

from dataclasses import dataclass

from counterfoil.features.anchoring import Root, RootPolicy
from counterfoil.features.attestations.domain.attestation import Attestation
from counterfoil.infra.store.snapshots import SnapshotRepository
from counterfoil.projections.directory import AggregateIndex


@dataclass(frozen=True)
class AttestationRoots(RootPolicy):
    index: AggregateIndex
    snapshots: SnapshotRepository

    async def find_next_root(self, after_position: int) -> Root | None:
        if not (attestation_id := await self.index.find_next_id(Attestation, after_position)):
            return None
        attestation = await self.snapshots.find(Attestation, attestation_id)
        assert attestation
        return Root(
            "ATTESTATION",
            attestation.id,
            f"{attestation.period}/{attestation.id}",
            attestation.root,
            attestation.number,
            attestation.position,
            attestation.created_at,
        )
