"""The on-chain address that funds an escrow."""

from counterfoil.domain.model import Id, make_not_found_error
from counterfoil.features.custody import AddressView, CustodyQueries
from counterfoil.features.escrow.domain.escrow import Escrow
from counterfoil.http.access import SERVICES, USERS
from counterfoil.http.call import RequestContext
from counterfoil.http.routing import Routes
from counterfoil.infra.store.log import EventLogReader

routes = Routes("Deposits")


@routes("GET /escrows/{escrow_id}/deposit-addresses", USERS | SERVICES)
async def list_escrow_addresses(
    call: RequestContext, escrow_id: Id, *, queries: CustodyQueries, log: EventLogReader
) -> list[AddressView]:
    """Show the address that funds an escrow. The list is empty unless its currency is a token."""
    escrow = await call.get_aggregate(Escrow, escrow_id)
    if call.viewer not in (None, escrow.buyer, escrow.seller):
        raise make_not_found_error(Escrow, escrow_id)
    due_minor = escrow.get_due_minor(await log.fetch_time())
    return await queries.fetch_target_addresses(escrow.id, escrow.asset, due_minor)
