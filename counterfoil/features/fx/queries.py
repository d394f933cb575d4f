"""Fetches rates from their providers, and the views of quotes and of the FX terms."""

from dataclasses import dataclass
from functools import cached_property

from counterfoil.domain.model import Time
from counterfoil.domain.wallet import Wallet
from counterfoil.features.chains import ChainRegistry
from counterfoil.features.fx.commands.quotes import FetchedRates, fetch_rates
from counterfoil.features.fx.domain.desk import FxDesk, Source
from counterfoil.features.fx.domain.quote import Quote
from counterfoil.features.fx.infra.provider import Provider
from counterfoil.features.fx.infra.table import Table
from counterfoil.features.fx.settings import FxSettings
from counterfoil.features.fx.views import (
    FxConfigView,
    QuoteView,
    build_fx_config_view,
    build_quote_view,
)
from counterfoil.infra.store.snapshots import SnapshotRepository
lazy from counterfoil.features.fx.infra.coingecko import CoinGecko
lazy from counterfoil.features.fx.infra.ecb import Ecb  # Importing httpx would slow every command.


@dataclass(frozen=True)
class FxQueries:
    settings: FxSettings
    chains: ChainRegistry
    snapshots: SnapshotRepository

    async def fetch_rates(self) -> FetchedRates | str:
        """Return the latest rates of the configured source, or an error message."""
        return await fetch_rates(self.snapshots, self._get_provider)

    async def fetch_quote_view(self, quote: Quote, now: Time) -> QuoteView:
        sold_unit = await self.snapshots.fetch_unit(quote.price.sold.asset)
        bought_unit = await self.snapshots.fetch_unit(quote.price.bought.asset)
        return build_quote_view(quote, sold_unit, bought_unit, now)

    async def fetch_config_view(self, desk: FxDesk | None) -> FxConfigView:
        if desk is None or (policy := desk.policy) is None:
            return FxConfigView(enabled=False)
        wallets = await self.snapshots.get_many(Wallet, policy.wallets.values())
        limits_minor = {
            await self.snapshots.fetch_unit(code): wallets[wallet_id].overdraft_minor
            for code, wallet_id in policy.wallets.items()
        }
        return build_fx_config_view(policy, limits_minor)

    def _get_provider(self, source: Source) -> Provider:
        return Table(self.snapshots) if source is Source.TABLE else self._feeds[source]

    @cached_property
    def _feeds(self) -> dict[Source, Provider]:
        settings, chains = self.settings, self.chains.values()
        return {
            Source.ECB: Ecb(settings.ecb_url),
            Source.COINGECKO: CoinGecko(settings.coingecko_url, settings.coingecko_key, chains),
        }
