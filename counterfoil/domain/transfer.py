"""Transfers. Each is a single event, which is validated when it is applied."""

from collections.abc import Sequence
from enum import StrEnum
from typing import Any, ClassVar

from msgspec import Struct
from msgspec.structs import replace

from counterfoil.domain.asset import get_unit
from counterfoil.domain.errors import CurrencyMismatchError, UnbalancedError
from counterfoil.domain.hold import Hold
from counterfoil.domain.ledger import LEDGER_ID, Ledger
from counterfoil.domain.model import Event, Id, LedgerState, RecordedEvent, Time
from counterfoil.domain.money import CEILING_MINOR, Digits
from counterfoil.domain.template import TemplateUse
from counterfoil.domain.template_replay import (
    check_current_version,
    check_template_conditions,
    make_mismatch_error,
    make_version_error,
    recompute_legs,
)
from counterfoil.domain.velocity import add_usage
from counterfoil.domain.wallet import (
    CREDIT_SIGN,
    LIMITED_CHART_ALIAS,
    Leg,
    Overdrafts,
    Turnover,
    Wallet,
    check_wallet_ceiling,
    check_wallet_limits,
    check_wallet_open,
    check_wallet_usable,
    make_overflow_error,
)


class Kind(StrEnum):
    TRANSFER = "TRANSFER"
    JOURNAL = "JOURNAL"
    """Any balanced entries, posted by the operator."""
    CAPTURE = "CAPTURE"
    FX = "FX"
    REFUND = "REFUND"
    PAYROLL = "PAYROLL"
    ESCROW_FUNDING = "ESCROW_FUNDING"
    ESCROW_RELEASE = "ESCROW_RELEASE"
    ESCROW_REFUND = "ESCROW_REFUND"
    DEPOSIT = "DEPOSIT"
    WITHDRAWAL = "WITHDRAWAL"
    NETWORK_FEE = "NETWORK_FEE"


PAYMENT_KINDS = frozenset(
    {
        Kind.TRANSFER,
        Kind.PAYROLL,
        Kind.ESCROW_FUNDING,
        Kind.ESCROW_RELEASE,
        Kind.ESCROW_REFUND,
    }
)
"""Their postings are the sender's, the receiver's and any fee, in that order."""

CONFIDENTIAL_KINDS = frozenset({Kind.JOURNAL, Kind.CAPTURE})
"""These may reveal payments to others, so a user sees only their own entries."""

REVERSIBLE_KINDS = frozenset({Kind.TRANSFER, Kind.JOURNAL, Kind.CAPTURE, Kind.FX})
"""The other kinds are part of an aggregate's state, which a reversal would contradict."""


_UNCOUNTED_KINDS = frozenset({Kind.REFUND, Kind.ESCROW_REFUND})
"""They undo a payment, so velocity limits ignore them."""

_SETTLEMENT_KINDS = frozenset(
    {Kind.ESCROW_RELEASE, Kind.DEPOSIT, Kind.WITHDRAWAL, Kind.NETWORK_FEE}
)
"""They are already owed or executed, so velocity limits count them but never refuse them."""


class Posting(Struct, frozen=True, gc=False):
    wallet: Id
    asset: str
    amount: Digits
    """A credit is positive."""


