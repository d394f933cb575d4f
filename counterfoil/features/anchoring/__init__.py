"""Publication of Merkle roots on blockchains."""

from counterfoil.feature import Feature
from counterfoil.features.anchoring.domain import (
    AnchorAbandoned,
    AnchorConfirmed,
    AnchorFinished,
    Anchors,
    AnchorSigned,
    Publisher,
    Root,
    derive_anchors_id,
)
lazy from counterfoil.features.anchoring.http import routes
lazy from counterfoil.features.anchoring.policies import RootPolicy
lazy from counterfoil.features.anchoring.settings import AnchorSettings
lazy from counterfoil.features.anchoring.tasks import PUBLISH
lazy from counterfoil.features.anchoring.views import AnchorView, build_anchor_views

__all__ = [
    "AnchorView",
    "Anchors",
    "Root",
    "RootPolicy",
    "build_anchor_views",
    "derive_anchors_id",
    "feature",
]

feature = Feature(
    name="anchoring",
    requires=["chains"],
    aggregates=[Anchors, Publisher],
    events=[AnchorAbandoned, AnchorConfirmed, AnchorFinished, AnchorSigned],
    tasks=lambda: [PUBLISH],
    routes=lambda: routes,
    settings=lambda: [AnchorSettings],
)
