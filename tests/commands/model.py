"""Reference model of the ledger, and the steps that change it.

To cover a new command, add a step class with `build_command` and `apply`, and list its strategy in
`build_step_strategy`. It is then submitted alone, in groups and as a retry, through either writer.
"""

from copy import deepcopy
from dataclasses import dataclass, field
from datetime import datetime, timedelta
from decimal import Decimal
from fractions import Fraction

from hypothesis import strategies as st

from counterfoil.commands.accounting.captures import CaptureHold, CaptureTerms
from counterfoil.commands.accounting.fees import FeeTerms, SetFee
from counterfoil.commands.accounting.holds import PlaceHold, VoidHold
from counterfoil.commands.accounting.periods import ClosePeriod
from counterfoil.commands.accounting.refunds import Reverse
from counterfoil.commands.accounting.transfers import Transfer
from counterfoil.domain.proration import compute_net_total, prorate_legs
from counterfoil.domain.refund import OriginalTransaction
from counterfoil.domain.wallet import WalletType
from counterfoil.features.fx.commands.quotes import FetchedRates, FxTransfer, IssueQuote, QuoteTerms
from tests.support.direct import build_journal_command

DEBIT_NORMAL = {"ASSET", "EXPENSE"}
DECIMALS = (2, 18)
DAY_COUNT = 4
FX_RATE, FX_SPREAD, FX_LIMIT = Decimal("3e-16"), 1000, 150
FX_YIELD = dict(zip(DECIMALS, (Fraction(27, 10), Fraction(3, 10)), strict=True))
"""Minor units bought per minor unit sold, by decimals: 3 or 1/3, less the 10% spread."""


class ModelRejectionError(Exception):
    """Expected rejection of a step. `args[0]` is the error code."""


@dataclass
class Account:
    asset: str
    type: str
    limit: int | None
    balance: int = 0
    held: int = 0


@dataclass
class Movement:
    original: OriginalTransaction
    refunded: int = 0
    fee_refunded: bool = False
    reversed: bool = False
    remaining_legs: list | None = None


@dataclass
class Model:
    """Expected ledger state. All amounts are in minor units."""

    first_day: datetime
    closed_day: int = -1
    decimals: dict = field(default_factory=dict)
    accounts: dict = field(default_factory=dict)
    fees: dict = field(default_factory=dict)
    keys: dict = field(default_factory=dict)
    movements: list = field(default_factory=list)
    days: list = field(default_factory=list)
    """The backdated day index of each movement, or None."""
    holds: dict = field(default_factory=dict)
    ended_holds: set = field(default_factory=set)
    transactions: dict = field(default_factory=dict)
    rates: FetchedRates | None = None
    fx_wallets: dict = field(default_factory=dict)
    quotes: dict = field(default_factory=dict)
    used_quotes: set = field(default_factory=set)

    def to_major_units(self, asset, minor):
        return Decimal(f"{minor}e-{self.decimals[asset]}")

    def post(self, legs, day=None):
        """Apply `legs`, a sequence of (wallet id, signed amount), backdated to `day` if set."""
        if day is not None and day <= self.closed_day:
            raise ModelRejectionError("PERIOD_CLOSED")
        for asset in self.decimals:
            if sum(minor for wallet, minor in legs if self.accounts[wallet].asset == asset):
                raise ModelRejectionError("UNBALANCED")
        for wallet, minor in legs:
            account = self.accounts[wallet]
            account.balance += -minor if account.type in DEBIT_NORMAL else minor
        self.check_limits()
        self.movements.append(list(legs))
        self.days.append(day)

    def check_limits(self):
        for account in self.accounts.values():
            if account.limit is not None and account.balance - account.held < -account.limit:
                raise ModelRejectionError("INSUFFICIENT_FUNDS")

    def get_day_start(self, day):
        return self.first_day + timedelta(day)

    def end_hold(self, hold):
        if hold in self.ended_holds:
            raise ModelRejectionError("INVALID_STATE")
        self.ended_holds.add(hold)
        self.accounts[self.holds[hold].wallet].held -= self.holds[hold].minor
        return self.holds[hold]

    def record_generated_ids(self, key, events):
        """Record the ids generated in `events`, so that later steps can refer to them."""
        last_event = events[-1]
        if isinstance(self.keys[key], PlaceHoldStep):
            self.holds[last_event.stream] = self.keys[key]
        elif isinstance(self.keys[key], QuoteStep):
            self.quotes[last_event.stream] = self.keys[key]
        elif last_event.event.topic == "transfer.posted":
            original = OriginalTransaction(
                last_event.stream, last_event.event.kind, last_event.event.postings
            )
            self.transactions.setdefault(last_event.stream, Movement(original))

    def apply_group(self, group):
        """Return a copy of the model with `group` applied, and an is-retry flag per step."""
        model, retried = deepcopy(self), []
        for key, step in group:
            retried.append(key in model.keys)
            if key not in model.keys:
                step.apply(model)
                model.keys[key] = step
            elif model.keys[key] != step:
                raise ModelRejectionError("IDEMPOTENCY_KEY_MISMATCH")
        return model, retried


