"""`counterfoil clock`: resume after the database's clock has jumped."""

import click

from counterfoil.cli import environment
from counterfoil.domain.time import format_timestamp


@click.group()
def clock() -> None:
    """Manage the clock that dates the records."""


@clock.command()
@click.option("--yes", is_flag=True, help="Do not ask for confirmation.")
def accept(yes: bool) -> None:
    """Declare the database's time right, and resume writes and timers. It cannot be undone."""
    with environment.open_existing_ledger() as settings:
        if not yes:
            database_time = environment.run_with_container(
                settings, lambda engine: engine.log.fetch_time()
            )
            click.confirm(
                f"The database's clock reads {database_time}. Every timer due by then will fire,"
                " and ledger time never goes back. Is that the right time?",
                abort=True,
            )
        accepted_time = environment.run_with_container(
            settings, lambda engine: engine.clock.accept()
        )
    click.echo(f"Accepted {format_timestamp(accepted_time)} as the current time.")
