"""`counterfoil projections`: show projection lag, and rebuild projections."""

import time

import click

from counterfoil.bootstrap import make_sync_container
from counterfoil.cli import environment, output, parameters
from counterfoil.projections.rebuild import rebuild


@click.group()
def projections() -> None:
    """Watch and rebuild the read models."""


@projections.command()
@parameters.json_option
def status(as_json: bool) -> None:
    """Show how far each read model is behind the log. Exits 1 if one has stopped."""
    with environment.open_existing_ledger() as settings, make_sync_container(settings) as container:
        status_by_schema, head = (
            container.tracking.fetch_statuses(),
            container.tail.fetch_head().position,
        )
    rows = [
        {"name": projection.name, "position": position, "lag": head - position, "error": error}
        for projection in container.features.projections
        for position, error in [status_by_schema[projection.schema]]
    ]
    if as_json:
        output.print_json({"head": head, "projections": rows})
    else:
        output.print_table(
            ["Name", "Position>", "Lag>", "Error"], [[*row.values()] for row in rows]
        )
    if any(row["error"] for row in rows):
        raise SystemExit(1)


@projections.command("rebuild")
@click.argument("names", nargs=-1)
def rebuild_named(names: tuple[str, ...]) -> None:
    """Build the named read models again from the log, or all of them. Reads go on meanwhile."""
    with environment.open_existing_ledger() as settings, make_sync_container(settings) as container:
        by_name = {projection.name: projection for projection in container.features.projections}
        if unknown_names := set(names) - by_name.keys():
            raise click.UsageError(f"{min(unknown_names)!r} is not one of {', '.join(by_name)}")
        selected_projections = [by_name[name] for name in by_name if not names or name in names]
        started_s = time.monotonic()
        with output.show_progress_bar(
            "Rebuilding", container.tail.fetch_head().position
        ) as progress:
            position = rebuild(container.tail, container.tracking, selected_projections, progress)
        duration_s = time.monotonic() - started_s
    click.echo(
        f"Rebuilt {', '.join(projection.name for projection in selected_projections)}:"
        f" {position:,} records in {duration_s:.1f} s."
    )
