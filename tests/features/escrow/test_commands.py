import re
from contextlib import suppress
from decimal import Decimal
from itertools import product
from pathlib import Path

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from counterfoil.domain.errors import (
    ConflictError,
    DomainError,
    ForbiddenError,
    InvalidInputError,
    NotFoundError,
)
from counterfoil.domain.money import allocate_proportionally
from counterfoil.domain.time import format_timestamp
from counterfoil.features.escrow.commands.terms import CreateEscrow, SetEscrowFee
from counterfoil.features.escrow.commands.transitions import ForceClose, ReturnFunds
from counterfoil.features.escrow.domain.actions import list_allowed_actions
from counterfoil.features.escrow.domain.rules import FINISHED, TRANSITIONS, Stage
from tests.features.escrow.deals import Deal

ACTIONS = ["accept", "fund", "start", "deliver", "approve", "dispute", "cancel"]

# Maps (stage, action, actor) to the next stage. Written independently of TRANSITIONS.
ALLOWED = {
    ("AGREEMENT", "accept", "seller"): "ACCEPTED",
    ("ACCEPTED", "fund", "buyer"): "FUNDED",
    ("FUNDED", "start", "seller"): "DELIVERY",
    ("DELIVERY", "deliver", "seller"): "INSPECTION",
    ("INSPECTION", "approve", "buyer"): "COMPLETED",
    **dict.fromkeys(
        product(["FUNDED", "DELIVERY", "INSPECTION"], ["dispute"], ["buyer", "seller"]), "DISPUTED"
    ),
    **dict.fromkeys(
        product(["AGREEMENT", "ACCEPTED"], ["cancel"], ["buyer", "seller"]), "CANCELLED"
    ),
    **dict.fromkeys(product(["FUNDED", "DELIVERY"], ["cancel"], ["seller"]), "CANCELLED"),
}


def build_split_command(deal, buyer, seller, milestone=None):
    amounts = {"buyer_amount": Decimal(buyer), "seller_amount": Decimal(seller)}
    return ForceClose(escrow=deal.id, milestone=milestone, **amounts)


def create_deal_in_stage(stage, **terms):
    deal = Deal(**terms)
    steps = ["seller accept", "buyer fund", "seller start", "seller deliver"]
    steps += {"COMPLETED": ["buyer approve"]}.get(stage, ["buyer dispute"])
    for step in ["seller cancel"] if stage == "CANCELLED" else steps:
        if deal.escrow.stage != stage:
            deal.act(*step.split())
    if stage == "RESOLVED":
        deal.run("admin", build_split_command(deal, 100, 0))
    assert deal.escrow.stage == stage
    return deal


@pytest.mark.parametrize("stage", Stage)
def test_transition_for_every_stage_action_and_actor(stage):
    for action, actor_name in product(ACTIONS, ["buyer", "seller", "stranger", "admin"]):
        deal = create_deal_in_stage(stage)
        if actor_name in ("buyer", "seller"):
            offered_actions = list_allowed_actions(
                deal.escrow, None, deal.user(actor_name).id, format_timestamp(deal.now)
            )
            assert (action in offered_actions) == ((stage, action, actor_name) in ALLOWED)
        if target := ALLOWED.get((stage, action, actor_name)):
            deal.act(actor_name, action)
            assert deal.escrow.stage == target
            continue
        is_allowed_for_others = any(key[:2] == (stage, action) for key in ALLOWED)
        expected = {"stranger": NotFoundError, "admin": ForbiddenError}
        with pytest.raises(
            expected.get(actor_name, ForbiddenError if is_allowed_for_others else ConflictError)
        ):
            deal.act(actor_name, action)


@pytest.mark.parametrize("stage", Stage)
def test_timer_transition_for_every_stage(stage):
    deal = create_deal_in_stage(stage)
    with pytest.raises(ConflictError):
        deal.fire_timer()
    deal.advance_clock(31)
    with suppress(ConflictError):
        deal.fire_timer()
    expected_stages = {"AGREEMENT": "CANCELLED", "ACCEPTED": "CANCELLED", "INSPECTION": "COMPLETED"}
    assert deal.escrow.stage == expected_stages.get(stage, stage)


def test_elapsed_deadline_applies_before_timer_fires():
    deal = create_deal_in_stage("INSPECTION")
    deal.advance_clock(7)
    with pytest.raises(ConflictError, match="the deadline to"):
        deal.act("buyer", "dispute")


def test_buyer_can_cancel_after_delivery_deadline():
    deal = create_deal_in_stage("DELIVERY")
    deal.advance_clock(3)
    deal.act("buyer", "cancel")
    assert deal.get_balances() == {"buyer": 1000_00, "seller": 1000_00, "fees": 0, "held": 0}


def test_fee_is_fixed_at_escrow_creation():
    deal = create_deal_in_stage("INSPECTION")
    deal.run(None, SetEscrowFee(5000))
    deal.act("buyer", "approve")
    assert deal.get_balances() == {"buyer": 900_00, "seller": 1099_00, "fees": 1_00, "held": 0}


