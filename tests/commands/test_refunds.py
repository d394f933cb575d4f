"""Pro rata refunds of transactions with more than two entries."""

from collections import Counter
from fractions import Fraction
from random import Random

import pytest
from msgspec import to_builtins

from counterfoil.commands.accounting.refunds import Reversal, Reverse
from counterfoil.commands.accounting.transactions import PostTransaction
from counterfoil.domain.errors import (
    AlreadyReversedError,
    InsufficientFundsError,
    InvalidInputError,
)
from counterfoil.domain.model import OPERATOR, RecordedEvent
from counterfoil.domain.refund import OriginalTransaction, RefundMade, Refunds, build_refund
from counterfoil.domain.transfer import Kind, Posting
from tests.support.memory import MemoryLedger, make_movement


@pytest.fixture
def ledger():
    ledger = MemoryLedger()
    ledger.store_chart({"pattern": "psp", "type": "ASSET"}, "buyer", "seller", "fees")
    return ledger


@pytest.fixture
def order(ledger):
    """18.00 EUR that passes through the buyer's wallet."""
    targets = [{"wallet": "fees", "share": "1/6"}, {"wallet": "seller", "remainder": True}]
    movements = [make_movement("18", ["psp"], ["buyer"]), make_movement("18", ["buyer"], targets)]
    recorded = ledger.execute(PostTransaction, movements=movements)[-1]
    return to_builtins(OriginalTransaction(recorded.stream, Kind.JOURNAL, recorded.event.postings))


def post_refund(ledger, original, amount=None):
    return ledger.format_legs(ledger.execute(Reverse, original=original, amount=amount)[-1])


def build_original(legs):
    postings = [Posting(wallet, "EUR", str(amount_minor)) for wallet, amount_minor in legs]
    return OriginalTransaction("id", Kind.JOURNAL, postings)


def apply_refund(event, refunds):
    return event.evolve(refunds, RecordedEvent(1, "refunds", 1, "", OPERATOR, event))


def test_money_that_passes_through_a_wallet_counts_once(ledger, order):
    with pytest.raises(InvalidInputError):
        post_refund(ledger, order, "18.01")
    assert post_refund(ledger, order, "6") == [
        ("psp", "6.00"),
        ("buyer", "-6.00"),
        ("buyer", "6.00"),
        ("fees", "-1.00"),
        ("seller", "-5.00"),
    ]
    with pytest.raises(AlreadyReversedError, match=r"more than the 12\.00 [A-Z]{3} that is left"):
        post_refund(ledger, order, "12.01")
    assert post_refund(ledger, order)[3:] == [("fees", "-2.00"), ("seller", "-10.00")]
    with pytest.raises(AlreadyReversedError):
        post_refund(ledger, order, "0.01")


def test_refund_that_the_seller_cannot_afford_is_refused(ledger, order):
    ledger.post(movements=[make_movement("10", ["seller"], ["psp"])])
    with pytest.raises(InsufficientFundsError):
        post_refund(ledger, order, "6.01")
    assert post_refund(ledger, order, "6")[-1] == ("seller", "-5.00")


def test_part_of_a_multi_currency_transaction_is_refused():
    original = build_original([("a", -1), ("b", 1)])
    original.postings.extend([Posting("c", "USD", "-2"), Posting("d", "USD", "2")])
    with pytest.raises(InvalidInputError, match="one currency"):
        build_refund(original, Refunds(id="refunds"), 1, False)


def test_refunded_amount_of_a_released_record_without_an_amount_is_the_total():
    refunds = apply_refund(RefundMade("id", "0", complete=True), None)
    assert build_original([("a", -10), ("b", 7), ("c", 3)]).compute_refunded(refunds) == 10


def test_request_without_labels_is_encoded_as_released():
    """Idempotency and approval fingerprints hash these encodings."""
    terms = Reversal("Returned", metadata={})
    assert to_builtins(terms) == {"reason": "Returned"}
    assert set(to_builtins(terms.build_command(build_original([])))) == {"original", "reason"}


def generate_legs(random):
    legs, scale = [], random.choice([3, 100, 10**30])
    for _ in range(random.randint(2, 6)):
        sender, receiver = random.sample("abcdef", 2)
        amount_minor = random.randint(1, scale)
        legs += [(sender, -amount_minor), (receiver, amount_minor)]
    random.shuffle(legs)
    return legs


def compute_nets(legs):
    nets = Counter()
    for wallet, amount_minor in legs:
        nets[wallet] += amount_minor
    return nets


@pytest.mark.parametrize("seed", range(4))
def test_any_sequence_of_parts_ends_at_exactly_the_original_legs(seed):
    random = Random(seed)
    for _ in range(100):
        legs, refunds, refund_legs = generate_legs(random), Refunds(id="refunds"), []
        original, remaining_nets = build_original(legs), compute_nets(legs)
        while not refunds.complete:
            remaining_minor = sum(net for net in remaining_nets.values() if net > 0)
            choices = [1, 1, random.randint(1, remaining_minor or 1), remaining_minor, None]
            part_minor = random.choice(choices) if remaining_minor else None

            event, new_legs = build_refund(original, refunds, part_minor, False)

            refunds, part_nets = apply_refund(event, refunds), compute_nets(new_legs)
            refund_legs += new_legs
            assert part_nets.total() == 0
            assert (+part_nets).total() == (part_minor or remaining_minor)
            ratio = Fraction(part_minor, remaining_minor) if part_minor else 1
            for wallet, net_minor in remaining_nets.items():
                assert abs(part_nets[wallet] + net_minor * ratio) < 1
            remaining_nets.update(part_nets)
            for (_, amount_minor), part in zip(legs, event.legs or (), strict=False):
                assert int(part) * amount_minor <= 0
            assert all(amount_minor for _, amount_minor in new_legs)

        # Each part has the sign opposite to its leg, so none exceeded it on the way.
        assert refunds.legs_minor in ((), tuple(-amount_minor for _, amount_minor in legs))
        assert compute_nets(leg for leg in refund_legs if leg[1] > 0) == compute_nets(
            (wallet, -amount_minor) for wallet, amount_minor in legs if amount_minor < 0
        )
        assert not any(remaining_nets.values())
