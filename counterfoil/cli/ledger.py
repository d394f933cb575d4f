"""`counterfoil database-url`."""

import click

from counterfoil.bootstrap import load_settings
from counterfoil.cli import environment


@click.command()
def database_url() -> None:
    """Print the Postgres URL in use."""
    if url := load_settings().database_url:
        click.echo(url)
        return
    with environment.open_existing_ledger() as settings:
        click.echo(settings.database_url)
