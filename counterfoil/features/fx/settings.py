"""The URLs and key of the rate feeds."""

from typing import Annotated

from msgspec import Meta

from counterfoil.infra.settings import FeatureSettings


class FxSettings(FeatureSettings, frozen=True):
    ecb_url: Annotated[str, Meta(pattern="^https?://[^/]")] = (
        "https://www.ecb.europa.eu/stats/eurofxref/eurofxref.zip"
    )
    coingecko_url: Annotated[str, Meta(pattern="^https?://[^/]")] = (
        "https://api.coingecko.com/api/v3"
    )
    coingecko_key: Annotated[str, Meta(pattern="^[!-~]+$")] | None = None
