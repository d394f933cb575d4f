"""`counterfoil report`: print reports to standard output."""

import sys
from collections.abc import AsyncIterator, Callable

import click

from counterfoil.cli import environment, parameters
from counterfoil.cli.finding import find_wallet
from counterfoil.cli.replay import print_trial_balance
from counterfoil.commands import fields
from counterfoil.container import AsyncContainer
from counterfoil.domain.errors import InvalidInputError
from counterfoil.domain.model import Time
from counterfoil.reports import formats
from counterfoil.reports.beancount import BeancountExport
from counterfoil.reports.daily import DailyReport
from counterfoil.reports.statement import StatementReport
from counterfoil.reports.trial_balance import TrialBalanceReport

_as_of_option = click.option(
    "--as-of",
    type=parameters.parse_timestamp,
    metavar="TIME",
    help="An effective time, or a day's end.",
)
from_option = click.option("--from", "start", metavar="TIME", help="The first day, or time.")
to_option = click.option("--to", "end", metavar="TIME", help="The last day, or time.")
currency_option = click.option(
    "--currency", type=parameters.make_validator(fields.Currency, fields.currency), metavar="CODE"
)


@click.group()
def report() -> None:
    """Print the trial balance, a statement, figures by period, or a Beancount file."""


@report.command()
@_as_of_option
@parameters.json_option
@click.option("--csv", "as_csv", is_flag=True, help="Print CSV.")
def trial_balance(as_of: str | None, as_json: bool, as_csv: bool) -> None:
    """Print every wallet's balance."""
    timestamp = formats.parse_as_of(as_of)
    if as_json and as_csv:
        raise click.UsageError("give --json or --csv, not both")
    if as_json or as_csv:
        print_chunks(
            lambda engine: engine.get(TrialBalanceReport).stream_chunks(
                timestamp, select_format(as_json)
            )
        )
    else:
        balances = environment.run_on_ledger(
            lambda engine: engine.get(TrialBalanceReport).fetch_trial_balance(timestamp),
            read_models=True,
        )
        print_trial_balance(balances)


@report.command()
@click.argument("wallet", type=parameters.make_validator(fields.Name))
@from_option
@to_option
@parameters.json_option
def statement(wallet: str, start: str | None, end: str | None, as_json: bool) -> None:
    """Print the statement of the wallet with this name or id, as CSV."""
    start_time, end_time = parse_period_options(start, end)

    async def generate_chunks(engine: AsyncContainer) -> AsyncIterator[bytes]:
        wallet_state = await find_wallet(engine, wallet)
        async for chunk in engine.get(StatementReport).stream_chunks(
            wallet_state, start_time, end_time, select_format(as_json)
        ):
            yield chunk

    print_chunks(generate_chunks)


@report.command()
@from_option
@to_option
@currency_option
@parameters.json_option
def daily(start: str | None, end: str | None, currency: str | None, as_json: bool) -> None:
    """Print each day's volume, refunds and fees, as CSV."""
    start_time, end_time = parse_period_options(start, end)
    print_chunks(
        lambda engine: engine.get(DailyReport).stream_chunks(
            start_time, end_time, currency, select_format(as_json)
        )
    )


@report.command()
@_as_of_option
def beancount(as_of: str | None) -> None:
    """Print the books in Beancount's format."""
    print_chunks(
        lambda engine: engine.get(BeancountExport).stream_chunks(formats.parse_as_of(as_of))
    )


def select_format(as_json: bool) -> formats.Format:
    return "json" if as_json else "csv"


def parse_period_options(start: str | None, end: str | None) -> tuple[Time, Time]:
    """Parse `--from` and `--to` into an inclusive range, or raise `click.UsageError`."""
    try:
        return formats.parse_period(start, end)
    except InvalidInputError as error:
        raise click.UsageError(str(error)) from None


def print_chunks(generate_chunks: Callable[[AsyncContainer], AsyncIterator[bytes]]) -> None:
    """Write the chunks to stdout once the read models have caught up, ending with a newline."""

    async def write_chunks(engine: AsyncContainer) -> None:
        last_chunk = b"\n"
        async for chunk in generate_chunks(engine):
            sys.stdout.buffer.write(chunk)
            last_chunk = chunk or last_chunk
        click.echo(nl=not last_chunk.endswith(b"\n"))

    environment.run_on_ledger(write_chunks, read_models=True)