def test_split_charges_fee_only_on_seller_share():
    deal = create_deal_in_stage("DISPUTED")
    with pytest.raises(InvalidInputError, match=r"add up to 100\.00 USD"):
        deal.run("admin", build_split_command(deal, 40, 50))
    deal.run("admin", build_split_command(deal, 40, 60))
    assert deal.get_balances() == {"buyer": 940_00, "seller": 1059_40, "fees": 60, "held": 0}


def test_dispute_blocks_only_its_milestone():
    deal = Deal("100.00", ["33.33", "33.33", "33.34"])
    assert [part.fee_minor for part in deal.escrow.parts] == [33, 33, 34]
    deal.act("seller", "accept")
    for number in (1, 2):
        deal.act("buyer", "fund", milestone=number)
        deal.act("seller", "deliver", milestone=number)
    deal.act("buyer", "dispute", milestone=1)
    deal.advance_clock(40)
    deal.fire_timer()

    escrow = deal.escrow
    assert list(map(escrow.get_part_status, escrow.parts)) == ["DISPUTED", "APPROVED", "CREATED"]
    assert deal.get_balances() == {"buyer": 933_34, "seller": 1033_00, "fees": 33, "held": 33_33}


def test_allocate_gives_remainder_to_first_share():
    assert allocate_proportionally(100_00, [1, 1, 1]) == [33_34, 33_33, 33_33]


@settings(max_examples=150)
@given(st.lists(st.integers(1, 200_00), min_size=1, max_size=4), st.data())
def test_funded_amount_is_conserved(amounts, data):
    major_amounts = [Decimal(amount_minor).scaleb(-2) for amount_minor in amounts]
    deal = Deal(sum(major_amounts), major_amounts if len(major_amounts) > 1 else ())
    assert sum(part.fee_minor for part in deal.escrow.parts) == round(Decimal(sum(amounts)) / 100)
    numbers = [None, *range(1, len(amounts) + 1)] if len(amounts) > 1 else [None]

    for _ in range(25):
        available_actions = [
            (actor_name, action, number)
            for actor_name, number in product(["buyer", "seller"], numbers)
            for action in list_allowed_actions(
                deal.escrow, number, deal.user(actor_name).id, format_timestamp(deal.now)
            )
            for _ in range(1 if action == "cancel" else 8)
        ]
        step = data.draw(st.sampled_from([*available_actions, "wait", "fire", "split", "return"]))
        if isinstance(step, tuple):
            deal.act(*step[:2], milestone=step[2])
        number = data.draw(st.sampled_from(numbers))
        with suppress(DomainError):
            if step == "wait":
                deal.advance_clock(data.draw(st.sampled_from([1, 8, 31])))
            elif step == "fire":
                deal.fire_timer()
            elif step == "return":
                deal.run("admin", ReturnFunds(escrow=deal.id, milestone=number))
            elif step == "split":
                held = major_amounts[(number or 1) - 1]
                share = data.draw(st.decimals(0, held, places=2))
                deal.run("admin", build_split_command(deal, held - share, share, number))

        balances, parts = deal.get_balances(), deal.escrow.parts
        funded = sum(int(getattr(fact.event, "funded", 0)) for fact in deal.recorded_events)
        refunded, released = balances["buyer"] - 1000_00 + funded, balances["seller"] - 1000_00
        assert funded == released + refunded + balances["fees"] + balances["held"]
        assert refunded == sum(part.refunded_minor for part in parts)
        assert released == sum(part.released_minor - part.charged_minor for part in parts)
        assert balances["fees"] <= sum(part.fee_minor for part in parts)
        assert balances["held"] == deal.escrow.held_minor
        assert deal.escrow.stage not in FINISHED or balances["held"] == 0


def test_documented_diagram_matches_transition_table():
    page = (Path(__file__).parents[3] / "docs" / "escrow.md").read_text()
    assert set(re.findall(r"(\w+) --> (\w+): (.*)", page)) == {
        (source, transition.target, f"{transition.action}, by {' or '.join(transition.by)}")
        for transition in TRANSITIONS
        for source in transition.sources
    }


def test_ruling_without_milestone_cannot_close_later_dispute():
    deal = Deal(milestones=["50.00", "50.00"])
    deal.act("seller", "accept")
    deal.act("buyer", "fund")
    deal.act("buyer", "dispute", milestone=1)
    ruling = build_split_command(deal, 0, 50)
    deal.run("admin", ruling)
    deal.act("buyer", "dispute", milestone=2)

    with pytest.raises(InvalidInputError, match="give milestone"):
        deal.run("admin", ruling)


def test_escrow_is_rejected_if_fee_equals_amount():
    deal = Deal()
    deal.run(None, SetEscrowFee(6_000))
    terms = {"title": "A pin", "currency": "USD", "seller_email": "bob@example.com"}

    with pytest.raises(InvalidInputError, match="the fee would take all"):
        deal.run("buyer", CreateEscrow(amount=Decimal("0.01"), **terms))
