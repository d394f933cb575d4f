"""Assets, their fees and their thresholds."""

from counterfoil.commands import fields
from counterfoil.commands.accounting.assets import RegisterAsset, SetThreshold
from counterfoil.commands.accounting.fees import FeeTerms, SetFee
from counterfoil.domain.asset import Asset
from counterfoil.domain.errors import InvalidInputError
from counterfoil.domain.user import OPERATORS
from counterfoil.http.access import SERVICES, USERS
from counterfoil.http.approvals import ApprovalView, Reasoned, respond_if_pending_approval
from counterfoil.http.call import RequestContext
from counterfoil.http.paging import Listing, Page
from counterfoil.http.routing import Routes
from counterfoil.http.scopes import READ_IN_PREFIX
from counterfoil.infra.store.snapshots import SnapshotRepository
from counterfoil.queries.assets import fetch_asset_view
from counterfoil.views.assets import AssetView, FeeView, make_asset_view, make_fee_view

routes = Routes("Assets")


class AssetPolicy(AssetView):
    threshold: str | None
    kyc_threshold: str | None


class FeeChange(FeeTerms):
    reason: fields.Text | None = None


class ThresholdChange(Reasoned):
    amount: fields.Amount | None


def build_asset_policy(asset: Asset) -> AssetPolicy:
    """Return the view of `asset` that includes its thresholds."""
    unit, limits = asset.unit, (asset.threshold_minor, asset.kyc_threshold_minor)
    fee = make_fee_view(unit, asset.fee) if asset.fee else None
    thresholds = (None if minor is None else unit.to_major(minor) for minor in limits)
    return AssetPolicy(unit.code, unit.decimals, asset.chain, fee, *thresholds)


def parse_path_currency(raw_code: str) -> str:
    """Return the normalised currency code, or raise `InvalidInputError`."""
    try:
        return fields.currency(raw_code)
    except ValueError as error:
        raise InvalidInputError(str(error)) from None


@routes("GET /assets/{currency}", USERS | SERVICES, keys=READ_IN_PREFIX)
async def get_asset(
    call: RequestContext, currency: str, *, snapshots: SnapshotRepository
) -> AssetView:
    """Show an asset's decimals and its transfer fee."""
    return await fetch_asset_view(snapshots, parse_path_currency(currency))


@routes("GET /admin/assets", OPERATORS)
async def list_assets(call: RequestContext, query: Listing) -> Page[AssetPolicy]:
    """List the assets that are registered or in use, with their fees and thresholds."""
    found = await call.list_aggregates(query, Asset)
    return query.page({position: build_asset_policy(asset) for position, asset in found.items()})


@routes("POST /admin/assets", OPERATORS, status=201)
async def register_asset(call: RequestContext, body: RegisterAsset) -> AssetView:
    """Register an asset that is not in ISO 4217. Its decimals can never change."""
    return make_asset_view((await call.execute(body)).state(Asset))


@routes("PUT /admin/fees/{currency}", OPERATORS)
async def set_fee(call: RequestContext, currency: str, body: FeeChange) -> FeeView | ApprovalView:
    """Set the fee on transfers of an asset: a flat part, plus basis points of the amount.

    An administrator's change waits for a second one.
    """
    terms = FeeTerms(body.flat, body.basis_points, body.wallet_id)
    outcome = await call.execute(SetFee(parse_path_currency(currency), terms, reason=body.reason))
    if approval := respond_if_pending_approval(call, outcome):
        return approval
    asset = outcome.state(Asset)
    assert asset.fee
    return make_fee_view(asset.unit, asset.fee)


@routes("PUT /admin/thresholds/{currency}", OPERATORS)
async def set_threshold(
    call: RequestContext, currency: str, body: ThresholdChange
) -> AssetPolicy | ApprovalView:
    """Set the most that one administrator may reverse alone. A higher one waits for a second."""
    command = SetThreshold(parse_path_currency(currency), body.amount, reason=body.reason)
    outcome = await call.execute(command)
    return respond_if_pending_approval(call, outcome) or build_asset_policy(outcome.state(Asset))
