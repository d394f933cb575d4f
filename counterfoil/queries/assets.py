"""Looking up an asset."""

from counterfoil.commands.accounting.assets import ISO_DECIMALS
from counterfoil.domain.asset import Asset, derive_asset_id
from counterfoil.domain.model import make_not_found_error
from counterfoil.infra.store.snapshots import SnapshotRepository
from counterfoil.views.assets import AssetView, make_asset_view


async def fetch_asset_view(snapshots: SnapshotRepository, code: str) -> AssetView:
    """Return a registered asset or an ISO 4217 currency, or raise `NotFoundError`."""
    if asset := await snapshots.find(Asset, derive_asset_id(code)):
        return make_asset_view(asset)
    if code in ISO_DECIMALS:
        return AssetView(code, ISO_DECIMALS[code], None, None)
    raise make_not_found_error(Asset, code)
