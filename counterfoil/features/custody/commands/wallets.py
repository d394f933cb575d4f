"""The custody wallets, which represent on-chain holdings."""

from counterfoil.commands.accounting.wallets import get_or_open_system_wallet
from counterfoil.commands.write_path.unit_of_work import Command, UnitOfWork
from counterfoil.domain.asset import Asset, AssetRegistered, derive_asset_id
from counterfoil.domain.errors import AlreadyExistsError, ConflictError
from counterfoil.domain.money import Unit
from counterfoil.domain.wallet import Wallet, WalletType
from counterfoil.features.custody.domain.deposit import format_custody_wallet_name


def get_or_open_custody_wallet(unit_of_work: UnitOfWork, chain: str, unit: Unit) -> Wallet:
    """Return the custody wallet of `unit`. On first use, open it and register the asset."""
    asset = unit_of_work.find(Asset, derive_asset_id(unit.code))
    if asset is None:
        unit_of_work.start(
            AssetRegistered(unit.code, unit.decimals, chain), stream=derive_asset_id(unit.code)
        )
    elif asset.unit != unit:
        raise ConflictError(
            f"{unit.code} has {asset.unit.decimals} decimals in the ledger, not {unit.decimals}"
        )
    wallet = get_or_open_system_wallet(
        unit_of_work, format_custody_wallet_name(unit.code), unit.code, WalletType.ASSET
    )
    if wallet.kind is not WalletType.ASSET or wallet.owner:
        raise ConflictError(f"{wallet.name} must be an ASSET wallet with no owner")
    return wallet


class OpenCustody(Command):
    """Register a token, so that wallets and escrows can use it before its first deposit."""

    chain: str
    unit: Unit

    def decide(self, unit_of_work: UnitOfWork) -> None:
        wallet = get_or_open_custody_wallet(unit_of_work, self.chain, self.unit)
        if not unit_of_work.recorded_events:
            raise AlreadyExistsError(f"{wallet.name} is open")
