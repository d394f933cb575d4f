"""Registering users and changing their profiles."""

from collections.abc import Iterable
from typing import Literal

from msgspec import to_builtins
from msgspec.structs import replace

from counterfoil.commands import fields
from counterfoil.commands.principals.policies import UserPolicy
from counterfoil.commands.write_path.unit_of_work import Command, UnitOfWork
from counterfoil.domain.errors import (
    AlreadyExistsError,
    ForbiddenError,
    InvalidValueError,
    NotFoundError,
)
from counterfoil.domain.ledger import LEDGER_ID, Ledger, RegistrationSet
from counterfoil.domain.model import Id, LedgerState
from counterfoil.domain.user import (
    Actor,
    Profile,
    ProfileChanged,
    Role,
    User,
    UserRegistered,
    format_email_alias,
    format_external_id_alias,
)


def format_password_credential_key(user: Id) -> str:
    return f"password:{user}"


def get_user_by_verified_email(ledger_state: LedgerState, email: str, field: str) -> User:
    """Return the user whose verified address is `email`, or raise `NotFoundError` for `field`.

    Verification is required because anyone can register with any address.
    """
    user = ledger_state.find(User, format_email_alias(email))
    if user is None or not user.email_verified:
        raise NotFoundError.for_field(field, "is not the verified address of any user")
    return user


def add_user(
    unit_of_work: UnitOfWork,
    role: Role,
    profile: Profile,
    password_hash: str | None = None,
    *,
    vouched: bool = True,
) -> Id:
    """Register a user and return their id. If `vouched`, their email counts as verified."""
    if profile.external_id and (
        existing_user := unit_of_work.find(User, format_external_id_alias(profile.external_id))
    ):
        raise AlreadyExistsError(
            f"that externalId belongs to user {existing_user.id}",
            field="externalId",
            details={"resource": "user", "id": existing_user.id},
        )
    if profile.email and (
        existing_user := unit_of_work.find(User, format_email_alias(profile.email))
    ):
        if vouched and not existing_user.email_verified:
            raise AlreadyExistsError(
                f"user {existing_user.id} registered that email but has not verified it: "
                "vouch for them if it is theirs, or else erase them",
                field="email",
                details={"resource": "user", "id": existing_user.id},
            )
        raise AlreadyExistsError(
            "that email already has an account", field="email", details={"resource": "user"}
        )
    user = unit_of_work.start(
        UserRegistered(role, vouched and bool(profile.email)), to_builtins(profile)
    )
    if password_hash:
        unit_of_work.credentials[format_password_credential_key(user)] = password_hash
    return user


def check_registration_open(ledger: Ledger | None) -> None:
    if not (ledger and ledger.registration_open):
        raise ForbiddenError("this ledger is not open to public registration")


class Register(Command):
    profile: Profile
    password_hash: str

    def decide(self, unit_of_work: UnitOfWork) -> None:
        """Add a CUSTOMER with an unverified email, if public registration is open."""
        check_registration_open(unit_of_work.find(Ledger, LEDGER_ID))
        add_user(unit_of_work, Role.CUSTOMER, self.profile, self.password_hash, vouched=False)


class CreateUser(Command):
    """CLI only: whoever sets a second administrator's password controls both accounts."""

    role: Role
    profile: Profile
    password_hash: str

    def decide(self, unit_of_work: UnitOfWork) -> None:
        add_user(unit_of_work, self.role, self.profile, self.password_hash)


class SetRegistration(Command):
    open: bool

    def decide(self, unit_of_work: UnitOfWork) -> None:
        unit_of_work.record(LEDGER_ID, RegistrationSet(self.open))


class _NameFields(Command, kw_only=True):
    first_name: fields.Name | None = None
    last_name: fields.Name | None = None

    def __post_init__(self) -> None:
        self.first_name = self.first_name and fields.name(self.first_name, "firstName")
        self.last_name = self.last_name and fields.name(self.last_name, "lastName")


class AddCustomer(_NameFields):
    """A user with no password, for an operator who keeps their own logins."""

    external_id: fields.Name
    email: fields.Email | None = None
    role: Literal["CUSTOMER", "EMPLOYEE", "CORPORATE"] = "CUSTOMER"

    def __post_init__(self) -> None:
        super().__post_init__()
        self.external_id = fields.name(self.external_id, "externalId")
        self.email = None if self.email is None else fields.email(self.email)

    def get_prefetch_keys(self, ledger_state: LedgerState, actor: Actor) -> Iterable[str]:
        return format_external_id_alias(self.external_id), format_email_alias(self.email or "")

    def decide(self, unit_of_work: UnitOfWork) -> None:
        profile = Profile(self.email, self.first_name, self.last_name, self.external_id)
        add_user(unit_of_work, Role(self.role), profile)


class ChangeProfile(_NameFields):
    def __post_init__(self) -> None:
        super().__post_init__()
        if not (self.first_name or self.last_name):
            raise InvalidValueError(
                "give firstName, lastName or both", details={"cause": "nameRequired"}
            )

    def decide(self, unit_of_work: UnitOfWork) -> None:
        """Record the actor's names, and call each `UserPolicy` first if they differ."""
        user = unit_of_work.get(User, unit_of_work.actor.id)
        old_profile = user.profile
        new_profile = replace(
            old_profile,
            first_name=self.first_name or old_profile.first_name,
            last_name=self.last_name or old_profile.last_name,
        )
        if new_profile != old_profile:
            for policy in unit_of_work.catalog.get_policies(UserPolicy):
                policy.record_name_change(unit_of_work, user)
        unit_of_work.record(user.id, ProfileChanged(), to_builtins(new_profile))