@dataclass(frozen=True)
class TransferStep:
    sender: str
    receiver: str
    minor: int

    def build_command(self, model):
        asset = model.accounts[self.sender].asset
        return Transfer(
            model.to_major_units(asset, self.minor), asset, None, self.receiver, self.sender
        )

    def apply(self, model):
        asset = model.accounts[self.sender].asset
        if model.accounts[self.receiver].asset != asset:
            raise ModelRejectionError("CURRENCY_MISMATCH")
        if self.sender == self.receiver:
            raise ModelRejectionError("VALIDATION_ERROR")
        flat, basis_points, collector = model.fees.get(asset, (0, 0, None))
        fee = flat + round(Fraction(self.minor * basis_points, 10_000))
        legs = [(self.sender, -self.minor - fee), (self.receiver, self.minor)]
        model.post([*legs, (collector, fee)] if fee else legs)


@dataclass(frozen=True)
class JournalStep:
    legs: tuple
    day: int | None = None

    def build_command(self, model):
        legs = ((w, f"{model.to_major_units(model.accounts[w].asset, n):f}") for w, n in self.legs)
        command = build_journal_command(*legs)
        command.effective_at = None if self.day is None else model.get_day_start(self.day)
        return command

    def apply(self, model):
        model.post(self.legs, self.day)


@dataclass(frozen=True)
class ClosePeriodStep:
    day: int

    def build_command(self, model):
        return ClosePeriod(model.get_day_start(self.day).isoformat())

    def apply(self, model):
        if self.day <= model.closed_day:
            raise ModelRejectionError("INVALID_STATE")
        model.closed_day = self.day


@dataclass(frozen=True)
class PlaceHoldStep:
    wallet: str
    minor: int

    def build_command(self, model):
        return PlaceHold(
            self.wallet, model.to_major_units(model.accounts[self.wallet].asset, self.minor)
        )

    def apply(self, model):
        if model.accounts[self.wallet].type in DEBIT_NORMAL:
            raise ModelRejectionError("VALIDATION_ERROR")
        model.accounts[self.wallet].held += self.minor
        model.check_limits()


@dataclass(frozen=True)
class VoidHoldStep:
    hold: str

    def build_command(self, model):
        return VoidHold(self.hold)

    def apply(self, model):
        model.end_hold(self.hold)


@dataclass(frozen=True)
class CaptureHoldStep:
    hold: str
    receiver: str
    minor: int | None

    def build_command(self, model):
        asset = model.accounts[model.holds[self.hold].wallet].asset
        amount = self.minor and model.to_major_units(asset, self.minor)
        return CaptureHold(self.hold, CaptureTerms(self.receiver, amount))

    def apply(self, model):
        hold_step = model.end_hold(self.hold)
        minor = self.minor or hold_step.minor
        if model.accounts[self.receiver].asset != model.accounts[hold_step.wallet].asset:
            raise ModelRejectionError("CURRENCY_MISMATCH")
        if self.receiver == hold_step.wallet:
            raise ModelRejectionError("VALIDATION_ERROR")
        model.post([(hold_step.wallet, -minor), (self.receiver, minor)])


