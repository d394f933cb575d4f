"""`counterfoil fx`: FX terms and rates."""

from collections.abc import Sequence
from datetime import datetime

import click
import msgspec

from counterfoil.cli import environment, output, parameters
from counterfoil.container import AsyncContainer
from counterfoil.domain.errors import FxProviderUnavailableError, InvalidInputError
from counterfoil.features.fx.commands.desk import (
    DisableFx,
    EnableFx,
    FxTerms,
    SetRates,
    TableTerms,
)
from counterfoil.features.fx.commands.quotes import FetchedRates
from counterfoil.features.fx.domain.desk import FX_DESK, FxDesk, Source, require_fx_policy
from counterfoil.features.fx.domain.rates import Prices
from counterfoil.features.fx.queries import FxQueries
from counterfoil.features.fx.views import FxConfigView
lazy from counterfoil.http.decoding import convert_string_values


@click.group()
def fx() -> None:
    """Turn currency exchange on or off, and set its rates."""


@fx.command()
@click.option("--source", required=True, type=click.Choice(Source, case_sensitive=False))
@click.option("--spread", required=True, type=int, help="Basis points kept from each exchange.")
@click.option("--max-rate-age", required=True, type=int, help="Seconds until a rate is refused.")
@click.option(
    "--limit",
    "limits",
    required=True,
    multiple=True,
    metavar="CURRENCY=AMOUNT",
    help="A currency to offer, and how far below zero its FX wallet may go. Give two or more.",
)
def enable(source: Source, spread: int, max_rate_age: int, limits: Sequence[str]) -> None:
    """Turn FX on, or replace its terms."""
    terms = _parse_terms(
        FxTerms,
        source=source,
        spreadBasisPoints=spread,
        maxRateAgeSeconds=max_rate_age,
        limits=_parse_currency_pairs(limits),
    )
    environment.execute_as_operator(EnableFx(terms))
    click.echo(f"FX is on for {', '.join(terms.limits)}.")


@fx.command()
def disable() -> None:
    """Turn FX off, for quotes that are already issued too."""
    environment.execute_as_operator(DisableFx())
    click.echo("FX is off.")


@fx.command()
@click.argument("base")
@click.argument("rates", metavar="CURRENCY=RATE...", nargs=-1, required=True)
def set_rates(base: str, rates: Sequence[str]) -> None:
    """Replace the table with what one unit of BASE buys, as in: USD EUR=0.92 JPY=150."""
    table = _parse_terms(TableTerms, base=base, rates=_parse_currency_pairs(rates))
    environment.execute_as_operator(SetRates(table))
    click.echo(f"Set the rates of {', '.join(table.rates)} against {table.base}.")


@fx.command()
@parameters.json_option
def show(as_json: bool) -> None:
    """Show the terms, and the rates that their source gives now. Fails if there are none fresh."""

    async def fetch_config_and_rates(
        engine: AsyncContainer,
    ) -> tuple[FxConfigView, FetchedRates | str]:
        queries = engine.get(FxQueries)
        desk = await engine.snapshots.find(FxDesk, FX_DESK)
        fetched = await queries.fetch_rates()
        if isinstance(fetched, FetchedRates):
            now = datetime.fromisoformat(await engine.log.fetch_time())
            try:
                require_fx_policy(desk).check_fresh(fetched.rates, now)
            except FxProviderUnavailableError as error:
                fetched = str(error)
        return await queries.fetch_config_view(desk), fetched

    config, fetched = environment.run_on_ledger(fetch_config_and_rates)
    rates = None if isinstance(fetched, str) else fetched.rates
    if as_json:
        output.print_json({**msgspec.to_builtins(config), "latest": rates})
    elif config.limits is None:
        click.echo("FX is off.")
    else:
        click.echo(
            f"FX is on, with a spread of {config.spread_basis_points} basis points"
            f" on {config.source} rates up to {config.max_rate_age_seconds} seconds old."
        )
        if rates:
            rate_label = "prices in" if isinstance(rates, Prices) else "for 1"
            click.echo(f"The rates are {rate_label} {rates.base}, as of {rates.as_of}.")
        rates_by_currency = {**rates.rates, rates.base: "1"} if rates else {}
        rows = [
            (code, rates_by_currency.get(code, "none"), limit)
            for code, limit in config.limits.items()
        ]
        output.print_table(["Currency", "Rate>", "Limit>"], rows)
    if config.enabled and isinstance(fetched, str):
        raise click.ClickException(fetched)


def _parse_currency_pairs(arguments: Sequence[str]) -> dict[str, str]:
    """Parse `CURRENCY=VALUE` arguments. Raise `UsageError` on a malformed or duplicate one."""
    pairs = {}
    for argument in arguments:
        code, separator, value = argument.partition("=")
        if not separator or code in pairs:
            raise click.UsageError(f"{argument}: give each currency once, as in EUR=0.92")
        pairs[code] = value
    return pairs


def _parse_terms[T](terms_type: type[T], **raw_values: object) -> T:
    """Convert `raw_values` to `terms_type`. Raise `UsageError` if they are invalid."""
    try:
        return convert_string_values(raw_values, terms_type)
    except InvalidInputError as error:
        raise click.UsageError(str(error)) from None
