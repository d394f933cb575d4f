"""A user's own profile and wallets."""

from msgspec.structs import replace

from counterfoil.commands.accounting.wallets import OpenUserWallet
from counterfoil.commands.principals.users import ChangeProfile
from counterfoil.commands.screening import Screening
from counterfoil.domain.model import Id
from counterfoil.domain.user import User
from counterfoil.domain.wallet import Wallet
from counterfoil.http.access import SERVICES, USERS
from counterfoil.http.call import RequestContext
from counterfoil.http.paging import Listing, Page, Read
from counterfoil.http.routing import Routes
from counterfoil.http.scopes import READ_IN_PREFIX
from counterfoil.http.visibility import fetch_visible_wallet
from counterfoil.projections.balances import BALANCES, Balances
from counterfoil.projections.history import HISTORY
from counterfoil.queries.wallets import WalletQueries
from counterfoil.views.users import UserView, build_user_view
from counterfoil.views.wallets import BalanceView, WalletView

routes = Routes("Accounts")


class AsOf(Read):
    as_of: str | None = None


@routes("GET /accounts/me", USERS)
async def get_profile(call: RequestContext) -> UserView:
    """Show the caller's profile."""
    return build_user_view(call.user)


@routes("PATCH /accounts/me", USERS)
async def change_profile(
    call: RequestContext, body: ChangeProfile, *, screening: Screening
) -> UserView:
    """Change the caller's name."""
    outcome = await screening.execute_screened(call.execute, body)
    return build_user_view(outcome.state(User))


@routes("GET /accounts/wallets", USERS)
async def list_own_wallets(
    call: RequestContext, query: Listing, *, wallets: WalletQueries
) -> Page[WalletView]:
    """List the caller's wallets."""
    await call.catch_up(query, BALANCES)
    views = await wallets.search_wallets(query.before, query.fetch, owner_id=call.user.id)
    # Metadata is for the operator, and not for the owner.
    return query.page({position: replace(view, metadata=None) for position, view in views.items()})


@routes("POST /accounts/wallets", USERS, status=201)
async def open_own_wallet(
    call: RequestContext, body: OpenUserWallet, *, wallets: WalletQueries
) -> WalletView:
    """Open the caller's wallet in a currency."""
    return await wallets.fetch_view((await call.execute(body)).state(Wallet))


@routes("GET /accounts/wallets/{wallet_id}/balance", USERS | SERVICES, keys=READ_IN_PREFIX)
async def get_balance(
    call: RequestContext, wallet_id: Id, query: AsOf, *, balances: Balances, wallets: WalletQueries
) -> BalanceView:
    """Show a wallet's balance to its owner, an administrator or a service.

    `asOf` is an effective time, or a date for the end of that day in UTC.
    """
    await call.catch_up(query, BALANCES)
    wallet = await fetch_visible_wallet(call, wallet_id, balances)
    if query.as_of is not None:
        await call.catch_up(query, HISTORY)
    return await wallets.fetch_balance(wallet, query.as_of)
