"""The public list of anchored checkpoints."""

from counterfoil.features.anchoring.domain import CHECKPOINT, Anchors
from counterfoil.features.anchoring.views import AnchoredCheckpoint, build_anchor_views
from counterfoil.http.access import ANYONE
from counterfoil.http.call import RequestContext
from counterfoil.http.paging import Listing, Page
from counterfoil.http.routing import Routes

routes = Routes("Audit")


@routes("GET /audit/anchors", ANYONE)
async def list_anchors(call: RequestContext, query: Listing) -> Page[AnchoredCheckpoint]:
    """List the checkpoints that a chain has confirmed."""
    anchors_by_position = await call.list_aggregates(query, Anchors, CHECKPOINT)
    return query.page(
        {
            position: AnchoredCheckpoint(
                anchors.root.position, anchors.root.hash, build_anchor_views(anchors)
            )
            for position, anchors in anchors_by_position.items()
        }
    )
