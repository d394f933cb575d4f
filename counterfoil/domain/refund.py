"""Refunds, and the refunded total of each transaction."""

from collections import defaultdict
from collections.abc import Callable
from typing import Any, ClassVar

from msgspec import Struct
from msgspec.structs import replace

from counterfoil.domain.errors import AlreadyReversedError, ConflictError, InvalidInputError
from counterfoil.domain.model import Aggregate, Event, Id, RecordedEvent, derive_id
from counterfoil.domain.money import Digits
from counterfoil.domain.proration import compute_net_total, prorate_legs
from counterfoil.domain.transfer import PAYMENT_KINDS, REVERSIBLE_KINDS, Kind, Posting


def derive_refunds_id(transaction: Id) -> Id:
    return derive_id("refunds", transaction)


class Refunds(Aggregate, frozen=True, kw_only=True):
    refunded_minor: int = 0
    fee_refunded: bool = False
    complete: bool = False
    legs_minor: tuple[int, ...] = ()
    """The sums of the events' `legs`."""

    def check_incomplete(self, original: Id) -> None:
        """Raise `AlreadyReversedError` if the transaction `original` is fully refunded."""
        if self.complete:
            raise AlreadyReversedError(
                f"transaction {original} has already been reversed",
                details={"transactionId": original},
            )


class RefundMade(Event, frozen=True):
    """The private part is the reason. The next record posts the transfer."""

    topic: ClassVar[str] = "refund.made"
    original: Id
    amount: Digits
    """In the asset of the original's first posting. See `has_amount`."""
    complete: bool
    with_fee: bool = False
    totals: dict[str, Digits] | None = None
    """The amount in each asset, if the original has more than one."""
    legs: list[Digits] | None = None
    """If the original is refunded pro rata: the signed amount that offsets each of its postings."""

    @property
    def has_amount(self) -> bool:
        """Release 0.1.0 recorded "0" for the whole of a multi-leg transaction."""
        return self.amount != "0"

    def evolve(self, before: Refunds | None, record: RecordedEvent[Any]) -> Refunds:
        """Add this refund to the totals. Raise if the original is already fully refunded."""
        before = before or Refunds(id=record.stream)
        before.check_incomplete(self.original)
        legs_minor = tuple(map(int, self.legs or ()))
        if before.legs_minor:
            legs_minor = tuple(map(sum, zip(before.legs_minor, legs_minor, strict=True)))
        return Refunds(
            id=record.stream,
            refunded_minor=before.refunded_minor + int(self.amount),
            fee_refunded=before.fee_refunded or self.with_fee,
            complete=self.complete,
            legs_minor=legs_minor,
        )


class OriginalTransaction(Struct, frozen=True, gc=False):
    """The transaction to refund."""

    id: Id
    kind: Kind
    postings: list[Posting]

    @property
    def payment(self) -> tuple[Posting, Posting] | None:
        """The sender's and receiver's postings, if it went from one wallet to one other."""
        if self.kind not in PAYMENT_KINDS and len(self.postings) != 2:
            return None
        first, second, *_ = self.postings
        return (first, second) if int(first.amount) < 0 else (second, first)

    def compute_totals(self) -> dict[str, int]:
        """Return refundable minor units by asset, in posting order, without a transfer's fee."""
        if self.payment:
            receiver = self.payment[1]
            return {receiver.asset: int(receiver.amount)}
        legs_by_asset: dict[str, list[tuple[Id, int]]] = defaultdict(list)
        for posting in self.postings:
            legs_by_asset[posting.asset].append((posting.wallet, int(posting.amount)))
        return {asset: compute_net_total(legs) for asset, legs in legs_by_asset.items()}

    def compute_refunded(self, refunds: Refunds) -> int | None:
        """Return the refunded minor units of the first posting's asset.

        Return None if there are several assets, except for FX, whose first is the source currency.
        """
        total_minor, *other_totals = self.compute_totals().values()
        if other_totals and self.kind is not Kind.FX:
            return None
        # `refunded_minor` is 0 after an event that has no amount.
        return total_minor if refunds.complete else refunds.refunded_minor


type _Legs = list[tuple[Id, int]]


def build_refund(
    original: OriginalTransaction,
    previous_refunds: Refunds,
    part_minor: int | None,
    with_fee: bool,
    format_minor: Callable[[int], str] = str,
) -> tuple[RefundMade, _Legs]:
    """Return the event that refunds `part_minor` of `original`, and its (wallet, amount) legs.

    If `part_minor` is None, refund the whole remaining amount. Errors use `format_minor`.
    """
    if original.kind not in REVERSIBLE_KINDS:
        raise ConflictError(f"a transaction of type {original.kind} cannot be reversed")
    previous_refunds.check_incomplete(original.id)
    totals_minor = original.compute_totals()
    remaining_minor = totals_minor[original.postings[0].asset] - previous_refunds.refunded_minor
    refund_minor = remaining_minor if part_minor is None else part_minor
    event = RefundMade(original.id, str(refund_minor), refund_minor == remaining_minor)
    if len(totals_minor) > 1:
        if part_minor is not None:
            raise InvalidInputError.for_field("amount", "is only for a transaction in one currency")
        event = replace(event, totals={code: str(total) for code, total in totals_minor.items()})
    if refund_minor > remaining_minor:
        error_type = AlreadyReversedError if previous_refunds.refunded_minor else InvalidInputError
        raise error_type(
            f"amount is more than the {format_minor(remaining_minor)} that is left to refund"
            f" of transaction {original.id}",
            field="amount",
            details={"transactionId": original.id},
        )
    if original.payment is None:
        return _add_prorated_legs(event, original, previous_refunds)

    sender, receiver = original.payment
    fees = original.postings[2:] if with_fee and not previous_refunds.fee_refunded else []
    legs = [
        (sender.wallet, refund_minor + sum(int(fee.amount) for fee in fees)),
        (receiver.wallet, -refund_minor),
    ]
    legs += [(fee.wallet, -int(fee.amount)) for fee in fees]
    return replace(event, with_fee=bool(fees)), legs


def _add_prorated_legs(
    event: RefundMade, original: OriginalTransaction, previous_refunds: Refunds
) -> tuple[RefundMade, _Legs]:
    """Divide the amount of `event` over what remains of each posting, so that it ends at 0."""
    refunded_legs_minor = previous_refunds.legs_minor or [0] * len(original.postings)
    remaining_legs = [
        (posting.wallet, int(posting.amount) + refunded_minor)
        for posting, refunded_minor in zip(original.postings, refunded_legs_minor, strict=True)
    ]
    if event.complete:
        amounts_minor = [-amount_minor for _, amount_minor in remaining_legs]
    else:
        shares_minor = prorate_legs(remaining_legs, int(event.amount))
        amounts_minor = [
            -share_minor if amount_minor > 0 else share_minor
            for (_, amount_minor), share_minor in zip(remaining_legs, shares_minor, strict=True)
        ]
    if previous_refunds.legs_minor or not event.complete:
        event = replace(event, legs=[str(amount_minor) for amount_minor in amounts_minor])
    return event, [
        (posting.wallet, amount_minor)
        for posting, amount_minor in zip(original.postings, amounts_minor, strict=True)
        if amount_minor
    ]
