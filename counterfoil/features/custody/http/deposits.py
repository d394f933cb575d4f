"""Chains, deposit addresses and deposits."""

from counterfoil.commands import fields
from counterfoil.commands.write_path.unit_of_work import Input
from counterfoil.domain.errors import InvalidInputError
from counterfoil.domain.model import Id, make_not_found_error
from counterfoil.domain.movement import WalletReference
from counterfoil.domain.user import OPERATORS, User, check_not_erased
from counterfoil.features.chains import ChainRegistry
from counterfoil.features.custody.commands.deposits import RecoverDeposit, ReleaseDeposit
from counterfoil.features.custody.domain.deposit import Deposit, DepositStatus
from counterfoil.features.custody.queries import CustodyQueries
from counterfoil.features.custody.views.deposits import (
    AddressView,
    ChainView,
    DepositView,
    ListenerView,
    build_chain_view,
)
from counterfoil.http.access import SERVICES, USERS
from counterfoil.http.approvals import ApprovalView, respond_if_pending_approval
from counterfoil.http.call import RequestContext
from counterfoil.http.paging import Listing, Page
from counterfoil.http.routing import Routes
from counterfoil.infra.store.snapshots import SnapshotRepository

routes = Routes("Deposits")


class AddressesQuery(Input):
    chain: fields.Chain | None = None
    user_id: fields.Uuid | None = None


class DepositsQuery(Listing):
    status: DepositStatus | None = None
    chain: fields.Chain | None = None
    user_id: fields.Uuid | None = None
    escrow_id: fields.Uuid | None = None


class Release(Input):
    reason: fields.Text
    wallet_id: WalletReference | None = None

    def __post_init__(self) -> None:
        self.reason = fields.name(self.reason, "reason")


class Recovery(Input):
    reason: fields.Text

    def __post_init__(self) -> None:
        self.reason = fields.name(self.reason, "reason")


@routes("GET /chains", USERS | SERVICES)
async def list_chains(call: RequestContext, *, chains: ChainRegistry) -> list[ChainView]:
    """List the chains that this ledger follows, and the currency code of each token."""
    return [build_chain_view(chain) for chain in chains.values()]


@routes("GET /deposit-addresses", USERS | SERVICES)
async def list_deposit_addresses(
    call: RequestContext, query: AddressesQuery, *, chains: ChainRegistry, queries: CustodyQueries
) -> list[AddressView]:
    """Show the caller's address on each chain, or on one. A service names the user."""
    owner_id = (query.user_id or "").lower() or (call.caller.user and call.caller.user.id)
    if not owner_id:
        raise InvalidInputError.for_field("userId", "is required with a service key")
    if call.viewer not in (None, owner_id):
        raise make_not_found_error(User, owner_id)
    check_not_erased(await call.get_aggregate(User, owner_id))
    chain_names = [query.chain] if query.chain else list(chains)
    return [await queries.fetch_address_view(name, owner_id) for name in chain_names]


@routes("GET /deposits", USERS | SERVICES)
async def list_deposits(
    call: RequestContext,
    query: DepositsQuery,
    *,
    queries: CustodyQueries,
    snapshots: SnapshotRepository,
) -> Page[DepositView]:
    """List the caller's deposits, or for the operator, everyone's.

    Pending ones lead the first page, and do not count towards `limit`.
    """
    is_operator = call.viewer is None
    owner_ids = {owner.lower() for owner in (call.viewer, query.user_id, query.escrow_id) if owner}
    pending = {}
    if not query.cursor and query.status in (None, DepositStatus.PENDING):
        pending = await queries.fetch_pending_deposits(query.chain, owner_ids)
    deposits = await call.list_aggregates(query, Deposit, query.status, query.chain, *owner_ids)
    page = query.page(
        {
            position: await queries.fetch_deposit_view(deposit, operator=is_operator)
            for position, deposit in deposits.items()
        }
    )
    final_deposits = await snapshots.get_many(Deposit, pending)
    page.data[:0] = [view for key, view in pending.items() if key not in final_deposits]
    return page


@routes("POST /admin/deposits/{deposit_id}/release", OPERATORS)
async def release_deposit(
    call: RequestContext, deposit_id: Id, body: Release, *, queries: CustodyQueries
) -> DepositView | ApprovalView:
    """Credit a quarantined deposit to its owner, or with `walletId`, to another wallet."""
    result = await call.execute(
        ReleaseDeposit(deposit=deposit_id, wallet=body.wallet_id, reason=body.reason)
    )
    return respond_if_pending_approval(call, result) or await queries.fetch_deposit_view(
        result.state(Deposit), operator=True
    )


@routes("POST /admin/deposits/{deposit_id}/recover", OPERATORS)
async def recover_deposit(
    call: RequestContext, deposit_id: Id, body: Recovery, *, queries: CustodyQueries
) -> DepositView | ApprovalView:
    """Sweep a diverted deposit, and credited tokens left at its address, to the hot wallet."""
    result = await call.execute(RecoverDeposit(deposit=deposit_id, reason=body.reason))
    deposit = await call.get_aggregate(Deposit, deposit_id)
    return respond_if_pending_approval(call, result) or await queries.fetch_deposit_view(
        deposit, operator=True
    )


@routes("GET /admin/chains", OPERATORS)
async def list_listeners(call: RequestContext, *, queries: CustodyQueries) -> list[ListenerView]:
    """Show how far each chain has been credited, and whether it is halted or failing."""
    return await queries.fetch_listener_views()
