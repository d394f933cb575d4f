"""Users and administrators."""

from collections.abc import Callable

import click

from counterfoil.cli import environment, output, parameters
from counterfoil.cli.finding import find_user
from counterfoil.commands import fields
from counterfoil.commands.principals.policies import OnboardingPolicy
from counterfoil.commands.principals.standing import SetRole, SetStatus
from counterfoil.commands.write_path.unit_of_work import Command
from counterfoil.container import AsyncContainer
from counterfoil.domain.user import (
    OPERATOR_ACTOR,
    Role,
    User,
    UserStatus,
)
from counterfoil.injection import Policies
from counterfoil.views.users import build_user_view

ROLE_CHOICE = click.Choice(
    [role for role in Role if role is not Role.SERVICE], case_sensitive=False
)
user_argument = click.argument("user", type=parameters.make_validator(fields.Name, str.lower))


@click.group()
def users() -> None:
    """Create users, grant roles and suspend, with no approval. USER is an email or an id."""


@users.command("show")
@user_argument
@parameters.json_option
def show_user(user: str, as_json: bool) -> None:
    """Show a user's id, role and status."""
    user_state = environment.run_on_ledger(lambda engine: find_user(engine, user))
    if as_json:
        output.print_json(build_user_view(user_state))
    else:
        _print_user(user_state)


@users.command("role")
@user_argument
@click.argument("role", type=ROLE_CHOICE, metavar="ROLE")
@parameters.reason_option
def set_role(user: str, role: Role, reason: str | None) -> None:
    """Give a user another role."""
    update_user(
        user, lambda user_state: SetRole(user_state.id, role, reason=reason), changes_login=True
    )


@users.command()
@user_argument
@parameters.reason_option
def suspend(user: str, reason: str | None) -> None:
    """Refuse all that a user asks, from the next request on."""
    update_user(
        user, lambda user_state: SetStatus(user_state.id, UserStatus.SUSPENDED, reason=reason)
    )


@users.command()
@user_argument
@parameters.reason_option
def activate(user: str, reason: str | None) -> None:
    """End a user's suspension."""
    update_user(user, lambda user_state: SetStatus(user_state.id, UserStatus.ACTIVE, reason=reason))


def update_user(
    id_or_email: str, build_command: Callable[[User], Command], *, changes_login: bool = False
) -> None:
    """Find the user, and pass `build_command(user)` to `execute_user_command`."""

    async def execute_command(engine: AsyncContainer) -> None:
        command = build_command(await find_user(engine, id_or_email))
        await execute_user_command(engine, command, changes_login=changes_login)

    environment.run_on_ledger(execute_command)


async def execute_user_command(
    engine: AsyncContainer, command: Command, *, changes_login: bool
) -> None:
    """Execute `command` and print the user. With `changes_login`, also print any login setup."""
    user = (await engine.bus.execute(OPERATOR_ACTOR, command)).state(User)
    _print_user(user)
    if changes_login and (instructions := await describe_login_setup(engine, user)):
        click.echo(instructions)


async def describe_login_setup(engine: AsyncContainer, user: User) -> str:
    """Return what `user` needs to set up their login, such as a setup code. It may be empty."""
    policies = engine.get(Policies[OnboardingPolicy])
    return "\n".join(filter(None, [await policy.describe_login_setup(user) for policy in policies]))


def _print_user(user: User) -> None:
    row = user.id, user.profile.email, user.role, user.status, user.kyc
    output.print_table(["Id", "Email", "Role", "Status", "KYC"], [row])
