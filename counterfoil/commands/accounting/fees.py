"""Setting the transfer fee of an asset."""

from decimal import Decimal
from typing import Annotated, ClassVar

from msgspec import Meta
from msgspec.structs import replace

from counterfoil.commands import fields
from counterfoil.commands.accounting.assets import get_or_register_asset
from counterfoil.commands.accounting.wallets import (
    get_or_open_system_wallet,
    get_wallet,
    require_currency,
)
from counterfoil.commands.privileged import Privileged, build_reason_data
from counterfoil.commands.write_path.unit_of_work import Input, UnitOfWork
from counterfoil.domain.asset import BASIS_POINTS, Asset, FeeSet
from counterfoil.domain.errors import ConflictError, InvalidInputError
from counterfoil.domain.movement import WalletReference
from counterfoil.domain.wallet import CREDIT_SIGN, Wallet, WalletType, check_wallet_open


def get_or_open_fee_wallet(unit_of_work: UnitOfWork, asset: Asset) -> Wallet:
    """Return the fee wallet of `asset`, opening the default one if it has no fee."""
    if asset.fee:
        return unit_of_work.get(Wallet, asset.fee.wallet)
    code = asset.unit.code
    return get_or_open_system_wallet(
        unit_of_work, f"income:fees:{code.lower()}", code, WalletType.INCOME
    )


class FeeTerms(Input):
    flat: fields.Amount = Decimal(0)
    basis_points: Annotated[int, Meta(ge=0, le=BASIS_POINTS)] = 0
    wallet_id: WalletReference | None = None


class SetFee(Privileged):
    """A fee takes from every sender, for any wallet."""

    action: ClassVar[str] = "asset.set_fee"
    currency: str
    terms: FeeTerms

    def decide(self, unit_of_work: UnitOfWork) -> None:
        """Resolve the wallet to its id first, so that a rename cannot redirect an approval."""
        reference = self.terms.wallet_id
        wallet_id = reference and get_wallet(unit_of_work, reference, "walletId").id
        terms = replace(self.terms, wallet_id=wallet_id)
        Privileged.decide(replace(self, terms=terms), unit_of_work)

    def execute_action(self, unit_of_work: UnitOfWork) -> None:
        """Record the fee, opening the default fee wallet if none is given or set."""
        asset = get_or_register_asset(unit_of_work, self.currency)
        flat = asset.unit.to_minor(self.terms.flat, "flat", zero=True)
        if self.terms.wallet_id:
            wallet = get_wallet(unit_of_work, self.terms.wallet_id, "walletId")
        else:
            wallet = get_or_open_fee_wallet(unit_of_work, asset)
        if CREDIT_SIGN[require_currency(wallet, self.currency, "walletId").kind] < 0:
            raise InvalidInputError.for_field(
                "walletId", "must be an INCOME, EQUITY or LIABILITY wallet"
            )
        check_wallet_open(wallet)
        if wallet.controller:
            raise ConflictError(
                f"wallet {wallet.id} belongs to {wallet.controller}, and takes no fees",
                field="walletId",
                details={"walletId": wallet.id, "controllerId": wallet.controller},
            )
        fee = FeeSet(str(flat), self.terms.basis_points, wallet.id)
        unit_of_work.record(asset.id, fee, build_reason_data(self.reason))
