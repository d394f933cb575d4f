"""Views of attestations and their proofs."""

from typing import Literal

from counterfoil.domain.model import Id, Time
from counterfoil.domain.money import Unit
from counterfoil.features.anchoring import AnchorView
from counterfoil.features.attestations.audit.revenue_tree import Disclosure, read_leaf
from counterfoil.features.attestations.domain.attestation import (
    Attestation,
    AttestationStatus,
    Source,
    Total,
)
from counterfoil.features.attestations.domain.revenue import Revenue, RevenueType
from counterfoil.infra.tabular import ColumnReport
from counterfoil.views.base import View


class TotalView(View):
    currency: str
    payments: str
    refunds: str
    net: str


class RevenueRecordView(View):
    id: str
    date: str
    type: RevenueType
    currency: str
    amount: str


class AttestationView(View, kw_only=True):
    id: Id
    business_id: Id
    period: str
    timezone: str
    starts_at: Time
    ends_at: Time
    version: int
    standing: AttestationStatus
    status: Literal["SEALED", "ANCHORED"]
    anchors: list[AnchorView]
    source: Source
    root: str
    count: int
    totals: list[TotalView]
    position: int
    created_at: Time
    supersedes: Id | None = None
    superseded_by: Id | None = None
    revoked_at: Time | None = None
    skipped_rows: int | None = None
    """In the answer to a file: its rows that were not revenue, such as failed charges."""


class AttestationPreview(View):
    dry_run: bool
    period: str
    count: int
    totals: list[TotalView]
    skipped_rows: int | None = None
    columns: list[ColumnReport] | None = None
    """For a file: how each column was read."""


class ProofView(View):
    record: RevenueRecordView
    leaf: str
    index: int
    count: int
    root: str
    proof: tuple[bytes, ...]


def build_total_view(total: Total) -> TotalView:
    to_major = Unit(total.currency, total.decimals).to_major
    payments, refunds = int(total.payments), int(total.refunds)
    return TotalView(total.currency, *map(to_major, (payments, refunds, payments - refunds)))


def build_record_view(record: Revenue, attestation: Attestation) -> RevenueRecordView:
    total = next(total for total in attestation.totals if total.currency == record.currency)
    amount = Unit(record.currency, total.decimals).to_major(int(record.amount))
    return RevenueRecordView(record.id, record.date, record.type, record.currency, amount)


def build_attestation_view(attestation: Attestation, anchors: list[AnchorView]) -> AttestationView:
    return AttestationView(
        id=attestation.id,
        business_id=attestation.business,
        period=attestation.period,
        timezone=attestation.timezone,
        starts_at=attestation.starts_at,
        ends_at=attestation.ends_at,
        version=attestation.number,
        standing=attestation.standing,
        status="ANCHORED" if anchors else "SEALED",
        anchors=anchors,
        source=attestation.source,
        root=attestation.root,
        count=attestation.count,
        totals=[build_total_view(total) for total in attestation.totals],
        position=attestation.position,
        created_at=attestation.created_at,
        supersedes=attestation.supersedes,
        superseded_by=attestation.superseded_by,
        revoked_at=attestation.revoked_at,
    )


def build_proof_view(attestation: Attestation, disclosure: Disclosure) -> ProofView:
    record = build_record_view(read_leaf(disclosure.leaf), attestation)
    return ProofView(
        record,
        disclosure.leaf,
        disclosure.index,
        attestation.count,
        attestation.root,
        disclosure.proof,
    )
