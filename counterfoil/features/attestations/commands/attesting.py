"""Builds the Merkle tree over revenue records, and the command that attests it."""

import asyncio
from collections.abc import Sequence
from dataclasses import dataclass

from counterfoil.commands.accounting.assets import ISO_DECIMALS
from counterfoil.domain.asset import Asset, derive_asset_id
from counterfoil.domain.errors import InvalidInputError
from counterfoil.domain.money import Unit
from counterfoil.features.attestations.audit.revenue_tree import TreeIndex, build_revenue_tree
from counterfoil.features.attestations.commands.attestations import Attest
from counterfoil.features.attestations.commands.revenue_json import AttestationTerms
from counterfoil.features.attestations.domain.business import Business
from counterfoil.features.attestations.domain.revenue import (
    Entry,
    compute_totals,
    normalise_entries,
)
from counterfoil.infra.keyring import Keyring
from counterfoil.infra.store.log import EventLogReader
from counterfoil.infra.store.snapshots import SnapshotRepository

MAX_CURRENCIES = 200


@dataclass(frozen=True)
class Attester:
    snapshots: SnapshotRepository
    log: EventLogReader
    keyring: Keyring

    async def prepare_attestation(
        self, business: Business, terms: AttestationTerms, entries: Sequence[Entry]
    ) -> tuple[Attest, TreeIndex, list[bytes]]:
        """Validate `entries`; return the `Attest` command, the tree's index and its chunks."""
        units = await self._fetch_units({entry.currency for entry in entries})
        now, period, timezone = await self.log.fetch_time(), terms.period, business.timezone

        def derive_seed(content: bytes) -> bytes:
            return self.keyring.derive(f"revenue {business.id} {period} {content.hex()}")

        def build_attestation() -> tuple[Attest, TreeIndex, list[bytes]]:
            records = normalise_entries(entries, units, period, timezone, now)
            tree_index, chunks = build_revenue_tree(records, derive_seed)
            command = Attest(
                business.id,
                period,
                timezone,
                terms.source,
                tree_index.root.hex(),
                len(records),
                compute_totals(records, units),
                terms.supersedes and terms.supersedes.lower(),
            )
            return command, tree_index, chunks

        return await asyncio.to_thread(build_attestation)

    async def _fetch_units(self, codes: set[str]) -> dict[str, Unit]:
        """Return the units of `codes`. A registered asset's decimals override ISO 4217's."""
        if len(codes) > MAX_CURRENCIES:
            raise InvalidInputError(f"an attestation takes {MAX_CURRENCIES} currencies at most")
        units = {code: Unit(code, ISO_DECIMALS[code]) for code in codes & ISO_DECIMALS.keys()}
        assets = await self.snapshots.get_many(Asset, map(derive_asset_id, codes))
        return units | {asset.unit.code: asset.unit for asset in assets.values()}
