"""Changing what a user may do: their role, and whether they are suspended."""

from typing import ClassVar

from counterfoil.commands.privileged import Privileged, build_reason_data
from counterfoil.commands.write_path.unit_of_work import UnitOfWork
from counterfoil.domain.errors import ForbiddenError, InvalidInputError
from counterfoil.domain.model import Id
from counterfoil.domain.user import (
    ADMINS,
    Role,
    RoleSet,
    StatusSet,
    User,
    UserStatus,
    check_not_erased,
)


class _UserChange(Privileged):
    """A change to a user. For an administrator it needs approval, as it changes the approvers."""

    user_id: Id

    def requires_approval(self, unit_of_work: UnitOfWork) -> bool:
        return unit_of_work.get(User, self.user_id).role in ADMINS

    def _get_unerased_user(self, unit_of_work: UnitOfWork) -> User:
        user = unit_of_work.get(User, self.user_id)
        check_not_erased(user)
        return user

    def check_requester_role(self, unit_of_work: UnitOfWork, role: Role) -> None:
        """Raise unless `role` is SUPER_ADMIN, if the change concerns an administrator."""
        if role is not Role.SUPER_ADMIN and self.requires_approval(unit_of_work):
            raise ForbiddenError(
                "only a SUPER_ADMIN can appoint or change an administrator",
                details={
                    "cause": "superAdminRequired",
                    "action": "appoint or change an administrator",
                },
            )


class SetStatus(_UserChange):
    action: ClassVar[str] = "user.set_status"
    status: UserStatus

    def execute_action(self, unit_of_work: UnitOfWork) -> None:
        user = self._get_unerased_user(unit_of_work)
        unit_of_work.record(user.id, StatusSet(self.status), build_reason_data(self.reason))


class SetRole(_UserChange):
    action: ClassVar[str] = "user.set_role"
    role: Role

    def requires_approval(self, unit_of_work: UnitOfWork) -> bool:
        return super().requires_approval(unit_of_work) or self.role in ADMINS

    def execute_action(self, unit_of_work: UnitOfWork) -> None:
        user = self._get_unerased_user(unit_of_work)
        if self.role is Role.SERVICE:
            raise InvalidInputError("role SERVICE is only for service keys", field="role")
        if self.role in ADMINS and user.profile.external_id:
            raise InvalidInputError(
                f"user {user.id} has no password, so could not log in to administer"
            )
        unit_of_work.record(user.id, RoleSet(self.role), build_reason_data(self.reason))
