"""`counterfoil audit`: export and verify the event log."""

from pathlib import Path

import click

from counterfoil.audit import export
from counterfoil.audit.checkpoint import verify_checkpoint
from counterfoil.audit.export import Export
from counterfoil.audit.note import VerificationError
from counterfoil.audit.record import LogIntegrityError
from counterfoil.audit.verify import verify_export
from counterfoil.bootstrap import make_sync_container
from counterfoil.cli import environment, output, parameters, replay, seals
from counterfoil.domain.errors import AlreadyExistsError
from counterfoil.queries.verification import (
    VerificationReport,
    fetch_ledger_state,
    open_earlier_checkpoint,
    verify_live_ledger,
)


@click.group(commands=[replay.replay, replay.show, *seals.COMMANDS])
def audit() -> None:
    """Check the books."""


@audit.command("export")
@click.argument("output_directory", metavar="DIR", type=click.Path(file_okay=False, path_type=Path))
def export_log(output_directory: Path) -> None:
    """Seal the head, then write the log and its checkpoint to DIR, without any private part."""
    if (output_directory / export.EVENTS_FILENAME).exists():
        raise AlreadyExistsError(
            f"{output_directory} already holds an export: choose another directory"
        )
    with (
        environment.open_existing_ledger(replays_log=False) as settings,
        make_sync_container(settings) as container,
    ):
        note = container.checkpoint_signer.seal_head()
        ledger = environment.run_with_container(
            settings, lambda container: fetch_ledger_state(container.snapshots)
        )
        size = verify_checkpoint(note, ledger.verifier_keys).size
        with output.show_progress_bar("Exporting", size) as progress:
            export.write_export(
                output_directory,
                output.track_page_progress(container.tail.iterate_encoded_pages(0, size), progress),
                note,
            )
    click.echo(f"Wrote {size:,} records and their checkpoint to {output_directory}.")


@audit.command()
@parameters.export_directory_argument
@click.option(
    "--key",
    "keys",
    multiple=True,
    type=seals.parse_verifier_key,
    help="A verifier key to trust. May be repeated.",
)
@click.option(
    "--since",
    metavar="CHECKPOINT_FILE",
    type=click.Path(exists=True, dir_okay=False, path_type=Path),
    help="An earlier checkpoint, which the log must extend.",
)
@click.option(
    "--no-replay",
    is_flag=True,
    help="Check only the hash chain, tree and signatures. It needs none of the log's features.",
)
@parameters.json_option
def verify(
    export_directory: Path | None,
    keys: tuple[str, ...],
    since: Path | None,
    no_replay: bool,
    as_json: bool,
) -> None:
    """Verify the live ledger, or the export in DIR, which needs no server or database."""
    if export_directory and not keys:
        raise click.UsageError("give --key: the verifier key must come from outside the export")
    since_note = export.read_note(since) if since else None
    try:
        report = (
            _verify_offline(Export(export_directory), keys, since_note, replay=not no_replay)
            if export_directory
            else _verify_live(keys, since_note, replay=not no_replay)
        )
    except (LogIntegrityError, VerificationError) as error:
        if as_json:
            position, reason = (
                (error.position, error.reason)
                if type(error) is LogIntegrityError
                else (None, error)
            )
            output.print_json({"ok": False, "position": position, "reason": str(reason)})
        raise
    if as_json:
        output.print_json(report)
    else:
        click.echo("\n".join(_format_report(report)))


def _verify_offline(
    log_export: Export, keys: tuple[str, ...], since_note: str | None, *, replay: bool
) -> VerificationReport:
    """Verify `log_export` against `keys`, and that it extends the checkpoint in `since_note`."""
    checkpoint, since = (
        verify_checkpoint(log_export.note, keys),
        open_earlier_checkpoint(since_note, keys),
    )
    catalog = environment.load_catalog() if replay else None
    with output.show_progress_bar("Verifying", checkpoint.size) as progress:
        head = verify_export(log_export, keys, since, progress=progress, catalog=catalog).head
    return VerificationReport(
        True, head.position, head.at, checkpoint.size, since.size if since else None, [], replay
    )


def _verify_live(
    keys: tuple[str, ...], since_note: str | None, *, replay: bool
) -> VerificationReport:
    """Verify the database's log and checkpoints; compare snapshots and projections with it."""
    with (
        environment.open_existing_ledger(replays_log=replay) as settings,
        make_sync_container(settings) as container,
    ):
        ledger = environment.run_with_container(
            settings, lambda container: fetch_ledger_state(container.snapshots)
        )
        return verify_live_ledger(
            container, ledger, keys, since_note, output.show_progress_bar, replay=replay
        )


def _format_report(report: VerificationReport) -> list[str]:
    lines = [
        f"Verified up to record {report.position:,}, written at {report.at}.",
        "The chain is whole, every transfer balances, and no wallet passed its limit."
        if report.replayed
        else "The chain is whole. The rules were NOT replayed: no balance or limit was checked.",
        f"A signed checkpoint covers {report.sealed:,} of these records.",
        "With no earlier checkpoint (--since), a rewrite by the key's holder is not ruled out."
        if report.since is None
        else f"The log extends the earlier checkpoint of {report.since:,} records.",
    ]
    if report.compared:
        lines.append(f"These agree with the log: {', '.join(report.compared)}.")
    return lines
