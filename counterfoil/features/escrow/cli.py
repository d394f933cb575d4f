"""`counterfoil report escrows`."""

from typing import get_args

import click

from counterfoil.cli import parameters, reports
from counterfoil.commands import fields
from counterfoil.features.escrow.projections import Interval
from counterfoil.features.escrow.reports import EscrowReport


@click.command("escrows")
@click.option("--by", type=click.Choice(get_args(Interval)), default="day", show_default=True)
@reports.from_option
@reports.to_option
@reports.currency_option
@click.option("--chain", type=parameters.make_validator(fields.Chain), metavar="NAME")
@parameters.json_option
def print_escrow_report(
    by: Interval, start: str | None, end: str | None, as_json: bool, **filters: str | None
) -> None:
    """Print escrows' GMV, fees and disputes, as CSV."""
    period, output_format = reports.parse_period_options(start, end), reports.select_format(as_json)
    reports.print_chunks(
        lambda engine: engine.get(EscrowReport).stream_chunks(by, period, output_format, **filters)
    )
