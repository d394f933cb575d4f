"""Escrows and their milestones."""

from decimal import Decimal
from typing import Annotated, Literal

from msgspec import Meta
from msgspec.structs import asdict

from counterfoil.commands import fields
from counterfoil.commands.write_path.batch import CommandResult
from counterfoil.commands.write_path.unit_of_work import Input
from counterfoil.domain.model import Id, make_not_found_error
from counterfoil.domain.user import OPERATORS
from counterfoil.features.escrow.commands.terms import MAX_MILESTONES, CreateEscrow, SetEscrowFee
from counterfoil.features.escrow.commands.transitions import (
    ActionTerms,
    ActOnEscrow,
    ForceClose,
    ReturnFunds,
)
from counterfoil.features.escrow.domain.escrow import OPEN, Escrow
from counterfoil.features.escrow.domain.fee import ESCROW_FEE, EscrowFee
from counterfoil.features.escrow.domain.rules import Action, Stage
from counterfoil.features.escrow.queries import EscrowQueries
from counterfoil.features.escrow.views.escrows import EscrowView
from counterfoil.http.access import SERVICES, USERS
from counterfoil.http.approvals import ApprovalView, respond_if_pending_approval
from counterfoil.http.call import RequestContext
from counterfoil.http.paging import Listing, Page
from counterfoil.http.routing import Routes
from counterfoil.infra.store.log import EventLogReader
from counterfoil.infra.store.snapshots import SnapshotRepository
from counterfoil.views.base import View

routes = Routes("Escrows")

PartyAction = Literal["accept", "fund", "start", "deliver", "approve", "dispute", "cancel"]


class EscrowsQuery(Listing):
    status: Stage | None = None
    open: bool = False
    party_id: fields.Uuid | None = None


class Ruling(Input, kw_only=True):
    reason: fields.Text
    milestone: Annotated[int, Meta(ge=1, le=MAX_MILESTONES)] | None = None

    def __post_init__(self) -> None:
        self.reason = fields.name(self.reason, "reason")


class Award(Ruling, kw_only=True):
    """The two add up to what is in dispute. The fee is then taken from the seller's share."""

    buyer_amount: fields.Amount = Decimal(0)
    seller_amount: fields.Amount = Decimal(0)


class EscrowFeeView(View):
    basis_points: int


async def _fetch_result_view(
    call: RequestContext, result: CommandResult, queries: EscrowQueries
) -> EscrowView:
    """Return the caller's view of the escrow in `result`, as of the commit."""
    return await queries.fetch_view(
        result.state(Escrow), call.caller.actor.id, result.recorded_events[-1].at
    )


@routes("POST /escrows", USERS | SERVICES, status=201)
async def create_escrow(
    call: RequestContext, body: CreateEscrow, *, queries: EscrowQueries
) -> EscrowView:
    """Offer an escrow to another user. Its fee is fixed now."""
    return await _fetch_result_view(call, await call.execute(body), queries)


@routes("GET /escrows", USERS | SERVICES)
async def list_escrows(
    call: RequestContext, query: EscrowsQuery, *, queries: EscrowQueries, log: EventLogReader
) -> Page[EscrowView]:
    """List the caller's escrows, or for an administrator or a service, everyone's."""
    tags = call.viewer, query.status, (query.party_id or "").lower(), OPEN if query.open else None
    escrows = await call.list_aggregates(query, Escrow, *tags)
    caller_id, now = call.caller.actor.id, await log.fetch_time()
    return await query.build_page_concurrently(
        escrows, lambda escrow: queries.fetch_view(escrow, caller_id, now)
    )


@routes("GET /escrows/{escrow_id}", USERS | SERVICES)
async def get_escrow(call: RequestContext, escrow_id: Id, *, queries: EscrowQueries) -> EscrowView:
    """Show an escrow, with its timeline and the actions open to the caller."""
    escrow = await call.get_aggregate(Escrow, escrow_id)
    if call.viewer not in (None, escrow.buyer, escrow.seller):
        raise make_not_found_error(Escrow, escrow_id)
    return await queries.fetch_detail(escrow, call.caller.actor.id)


@routes("POST /escrows/{escrow_id}/{action}", USERS | SERVICES)
async def act_on_escrow(
    call: RequestContext,
    escrow_id: Id,
    action: PartyAction,
    body: ActionTerms,
    *,
    queries: EscrowQueries,
) -> EscrowView:
    """Take an escrow to its next state, and move its money in the same commit."""
    command = ActOnEscrow(escrow_id, Action(action), None, body)
    return await _fetch_result_view(call, await call.execute(command), queries)


@routes("POST /escrows/{escrow_id}/milestones/{number}/{action}", USERS | SERVICES)
async def act_on_milestone(
    call: RequestContext,
    escrow_id: Id,
    number: int,
    action: PartyAction,
    body: ActionTerms,
    *,
    queries: EscrowQueries,
) -> EscrowView:
    """Take one milestone to its next state. They count from 1."""
    command = ActOnEscrow(escrow_id, Action(action), number, body)
    return await _fetch_result_view(call, await call.execute(command), queries)


@routes("POST /admin/escrows/{escrow_id}/force-close", OPERATORS)
async def force_close(
    call: RequestContext, escrow_id: Id, body: Award, *, queries: EscrowQueries
) -> EscrowView | ApprovalView:
    """End a dispute by awarding its money to one party, or by splitting it."""
    result = await call.execute(ForceClose(escrow=escrow_id, **asdict(body)))
    return respond_if_pending_approval(call, result) or await _fetch_result_view(
        call, result, queries
    )


@routes("POST /admin/escrows/{escrow_id}/return-funds", OPERATORS)
async def return_funds(
    call: RequestContext, escrow_id: Id, body: Ruling, *, queries: EscrowQueries
) -> EscrowView | ApprovalView:
    """Give the buyer back money that is stuck, whatever state it is held in."""
    result = await call.execute(ReturnFunds(escrow=escrow_id, **asdict(body)))
    return respond_if_pending_approval(call, result) or await _fetch_result_view(
        call, result, queries
    )


@routes("GET /escrow-fee", USERS | SERVICES)
async def get_escrow_fee(call: RequestContext, *, snapshots: SnapshotRepository) -> EscrowFeeView:
    """Show the fee that a new escrow would bear."""
    fee = await snapshots.find(EscrowFee, ESCROW_FEE)
    return EscrowFeeView(fee.basis_points if fee else 0)


@routes("PUT /admin/escrow-fee", OPERATORS)
async def set_escrow_fee(call: RequestContext, body: SetEscrowFee) -> EscrowFeeView | ApprovalView:
    """Set the fee of escrows that are created from now on."""
    result = await call.execute(body)
    return respond_if_pending_approval(call, result) or EscrowFeeView(
        result.state(EscrowFee).basis_points
    )