class TransferPosted(Event, frozen=True):
    topic: ClassVar[str] = "transfer.posted"
    external_topic: ClassVar[str] = "wallet.transfer.completed"
    announced: ClassVar[bool] = True
    routine: ClassVar[bool] = True
    kind: Kind
    postings: list[Posting]
    reference: str | None = None
    metadata: dict[str, str] | None = None
    effective_at: Time | None = None
    link: Id | None = None
    """The id of the related captured hold, refunded transaction or used quote."""
    of: Kind | None = None
    """For a refund, the kind of the original transaction."""
    overdrafts: Overdrafts | None = None
    template: TemplateUse | None = None

    @property
    def shape(self) -> Kind:
        """The kind that determines the order of `postings`: for a refund, the original's."""
        return self.of or self.kind

    @property
    def fee(self) -> Posting | None:
        """The fee posting of a payment, or None."""
        return self.postings[2] if len(self.postings) > 2 and self.shape in PAYMENT_KINDS else None

    def subjects(self, record: RecordedEvent[Any]) -> list[Id]:
        return [posting.wallet for posting in self.postings]

    def replay(self, ledger_state: LedgerState, record: RecordedEvent[Any]) -> None:
        """Also check that a templated transaction is exactly what its template computes."""
        if self.template is None:
            self.apply(ledger_state, record)
            return
        self.check_template(ledger_state, record.stream)
        self.apply(ledger_state, record)
        hold = ledger_state.get(Hold, self.link or "") if self.kind is Kind.CAPTURE else None
        check_template_conditions(
            ledger_state,
            self.template,
            self.list_covered_ids(ledger_state),
            hold.wallet_ids if hold else None,
        )

    def check_template(self, ledger_state: LedgerState, stream: Id) -> None:
        """Raise unless `template` gives these postings and overdrafts from `ledger_state`.

        It must name the current version, or in a capture that of the hold just released.
        """
        use, reserve = self.template, None
        assert use
        if self.kind is Kind.CAPTURE:
            hold = ledger_state.get(Hold, self.link or "")
            if hold.transaction != stream or not hold.has_template_version(use):
                raise make_version_error(use)
            reserve = replace(hold.reserve, guaranteed_minor=hold.previous_sources_minor or {})
        else:
            check_current_version(ledger_state, use)
        splitter = recompute_legs(ledger_state, use, reserve)
        expected = _build_postings(splitter.legs), splitter.overdrafts
        if (self.postings, self.overdrafts or {}) != expected:
            raise make_mismatch_error(use, "postings")

    def list_covered_ids(self, ledger_state: LedgerState) -> set[Id]:
        """Return the wallets of the captured hold from which this takes no more than was held."""
        if self.kind is not Kind.CAPTURE:
            return set()
        held_minor = dict(ledger_state.get(Hold, self.link or "").previous_sources_minor or {})
        for posting in self.postings:
            if posting.wallet in held_minor:
                held_minor[posting.wallet] += int(posting.amount)
        return {wallet_id for wallet_id, rest_minor in held_minor.items() if rest_minor >= 0}

    def apply(self, ledger_state: LedgerState, record: RecordedEvent[Any]) -> None:
        """Update balances. Raise if an asset is unbalanced or a wallet exceeds its limits."""
        if self.effective_at:
            ledger_state.get(Ledger, LEDGER_ID).check_open(self.effective_at)
        net_minor: dict[str, int] = {}
        has_limits = ledger_state.states[LIMITED_CHART_ALIAS] is not None
        needs_check = has_limits
        for posting in self.postings:
            wallet, amount_minor = ledger_state.get(Wallet, posting.wallet), int(posting.amount)
            if wallet.closed:  # Tested inline, to save a call for each posting.
                check_wallet_open(wallet)
            if wallet.asset != posting.asset:
                raise CurrencyMismatchError(
                    f"wallet {wallet.id} does not hold {posting.asset}",
                    details={"walletId": wallet.id, "currency": posting.asset},
                )
            net_minor[posting.asset] = net_minor.get(posting.asset, 0) + amount_minor
            balance = wallet.balance_minor + CREDIT_SIGN[wallet.kind] * amount_minor
            ledger_state.put(wallet.id, replace(wallet, balance_minor=balance))
            if (
                wallet.captured_minor
                or wallet.usage
                or not wallet.held_minor <= balance < CEILING_MINOR
            ):
                needs_check = True
        for asset, amount_minor in net_minor.items():
            if amount_minor:
                larger_side, smaller_side = (
                    ("credits", "debits") if amount_minor > 0 else ("debits", "credits")
                )
                unit = get_unit(ledger_state, asset)
                raise UnbalancedError(
                    f"the {larger_side} exceed the {smaller_side}"
                    f" by {unit.describe(abs(amount_minor))}",
                    details={
                        "currency": asset,
                        "excess": larger_side,
                        "difference": unit.to_major(abs(amount_minor)),
                    },
                )
        if needs_check:
            self._check_wallets(ledger_state, record.at, has_limits)

    def _check_wallets(self, ledger_state: LedgerState, at: Time, has_limits: bool) -> None:
        """Apply overdraft and velocity limits to what a hold had not already reserved."""
        sums_minor: dict[Id, list[int]] = {}
        for posting in self.postings:
            amount_minor = int(posting.amount)
            sums_minor.setdefault(posting.wallet, [0, 0])[amount_minor > 0] += abs(amount_minor)
        for wallet_id, (debits_minor, credits_minor) in sums_minor.items():
            wallet = stored_wallet = ledger_state.get(Wallet, wallet_id)
            check_wallet_ceiling(wallet)
            decrease_minor = CREDIT_SIGN[wallet.kind] * (debits_minor - credits_minor)
            if reserved_minor := min(wallet.captured_minor, max(decrease_minor, 0)):
                wallet = replace(wallet, captured_minor=wallet.captured_minor - reserved_minor)
            if decrease_minor > reserved_minor:
                check_wallet_limits(ledger_state, wallet, self.overdrafts)
            if (has_limits or wallet.usage) and self.kind not in _UNCOUNTED_KINDS:
                debit_count = int(debits_minor > 0 and not reserved_minor)
                change = Turnover(
                    debits_minor - reserved_minor,
                    credits_minor,
                    debit_count,
                    int(credits_minor > 0),
                )
                is_enforced = self.kind not in _SETTLEMENT_KINDS
                wallet = add_usage(ledger_state, wallet, at, change, is_enforced=is_enforced)
            if wallet is not stored_wallet:
                ledger_state.put(wallet_id, wallet)


def _build_postings(legs: Sequence[Leg]) -> list[Posting]:
    return [Posting(wallet.id, wallet.asset, str(amount_minor)) for wallet, amount_minor in legs]


def build_transfer(
    ledger_state: LedgerState,
    kind: Kind,
    legs: Sequence[Leg],
    reference: str | None = None,
    metadata: dict[str, str] | None = None,
    effective_at: Time | None = None,
    *,
    link: Id | None = None,
    of: Kind | None = None,
    overdrafts: Overdrafts | None = None,
    template: TemplateUse | None = None,
    done: bool = False,
) -> TransferPosted:
    """Validate `legs` and build the transfer event. Every transfer is built here.

    A wallet that has a controller requires `link` to be that controller. `done` skips the
    freeze and controller checks, for a transfer that has already executed on a chain.
    """
    for wallet, amount_minor in legs:
        if (wallet.frozen or wallet.controller or wallet.owner) and not done:
            check_wallet_usable(ledger_state, wallet, link)
        if not -CEILING_MINOR < amount_minor < CEILING_MINOR:
            raise make_overflow_error(wallet)
    return TransferPosted(
        kind,
        _build_postings(legs),
        reference,
        metadata,
        effective_at,
        link,
        of,
        overdrafts or None,
        template,
    )
