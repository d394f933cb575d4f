"""Tokens' prices in US dollars, from CoinGecko's simple price API."""

from collections.abc import Iterable, Mapping
from datetime import UTC, datetime
from decimal import Decimal
from typing import Annotated

import msgspec
from msgspec import Meta, Struct

from counterfoil.domain.errors import InvalidInputError
from counterfoil.domain.money import MAX_DECIMALS
from counterfoil.domain.time import format_timestamp
from counterfoil.features.chains import Chain
from counterfoil.features.fx.domain.rates import Prices, parse_exchange_rate
from counterfoil.features.fx.infra.feed import Feed, make_unavailable_error
from counterfoil.infra.download import download


class _Price(Struct):
    usd: Decimal | None = None
    """Parsed from the JSON digits, never through a float."""
    last_updated_at: Annotated[int, Meta(ge=0, lt=2**35)] | None = None


class CoinGecko(Feed):
    def __init__(self, url: str, key: str | None, chains: Iterable[Chain]) -> None:
        super().__init__(f"{url.rstrip('/')}/simple/price")
        plan = "pro" if "//pro-api." in url else "demo"
        self._headers = {f"x-cg-{plan}-api-key": key} if key else {}
        self._price_ids = {
            chain.get_unit(token).code: token.price_id
            for chain in chains
            for token in chain.tokens
            if token.price_id
        }

    async def _download_rates(self) -> Prices:
        if not self._price_ids:
            raise make_unavailable_error("no token of a configured chain has a price_id")
        query = {
            "ids": ",".join(sorted(set(self._price_ids.values()))),
            "vs_currencies": "usd",
            "include_last_updated_at": "true",
            "precision": str(MAX_DECIMALS),
        }
        return parse_prices(
            await download(self._url, self._timeout_s, query, self._headers), self._price_ids
        )


def parse_prices(content: bytes, price_ids: Mapping[str, str]) -> Prices:
    """Parse a response. Omit prices with no timestamp, and date the result by the oldest."""
    rates, timestamps_s = {}, []
    try:
        prices_by_id = msgspec.json.decode(content, type=dict[str, _Price])
        for asset, price_id in price_ids.items():
            if (
                (price := prices_by_id.get(price_id))
                and price.usd is not None
                and price.last_updated_at
            ):
                rates[asset] = parse_exchange_rate(price.usd, asset)
                timestamps_s.append(price.last_updated_at)
    except ValueError, ArithmeticError, InvalidInputError:
        raise make_unavailable_error(
            "the response is damaged, or not in CoinGecko's format"
        ) from None
    if not rates:
        raise make_unavailable_error("the response has no dated price for any price_id")
    return Prices("USD", rates, format_timestamp(datetime.fromtimestamp(min(timestamps_s), UTC)))
