"""Currency exchange at quoted rates."""

from counterfoil.feature import Feature
from counterfoil.features.fx.domain import desk, quote
lazy from counterfoil.features.fx.cli import fx as fx_command
lazy from counterfoil.features.fx.commands.desk import EnableFx, SetRates
lazy from counterfoil.features.fx.demo import FxDemo
lazy from counterfoil.features.fx.http import routes
lazy from counterfoil.features.fx.pages import FRAGMENTS, NAVIGATION, select_error_text
lazy from counterfoil.features.fx.pages import pages as fx_pages
lazy from counterfoil.features.fx.presentation import FxPresentation
lazy from counterfoil.features.fx.settings import FxSettings

feature = Feature(
    name="fx",
    requires=["chains"],
    aggregates=[desk.FxDesk, desk.RateTable, quote.Quote],
    events=[desk.FxPolicySet, desk.RatesSet, quote.QuoteIssued, quote.QuoteUsed],
    commands=lambda: [EnableFx, SetRates],
    routes=lambda: routes,
    pages=lambda: fx_pages,
    template_package=__name__,
    navigation=lambda: NAVIGATION,
    fragments=lambda: FRAGMENTS,
    error_texts=lambda: [select_error_text],
    cli_commands={"fx": lambda: fx_command},
    policies=lambda: [FxPresentation, FxDemo],
    settings=lambda: [FxSettings],
)
