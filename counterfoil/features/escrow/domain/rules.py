"""The state machine of an escrow or milestone: stages, actions, roles and transitions."""

from enum import StrEnum
from typing import NamedTuple


class Stage(StrEnum):
    AGREEMENT = "AGREEMENT"
    ACCEPTED = "ACCEPTED"
    FUNDED = "FUNDED"
    DELIVERY = "DELIVERY"
    INSPECTION = "INSPECTION"
    DISPUTED = "DISPUTED"
    COMPLETED = "COMPLETED"
    RESOLVED = "RESOLVED"
    CANCELLED = "CANCELLED"


UNFUNDED = frozenset({Stage.AGREEMENT, Stage.ACCEPTED})
UNDELIVERED = frozenset({Stage.FUNDED, Stage.DELIVERY})
HOLDING = UNDELIVERED | {Stage.INSPECTION, Stage.DISPUTED}
FINISHED = frozenset(Stage) - UNFUNDED - HOLDING


class Action(StrEnum):
    ACCEPT = "accept"
    FUND = "fund"
    START = "start"
    DELIVER = "deliver"
    APPROVE = "approve"
    DISPUTE = "dispute"
    CANCEL = "cancel"
    FORCE_CLOSE = "force-close"
    RETURN_FUNDS = "return-funds"


class EscrowRole(StrEnum):
    BUYER = "the buyer"
    SELLER = "the seller"
    INVITED = "the invited party"
    KEPT_WAITING = "the buyer after the delivery deadline"
    TIMER = "the timer"
    ADMINISTRATOR = "an administrator"


class Transition(NamedTuple):
    action: Action
    by: tuple[EscrowRole, ...]
    sources: frozenset[Stage]
    target: Stage


_BOTH_PARTIES = (EscrowRole.BUYER, EscrowRole.SELLER)

TRANSITIONS = (
    Transition(Action.ACCEPT, (EscrowRole.INVITED,), frozenset({Stage.AGREEMENT}), Stage.ACCEPTED),
    Transition(Action.FUND, (EscrowRole.BUYER,), frozenset({Stage.ACCEPTED}), Stage.FUNDED),
    Transition(Action.START, (EscrowRole.SELLER,), frozenset({Stage.FUNDED}), Stage.DELIVERY),
    Transition(Action.DELIVER, (EscrowRole.SELLER,), frozenset({Stage.DELIVERY}), Stage.INSPECTION),
    Transition(
        Action.APPROVE,
        (EscrowRole.BUYER, EscrowRole.TIMER),
        frozenset({Stage.INSPECTION}),
        Stage.COMPLETED,
    ),
    Transition(Action.DISPUTE, _BOTH_PARTIES, UNDELIVERED | {Stage.INSPECTION}, Stage.DISPUTED),
    Transition(Action.CANCEL, (*_BOTH_PARTIES, EscrowRole.TIMER), UNFUNDED, Stage.CANCELLED),
    Transition(
        Action.CANCEL, (EscrowRole.SELLER, EscrowRole.KEPT_WAITING), UNDELIVERED, Stage.CANCELLED
    ),
    Transition(
        Action.FORCE_CLOSE, (EscrowRole.ADMINISTRATOR,), frozenset({Stage.DISPUTED}), Stage.RESOLVED
    ),
    Transition(Action.RETURN_FUNDS, (EscrowRole.ADMINISTRATOR,), HOLDING, Stage.CANCELLED),
)

TRANSITION_BY_STAGE_AND_ACTION = {
    (stage, transition.action): transition
    for transition in TRANSITIONS
    for stage in transition.sources
}

MILESTONE_STATUS = {
    Stage.AGREEMENT: "CREATED",
    Stage.ACCEPTED: "CREATED",
    Stage.DELIVERY: "FUNDED",
    Stage.INSPECTION: "DELIVERED",
    Stage.COMPLETED: "APPROVED",
}
"""A milestone's API status, where it differs from the stage. Funding also starts a milestone."""
