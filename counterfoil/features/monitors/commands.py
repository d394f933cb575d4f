"""Creating and deleting monitors, and recording their crossings."""

from counterfoil.extension import (
    Command,
    Id,
    NotFoundError,
    UnitOfWork,
    Wallet,
    WalletReference,
    fields,
    get_unit,
    get_wallet_key,
    normalize_wallet_reference,
)
from counterfoil.features.monitors.domain import (
    Crossing,
    Monitor,
    MonitorCreated,
    MonitorCrossed,
    MonitorDeleted,
    MonitoredField,
    get_side,
)


class CreateMonitor(Command):
    """`threshold` may be zero or negative."""

    wallet: WalletReference
    field: MonitoredField
    threshold: fields.Amount

    def decide(self, work: UnitOfWork) -> None:
        reference = normalize_wallet_reference(self.wallet, "wallet")
        if (wallet := work.find(Wallet, get_wallet_key(reference))) is None:
            raise NotFoundError(
                f"wallet {reference} does not exist",
                field="wallet",
                details={"resource": "wallet", "id": reference},
            )
        unit = get_unit(work, wallet.asset)
        magnitude_minor = unit.to_minor(self.threshold.copy_abs(), "threshold", zero=True)
        threshold_minor = -magnitude_minor if self.threshold < 0 else magnitude_minor
        value_minor = wallet.balance_minor if self.field == "balance" else wallet.available_minor
        work.start(
            MonitorCreated(
                wallet.id,
                wallet.kind,
                unit.code,
                self.field,
                str(threshold_minor),
                str(value_minor),
            )
        )


class DeleteMonitor(Command):
    monitor_id: Id

    def decide(self, work: UnitOfWork) -> None:
        work.record(work.get(Monitor, self.monitor_id.lower()).id, MonitorDeleted())


class RecordCrossings(Command):
    """Also records those of a deleted monitor, which precede its deletion."""

    monitor_id: Id
    crossings: list[Crossing]

    def decide(self, work: UnitOfWork) -> None:
        monitor = work.get(Monitor, self.monitor_id)
        unit = get_unit(work, monitor.currency)
        for crossing in self.crossings:
            crossed = MonitorCrossed(
                number=crossing.number,
                wallet_id=monitor.wallet_id,
                currency=monitor.currency,
                field=monitor.field,
                threshold=unit.to_major(monitor.threshold_minor),
                value=unit.to_major(crossing.value_minor),
                side=get_side(crossing.value_minor, monitor.threshold_minor),
                cause_position=crossing.position,
                crossed_at=crossing.crossed_at,
            )
            work.record(monitor.id, crossed)
