"""Withdrawals to a chain, and the operator's list of all payouts."""

import logging
from decimal import Decimal

from counterfoil.commands import fields
from counterfoil.commands.write_path.unit_of_work import Input
from counterfoil.domain.errors import (
    InsufficientFundsError,
    InvalidInputError,
    InvalidValueError,
    KycRequiredError,
    NotFoundError,
    UnavailableError,
    attribute_errors,
)
from counterfoil.domain.model import Id
from counterfoil.domain.user import OPERATORS, Role
from counterfoil.features.chains import Address, Chain, ChainUnavailableError
from counterfoil.features.custody.commands.withdrawals import (
    CancelWithdrawal,
    ResolveWithdrawal,
    Withdraw,
)
from counterfoil.features.custody.domain.payout import Payout, PayoutStatus, Purpose
from counterfoil.features.custody.infra.vault import FUNDING, HOT
from counterfoil.features.custody.queries import CustodyQueries
from counterfoil.features.custody.tasks.holdings import HoldingsView, reconcile_holdings
from counterfoil.features.custody.tasks.service import Custody
from counterfoil.features.custody.views.payouts import PayoutView
from counterfoil.http.approvals import ApprovalView, Reasoned, respond_if_pending_approval
from counterfoil.http.call import Key, RequestContext
from counterfoil.http.paging import Listing, Page, Read
from counterfoil.http.routing import Routes
from counterfoil.infra.background.effects import Effects
from counterfoil.infra.store.snapshots import SnapshotRepository
from counterfoil.projections.directory import DIRECTORY

ALL_ROLES = frozenset(Role)

routes = Routes("Withdrawals")
log = logging.getLogger(__name__)


class NewWithdrawal(Input):
    """A service key must give `userId`, and a user must not."""

    currency: fields.Currency
    amount: fields.Amount
    address: fields.Name
    user_id: fields.Uuid | None = None

    def __post_init__(self) -> None:
        self.currency = fields.currency(self.currency)


class WithdrawalsQuery(Listing):
    status: PayoutStatus | None = None


class PayoutsQuery(WithdrawalsQuery):
    type: Purpose | None = None


class Finding(Reasoned):
    """`transactionHash` and `networkFee` go with `paid`."""

    paid: bool
    transaction_hash: fields.Name | None = None
    network_fee: fields.Amount = Decimal(0)

    def __post_init__(self) -> None:
        if self.paid != (self.transaction_hash is not None):
            raise InvalidValueError(
                "give transactionHash if it was paid, and only then", field="transactionHash"
            )


@routes("POST /withdrawals", ALL_ROLES, status=201, key=Key.REQUIRED)
async def withdraw(
    call: RequestContext, body: NewWithdrawal, *, custody: Custody, queries: CustodyQueries
) -> PayoutView:
    """Send tokens to an address. They are held at once, and leave the wallet when that is final."""
    if (call.caller.user is None) != (body.user_id is not None):
        raise InvalidInputError.for_field(
            "userId", "is required with a service key, and refused without one"
        )
    with attribute_errors("currency", InvalidInputError):
        chain, token = custody.chains.get_token(body.currency)
    unit, adapter = chain.get_unit(token), custody.chains.get_adapter(chain.name)
    amount_minor = unit.to_minor(body.amount)
    with attribute_errors("address"):
        receiver = adapter.normalize_address(body.address.strip())
    error_message = await _find_receiver_error(custody, chain, receiver)
    validation_error = InvalidInputError(error_message, field="address") if error_message else None
    if body.amount < token.min_withdrawal:
        minimum = f"{token.min_withdrawal:f}"
        validation_error = InvalidInputError.for_field(
            "amount",
            f"must be at least {minimum} {unit.code}",
            {"minimum": minimum, "currency": unit.code},
        )
    threshold = token.approval_threshold
    with attribute_errors("amount", InsufficientFundsError, KycRequiredError):
        result = await call.execute(
            Withdraw(
                (body.user_id or call.caller.actor.id).lower(),
                chain.name,
                unit,
                token.contract,
                await custody.vault.get_or_create_address(chain.name, HOT),
                receiver,
                amount_minor,
                unit.to_minor(token.daily_limit, zero=True),
                None if threshold is None else unit.to_minor(threshold, zero=True),
                validation_error,
            )
        )
    payout = result.state(Payout)
    if payout.status is PayoutStatus.AWAITING_APPROVAL and not result.replayed:
        log.warning("withdrawal %s of %s needs approval", payout.id, unit.describe(amount_minor))
    return await queries.fetch_payout_view(payout, operator=call.viewer is None)


