"""Removes an erased employee's email address from the payroll chunks that list it."""

from collections.abc import Set
from contextlib import suppress
from typing import Any

from counterfoil.commands.principals.policies import ErasurePolicy
from counterfoil.commands.write_path.bus import CommandBus
from counterfoil.commands.write_path.unit_of_work import Command, UnitOfWork
from counterfoil.domain.errors import ConflictError
from counterfoil.domain.model import Id, RecordedEvent
from counterfoil.domain.user import OPERATOR_ACTOR
from counterfoil.features.payroll.domain.payroll import (
    Payroll,
    SheetListed,
    SheetRelisted,
    derive_relisting_id,
)
from counterfoil.infra.store.snapshots import SnapshotRepository


class RelistSheet(Command):
    stream: Id
    event: SheetRelisted
    emails: list[str | None]

    def decide(self, unit_of_work: UnitOfWork) -> None:
        if unit_of_work.states[self.stream]:
            raise ConflictError("the sheet has been listed again already")
        unit_of_work.start(self.event, {"emails": self.emails}, self.stream)


class RelistSheetPolicy(ErasurePolicy):
    def __init__(self, snapshots: SnapshotRepository, bus: CommandBus) -> None:
        self._snapshots = snapshots
        self._bus = bus

    def match_emails(
        self, recorded_event: RecordedEvent[Any], emails: Set[str], erasure_position: int
    ) -> bool | None:
        event, private = recorded_event.event, recorded_event.private or {}
        if type(event) not in (SheetListed, SheetRelisted):
            return None
        position = event.first_listed if type(event) is SheetRelisted else recorded_event.position
        return position < erasure_position and not emails.isdisjoint(private["emails"])

    async def copy_shared_data(self, recorded_event: RecordedEvent[Any], emails: Set[str]) -> None:
        """Record a chunk again without `emails`, so that the other employees are still paid."""
        event, private = recorded_event.event, recorded_event.private or {}
        if type(event) is SheetListed:
            job = await self._snapshots.find(Payroll, recorded_event.stream)
            assert job
            event = SheetRelisted(job.employer, recorded_event.position)
        if type(event) is SheetRelisted:
            kept_emails = [None if email in emails else email for email in private["emails"]]
            command = RelistSheet(derive_relisting_id(recorded_event), event, kept_emails)
            with suppress(ConflictError):  # A newer listing is processed later in the log.
                await self._bus.execute(OPERATOR_ACTOR, command)
