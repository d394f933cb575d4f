"""Views of a Merkle root's on-chain anchors."""

from counterfoil.domain.model import Time
from counterfoil.features.anchoring.domain import Anchors
from counterfoil.views.base import View


class AnchorView(View):
    network: str
    account: str
    label: str
    confirmed_at: Time
    transaction: str | None = None
    block: int | None = None
    contract: str | None = None


class AnchoredCheckpoint(View):
    size: int
    root: str
    anchors: list[AnchorView]


def build_anchor_views(anchors: Anchors | None) -> list[AnchorView]:
    if anchors is None:
        return []
    return [
        AnchorView(
            network=anchor.network,
            account=anchor.landed.account,
            label=anchors.root.label,
            confirmed_at=anchor.at,
            transaction=anchor.landed.transaction,
            block=anchor.landed.block,
            contract=anchor.landed.contract,
        )
        for anchor in anchors.confirmed
    ]
