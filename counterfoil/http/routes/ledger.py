"""The operator's own books: customers, and transactions with any entries."""

from counterfoil.commands.principals.users import AddCustomer
from counterfoil.commands.screening import Screening
from counterfoil.domain.user import User
from counterfoil.http.access import SERVICES
from counterfoil.http.call import Key, RequestContext
from counterfoil.http.dry_runs import PostTransaction, execute_transaction_request
from counterfoil.http.routing import Routes
from counterfoil.http.scopes import WRITE_FROM_TEMPLATE
from counterfoil.queries.results import ResultQueries
from counterfoil.views.transactions import TransactionView
from counterfoil.views.users import AboutUser, build_user_view

routes = Routes("Ledger")


@routes("POST /ledger/customers", SERVICES, status=201)
async def add_customer(
    call: RequestContext, body: AddCustomer, *, screening: Screening
) -> AboutUser:
    """Create a user who has no password."""
    outcome = await screening.execute_screened(call.execute, body)
    return AboutUser(build_user_view(outcome.state(User)))


@routes(
    "POST /ledger/transactions",
    SERVICES,
    status=201,
    key=Key.REQUIRED,
    keys=WRITE_FROM_TEMPLATE,
    only_writes=True,
)
async def post_transaction(
    call: RequestContext, body: PostTransaction, *, results: ResultQueries
) -> TransactionView:
    """Post balanced entries, movements or a template. No fee is added."""
    return await execute_transaction_request(call, body, results)
