"""`counterfoil migrate`: prepare the database for this version while older servers still run."""

import click

from counterfoil.bootstrap import load_settings, make_sync_container
from counterfoil.cli import environment, output
from counterfoil.infra.store import grants
from counterfoil.projections import rebuild


@click.command()
@click.option("--prune", is_flag=True, help="Also drop earlier read models that no server uses.")
@click.option(
    "--grant",
    metavar="ROLE",
    help="As the owner: let this role run the ledger, and leave the read models to it.",
)
def migrate(prune: bool, grant: str | None) -> None:
    """Migrate the schema, and build this version's read models beside those in use."""
    if prune and grant is not None:
        raise click.UsageError("run --grant as the owner, and then --prune as the server's role")
    # Upgrading the snapshots would stop the older servers, so the first new server does that.
    with (
        environment.prepare_environment(
            load_settings(), create=False, upgrade_snapshots=False
        ) as prepared,
        make_sync_container(prepared.settings) as container,
    ):
        for name in prepared.migrated:
            click.echo(f"Applied {name}.")
        if grant is not None:
            grants.grant_server_privileges(prepared.settings.database_url or "", grant)
            click.echo(f"The schema is current. {grant} may run the ledger, but not alter events.")
            return
        with output.show_progress_bar(
            "Projecting", container.tail.fetch_head().position
        ) as progress:
            position = container.projector.approach_head(progress)
        click.echo(f"The schema is current, and the read models have reached record {position:,}.")
        if prune:
            for schema, is_dropped in rebuild.prune_old_schemas(
                container.tracking, container.features.projections
            ).items():
                click.echo(
                    f"Dropped {schema}." if is_dropped else f"Kept {schema}: a server uses it."
                )