async def _find_receiver_error(custody: Custody, chain: Chain, receiver: Address) -> str | None:
    """Return an error message if `receiver` is a vault, cold or sanctioned address."""
    normalize_address = custody.chains.get_adapter(chain.name).normalize_address
    own_addresses = [
        await custody.vault.get_or_create_address(chain.name, tier) for tier in (HOT, FUNDING)
    ]
    own_addresses += [normalize_address(chain.cold)] if chain.cold else []
    if receiver in own_addresses or await custody.screening.find_listed_address(receiver):
        return "address cannot be withdrawn to"
    return None


async def _list_tagged_payouts(
    call: RequestContext, queries: CustodyQueries, query: Listing, *tags: str | None
) -> Page[PayoutView]:
    payouts = await call.list_aggregates(query, Payout, *tags)
    return query.page(
        {
            position: await queries.fetch_payout_view(payout, operator=call.viewer is None)
            for position, payout in payouts.items()
        }
    )


async def _fetch_visible_withdrawal(
    call: RequestContext, snapshots: SnapshotRepository, withdrawal_id: Id
) -> Payout:
    """Return the withdrawal to its owner or an operator, or raise `NotFoundError`."""
    payout = await snapshots.find(Payout, withdrawal_id)
    if not payout or not payout.claimant or call.viewer not in (None, payout.claimant.user):
        raise NotFoundError(
            f"withdrawal {withdrawal_id} does not exist",
            details={"resource": "withdrawal", "id": withdrawal_id},
        )
    return payout


@routes("GET /withdrawals", ALL_ROLES)
async def list_withdrawals(
    call: RequestContext, query: WithdrawalsQuery, *, queries: CustodyQueries
) -> Page[PayoutView]:
    """List your withdrawals. An operator sees everyone's."""
    return await _list_tagged_payouts(
        call, queries, query, Purpose.WITHDRAWAL, query.status, call.viewer
    )


@routes("GET /withdrawals/{withdrawal_id}", ALL_ROLES)
async def get_withdrawal(
    call: RequestContext,
    withdrawal_id: Id,
    *,
    snapshots: SnapshotRepository,
    queries: CustodyQueries,
) -> PayoutView:
    """Show a withdrawal, with a link to its transaction once it has one."""
    payout = await _fetch_visible_withdrawal(call, snapshots, withdrawal_id)
    return await queries.fetch_payout_view(payout, operator=call.viewer is None)


@routes("POST /withdrawals/{withdrawal_id}/cancel", ALL_ROLES)
async def cancel_withdrawal(
    call: RequestContext,
    withdrawal_id: Id,
    *,
    snapshots: SnapshotRepository,
    effects: Effects,
    queries: CustodyQueries,
) -> PayoutView:
    """Cancel a withdrawal that has not been signed, and free its hold."""
    payout = await _fetch_visible_withdrawal(call, snapshots, withdrawal_id)
    result = await call.execute(CancelWithdrawal(payout.id, await effects.fetch_restore_position()))
    return await queries.fetch_payout_view(result.state(Payout), operator=call.viewer is None)


@routes("POST /admin/withdrawals/{withdrawal_id}/resolve", OPERATORS)
async def resolve_withdrawal(
    call: RequestContext,
    withdrawal_id: Id,
    body: Finding,
    *,
    custody: Custody,
    queries: CustodyQueries,
) -> PayoutView | ApprovalView:
    """After a restore, say whether a withdrawal that was open in the backup has been paid."""
    payout = await _fetch_visible_withdrawal(call, custody.snapshots, withdrawal_id)
    coin = custody.chains[payout.chain].coin
    fee_minor = str(coin.to_minor(body.network_fee, "networkFee", zero=True))
    restored_to = await custody.effects.fetch_restore_position()
    result = await call.execute(
        ResolveWithdrawal(
            payout.id, restored_to, body.transaction_hash, coin, fee_minor, reason=body.reason
        )
    )
    return respond_if_pending_approval(call, result) or await queries.fetch_payout_view(
        result.state(Payout), operator=call.viewer is None
    )


@routes("GET /admin/payouts", OPERATORS)
async def list_payouts(
    call: RequestContext, query: PayoutsQuery, *, queries: CustodyQueries
) -> Page[PayoutView]:
    """List all that is sent: withdrawals, sweeps, their gas, and moves to cold storage."""
    return await _list_tagged_payouts(call, queries, query, query.type, query.status)


@routes("GET /admin/chains/reconciliation", OPERATORS)
async def reconcile_chains(call: RequestContext, *, custody: Custody) -> HoldingsView:
    """Compare what our addresses hold of each token with what the books say."""
    await call.catch_up(Read(), DIRECTORY)
    try:
        return await reconcile_holdings(custody)
    except ChainUnavailableError as error:
        raise UnavailableError(str(error)) from None
