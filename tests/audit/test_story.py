"""How `audit show` and the event routes display default values and refunds."""

import pytest

from counterfoil.audit.story import get_event_data, iterate_stream_history
from counterfoil.domain.model import OPERATOR, RecordedEvent
from counterfoil.domain.refund import OriginalTransaction, RefundMade, Refunds, build_refund
from counterfoil.domain.transfer import Kind, Posting
from tests.support.harness import get_response_data


def build_recorded_event(event):
    return RecordedEvent(1, "refunds", 1, "2027-01-02T10:00:00.000000Z", OPERATOR, event)


@pytest.mark.parametrize(
    ("legs", "expected_amount", "expected_totals"),
    [
        ([("USD", -100), ("USD", 70), ("USD", 30)], "100", None),
        ([("USD", 5), ("USD", -60), ("USD", -40), ("USD", 95)], "100", None),
        ([("USD", -10), ("USD", 10), ("JPY", -15), ("JPY", 15)], "10", {"USD": "10", "JPY": "15"}),
    ],
)
def test_a_multi_leg_refund_records_its_amount(legs, expected_amount, expected_totals):
    postings = [
        Posting(f"wallet-{index}", asset, str(amount_minor))
        for index, (asset, amount_minor) in enumerate(legs)
    ]
    event, _ = build_refund(
        OriginalTransaction("id", Kind.JOURNAL, postings),
        Refunds(id="refunds"),
        None,
        False,
    )
    assert (event.amount, event.totals) == (expected_amount, expected_totals)
    (step,) = iterate_stream_history([build_recorded_event(event)])
    assert (step.data["amount"], step.state["refunded_minor"]) == (event.amount, int(event.amount))


def test_a_released_refund_record_replays_unchanged_and_is_not_shown_as_zero():
    recorded_event = build_recorded_event(RefundMade("id", "0", complete=True))
    assert recorded_event.evolve_state(None) == Refunds(id="refunds", version=1, complete=True)
    (step,) = iterate_stream_history([recorded_event])
    assert get_event_data(recorded_event.event) == {"original": "id", "complete": True}
    assert "amount" not in step.data
    assert "refunded_minor" not in step.state


def test_a_balance_that_returns_to_zero_is_shown_as_zero(demo, service):
    wallet_id = service.wallet(balance="5")
    get_response_data(service.journal((wallet_id, "-5"), (service.wallet(), "5")))
    last_line = demo.cli("audit", "show", wallet_id).stdout.splitlines()[-1]
    assert '"balance_minor":0' in last_line
