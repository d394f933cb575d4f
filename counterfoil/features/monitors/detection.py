"""Follows a monitored value through the log, and detects its crossings."""

from typing import Any

from msgspec import Struct

from counterfoil.extension import (
    CREDIT_SIGN,
    HoldEvent,
    HoldReleased,
    Id,
    RecordedEvent,
    TransferPosted,
)
from counterfoil.features.monitors.domain import (
    Crossing,
    MonitorCreated,
    MonitoredField,
    get_side,
)


def get_changed_wallet_ids(event: object) -> set[Id]:
    """Return the wallets whose balance or held funds `event` changes."""
    if isinstance(event, TransferPosted):
        return {posting.wallet for posting in event.postings}
    return set(event.held_changes_minor) if isinstance(event, HoldEvent) else set()


class Detector(Struct):
    """The value of one monitor's field, as of the last record applied."""

    wallet_id: Id
    field: MonitoredField
    credit_sign: int
    threshold_minor: int
    value_minor: int
    crossing_count: int = 0
    captured_minor: int = 0
    """What a hold has released for the next transfers of its commit. It counts as still held,
    because no reader ever sees it as available."""

    @classmethod
    def from_event(cls, created: MonitorCreated) -> Detector:
        return cls(
            created.wallet_id,
            created.field,
            CREDIT_SIGN[created.wallet_type],
            int(created.threshold_minor),
            int(created.value_minor),
        )

    def apply_record(self, record: RecordedEvent[Any]) -> Crossing | None:
        """Apply a transfer or a hold event of this wallet. Return the crossing that it causes."""
        previous_side = get_side(self.value_minor, self.threshold_minor)
        if isinstance(record.event, TransferPosted):
            self._apply_transfer(record.event)
        elif self.field == "available":
            self._apply_hold_event(record.event)
        if get_side(self.value_minor, self.threshold_minor) is previous_side:
            return None
        self.crossing_count += 1
        return Crossing(self.crossing_count, self.value_minor, record.position, record.at)

    def _apply_transfer(self, transfer: TransferPosted) -> None:
        """Add this wallet's postings to `value_minor`, except debits already counted as held."""
        for posting in transfer.postings:
            if posting.wallet == self.wallet_id:
                change_minor = self.credit_sign * int(posting.amount)
                spent_minor = min(self.captured_minor, max(-change_minor, 0))
                self.captured_minor -= spent_minor
                self.value_minor += change_minor + spent_minor

    def _apply_hold_event(self, event: HoldEvent) -> None:
        """Adjust `value_minor` by the funds held or released. Captured funds stay deducted."""
        released_minor, captured_minor = -event.held_changes_minor[self.wallet_id], 0
        if isinstance(event, HoldReleased):
            captured_amounts = event.captured_sources or {event.wallet: event.captured}
            captured_minor = min(int(captured_amounts.get(self.wallet_id, 0)), released_minor)
        self.captured_minor += captured_minor
        self.value_minor += released_minor - captured_minor
