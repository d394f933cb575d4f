"""The depth of the mail queue."""

from datetime import datetime

from counterfoil.features.notifications.infra import Outbox
from counterfoil.workers.monitoring import Gauge, MonitoringPolicy


class NotificationsMonitoring(MonitoringPolicy):
    def __init__(self, outbox: Outbox) -> None:
        self._outbox = outbox

    async def collect_gauges(self, now: datetime) -> list[Gauge]:
        item_count = await self._outbox.count_items()
        return [Gauge("mail_queue_depth", "Notifications that are still to be mailed.", item_count)]
