"""`counterfoil demo`."""

import click

from counterfoil.bootstrap import load_settings
from counterfoil.cli import environment, hosts, output
from counterfoil.demo import cast
from counterfoil.demo.populating import populate_ledger
from counterfoil.demo.setup import PASSWORDS
from counterfoil.domain.errors import ConflictError


@click.group()
def demo() -> None:
    """Work on a demo ledger."""


@demo.command()
def populate() -> None:
    """Add a month of activity among new, fictional users. A second run adds nothing."""
    with environment.prepare_environment(load_settings(), create=False) as prepared:
        if not (prepared.opened and prepared.opened.demo):
            raise ConflictError("this is a real ledger: only a demo can be populated")
        hosts.check_shared_resources(prepared.settings)
        is_added = environment.run_with_container(prepared.settings, populate_ledger)
    click.echo("Added a month of activity." if is_added else "This demo is already populated.")
    rows = [
        (demo_user.email, PASSWORDS[demo_user.role], demo_user.part)
        for demo_user in cast.CAST
        if demo_user.part
    ]
    output.print_table(["Log in as", "Password", "To see"], rows)
