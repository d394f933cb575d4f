"""Issuing FX quotes, and transferring at a quoted rate."""

from collections.abc import Callable, Iterable

from msgspec import Struct

from counterfoil.commands import fields
from counterfoil.commands.accounting.payments import authorize_payment
from counterfoil.commands.accounting.transfers import (
    build_description_data,
    normalize_parties,
    resolve_receiver_wallet,
    resolve_sender_wallet,
)
from counterfoil.commands.write_path.unit_of_work import Command, Input, UnitOfWork
from counterfoil.domain.asset import Asset, derive_asset_id, get_unit
from counterfoil.domain.errors import (
    FxProviderUnavailableError,
    InsufficientFundsError,
    InvalidInputError,
    InvalidValueError,
    attribute_errors,
)
from counterfoil.domain.model import Id, LedgerState
from counterfoil.domain.money import CEILING_MINOR, MAX_DIGITS, Unit
from counterfoil.domain.movement import WalletReference
from counterfoil.domain.time import format_timestamp
from counterfoil.domain.transfer import Kind, build_transfer
from counterfoil.domain.user import Actor
from counterfoil.domain.wallet import Wallet
from counterfoil.features.fx.domain import quote
from counterfoil.features.fx.domain.desk import FX_DESK, FxDesk, Source, require_fx_policy
from counterfoil.features.fx.domain.quote import QUOTE_LIFETIME, Price, Quote, QuoteIssued, Side
from counterfoil.features.fx.domain.rates import Rate, Rates, compute_source_amount, convert_amount
from counterfoil.features.fx.infra.provider import Provider
from counterfoil.infra.store.snapshots import SnapshotRepository


class FetchedRates(Struct, frozen=True):
    source: Source
    rates: Rates


async def fetch_rates(
    snapshots: SnapshotRepository, provider: Callable[[Source], Provider]
) -> FetchedRates | str:
    """Return the latest rates or an error message. Call before the command, outside the lock.

    The command raises the error, so that a retry still replays its original result.
    """
    try:
        source = require_fx_policy(await snapshots.find(FxDesk, FX_DESK)).source
        return FetchedRates(source, await provider(source).fetch_rates())
    except FxProviderUnavailableError as error:
        return str(error)


class QuoteTerms(Input):
    """Give one of `sourceAmount` and `targetAmount`."""

    from_currency: fields.Currency
    to_currency: fields.Currency
    source_amount: fields.Amount | None = None
    target_amount: fields.Amount | None = None

    def __post_init__(self) -> None:
        self.from_currency = fields.currency(self.from_currency, "fromCurrency")
        self.to_currency = fields.currency(self.to_currency, "toCurrency")
        if self.from_currency == self.to_currency:
            raise InvalidValueError(
                "toCurrency must differ from fromCurrency",
                field="toCurrency",
                details={"cause": "sameCurrency"},
            )
        if (self.source_amount is None) == (self.target_amount is None):
            raise InvalidValueError(
                "exactly one of sourceAmount and targetAmount is required",
                field="sourceAmount",
                details={"cause": "oneAmountRequired"},
            )

    def compute_amounts(self, sold: Unit, bought: Unit, rate: Rate) -> tuple[int, int]:
        """Return the minor units that the sender pays, and that the receiver gets."""
        if self.target_amount is not None:
            received_minor = bought.to_minor(self.target_amount, "targetAmount")
            paid_minor = compute_source_amount(received_minor, sold, bought, rate)
            if paid_minor >= CEILING_MINOR:
                raise InvalidInputError.for_field(
                    "targetAmount", f"costs more than {MAX_DIGITS} digits of {sold.code}"
                )
            return paid_minor, received_minor
        assert self.source_amount is not None
        paid_minor = sold.to_minor(self.source_amount, "sourceAmount")
        received_minor = convert_amount(paid_minor, sold, bought, rate)
        if not received_minor:
            raise InvalidInputError.for_field(
                "sourceAmount", f"buys less than {bought.describe(1)}"
            )
        if received_minor >= CEILING_MINOR:
            raise InvalidInputError.for_field(
                "sourceAmount", f"buys more than {MAX_DIGITS} digits of {bought.code}"
            )
        return paid_minor, received_minor


