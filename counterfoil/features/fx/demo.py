"""The demo's exchange rates and exchanges."""

from decimal import Decimal

from counterfoil.commands.write_path.unit_of_work import UnitOfWork
from counterfoil.demo.cast import (
    ADA,
    BEN,
)
from counterfoil.demo.month import Month
from counterfoil.demo.policy import DemoPolicy, DemoSteps
from counterfoil.features.fx.commands.desk import (
    MAX_RATE_AGE_S,
    EnableFx,
    FxTerms,
    SetRates,
    TableTerms,
)
from counterfoil.features.fx.commands.quotes import FxTransfer, IssueQuote, QuoteTerms
from counterfoil.features.fx.domain.desk import Source
lazy from counterfoil.features.fx.queries import FxQueries

USD_TO_EUR = Decimal("0.92")
_FX_TERMS = FxTerms(Source.TABLE, 0, MAX_RATE_AGE_S, {"USD": 1_000_000, "EUR": 1_000_000})


class FxDemo(DemoPolicy):
    notice = f"the demo's FX begins with a table, not live rates: 1 USD is {USD_TO_EUR} EUR"

    def configure_ledger(self, unit_of_work: UnitOfWork) -> None:
        SetRates(TableTerms("USD", {"EUR": USD_TO_EUR})).decide(unit_of_work)
        EnableFx(_FX_TERMS).decide(unit_of_work)

    def get_steps(self) -> DemoSteps:
        return {40: _add_exchanges}


async def _add_exchanges(month: Month, *, queries: FxQueries) -> None:
    rates = await queries.fetch_rates()
    for who, sold, bought in (ADA, "USD", "EUR"), (ADA, "EUR", "USD"), (BEN, "USD", "EUR"):
        quote = await month.execute_as(
            who, IssueQuote(QuoteTerms(sold, bought, month.pick_amount(300)), rates)
        )
        await month.execute_as(
            who, FxTransfer(quote.recorded_events[0].stream, who.email, description="Travel")
        )
