"""`counterfoil keys rotate-jwt`."""

import click

from counterfoil.cli import environment
from counterfoil.features.identity.commands.credentials import RotateJwtKey


@click.command("rotate-jwt")
def rotate_jwt_key() -> None:
    """Sign users' tokens with a new key from now on. Nobody is logged out."""
    environment.execute_as_operator(RotateJwtKey())
    click.echo("Rotated. Tokens that the old key signed are good until they expire.")
