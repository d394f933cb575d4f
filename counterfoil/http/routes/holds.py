"""Holds."""

from counterfoil.commands.accounting.captures import CaptureHold
from counterfoil.commands.accounting.holds import IncreaseHold, VoidHold
from counterfoil.domain.errors import InvalidInputError
from counterfoil.domain.hold import Hold, HoldStatus
from counterfoil.domain.model import Id, make_not_found_error
from counterfoil.domain.movement import WalletReference
from counterfoil.domain.user import OPERATORS
from counterfoil.domain.wallet import Wallet
from counterfoil.http.access import SERVICES
from counterfoil.http.call import Key, RequestContext
from counterfoil.http.dry_runs import CaptureTerms, IncreaseTerms, PlaceHold, execute_hold_request
from counterfoil.http.paging import Listing, Page
from counterfoil.http.routing import Routes
from counterfoil.http.scopes import READ_IN_PREFIX, WRITE_FROM_TEMPLATE
from counterfoil.projections.directory import DIRECTORY
from counterfoil.queries.holds import HoldQueries
from counterfoil.queries.results import ResultQueries
from counterfoil.views.holds import HoldView

routes = Routes("Holds")


class HoldsQuery(Listing):
    wallet_id: WalletReference | None = None
    status: HoldStatus | None = None


@routes("POST /ledger/holds", SERVICES, status=201, key=Key.REQUIRED, keys=WRITE_FROM_TEMPLATE)
async def place_hold(call: RequestContext, body: PlaceHold, *, results: ResultQueries) -> HoldView:
    """Reserve funds in one wallet or several. It lowers `available`, and not `balance`."""
    return await execute_hold_request(call, body, body, results)


@routes(
    "POST /ledger/holds/{hold_id}/increase", SERVICES, key=Key.REQUIRED, keys=WRITE_FROM_TEMPLATE
)
async def increase_hold(
    call: RequestContext, hold_id: Id, body: IncreaseTerms, *, results: ResultQueries
) -> HoldView:
    """Reserve more funds under a pending hold."""
    return await execute_hold_request(call, body, IncreaseHold(hold_id, body), results)


@routes("POST /ledger/holds/{hold_id}/capture", SERVICES, keys=WRITE_FROM_TEMPLATE)
async def capture_hold(
    call: RequestContext, hold_id: Id, body: CaptureTerms, *, results: ResultQueries
) -> HoldView:
    """Pay from a hold, and release the rest unless `final` is false. No fee is added.

    It may pay more than is held, if the wallets have it. `final: false` needs an Idempotency-Key.
    """
    if not body.dry_run:
        body.check_idempotency_key(call.key)
    return await execute_hold_request(call, body, CaptureHold(hold_id, body), results)


@routes("POST /ledger/holds/{hold_id}/void", SERVICES, keys=WRITE_FROM_TEMPLATE)
async def void_hold(call: RequestContext, hold_id: Id, *, holds: HoldQueries) -> HoldView:
    """Release all that a hold still reserves."""
    return await holds.fetch_view((await call.execute(VoidHold(hold_id))).state(Hold))


@routes("GET /ledger/holds", OPERATORS, keys=READ_IN_PREFIX)
async def list_holds(
    call: RequestContext, query: HoldsQuery, *, holds: HoldQueries
) -> Page[HoldView]:
    """List holds."""
    wallet = await holds.find_wallet(query.wallet_id) if query.wallet_id else None
    if call.prefix:
        if not query.wallet_id:
            raise InvalidInputError(
                "walletId is required with a key that has a prefix", field="walletId"
            )
        if not (wallet and call.may_see(wallet)):
            raise make_not_found_error(Wallet, query.wallet_id)
    if query.wallet_id and not wallet:
        return query.page({})
    await call.catch_up(query, DIRECTORY)
    views = await holds.search_holds(
        query.before, query.fetch, wallet=wallet, status=query.status, prefix=call.prefix
    )
    return query.page(views)


@routes("GET /ledger/holds/{hold_id}", OPERATORS, keys=READ_IN_PREFIX)
async def get_hold(call: RequestContext, hold_id: Id, *, holds: HoldQueries) -> HoldView:
    """Show a hold."""
    hold = await call.get_aggregate(Hold, hold_id)
    if not await holds.is_visible(hold, call.prefix):
        raise make_not_found_error(Hold, hold_id)
    return await holds.fetch_view(hold)
