"""Attesting a period's revenue, and revoking an attestation."""

from collections.abc import Iterable

from counterfoil.commands.privileged import build_reason_data
from counterfoil.commands.write_path.unit_of_work import Command, UnitOfWork
from counterfoil.domain.errors import AlreadyExistsError, ConflictError, InvalidInputError
from counterfoil.domain.model import Id, LedgerState, make_not_found_error
from counterfoil.domain.user import Actor
from counterfoil.features.attestations.domain.attestation import (
    Attestation,
    AttestationMade,
    AttestationRevoked,
    AttestationSuperseded,
    Source,
    Total,
    format_latest_attestation_alias,
)
from counterfoil.features.attestations.domain.business import Business, require_owned_business
from counterfoil.features.attestations.domain.calendar import get_period_bounds


class Attest(Command):
    """Record an attestation. Its Merkle tree is built in advance, outside the write lock."""

    business: Id
    period: str
    timezone: str
    source: Source
    root: str
    count: int
    totals: tuple[Total, ...]
    supersedes: Id | None

    def get_prefetch_keys(self, ledger_state: LedgerState, actor: Actor) -> Iterable[str]:
        return self.business, format_latest_attestation_alias(self.business, self.period)

    def decide(self, unit_of_work: UnitOfWork) -> None:
        """Record the attestation, and supersede the period's latest one, if any."""
        business = require_owned_business(
            unit_of_work.find(Business, self.business), unit_of_work.actor.id
        )
        starts_at, ends_at = get_period_bounds(self.period, self.timezone)
        if unit_of_work.at < starts_at:
            raise InvalidInputError(f"period {self.period} has not begun", field="period")
        latest = unit_of_work.find(
            Attestation, format_latest_attestation_alias(business.id, self.period)
        )
        self._check_supersedes(latest)
        stream = unit_of_work.new_id()
        if latest:
            unit_of_work.record(latest.id, AttestationSuperseded(stream))
        event = AttestationMade(
            business.id,
            business.owner,
            self.period,
            self.timezone,
            starts_at,
            ends_at,
            self.source,
            self.root,
            self.count,
            self.totals,
            latest.number + 1 if latest else 1,
            latest.id if latest else None,
        )
        unit_of_work.start(event, {"name": business.name}, stream)

    def _check_supersedes(self, latest: Attestation | None) -> None:
        """Raise unless `supersedes` names `latest`. It may be None if `latest` is not live."""
        if self.supersedes is None:
            if latest and latest.standing == "LIVE":
                raise AlreadyExistsError(
                    f"{self.period} is already attested: to replace that, give"
                    f" supersedes={latest.id}",
                    field="period",
                    details={"resource": "attestation", "id": latest.id},
                )
        elif latest is None or latest.id != self.supersedes:
            raise ConflictError.for_field(
                "supersedes", f"must be the latest attestation of {self.period}"
            )


class RevokeAttestation(Command):
    business: Id
    attestation: Id
    reason: str | None

    def decide(self, unit_of_work: UnitOfWork) -> None:
        require_owned_business(unit_of_work.find(Business, self.business), unit_of_work.actor.id)
        if unit_of_work.get(Attestation, self.attestation).business != self.business:
            raise make_not_found_error(Attestation, self.attestation)
        unit_of_work.record(self.attestation, AttestationRevoked(), build_reason_data(self.reason))
