"""Creating, changing and suspending businesses, and reminding them."""

from collections.abc import Iterable
from typing import Annotated

from msgspec import Meta

from counterfoil.commands import fields
from counterfoil.commands.privileged import build_reason_data
from counterfoil.commands.write_path.unit_of_work import Command, UnitOfWork
from counterfoil.domain.errors import AlreadyExistsError, ConflictError, ForbiddenError
from counterfoil.domain.model import Id, LedgerState
from counterfoil.domain.user import Actor, User, check_not_erased
from counterfoil.features.attestations.domain.business import (
    Business,
    BusinessChanged,
    BusinessCreated,
    Reminder,
    SuspensionSet,
    end_period,
    format_business_alias,
    require_business,
    require_owned_business,
    reschedule_reminder,
)
from counterfoil.features.attestations.domain.calendar import Cadence, get_period_at

Zone = Annotated[str, Meta(max_length=64, examples=["America/New_York"])]


class CreateBusiness(Command):
    name: fields.Name
    reporting_period: Cadence = Cadence.MONTHLY
    reporting_timezone: Zone = "UTC"

    def __post_init__(self) -> None:
        self.name = fields.name(self.name, "name")

    def get_prefetch_keys(self, ledger_state: LedgerState, actor: Actor) -> Iterable[str]:
        return actor.id, format_business_alias(actor.id)

    def decide(self, unit_of_work: UnitOfWork) -> None:
        owner, cadence, zone = unit_of_work.actor.id, self.reporting_period, self.reporting_timezone
        check_not_erased(unit_of_work.get(User, owner))
        if unit_of_work.find(Business, format_business_alias(owner)):
            raise AlreadyExistsError(
                "you already have a business, and may have only one",
                details={"resource": "business"},
            )
        first_reminder = Reminder.for_period(get_period_at(unit_of_work.at, cadence, zone), zone)
        unit_of_work.start(
            BusinessCreated(owner, cadence, zone, first_reminder), {"name": self.name}
        )


class ChangeBusiness(Command):
    """What is left out stays as it is."""

    name: fields.Name | None = None
    reporting_period: Cadence | None = None
    reporting_timezone: Zone | None = None

    def __post_init__(self) -> None:
        if self.name is not None:
            self.name = fields.name(self.name, "name")
        elif self.reporting_period is None and self.reporting_timezone is None:
            raise ValueError("give name, reportingPeriod or reportingTimezone")

    def get_prefetch_keys(self, ledger_state: LedgerState, actor: Actor) -> Iterable[str]:
        return (format_business_alias(actor.id),)

    def decide(self, unit_of_work: UnitOfWork) -> None:
        """Update the actor's business, and reschedule its next reminder."""
        owner = unit_of_work.actor.id
        business = require_owned_business(
            require_business(unit_of_work.find(Business, format_business_alias(owner))), owner
        )
        cadence = self.reporting_period or business.period
        zone = business.timezone if self.reporting_timezone is None else self.reporting_timezone
        changed = BusinessChanged(
            cadence, zone, reschedule_reminder(business, cadence, zone, unit_of_work.at)
        )
        unit_of_work.record(business.id, changed, {"name": self.name or business.name})


class SetSuspension(Command):
    business: Id
    suspended: bool
    reason: str | None = None

    def decide(self, unit_of_work: UnitOfWork) -> None:
        business = unit_of_work.get(Business, self.business)
        if business.owner == unit_of_work.actor.id:
            raise ForbiddenError("this is your own business: ask another administrator")
        if business.closed or business.suspended == self.suspended:
            raise ConflictError(
                f"business {business.id} is already {business.status}",
                details={"resource": "business", "status": business.status},
            )
        unit_of_work.record(
            business.id, SuspensionSet(self.suspended), build_reason_data(self.reason)
        )


class Remind(Command):
    business: Id

    def get_prefetch_keys(self, ledger_state: LedgerState, actor: Actor) -> Iterable[str]:
        return (self.business,)

    def decide(self, unit_of_work: UnitOfWork) -> None:
        """Record `PeriodEnded`, which notifies the owner and schedules the next reminder."""
        unit_of_work.record(
            self.business, end_period(unit_of_work.get(Business, self.business), unit_of_work.at)
        )
