"""Assets and their fees."""

from collections.abc import AsyncIterator

from counterfoil.commands.accounting.assets import RegisterAsset
from counterfoil.commands.accounting.fees import FeeTerms, SetFee
from counterfoil.domain import asset
from counterfoil.library.arguments import (
    Amount,
    Arguments,
    parse_arguments,
    parse_currency,
)
from counterfoil.library.methods.base import BaseLedger
from counterfoil.library.results import (
    Asset,
    Fee,
    convert_view,
)
from counterfoil.queries.assets import fetch_asset_view
from counterfoil.views.assets import make_asset_view


class AssetMethods(BaseLedger):
    async def register_asset(
        self,
        *,
        code: str,
        decimals: int,
        chain: str | None = None,
        idempotency_key: str | None = None,
    ) -> Asset:
        """Register an asset that is not in ISO 4217. Its `decimals` can never change."""
        command = parse_arguments(RegisterAsset, code=code, decimals=decimals, chain=chain)
        async with self._begin_call():
            result = await self._execute(command, idempotency_key, "register_asset", command)
        return convert_view(make_asset_view(result.state(asset.Asset)), Asset)

    async def get_asset(self, currency: str) -> Asset:
        """Return the decimals and the transfer fee of a registered asset or an ISO currency."""
        async with self._begin_call() as container:
            return convert_view(
                await fetch_asset_view(container.snapshots, parse_currency(currency)), Asset
            )

    async def list_assets(self) -> AsyncIterator[Asset]:
        """Iterate over the assets that are registered or in use, newest first."""
        async for state in self._iterate_aggregates(asset.Asset):
            yield convert_view(make_asset_view(state), Asset)

    async def set_fee(
        self,
        currency: str,
        *,
        flat: Amount = 0,
        basis_points: int = 0,
        wallet_id: str | None = None,
        reason: str | None = None,
        idempotency_key: str | None = None,
    ) -> Fee:
        """Set the fee on transfers: `flat` plus `basis_points` of the amount, to `wallet_id`."""
        terms = parse_arguments(FeeTerms, flat=flat, basis_points=basis_points, wallet_id=wallet_id)
        code, reason = parse_currency(currency), parse_arguments(Arguments, reason=reason).reason
        command = SetFee(code, terms, reason=reason)
        async with self._begin_call():
            result = await self._execute(command, idempotency_key, "set_fee", code, terms, reason)
        return convert_view(make_asset_view(result.state(asset.Asset)).fee, Fee)
