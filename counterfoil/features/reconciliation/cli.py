"""`counterfoil reconcile`."""

from collections import Counter
from collections.abc import Iterator
from typing import IO, Any

import click

from counterfoil.cli import environment, output, parameters, tables
from counterfoil.cli.finding import find_wallet
from counterfoil.container import AsyncContainer
from counterfoil.features.reconciliation.queries import ReconcileOptions, Reconciler
from counterfoil.features.reconciliation.views import ReconciledItem, ReconciliationView


@click.command()
@click.argument("wallet")
@tables.add_csv_parameters
@click.option("--days", type=int, help="How far apart a payment's dates may be. 3 by default.")
@click.option("--from", "first", metavar="DATE", help="The period's start, if before its rows.")
@click.option("--to", "last", metavar="DATE", help="The period's end, if after its rows.")
@parameters.json_option
def reconcile(wallet: str, file: IO[bytes], as_json: bool, **raw_options: Any) -> None:
    """Compare WALLET, a name or an id, with a bank statement in CSV. Exits 1 if they differ.

    The statement has the columns date and amount, or date, in and out. It may have direction,
    fee, balance, status, currency, reference and description.
    """
    options = tables.parse_options(ReconcileOptions, raw_options)
    with (
        environment.open_existing_ledger() as settings,
        tables.spool_input_file(file, as_json) as path,
    ):
        environment.catch_up_projections(settings)

        async def compare_statement(container: AsyncContainer) -> ReconciliationView:
            wallet_state = await find_wallet(container, wallet)
            return await container.get(Reconciler).reconcile_wallet(wallet_state, path, options)

        report = environment.run_with_container(settings, compare_statement)
    if as_json:
        output.print_json(report)
    else:
        output.print_table(
            ["Result", "Row>", "Date", "Amount>", "Reference", "Transaction"],
            _build_table_rows(report),
        )
        for line in _describe_parsing(report):
            click.echo(output.escape_unprintable(line))
        click.echo(
            f"{report.first} to {report.last}: {len(report.matched):,} matched,"
            f" {len(report.missing_from_ledger):,} missing from the ledger,"
            f" {len(report.missing_from_statement):,} missing from the statement,"
            f" {len(report.ambiguous):,} ambiguous."
        )
    if not report.reconciled:
        raise SystemExit(1)


def _format_enum(name: str) -> str:
    return name.lower().replace("_", " ")


def _describe_parsing(report: ReconciliationView) -> Iterator[str]:
    """Yield lines on mapped and ignored columns, skipped rows and the balance check."""
    mapped_columns = [
        f"{column.read_as}={column.header}" for column in report.columns if column.read_as
    ]
    yield f"Read: {', '.join(mapped_columns)}"
    if ignored_columns := [
        f"{column.header} ({column.reason})" for column in report.columns if not column.read_as
    ]:
        yield f"Not read: {', '.join(ignored_columns)}"
    if counts := Counter(_format_enum(row.reason) for row in report.left_out):
        yield f"Rows left out: {', '.join(f'{count:,} {name}' for name, count in counts.items())}"
    if report.balance_checked:
        yield "The rows agree with the statement's balances."


def _build_table_rows(report: ReconciliationView) -> Iterator[tuple[object, ...]]:
    def build_row(
        result: str, item: ReconciledItem, ledger_item: ReconciledItem
    ) -> tuple[object, ...]:
        result += " (fee)" if item.fee else ""
        return result, item.row, item.date, item.amount, item.reference, ledger_item.transaction_id

    for match in report.matched:
        yield build_row(f"matched by {_format_enum(match.by)}", match.statement, match.ledger)
    for item in report.missing_from_ledger:
        yield build_row("missing from the ledger", item, item)
    for item in report.missing_from_statement:
        yield build_row("missing from the statement", item, item)
    for number, ambiguity in enumerate(report.ambiguous, 1):
        for item in (*ambiguity.statement, *ambiguity.ledger):
            yield build_row(f"ambiguous {number}: {_format_enum(ambiguity.reason)}", item, item)
