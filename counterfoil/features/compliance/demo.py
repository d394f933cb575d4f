"""The demo's KYC documents and sanctions hit."""

from hashlib import sha256

from counterfoil.demo.cast import ADA, BEN, CLEO, IRIS, NAMESAKE, STUDIO
from counterfoil.demo.month import Month
from counterfoil.demo.policy import DemoPolicy, DemoSteps
from counterfoil.domain.user import KycStatus
from counterfoil.features.compliance.commands.kyc import AddDocument, OverrideKyc
from counterfoil.features.compliance.commands.sanctions import RaiseHit
from counterfoil.features.compliance.domain.kyc import (
    DocumentAdded,
    DocumentType,
    format_document_key,
)
from counterfoil.features.compliance.domain.sanctions import SanctionsMatch


class ComplianceDemo(DemoPolicy):
    def get_steps(self) -> DemoSteps:
        return {110: _fill_review_queues}


async def _fill_review_queues(month: Month) -> None:
    """Verify two demo users, upload passports for two more, and raise one sanctions hit."""
    for who in ADA, STUDIO:
        await month.execute_as(IRIS, OverrideKyc(month.ids[who], KycStatus.VERIFIED))
    for who in BEN, CLEO:
        user, scan = month.ids[who], f"Stands for the passport of {who.name} Sample.\n".encode()
        added = DocumentAdded(user, DocumentType.PASSPORT, sha256(scan).hexdigest(), len(scan))
        await month.store_file(format_document_key(user, added.sha256), scan)
        await month.execute_as(who, AddDocument(added))
    # No list is loaded, since that would replace any that is in force.
    match = SanctionsMatch(f"{NAMESAKE.name} Sample", 0, "SAMPLE, Viktor", "DEMO", 92)
    await month.execute_as(None, RaiseHit(month.ids[NAMESAKE], [match]))
