"""The subcommands of `counterfoil users` that set credentials."""

import time

import click

from counterfoil.cli import environment, parameters
from counterfoil.cli.finding import find_user
from counterfoil.cli.users import ROLE_CHOICE, execute_user_command, update_user, user_argument
from counterfoil.commands import fields
from counterfoil.commands.principals.users import CreateUser
from counterfoil.container import AsyncContainer
from counterfoil.domain.errors import ConflictError
from counterfoil.domain.user import ADMINS, Profile, Role
from counterfoil.features.identity.commands.credentials import DisableTotp, SetPassword, Vouch
from counterfoil.features.identity.infra.passwords import PasswordHasher
from counterfoil.features.identity.infra.setup_codes import create_setup_code


@click.command()
@click.option(
    "--email",
    required=True,
    type=parameters.make_validator(fields.Email, fields.email),
    help="To log in.",
)
@click.option("--role", required=True, type=ROLE_CHOICE, help="What they may do.")
@parameters.password_stdin_option
def create_user(email: str, role: Role, password_stdin: bool) -> None:
    """Create a user with a password, such as a second administrator."""
    password = parameters.read_new_password(password_stdin)

    async def execute_command(engine: AsyncContainer) -> None:
        command = CreateUser(role, Profile(email), await engine.get(PasswordHasher).hash(password))
        await execute_user_command(engine, command, changes_login=True)

    environment.run_on_ledger(execute_command)


@click.command()
@user_argument
@parameters.reason_option
def vouch_for_email(user: str, reason: str | None) -> None:
    """Vouch that a user's email address is theirs, so that money can be sent to it."""
    update_user(user, lambda user_state: Vouch(user_state.id, reason=reason))


@click.command()
@user_argument
@parameters.reason_option
def reset_totp(user: str, reason: str | None) -> None:
    """Turn off TOTP for a user who has lost their codes, and end their sessions."""
    update_user(
        user,
        lambda user_state: DisableTotp(user_state.id, user_state.epoch, reason=reason),
        changes_login=True,
    )


@click.command()
@user_argument
def print_setup_code(user: str) -> None:
    """Print the single-use code that an administrator needs to set up TOTP."""

    async def create_code(engine: AsyncContainer) -> str:
        administrator = await find_user(engine, user)
        if administrator.role not in ADMINS or administrator.totp_enabled:
            raise ConflictError(f"user {administrator.id} is not an administrator without TOTP")
        return create_setup_code(engine.keyring, administrator, time.time())

    click.echo(environment.run_on_ledger(create_code))


@click.command()
@user_argument
@parameters.password_stdin_option
def reset_password(user: str, password_stdin: bool) -> None:
    """Give a user a new password, and end their sessions."""
    password = parameters.read_new_password(password_stdin)

    async def execute_command(engine: AsyncContainer) -> None:
        password_hash = await engine.get(PasswordHasher).hash(password)
        user_state = await find_user(engine, user)
        command = SetPassword(user_state.id, user_state.epoch, password_hash)
        await execute_user_command(engine, command, changes_login=True)

    environment.run_on_ledger(execute_command)
