"""The interface of exchange rate providers."""

from typing import Protocol

from counterfoil.features.fx.domain.rates import Rates


class Provider(Protocol):
    async def fetch_rates(self) -> Rates:
        """Fetch uncached rates within a timeout, or raise `FxProviderUnavailableError`."""
