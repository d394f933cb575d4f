import asyncio
from datetime import UTC, datetime

import msgspec
import pytest

from counterfoil.domain.errors import FxProviderUnavailableError
from counterfoil.features.chains.settings import Chain
from counterfoil.features.fx.domain.desk import FxPolicy, Source
from counterfoil.features.fx.infra.coingecko import CoinGecko, parse_prices
from tests.support.publisher import Publisher

PRICE_IDS = {"USDT.TRON": "tether", "WBTC.TRON": "bitcoin"}
RESPONSE_BODY = b"""{"tether": {"usd": 0.999700000000000001, "last_updated_at": 1700000000},
             "bitcoin": {"usd": 3e4, "last_updated_at": 1700000060}}"""


def test_prices_are_fetched_exactly_and_quoted_both_ways(monkeypatch):
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    tokens = [
        {"symbol": code[:4], "contract": name, "decimals": 6, "price_id": name}
        for code, name in PRICE_IDS.items()
    ]
    with Publisher() as site:
        site.publish(RESPONSE_BODY)
        chain = msgspec.convert({"name": "tron", "rpc": [site.url], "tokens": tokens}, Chain)
        rates = asyncio.run(CoinGecko(site.url, "k3y", [chain]).fetch_rates())
    assert site.path.startswith("/file/simple/price?ids=bitcoin%2Ctether&vs_currencies=usd")
    assert site.headers["x-cg-demo-api-key"] == "k3y"
    assert rates.rates == {"USDT.TRON": "0.999700000000000001", "WBTC.TRON": "30000"}
    assert rates.compute_quoted_rate("WBTC.TRON", "USD", 100) == "29700"
    assert rates.compute_quoted_rate("USD", "WBTC.TRON", 0) == "0.0000333333333333"
    assert (
        rates.compute_quoted_rate("WBTC.TRON", "USDT.TRON", 0) == "30009.0027008"
    )  # 30000 / 0.9997


def test_oldest_price_determines_staleness():
    policy = FxPolicy(Source.COINGECKO, 0, 100, {})
    policy.check_fresh(
        parse_prices(RESPONSE_BODY, PRICE_IDS), datetime.fromtimestamp(1700000100, UTC)
    )
    with pytest.raises(FxProviderUnavailableError, match="not within the last 100"):
        policy.check_fresh(
            parse_prices(RESPONSE_BODY, PRICE_IDS), datetime.fromtimestamp(1700000101, UTC)
        )


def test_price_without_a_timestamp_has_no_rate():
    rates = parse_prices(RESPONSE_BODY.replace(b"1700000060", b"null"), PRICE_IDS)
    with pytest.raises(FxProviderUnavailableError, match="no rate for WBTC"):
        rates.compute_quoted_rate("WBTC.TRON", "USD", 0)


@pytest.mark.parametrize(
    "content",
    [b"{}", b"<html>", b"[]", b'{"status": {"error_code": 429}}', RESPONSE_BODY[:-3]]
    + [
        RESPONSE_BODY.replace(b"3e4", invalid_price)
        for invalid_price in (b"0", b"-1", b'"NaN"', b"1e999999", b"true")
    ],
)
def test_invalid_response_is_rejected(content):
    with pytest.raises(FxProviderUnavailableError):
        parse_prices(content, PRICE_IDS)
