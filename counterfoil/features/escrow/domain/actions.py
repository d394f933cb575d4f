"""Validation of escrow actions: which parts an action targets, and whether it is allowed."""

from counterfoil.domain.errors import ConflictError, DomainError, ForbiddenError
from counterfoil.domain.model import Id, Time
from counterfoil.features.escrow.domain.escrow import Escrow, Part
from counterfoil.features.escrow.domain.rules import (
    HOLDING,
    TRANSITION_BY_STAGE_AND_ACTION,
    UNFUNDED,
    Action,
    EscrowRole,
    Stage,
)


def get_party_roles(escrow: Escrow, part: Part, party: Id, now: Time) -> set[EscrowRole]:
    """Return the roles that `party` has for `part` at `now`."""
    party_roles = {EscrowRole.BUYER if party == escrow.buyer else EscrowRole.SELLER}
    if party != escrow.creator:
        party_roles.add(EscrowRole.INVITED)
    if party == escrow.buyer and part.deliver_by and part.deliver_by <= now:
        party_roles.add(EscrowRole.KEPT_WAITING)
    return party_roles


def find_action_error(
    escrow: Escrow, part: Part, action: Action, actor_roles: set[EscrowRole], now: Time
) -> DomainError | None:
    """Return the error that prevents `action` on `part`, or None if it is allowed.

    A timer takes effect at its deadline, even if the background task has not run yet.
    """
    noun = "a milestone" if escrow.has_milestones else "an escrow"
    if (transition := TRANSITION_BY_STAGE_AND_ACTION.get((part.stage, action))) is None:
        status = escrow.get_part_status(part)
        return ConflictError(
            f"{noun} that is {status} does not allow {action}",
            details={"cause": "actionNotAllowed", "status": status, "action": action},
        )
    if actor_roles.isdisjoint(transition.by):
        return ForbiddenError(f"only {' or '.join(transition.by)} can {action} this now")
    timer = escrow.get_timer(part)
    if (
        timer
        and timer[0] <= now
        and action is not timer[1]
        and EscrowRole.ADMINISTRATOR not in actor_roles
    ):
        return ConflictError(f"the deadline to {action} passed at {timer[0]}")
    return None


def get_target_indexes(escrow: Escrow, action: Action, milestone: int | None) -> list[int]:
    """Return the indexes of the parts that `action` targets. `milestone` is 1-based."""
    if milestone is not None:
        if action is Action.ACCEPT:
            raise ConflictError("an escrow is accepted as a whole")
        return [milestone - 1]
    if not escrow.has_milestones:
        return [0]
    if (stages := _BULK_ACTION_STAGES.get(action)) is None:
        raise ConflictError(f"this escrow has milestones: {action} one of them")
    if indexes := [index for index, part in enumerate(escrow.parts) if part.stage in stages]:
        return indexes
    raise ConflictError(
        f"an escrow that is {escrow.stage} has no milestone left to {action}",
        details={"cause": "noMilestoneLeft", "status": escrow.stage, "action": action},
    )


_BULK_ACTION_STAGES = {
    Action.ACCEPT: {Stage.AGREEMENT},
    Action.FUND: UNFUNDED,
    Action.CANCEL: UNFUNDED | HOLDING,
    Action.RETURN_FUNDS: HOLDING,
}


def list_allowed_actions(
    escrow: Escrow, milestone: int | None, party: Id, now: Time
) -> list[Action]:
    """Return the actions that `party` may take at `now` on `milestone`, or on the whole escrow."""

    def is_allowed(action: Action) -> bool:
        try:
            parts = [escrow.parts[index] for index in get_target_indexes(escrow, action, milestone)]
        except ConflictError:
            return False
        return not any(
            find_action_error(escrow, part, action, get_party_roles(escrow, part, party, now), now)
            for part in parts
        )

    stages = {part.stage for part in escrow.parts}
    candidates = {
        action for stage, action in TRANSITION_BY_STAGE_AND_ACTION if stage in stages
    }  # A cheap prefilter.
    return [action for action in Action if action in candidates and is_allowed(action)]