@dataclass(frozen=True)
class RefundStep:
    transaction: str
    minor: int | None
    with_fee: bool

    def build_command(self, model):
        original = model.transactions[self.transaction].original
        amount = self.minor and model.to_major_units(original.postings[0].asset, self.minor)
        return Reverse(original, amount, self.with_fee)

    def apply(self, model):
        movement = model.transactions[self.transaction]
        legs = [(posting.wallet, int(posting.amount)) for posting in movement.original.postings]
        if movement.original.kind == "REFUND":
            raise ModelRejectionError("INVALID_STATE")
        if movement.reversed:
            raise ModelRejectionError("ALREADY_REVERSED")
        if movement.original.kind != "TRANSFER" and len(legs) > 2:
            self._apply_pro_rata(model, movement, movement.remaining_legs or legs)
            return
        (payer, _), (payee, paid_minor) = sorted(legs[:2], key=lambda leg: leg[1])
        refund_minor = self.minor or paid_minor - movement.refunded
        if movement.refunded + refund_minor > paid_minor:
            raise ModelRejectionError(
                "ALREADY_REVERSED" if movement.refunded else "VALIDATION_ERROR"
            )
        movement.refunded += refund_minor
        movement.reversed = movement.refunded == paid_minor
        if self.with_fee and len(legs) == 3 and not movement.fee_refunded:
            movement.fee_refunded = True
            collector, fee = legs[2]
            model.post([(payer, refund_minor + fee), (payee, -refund_minor), (collector, -fee)])
        else:
            model.post([(payer, refund_minor), (payee, -refund_minor)])

    def _apply_pro_rata(self, model, movement, legs):
        """tests/commands/test_refunds.py checks the rounding of `prorate_legs`."""
        shares, total_minor = [abs(minor) for _, minor in legs], compute_net_total(legs)
        if self.minor:
            if len({model.accounts[wallet].asset for wallet, _ in legs}) > 1:
                raise ModelRejectionError("VALIDATION_ERROR")
            if self.minor > total_minor:
                raise ModelRejectionError(
                    "ALREADY_REVERSED" if movement.remaining_legs else "VALIDATION_ERROR"
                )
            shares = prorate_legs(legs, self.minor)
        refund_legs = [
            (wallet, -share if minor > 0 else share)
            for (wallet, minor), share in zip(legs, shares, strict=True)
        ]
        movement.reversed = self.minor in (None, total_minor)
        movement.remaining_legs = [
            (wallet, minor + refunded)
            for (wallet, minor), (_, refunded) in zip(legs, refund_legs, strict=True)
        ]
        model.post([leg for leg in refund_legs if leg[1]])


@dataclass(frozen=True)
class QuoteStep:
    sold: str
    bought: str
    minor: int

    def build_command(self, model):
        terms = QuoteTerms(self.sold, self.bought, model.to_major_units(self.sold, self.minor))
        return IssueQuote(terms, model.rates)

    def compute_bought_minor(self, model):
        return int(self.minor * FX_YIELD[model.decimals[self.sold]])

    def apply(self, model):
        if not self.compute_bought_minor(model):
            raise ModelRejectionError("VALIDATION_ERROR")


@dataclass(frozen=True)
class ExchangeStep:
    quote: str
    sender: str
    receiver: str

    def build_command(self, model):
        return FxTransfer(self.quote, None, self.receiver, self.sender)

    def apply(self, model):
        if self.quote in model.used_quotes:
            raise ModelRejectionError("FX_QUOTE_ALREADY_USED")
        model.used_quotes.add(self.quote)
        quote_step = model.quotes[self.quote]
        sender_account, receiver_account = (
            model.accounts[self.sender],
            model.accounts[self.receiver],
        )
        if (sender_account.asset, receiver_account.asset) != (quote_step.sold, quote_step.bought):
            raise ModelRejectionError("CURRENCY_MISMATCH")
        taker, supplier = model.fx_wallets[quote_step.sold], model.fx_wallets[quote_step.bought]
        sold, bought = quote_step.minor, quote_step.compute_bought_minor(model)
        if model.accounts[supplier].balance - model.accounts[supplier].held - bought < -FX_LIMIT:
            raise ModelRejectionError("INSUFFICIENT_FUNDS")
        model.post(
            [(self.sender, -sold), (taker, sold), (supplier, -bought), (self.receiver, bought)]
        )


