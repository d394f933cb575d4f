"""Base class for providers that download their rates."""

import logging
from abc import ABC, abstractmethod

from counterfoil.domain.errors import FxProviderUnavailableError
from counterfoil.features.fx.domain.rates import Rates
from counterfoil.infra.coalesce import Coalescer
from counterfoil.infra.download import RequestFailedError

TIMEOUT_S = 3.0

log = logging.getLogger(__name__)


class Feed(ABC):
    """Caches nothing. Concurrent callers share one download."""

    def __init__(self, url: str, timeout_s: float = TIMEOUT_S) -> None:
        self._url = url
        self._timeout_s = timeout_s
        self._coalescer = Coalescer(self._fetch_batch)

    async def fetch_rates(self) -> Rates:
        """Download the current rates, or raise `FxProviderUnavailableError`."""
        rates = await self._coalescer.get(self._url)
        assert rates
        return rates

    @abstractmethod
    async def _download_rates(self) -> Rates: ...

    async def _fetch_batch(self, _: set[str]) -> dict[str, Rates]:
        """Download once for all coalesced callers, and return the rates keyed by the feed URL."""
        try:
            return {self._url: await self._download_rates()}
        except RequestFailedError as error:
            failure = make_unavailable_error(str(error))
        except FxProviderUnavailableError as error:
            failure = error
        log.warning("%s", failure)
        raise failure


def make_unavailable_error(cause: str) -> FxProviderUnavailableError:
    return FxProviderUnavailableError(f"the rates cannot be fetched from their source: {cause}")
