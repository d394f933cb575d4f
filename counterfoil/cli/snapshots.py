"""`counterfoil snapshots`: rebuild the stored aggregate states."""

import click

from counterfoil.bootstrap import make_sync_container
from counterfoil.cli import environment


@click.group()
def snapshots() -> None:
    """Maintain the snapshots of the aggregates."""


@snapshots.command("rebuild")
def rebuild_from_log() -> None:
    """Replay the log, and replace each snapshot that differs. The servers may go on running."""
    with environment.open_existing_ledger() as settings, make_sync_container(settings) as container:
        replaced_count = environment.rebuild_snapshots_with_progress(container)
    click.echo(f"The snapshots agree with the log. Replaced: {replaced_count:,}.")
