"""Approving, rejecting and expiring requests for a second administrator's approval."""

from msgspec import convert

from counterfoil.commands.accounting.assets import SetThreshold
from counterfoil.commands.accounting.fees import SetFee
from counterfoil.commands.accounting.refunds import Reverse
from counterfoil.commands.accounting.wallets import SetLimit
from counterfoil.commands.principals.services import AdmitKey
from counterfoil.commands.principals.standing import SetRole, SetStatus
from counterfoil.commands.privileged import Privileged, build_reason_data
from counterfoil.commands.write_path.unit_of_work import Command, UnitOfWork
from counterfoil.domain.approval import (
    Approval,
    ApprovalDecided,
    ApprovalStatus,
    check_decidable,
)
from counterfoil.domain.catalog import Catalog
from counterfoil.domain.errors import ConflictError
from counterfoil.domain.model import Id
from counterfoil.domain.user import User

_CORE_COMMAND_TYPES: list[type[Privileged]] = [
    AdmitKey,
    Reverse,
    SetFee,
    SetLimit,
    SetRole,
    SetStatus,
    SetThreshold,
]


def list_command_types(catalog: Catalog) -> list[type[Privileged]]:
    """Return the `Privileged` command types of the core and of the loaded features."""
    return [*_CORE_COMMAND_TYPES, *catalog.list_subclasses(Privileged)]


def get_command_type(catalog: Catalog, action: str) -> type[Privileged]:
    """Return the command type of `action`. Raise `ConflictError` if its feature is not loaded."""
    for command_type in list_command_types(catalog):
        if command_type.action == action:
            return command_type
    raise ConflictError(f"no loaded feature has the action {action}")


def _build_command(catalog: Catalog, approval: Approval) -> Privileged:
    command_type = get_command_type(catalog, approval.action)
    return convert({**approval.request, "reason": approval.reason}, command_type)


class Approve(Command):
    approval: Id

    def decide(self, unit_of_work: UnitOfWork) -> None:
        """Recheck the requester's role, execute the requested action, and record approval."""
        approval = unit_of_work.get(Approval, self.approval)
        check_decidable(approval, unit_of_work.actor.id, ApprovalStatus.APPROVED, unit_of_work.at)
        command = _build_command(unit_of_work.catalog, approval)
        if not command.allows_any_requester:
            requester = unit_of_work.get(User, approval.requester)
            if not requester.administers:
                raise ConflictError(
                    f"requester {requester.id} of approval {approval.id} "
                    "is not an active administrator"
                )
            command.check_requester_role(unit_of_work, requester.role)
        command.execute_action(unit_of_work)
        unit_of_work.record(
            approval.id,
            ApprovalDecided(ApprovalStatus.APPROVED, unit_of_work.recorded_events[-1].stream),
        )


class Reject(Command):
    approval: Id
    reason: str | None = None

    def decide(self, unit_of_work: UnitOfWork) -> None:
        _close_unapproved(unit_of_work, self.approval, ApprovalStatus.REJECTED, self.reason)


class ExpireApproval(Command):
    approval: Id

    def decide(self, unit_of_work: UnitOfWork) -> None:
        _close_unapproved(unit_of_work, self.approval, ApprovalStatus.EXPIRED)


def _close_unapproved(
    unit_of_work: UnitOfWork, approval_id: Id, status: ApprovalStatus, reason: str | None = None
) -> None:
    """Record `status`, after `handle_rejection` if the action allows any requester."""
    approval = unit_of_work.get(Approval, approval_id)
    check_decidable(approval, unit_of_work.actor.id, status, unit_of_work.at)
    if get_command_type(unit_of_work.catalog, approval.action).allows_any_requester:
        _build_command(unit_of_work.catalog, approval).handle_rejection(unit_of_work)
    unit_of_work.record(approval.id, ApprovalDecided(status), build_reason_data(reason))
