"""FX quotes: a price that one caller can use once, within `QUOTE_LIFETIME`."""

from datetime import timedelta
from enum import StrEnum
from typing import Any, ClassVar

from msgspec import Struct
from msgspec.structs import replace

from counterfoil.domain.errors import FxQuoteAlreadyUsedError, FxQuoteExpiredError
from counterfoil.domain.model import Aggregate, Event, Id, RecordedEvent, Time, make_not_found_error
from counterfoil.domain.money import Digits
from counterfoil.features.fx.domain.desk import Source
from counterfoil.features.fx.domain.rates import Rate

QUOTE_LIFETIME = timedelta(seconds=60)


class QuoteStatus(StrEnum):
    ACTIVE = "ACTIVE"
    USED = "USED"
    EXPIRED = "EXPIRED"


class Side(Struct, frozen=True, gc=False):
    asset: str
    amount: Digits


class Price(Struct, frozen=True, gc=False, rename="camel"):
    sold: Side
    bought: Side
    rate: Rate
    source: Source
    rate_as_of: Time


class Quote(Aggregate, frozen=True, kw_only=True):
    owner: Id
    price: Price
    expires_at: Time
    transaction: Id | None = None

    def get_status(self, now: Time) -> QuoteStatus:
        if self.transaction:
            return QuoteStatus.USED
        return QuoteStatus.EXPIRED if self.expires_at <= now else QuoteStatus.ACTIVE


class QuoteIssued(Event, frozen=True):
    topic: ClassVar[str] = "fx.quote_issued"
    routine: ClassVar[bool] = True
    price: Price
    expires_at: Time

    def evolve(self, before: None, record: RecordedEvent[Any]) -> Quote:
        return Quote(
            id=record.stream, owner=record.actor, price=self.price, expires_at=self.expires_at
        )


class QuoteUsed(Event, frozen=True):
    """The next record posts the transfer."""

    topic: ClassVar[str] = "fx.quote_used"
    routine: ClassVar[bool] = True
    transaction: Id

    def evolve(self, before: Quote, record: RecordedEvent[Any]) -> Quote:
        return replace(before, transaction=self.transaction)


def use_quote(quote: Quote, actor_id: Id, now: Time, transaction_id: Id) -> QuoteUsed:
    """Build the event that uses `quote`, which must belong to `actor_id` and be ACTIVE at `now`."""
    if actor_id != quote.owner:
        raise make_not_found_error(Quote, quote.id)
    match quote.get_status(now):
        case QuoteStatus.USED:
            raise FxQuoteAlreadyUsedError(
                f"the quote was used by transaction {quote.transaction}",
                details={"transactionId": quote.transaction},
            )
        case QuoteStatus.EXPIRED:
            raise FxQuoteExpiredError(
                f"the quote expired at {quote.expires_at}: ask for a new one",
                details={"expiresAt": quote.expires_at},
            )
    return QuoteUsed(transaction_id)
