"""Failed background tasks and their retry schedule."""

from msgspec import Struct

from counterfoil.domain.errors import NotFoundError
from counterfoil.domain.model import Time
from counterfoil.domain.time import format_timestamp
from counterfoil.infra.store.postgres import Database
from counterfoil.infra.telemetry.logs import redact

MAX_BACKOFF_S = 3600
MAX_LISTED = 1_000

_UPSERT_FAILURE = f"""
INSERT INTO counterfoil_failures AS failure
VALUES (%s, %s, 1, %s, counterfoil_now() + %s * interval '1 second')
ON CONFLICT (task, subject) DO UPDATE SET attempts = failure.attempts + 1, error = excluded.error,
    retry_at = greatest(excluded.retry_at, counterfoil_now()
        + least(2 ^ least(failure.attempts, 20), {MAX_BACKOFF_S}) * interval '1 second')
RETURNING attempts
"""

# A time beyond the longest backoff was computed during a jump of the clock.
_SELECT_BACKOFFS = f"""
SELECT subject, retry_at - counterfoil_now() BETWEEN '0' AND '{MAX_BACKOFF_S} seconds'
FROM counterfoil_failures WHERE task = %s
"""

_SELECT_MOST_ATTEMPTED = f"""
SELECT task, subject, attempts, error, retry_at FROM counterfoil_failures
ORDER BY attempts DESC, task, subject LIMIT {MAX_LISTED}
"""

_RETRY_NOW = """
UPDATE counterfoil_failures SET retry_at = counterfoil_now()
WHERE task = coalesce(%s::text, task) AND subject = coalesce(%s::text, subject) RETURNING task
"""


class RetryAfterError(Exception):
    """A failure whose retry must wait at least `retry_after_s`, up to `MAX_BACKOFF_S`."""

    def __init__(self, message: str, retry_after_s: float) -> None:
        super().__init__(message)
        self.retry_after_s = retry_after_s


class Failure(Struct, frozen=True, rename="camel"):
    task: str
    subject: str
    attempts: int
    error: str
    retry_at: Time


class Failures:
    def __init__(self, database: Database) -> None:
        self._database = database

    async def record(self, task: str, subject: str, error: Exception) -> None:
        """Record `error`, and set `retry_at` by exponential backoff (1 s to 3600 s)."""
        retry_after_s = error.retry_after_s if isinstance(error, RetryAfterError) else 0
        min_delay_s = min(max(retry_after_s, 1), MAX_BACKOFF_S)
        message = redact(f"{type(error).__name__}: {error}")[:500].replace("\0", "")
        await self._database.fetch_rows(
            _UPSERT_FAILURE, [task, subject, message, float(min_delay_s)]
        )

    async def fetch_backoff_states(self, task: str) -> dict[str, bool]:
        """Return, for each failed subject of `task`, whether it is still in backoff."""
        return dict(await self._database.fetch_rows(_SELECT_BACKOFFS, [task]))

    async def list_most_retried(self) -> list[Failure]:
        """Return up to `MAX_LISTED` failures, highest attempt count first."""
        return [
            Failure(task, subject, attempts, error, format_timestamp(retry_at))
            for task, subject, attempts, error, retry_at in await self._database.fetch_rows(
                _SELECT_MOST_ATTEMPTED
            )
        ]

    async def retry(self, task: str | None, subject: str | None) -> int:
        """Make matching failures due and return their count. Raise if a filter matches none."""
        if not (rows := await self._database.fetch_rows(_RETRY_NOW, [task, subject])) and (
            task or subject
        ):
            raise NotFoundError("no failing work has that task and subject")
        return len(rows)

    async def clear(self, task: str, subject: str) -> bool:
        """Delete the failure of `task` and `subject`. Return True if there was one."""
        statement = "DELETE FROM counterfoil_failures WHERE task = %s AND subject = %s RETURNING 1"
        return bool(await self._database.fetch_rows(statement, [task, subject]))
