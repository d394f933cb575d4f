"""`counterfoil init`."""

import click

from counterfoil.bootstrap import load_settings
from counterfoil.cli import environment, parameters
from counterfoil.cli.finding import find_user
from counterfoil.cli.parameters import make_validator
from counterfoil.cli.users import describe_login_setup
from counterfoil.commands import fields
from counterfoil.commands.ledger import OpenLedger, build_genesis_event
from counterfoil.container import AsyncContainer
from counterfoil.domain.errors import AlreadyExistsError
from counterfoil.domain.user import OPERATOR_ACTOR, Profile
from counterfoil.features.identity.infra.passwords import PasswordHasher


@click.command()
@click.option(
    "--email",
    prompt="Administrator's email",
    type=make_validator(fields.Email, fields.email),
    help="The first administrator's address.",
)
@parameters.password_stdin_option
@click.option(
    "--origin",
    type=make_validator(fields.Origin),
    help="The ledger's public name, such as pay.example.com/ledger. Random by default.",
)
def init(email: str, password_stdin: bool, origin: str | None) -> None:
    """Create a real ledger and its first administrator."""
    password = parameters.read_new_password(password_stdin)

    async def create_ledger(engine: AsyncContainer) -> str:
        password_hash = await engine.get(PasswordHasher).hash(password)
        command = OpenLedger(
            build_genesis_event(engine.keyring, origin), Profile(email), password_hash
        )
        await engine.bus.execute(OPERATOR_ACTOR, command)
        return await describe_login_setup(engine, await find_user(engine, email))

    config = load_settings()
    with environment.prepare_environment(config, create=True) as prepared:
        if prepared.opened:
            description = "a demo ledger" if prepared.opened.demo else "a ledger"
            raise AlreadyExistsError(
                f"there is already {description} here. For another, set COUNTERFOIL_DATA_DIR"
                " to a new directory, or DATABASE_URL to an empty database"
            )
        setup_code_message = environment.run_with_container(prepared.settings, create_ledger)
    click.echo(f"Created the ledger, with {email} as its administrator.")
    click.echo(setup_code_message)
    if not config.secret:
        click.echo(
            f"Keep a copy of {config.data_path / 'secret'}: the ledger cannot run without it."
        )
    click.echo("Start it with `counterfoil serve`.")
