"""The policy through which a feature has its own roots published."""

from counterfoil.features.anchoring.domain import Root


class RootPolicy:
    async def find_next_root(self, after_position: int) -> Root | None:
        """Return the root with the lowest `position` above `after_position`, or None."""
        return None
