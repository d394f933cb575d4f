"""Finding users, suspending them and granting them roles."""

from msgspec.structs import astuple

from counterfoil.commands import fields
from counterfoil.commands.principals.standing import SetRole, SetStatus
from counterfoil.domain.model import Id
from counterfoil.domain.user import OPERATORS, Role, User, UserStatus
from counterfoil.http.approvals import ApprovalView, Reasoned, respond_if_pending_approval
from counterfoil.http.call import RequestContext
from counterfoil.http.paging import Listing, Page, Read
from counterfoil.http.routing import Routes
from counterfoil.infra.store.snapshots import SnapshotRepository
from counterfoil.projections.balances import BALANCES, Balances
from counterfoil.projections.directory import DIRECTORY
from counterfoil.projections.people import People
from counterfoil.queries.wallets import WalletQueries
from counterfoil.views.users import UserView, build_user_view
from counterfoil.views.wallets import WalletView

routes = Routes("Administration")

MAX_DETAIL_WALLETS = 100


class UsersQuery(Listing):
    search: fields.Name | None = None
    role: Role | None = None
    status: UserStatus | None = None


class UserDetail(UserView, kw_only=True):
    wallets: list[WalletView]


class StatusChange(Reasoned):
    status: UserStatus


class RoleChange(Reasoned):
    role: Role


@routes("GET /admin/users", OPERATORS)
async def list_users(
    call: RequestContext, query: UsersQuery, *, people: People, snapshots: SnapshotRepository
) -> Page[UserView]:
    """List users. `search` is any part of a name, an email address or an `externalId`."""
    if query.search is None:
        users_by_position = await call.list_aggregates(query, User, query.role, query.status)
    else:
        await call.catch_up(query, DIRECTORY)
        tags = [tag for tag in (query.role, query.status) if tag]
        ids = await people.search(query.search.strip(), tags, query.before, query.fetch)
        users_by_id = await snapshots.get_many(User, ids.values())
        users_by_position = {position: users_by_id[user_id] for position, user_id in ids.items()}
    return query.page(
        {position: build_user_view(user) for position, user in users_by_position.items()}
    )


@routes("GET /admin/users/{user_id}", OPERATORS)
async def get_user(
    call: RequestContext, user_id: Id, query: Read, *, balances: Balances, queries: WalletQueries
) -> UserDetail:
    """Show a user, with their newest 100 wallets."""
    user = await call.get_aggregate(User, user_id)
    await call.catch_up(query, BALANCES)
    owned_wallets = await balances.search_wallets(
        Listing().before, MAX_DETAIL_WALLETS, owner=user.id
    )
    wallets = [await queries.fetch_view(wallet) for wallet in owned_wallets.values()]
    return UserDetail(*astuple(build_user_view(user)), wallets=wallets)


@routes("PATCH /admin/users/{user_id}/status", OPERATORS)
async def set_user_status(
    call: RequestContext, user_id: Id, body: StatusChange
) -> UserView | ApprovalView:
    """Suspend a user or reactivate them. For an administrator, it waits for a second one."""
    result = await call.execute(SetStatus(user_id, body.status, reason=body.reason))
    return respond_if_pending_approval(call, result) or build_user_view(result.state(User))


@routes("PATCH /admin/users/{user_id}/role", OPERATORS)
async def set_user_role(
    call: RequestContext, user_id: Id, body: RoleChange
) -> UserView | ApprovalView:
    """Change a user's role. To or from an administrator's, it waits for a second one."""
    result = await call.execute(SetRole(user_id, body.role, reason=body.reason))
    return respond_if_pending_approval(call, result) or build_user_view(result.state(User))
