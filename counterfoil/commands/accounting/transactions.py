"""Posting a transaction from entries, movements or a template."""

from collections.abc import Iterable
from datetime import datetime, timedelta

from counterfoil.commands import fields
from counterfoil.commands.accounting.entries import Entries, build_legs, find_entry_field
from counterfoil.commands.accounting.programs import Program, require_conditions, split_movements
from counterfoil.commands.accounting.transfers import build_description_data
from counterfoil.commands.write_path.unit_of_work import UnitOfWork
from counterfoil.domain.errors import (
    DomainError,
    InvalidInputError,
    PeriodClosedError,
    UnbalancedError,
)
from counterfoil.domain.model import LedgerState, Time
from counterfoil.domain.template import TemplateUse
from counterfoil.domain.time import format_timestamp
from counterfoil.domain.transfer import Kind, build_transfer
from counterfoil.domain.user import Actor
from counterfoil.domain.wallet import Leg, Overdrafts, get_wallet_key

CLOCK_SKEW = timedelta(minutes=1)


class PostTransaction(Program):
    """Takes one of `entries`, `movements`, and `template` with `parameters`."""

    entries: Entries | None = None
    description: fields.Text | None = None
    reference: fields.Name | None = None
    metadata: fields.Metadata | None = None
    effective_at: fields.Moment | None = None

    def __post_init__(self) -> None:
        self.check_one_form(self.entries is not None, other_names="entries")
        if self.metadata:
            fields.check_metadata(self.metadata)

    def get_prefetch_keys(self, ledger_state: LedgerState, actor: Actor) -> Iterable[str]:
        entry_keys = [get_wallet_key(entry.wallet_id) for entry in self.entries or ()]
        return [*entry_keys, *self.iterate_program_keys(ledger_state)]

    def decide(self, unit_of_work: UnitOfWork) -> None:
        if self.entries:
            self._post_legs(unit_of_work, build_legs(unit_of_work, self.entries))
        elif self.movements:
            splitter = split_movements(unit_of_work, self.movements)
            self._post_legs(unit_of_work, splitter.legs, splitter.overdrafts)
        else:
            definition, use = self.bind_template(unit_of_work)
            splitter = split_movements(unit_of_work, definition.movements, use)
            self._post_legs(unit_of_work, splitter.legs, splitter.overdrafts, use)
            if definition.conditions:
                require_conditions(unit_of_work, definition.conditions, use)
        if self.conditions:
            require_conditions(unit_of_work, self.conditions)

    def _post_legs(
        self,
        unit_of_work: UnitOfWork,
        legs: list[Leg],
        overdrafts: Overdrafts | None = None,
        use: TemplateUse | None = None,
    ) -> None:
        effective_at = (
            _clamp_effective_at(self.effective_at, unit_of_work.now) if self.effective_at else None
        )
        try:
            posted = build_transfer(
                unit_of_work,
                Kind.JOURNAL,
                legs,
                self.reference,
                self.metadata or None,
                effective_at,
                overdrafts=overdrafts,
                template=use,
            )
            unit_of_work.start(posted, build_description_data(self.description))
        except PeriodClosedError as error:
            raise error.with_field("effectiveAt") from None
        except UnbalancedError as error:
            raise error.with_field("entries") from None
        except DomainError as error:
            raise error.with_field(
                find_entry_field(error, legs) if self.entries else None
            ) from None


def _clamp_effective_at(timestamp: datetime, now: datetime) -> Time:
    """Format `timestamp`, clamped to `now`. Reject it if over `CLOCK_SKEW` in the future."""
    if timestamp > now + CLOCK_SKEW:
        raise InvalidInputError.for_field("effectiveAt", "is in the future")
    return format_timestamp(min(timestamp, now))
