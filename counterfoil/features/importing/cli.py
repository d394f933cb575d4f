"""`counterfoil import`."""

import gc
from contextlib import suppress
from pathlib import Path
from typing import IO, Any, get_args

import click

from counterfoil.cli import environment, output, parameters, tables, termination
from counterfoil.container import AsyncContainer
from counterfoil.domain.errors import ConflictError
from counterfoil.domain.user import OPERATOR_ACTOR
from counterfoil.features.importing.commands.importer import LONG_PAGE_LINES, Importer, ImportReport
from counterfoil.features.importing.commands.options import ImportOptions, Overlap
from counterfoil.infra.settings import Settings

_PROGRESS_STEP_COUNT = 1_000


@click.command("import")
@tables.add_csv_parameters
@click.option("--dry-run", is_flag=True, help="Check the file against the books; post nothing.")
@click.option("--open-wallets", is_flag=True, help="Open the named wallets that do not exist.")
@click.option(
    "--wallet-type",
    multiple=True,
    metavar="[SEGMENTS=]TYPE",
    help="Of new wallets with these name segments, or of all others. By default, from the name.",
)
@click.option("--overdraft-limit", help='Of the wallets opened: an amount or "unlimited".')
@click.option(
    "--overlap",
    type=click.Choice(get_args(Overlap)),
    help="What to do with rows that another file has imported. Refuse by default.",
)
@click.option("--label", help="Count these rows as new, unless imported under this same label.")
@click.option(
    "--positive",
    type=click.Choice(["debit", "credit"]),
    help="The side of a journal line whose signed amount is positive.",
)
@parameters.json_option
def import_file(file: IO[bytes], as_json: bool, **raw_options: Any) -> None:
    """Post a CSV file of transfers or of journal lines.

    Transfers have the columns from, to and amount. Journal lines have transaction, wallet, debit
    and credit. Both may have currency, date, reference and description.

    Nothing is posted from a file with errors, and running it again posts nothing twice.
    """
    options = tables.parse_options(ImportOptions, raw_options)
    gc.freeze()  # Rows allocate many objects and no reference cycles.
    gc.set_threshold(20_000, 3, 3)

    with (
        environment.open_existing_ledger() as settings,
        tables.spool_input_file(file, as_json) as path,
    ):
        report = _run_import(settings, path, options)
    if as_json:
        output.print_json(report)
        return
    _print_report(report)


def _run_import(settings: Settings, path: Path, options: ImportOptions) -> ImportReport:
    """Import `path`. Defer signals until between commits, so that the posted count is exact."""
    posted_counts: list[int] = []
    with termination.defer_termination() as check_termination:

        async def run_importer(container: AsyncContainer) -> ImportReport:
            with output.show_progress_bar("Importing", _PROGRESS_STEP_COUNT) as show_progress:

                def report_progress(fraction: float) -> None:
                    check_termination()
                    show_progress(int(fraction * _PROGRESS_STEP_COUNT))

                return await container.get(Importer).run(
                    OPERATOR_ACTOR,
                    path,
                    options,
                    report_progress,
                    LONG_PAGE_LINES,
                    posted_counts.append,
                )

        try:
            return environment.run_with_container(settings, run_importer)
        except BaseException as error:
            is_between_commits = isinstance(error, termination.TerminationRequestedError)
            if is_between_commits or (posted_counts and not isinstance(error, ConflictError)):
                qualifier = "" if is_between_commits else "at least "
                with suppress(OSError):  # After SIGHUP, the terminal may be closed.
                    click.echo(
                        f"Interrupted after posting {qualifier}{sum(posted_counts):,} transactions."
                        " Run the same command again to post the rest.",
                        err=True,
                    )
            raise


def _print_report(report: ImportReport) -> None:
    verb = "Would post" if report.dry_run else "Posted"
    click.echo(f"{verb} {report.posted:,} of {report.transactions:,} transactions.")
    if report.already_imported:
        click.echo(f"Already imported: {report.already_imported:,}")
    if report.changed:
        click.echo(f"Changed since an earlier import: {report.changed:,}")
    if report.skipped_rows:
        click.echo(f"Rows left out (zero, cancelled, totals or --skip): {report.skipped_rows:,}")
    if report.wallets_opened:
        click.echo(f"New wallets: {report.wallets_opened:,}")
    if report.dry_run:
        for wallet_type, count in report.wallet_types.items():
            click.echo(f"  {wallet_type}: {count:,}")
    for currency, total in report.totals.items():
        click.echo(f"Total: {total} {currency}")
    if report.dry_run:
        click.echo("Columns:")
        for column in report.columns:
            click.echo(output.escape_unprintable(f"  {column}"))
    elif report.ignored_columns:
        click.echo(
            output.escape_unprintable(f"Columns not read: {', '.join(report.ignored_columns)}")
        )
