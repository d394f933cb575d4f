"""The operator's named wallets."""

from msgspec import field

from counterfoil.commands import fields
from counterfoil.commands.accounting.wallet_changes import CloseWallet, UpdateWallet, WalletPatch
from counterfoil.commands.accounting.wallets import OpenLedgerWallet
from counterfoil.domain.model import Id, make_not_found_error
from counterfoil.domain.movement import WalletReference
from counterfoil.domain.user import OPERATORS
from counterfoil.domain.wallet import Wallet
from counterfoil.http.access import SERVICES
from counterfoil.http.call import RequestContext
from counterfoil.http.paging import Listing, Page, Read
from counterfoil.http.routing import Routes
from counterfoil.http.scopes import READ_IN_PREFIX, WRITE_IN_PREFIX
from counterfoil.projections.balance_sums import WalletFilter
from counterfoil.projections.balances import BALANCES
from counterfoil.projections.history import HISTORY
from counterfoil.queries.wallets import WalletQueries
from counterfoil.views.wallets import (
    BalanceSumView,
    ChangedWalletView,
    WalletView,
    make_changed_wallet_view,
)

routes = Routes("Ledger")


class WalletSearch(Listing):
    prefix: fields.Name | None = None
    owner_id: fields.Uuid | None = None
    currency: fields.Currency | None = None
    metadata: fields.Metadata = field(default_factory=dict)

    def __post_init__(self) -> None:
        """Normalize `currency` to an upper-case code, or raise if it is malformed."""
        if self.currency is not None:
            self.currency = fields.currency(self.currency)


class BalanceSearch(Read):
    pattern: fields.Name | None = None
    metadata: fields.Metadata = field(default_factory=dict)
    currency: fields.Currency | None = None
    as_of: str | None = None

    def __post_init__(self) -> None:
        if self.currency is not None:
            self.currency = fields.currency(self.currency)


@routes("POST /ledger/wallets", SERVICES, status=201, keys=WRITE_IN_PREFIX)
async def open_wallet(
    call: RequestContext, body: OpenLedgerWallet, *, wallets: WalletQueries
) -> WalletView:
    """Open a named wallet."""
    route_name, path, _ = call.fingerprint_inputs
    call.fingerprint_inputs = route_name, path, {"body": body.build_fingerprint_input()}
    return await wallets.fetch_view((await call.execute(body)).state(Wallet))


@routes("GET /ledger/wallets", OPERATORS, keys=READ_IN_PREFIX)
async def find_wallets(
    call: RequestContext, query: WalletSearch, *, wallets: WalletQueries
) -> Page[WalletView]:
    """List wallets, by the start of their name, their owner, currency and metadata."""
    prefixes = query.prefix or "", call.prefix or ""
    prefix = max(prefixes, key=len)
    if not all(map(prefix.startswith, prefixes)):
        return query.page({})
    await call.catch_up(query, BALANCES)
    views = await wallets.search_wallets(
        query.before,
        query.fetch,
        prefix=prefix or None,
        owner_id=query.owner_id,
        currency=query.currency,
        metadata=query.metadata,
    )
    return query.page(views)


@routes("GET /ledger/wallets/{wallet_id}", OPERATORS, keys=READ_IN_PREFIX)
async def get_wallet(call: RequestContext, wallet_id: Id, *, wallets: WalletQueries) -> WalletView:
    """Show a wallet, by its id or name."""
    wallet = await wallets.fetch_wallet(wallet_id)
    if not call.may_see(wallet):
        raise make_not_found_error(Wallet, wallet_id)
    return await wallets.fetch_view(wallet)


@routes("PATCH /ledger/wallets/{wallet_id}", SERVICES, keys=WRITE_IN_PREFIX)
async def update_wallet(
    call: RequestContext, wallet_id: WalletReference, body: WalletPatch
) -> ChangedWalletView:
    """Rename a wallet, change its metadata, or both. Its old name becomes available."""
    result = await call.execute(UpdateWallet(wallet_id, body))
    return make_changed_wallet_view(result.state(Wallet))


@routes("POST /ledger/wallets/{wallet_id}/close", SERVICES, keys=WRITE_IN_PREFIX)
async def close_wallet(call: RequestContext, wallet_id: WalletReference) -> ChangedWalletView:
    """Permanently close a wallet that has no balance and no pending hold."""
    return make_changed_wallet_view((await call.execute(CloseWallet(wallet_id))).state(Wallet))


@routes("GET /ledger/balances", OPERATORS, keys=READ_IN_PREFIX)
async def sum_balances(
    call: RequestContext, query: BalanceSearch, *, wallets: WalletQueries
) -> list[BalanceSumView]:
    """Sum, for each currency, the balances of the wallets that match every filter.

    In `pattern`, `*` matches one segment of a name, and a final `*` matches one or more.
    """
    await call.catch_up(query, BALANCES, *([] if query.as_of is None else [HISTORY]))
    wallet_filter = WalletFilter(query.pattern, query.metadata, query.currency, call.prefix)
    return await wallets.sum_balances(wallet_filter, query.as_of)
