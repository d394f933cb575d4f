"""Declares that the file store holds evidence files."""

from counterfoil.features.escrow.domain.inquiry import EvidenceAdded
from counterfoil.infra.hosts.lifecycle import LifecyclePolicy


class EscrowLifecycle(LifecyclePolicy):
    upload_topics = (EvidenceAdded.topic,)
