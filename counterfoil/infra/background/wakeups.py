"""Wakes a background task before its next poll. A lost notification only delays the task."""

from counterfoil.infra.store.postgres import Database

CHANNEL = "counterfoil_work"


class WakeupSender:
    def __init__(self, database: Database) -> None:
        self._database = database

    async def send(self, task: str) -> None:
        """Notify `CHANNEL` to wake the background task named `task`."""
        await self._database.fetch_rows("SELECT pg_notify(%s, %s)", [CHANNEL, task])
