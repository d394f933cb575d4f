"""Views of FX quotes and the FX configuration."""

from datetime import datetime, timedelta

from counterfoil.domain.model import Id, Time
from counterfoil.domain.money import Unit
from counterfoil.domain.movement import UNLIMITED
from counterfoil.features.fx.domain.desk import FxPolicy, Source
from counterfoil.features.fx.domain.quote import Quote, QuoteStatus
from counterfoil.features.fx.domain.rates import Rate
from counterfoil.views.base import View


class QuoteView(View):
    id: Id
    quote_id: Id
    status: QuoteStatus
    from_currency: str
    to_currency: str
    source_amount: str
    target_amount: str
    rate: Rate
    rate_source: Source
    rate_as_of: Time
    expires_at: Time
    seconds_remaining: int
    transaction_id: Id | None = None


class FxConfigView(View):
    enabled: bool
    source: Source | None = None
    spread_basis_points: int | None = None
    max_rate_age_seconds: int | None = None
    limits: dict[str, str] | None = None
    wallet_ids: dict[str, Id] | None = None


def build_quote_view(quote: Quote, sold_unit: Unit, bought_unit: Unit, now: Time) -> QuoteView:
    price, status = quote.price, quote.get_status(now)
    remaining_time = datetime.fromisoformat(quote.expires_at) - datetime.fromisoformat(now)
    return QuoteView(
        quote.id,
        quote.id,
        status,
        price.sold.asset,
        price.bought.asset,
        sold_unit.to_major(int(price.sold.amount)),
        bought_unit.to_major(int(price.bought.amount)),
        price.rate,
        price.source,
        price.rate_as_of,
        quote.expires_at,
        remaining_time // timedelta(seconds=1) if status is QuoteStatus.ACTIVE else 0,
        quote.transaction,
    )


def build_fx_config_view(policy: FxPolicy, limits_minor: dict[Unit, int | None]) -> FxConfigView:
    limits = {
        unit.code: UNLIMITED if limit is None else unit.to_major(limit)
        for unit, limit in limits_minor.items()
    }
    return FxConfigView(
        True,
        policy.source,
        policy.spread_basis_points,
        policy.max_rate_age_s,
        limits,
        policy.wallets,
    )
