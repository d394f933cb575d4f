"""The event feed's view of a business."""

from counterfoil.features.attestations.domain.business import Business
from counterfoil.features.attestations.views.businesses import BusinessView, make_business_view
from counterfoil.queries.presentation import PresentationPolicy, ViewBuilders


class AttestationsPresentation(PresentationPolicy):
    def get_view_builders(self) -> ViewBuilders:
        return {Business: self._build_business_view}

    async def _build_business_view(self, business: Business) -> BusinessView:
        return make_business_view(business)
