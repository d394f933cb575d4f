"""Backoff from a provider that has reported a rate limit."""

from time import monotonic

from counterfoil.features.chains.infra.adapter import ChainUnavailableError

INITIAL_BACKOFF_S, MAX_BACKOFF_S = 1.0, 60.0
MAX_RETRY_AFTER_S = 3600.0


class RateLimitedError(ChainUnavailableError):
    def __init__(self, message: str, retry_after_s: float | None = None) -> None:
        super().__init__(message)
        self.retry_after_s = retry_after_s


class Backoff:
    def __init__(self) -> None:
        self._until = 0.0
        self._delay_s = INITIAL_BACKOFF_S

    def get_remaining_s(self) -> float:
        return max(self._until - monotonic(), 0)

    def record_rate_limit(self, retry_after_s: float | None) -> None:
        """Back off for `retry_after_s`, or if it is None, for a delay that doubles each time."""
        if retry_after_s is not None:
            self._until = max(self._until, monotonic() + min(retry_after_s, MAX_RETRY_AFTER_S))
        elif not self.get_remaining_s():  # Concurrent requests that fail together count once.
            self._until = monotonic() + self._delay_s
            self._delay_s = min(self._delay_s * 2, MAX_BACKOFF_S)

    def record_success(self) -> None:
        self._delay_s = INITIAL_BACKOFF_S
