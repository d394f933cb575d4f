"""Registering assets, and setting their thresholds."""

from decimal import Decimal
from typing import Annotated, ClassVar

import iso4217
from msgspec import Meta

from counterfoil.commands import fields
from counterfoil.commands.privileged import Privileged, build_reason_data
from counterfoil.commands.write_path.unit_of_work import Command, UnitOfWork
from counterfoil.domain.asset import Asset, AssetRegistered, ThresholdSet, derive_asset_id
from counterfoil.domain.errors import AlreadyExistsError, InvalidInputError
from counterfoil.domain.money import MAX_DECIMALS

ISO_DECIMALS: dict[str, int] = {
    currency.code: currency.exponent
    for currency in iso4217.Currency
    if currency.exponent is not None  # Gold and the like have none, so an operator chooses.
}


def get_or_register_asset(unit_of_work: UnitOfWork, code: str) -> Asset:
    """Return the asset `code`. Register an ISO currency on first use, fixing its decimals."""
    if unit_of_work.find(Asset, derive_asset_id(code)) is None:
        if code not in ISO_DECIMALS:
            raise InvalidInputError(
                f"currency {code} is neither in ISO 4217 nor a registered asset",
                field="currency",
                details={"currency": code},
            )
        unit_of_work.start(AssetRegistered(code, ISO_DECIMALS[code]), stream=derive_asset_id(code))
    return unit_of_work.get(Asset, derive_asset_id(code))


class RegisterAsset(Command):
    code: fields.Currency
    decimals: Annotated[int, Meta(ge=0, le=MAX_DECIMALS)]
    chain: fields.Chain | None = None

    def __post_init__(self) -> None:
        self.code = fields.currency(self.code, "code")

    def decide(self, unit_of_work: UnitOfWork) -> None:
        if self.code in ISO_DECIMALS or unit_of_work.find(Asset, derive_asset_id(self.code)):
            raise AlreadyExistsError(
                f"{self.code} is already an asset, and its decimals cannot change",
                field="code",
                details={"resource": "asset", "id": self.code},
            )
        unit_of_work.start(
            AssetRegistered(self.code, self.decimals, self.chain), stream=derive_asset_id(self.code)
        )


class SetThreshold(Privileged):
    """Set the approval threshold. Only raising it requires a second administrator."""

    action: ClassVar[str] = "asset.set_threshold"
    currency: str
    amount: Decimal | None

    def requires_approval(self, unit_of_work: UnitOfWork) -> bool:
        """Return whether `amount` is above the current threshold, or there is none yet."""
        if self.amount is None:
            return False
        asset = unit_of_work.find(Asset, derive_asset_id(self.currency))
        return not asset or asset.requires_approval(asset.unit.to_minor(self.amount, zero=True))

    def execute_action(self, unit_of_work: UnitOfWork) -> None:
        asset = get_or_register_asset(unit_of_work, self.currency)
        amount_minor = (
            None if self.amount is None else str(asset.unit.to_minor(self.amount, zero=True))
        )
        unit_of_work.record(asset.id, ThresholdSet(amount_minor), build_reason_data(self.reason))