@dataclass(frozen=True)
class SetFeeStep:
    collector: str
    flat: int
    basis_points: int

    def build_command(self, model):
        asset = model.accounts[self.collector].asset
        terms = FeeTerms(model.to_major_units(asset, self.flat), self.basis_points, self.collector)
        return SetFee(asset, terms)

    def apply(self, model):
        account = model.accounts[self.collector]
        if account.type in DEBIT_NORMAL:
            raise ModelRejectionError("VALIDATION_ERROR")
        model.fees[account.asset] = self.flat, self.basis_points, self.collector


# A few round amounts hit limits exactly and cause fee rounding ties. The largest exceeds 64 bits.
amounts = st.sampled_from([1, 5, 25, 50, 100, 10**20 + 1])
overdraft_limits = st.sampled_from([0, 50, 100, None])
wallet_types = st.sampled_from(WalletType)


def build_step_strategy(model):
    wallets = st.sampled_from(list(model.accounts))
    same_asset_pairs = st.sampled_from(
        [
            (sender, receiver)
            for sender, sender_account in model.accounts.items()
            for receiver, receiver_account in model.accounts.items()
            if sender_account.asset == receiver_account.asset and sender != receiver
        ]
    )
    leg_pair = st.builds(lambda pair, n: ((pair[0], -n), (pair[1], n)), same_asset_pairs, amounts)
    any_leg = st.tuples(wallets, amounts | amounts.map(lambda n: -n))
    partial_amounts, days = st.none() | amounts, st.integers(0, DAY_COUNT - 1)
    dependent_steps = []
    if model.holds:
        holds = st.sampled_from(list(model.holds))
        dependent_steps += [
            st.builds(CaptureHoldStep, holds, wallets, partial_amounts),
            st.builds(VoidHoldStep, holds),
        ]
    if model.transactions:
        transaction_ids = st.sampled_from(list(model.transactions))
        dependent_steps.append(
            st.builds(RefundStep, transaction_ids, partial_amounts, st.booleans())
        )
    directions = st.permutations(list(model.decimals))
    exchanges = [
        ExchangeStep(quote, sender, receiver)
        for quote, quote_step in model.quotes.items()
        for sender, sender_account in model.accounts.items()
        for receiver, receiver_account in model.accounts.items()
        if sender_account.asset == quote_step.sold and receiver_account.asset == quote_step.bought
    ]
    quotes = st.sampled_from(list(model.quotes)) if model.quotes else st.nothing()
    return st.one_of(
        st.builds(lambda pair, n: QuoteStep(*pair, n), directions, amounts),
        st.sampled_from(exchanges) if exchanges else st.nothing(),
        st.builds(ExchangeStep, quotes, wallets, wallets),
        st.builds(JournalStep, leg_pair, days),
        st.builds(ClosePeriodStep, days),
        st.builds(PlaceHoldStep, wallets, amounts),
        *dependent_steps,
        st.builds(lambda pair, n: TransferStep(*pair, n), same_asset_pairs, amounts),
        st.builds(TransferStep, wallets, wallets, amounts),
        st.lists(leg_pair, min_size=1, max_size=3).map(
            lambda leg_pairs: JournalStep(sum(leg_pairs, ()))
        ),
        st.lists(any_leg, min_size=1, max_size=3).map(lambda legs: JournalStep(tuple(legs))),
        st.builds(SetFeeStep, wallets, st.sampled_from([0, 2]), st.sampled_from([0, 1000, 5000])),
    )