class IssueQuote(Command):
    terms: QuoteTerms
    fetched: FetchedRates | str

    def decide(self, unit_of_work: UnitOfWork) -> None:
        policy = require_fx_policy(unit_of_work.find(FxDesk, FX_DESK))
        with attribute_errors("fromCurrency"):
            sold_wallet_id = policy.get_wallet_id(self.terms.from_currency)
        with attribute_errors("toCurrency"):
            bought_wallet_id = policy.get_wallet_id(self.terms.to_currency)
        sold_unit, bought_unit = (
            get_unit(unit_of_work, unit_of_work.get(Wallet, wallet_id).asset)
            for wallet_id in (sold_wallet_id, bought_wallet_id)
        )
        rates = self._get_rates(policy.source)
        policy.check_fresh(rates, unit_of_work.now)
        rate = rates.compute_quoted_rate(
            sold_unit.code, bought_unit.code, policy.spread_basis_points
        )
        paid_minor, received_minor = self.terms.compute_amounts(sold_unit, bought_unit, rate)
        sides = Side(sold_unit.code, str(paid_minor)), Side(bought_unit.code, str(received_minor))
        price = Price(*sides, rate, policy.source, rates.as_of)
        unit_of_work.start(QuoteIssued(price, format_timestamp(unit_of_work.now + QUOTE_LIFETIME)))

    def _get_rates(self, source: Source) -> Rates:
        """Return the `fetched` rates. Raise if the fetch failed or used another `source`."""
        if isinstance(self.fetched, str):
            raise FxProviderUnavailableError(self.fetched)
        if self.fetched.source is not source:
            raise FxProviderUnavailableError("the source of rates has just changed: ask again")
        return self.fetched.rates


class FxTransfer(Command):
    """The sender pays the quote's `sourceAmount`, and no fee."""

    quote_id: fields.Uuid
    receiver_email: fields.Email | None = None
    receiver_wallet_id: WalletReference | None = None
    sender_wallet_id: WalletReference | None = None
    description: fields.Text | None = None

    def __post_init__(self) -> None:
        self.quote_id = self.quote_id.lower()
        normalize_parties(self)

    def get_prefetch_keys(self, ledger_state: LedgerState, actor: Actor) -> Iterable[str]:
        return self.quote_id, FX_DESK

    def decide(self, unit_of_work: UnitOfWork) -> None:
        with attribute_errors("quoteId"):
            stored_quote, transaction_id = (
                unit_of_work.get(Quote, self.quote_id),
                unit_of_work.new_id(),
            )
            used_event = quote.use_quote(
                stored_quote, unit_of_work.actor.id, unit_of_work.at, transaction_id
            )
        unit_of_work.record(stored_quote.id, used_event)
        policy = require_fx_policy(unit_of_work.find(FxDesk, FX_DESK))
        sold, bought = stored_quote.price.sold, stored_quote.price.bought
        paid_minor, received_minor = int(sold.amount), int(bought.amount)
        sender = resolve_sender_wallet(unit_of_work, self.sender_wallet_id, sold.asset)
        authorize_payment(
            unit_of_work,
            sender.owner,
            unit_of_work.get(Asset, derive_asset_id(sold.asset)),
            paid_minor,
        )
        receiver = resolve_receiver_wallet(
            unit_of_work, self.receiver_wallet_id, self.receiver_email, bought.asset
        )
        legs = [
            (sender, -paid_minor),
            (unit_of_work.get(Wallet, policy.get_wallet_id(sold.asset)), paid_minor),
            (
                _get_liquidity_wallet(
                    unit_of_work, policy.get_wallet_id(bought.asset), received_minor
                ),
                -received_minor,
            ),
            (receiver, received_minor),
        ]
        posted = build_transfer(
            unit_of_work,
            Kind.FX,
            legs,
            metadata={"rate": stored_quote.price.rate},
            link=stored_quote.id,
        )
        unit_of_work.start(posted, build_description_data(self.description), transaction_id)


def _get_liquidity_wallet(unit_of_work: UnitOfWork, wallet_id: Id, amount_minor: int) -> Wallet:
    """Return the FX wallet if it can pay `amount_minor`. The error omits its balance."""
    wallet = unit_of_work.get(Wallet, wallet_id)
    limit = wallet.overdraft_minor
    if limit is not None and amount_minor > wallet.available_minor + limit:
        raise InsufficientFundsError(
            f"the FX wallet cannot supply that much {wallet.asset} at present",
            details={"currency": wallet.asset},
        )
    return wallet
