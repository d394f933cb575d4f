"""Commands that require a second administrator's approval."""

import json
from decimal import MAX_EMAX, MAX_PREC, MIN_EMIN, Context, Decimal
from hashlib import sha256
from typing import ClassVar

from msgspec import to_builtins

from counterfoil.commands.write_path.unit_of_work import Command, UnitOfWork
from counterfoil.domain.approval import (
    Approval,
    ApprovalDecided,
    ApprovalRequested,
    ApprovalStatus,
    format_pending_alias,
)
from counterfoil.domain.errors import AlreadyExistsError
from counterfoil.domain.model import OPERATOR, Private
from counterfoil.domain.user import ADMINS, Role


def build_reason_data(reason: str | None) -> Private | None:
    """Return the private event data that holds `reason`, or None if it is empty."""
    return {"reason": reason} if reason else None


def _normalize_decimal(value: Decimal) -> str:
    """Return the same text for equal values, such as 10 and 10.00, without rounding."""
    return str(value.normalize(Context(prec=MAX_PREC, Emax=MAX_EMAX, Emin=MIN_EMIN)))


class Privileged(Command, kw_only=True):
    """Service keys and the command line need no approval. A `Feature` lists its subclasses.

    A pending request logs every field except `reason`, so none may be personal or secret.
    """

    action: ClassVar[str]
    allows_any_requester: ClassVar[bool] = False
    """Whether another command requests it for a user who need not be an administrator."""
    reason: str | None = None

    def check_requester_role(self, unit_of_work: UnitOfWork, role: Role) -> None:
        """Raise `ForbiddenError` if `role` may not request this. Approval checks it again."""

    def requires_approval(self, unit_of_work: UnitOfWork) -> bool:
        return True

    def execute_action(self, unit_of_work: UnitOfWork) -> None:
        """Apply the action: as a dry run for the requester, and then as the approver."""
        raise NotImplementedError

    def handle_rejection(self, unit_of_work: UnitOfWork) -> None:
        """Handle the request's rejection or expiry. Called only if `allows_any_requester`."""

    def decide(self, unit_of_work: UnitOfWork) -> None:
        """Execute the action now, or dry-run it and request approval if that is required."""
        actor = unit_of_work.actor
        self.check_requester_role(unit_of_work, actor.role)
        if (
            actor.role not in ADMINS
            or actor.id == OPERATOR
            or not self.requires_approval(unit_of_work)
        ):
            self.execute_action(unit_of_work)
            return
        with unit_of_work.begin_dry_run() as dry_run:
            self.execute_action(dry_run)
        fingerprint = self._compute_fingerprint()
        if pending := unit_of_work.find(Approval, format_pending_alias(fingerprint)):
            if unit_of_work.at < pending.expires_at:
                raise AlreadyExistsError(
                    f"an identical request is pending as approval {pending.id}",
                    details={"resource": "approval", "id": pending.id},
                )
            unit_of_work.record(pending.id, ApprovalDecided(ApprovalStatus.EXPIRED))
        request = to_builtins(self)
        request.pop("reason", None)
        unit_of_work.start(
            ApprovalRequested(self.action, request, fingerprint), build_reason_data(self.reason)
        )

    def _compute_fingerprint(self) -> str:
        """Hash the action and its fields, except `reason`."""
        request = to_builtins(self, builtin_types=[Decimal])
        request.pop("reason", None)
        encoded = json.dumps([self.action, request], sort_keys=True, default=_normalize_decimal)
        return sha256(encoded.encode()).hexdigest()
