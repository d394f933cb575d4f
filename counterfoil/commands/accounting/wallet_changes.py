"""Renaming a wallet, changing its metadata, and closing it."""

from typing import Annotated

from msgspec import Meta

from counterfoil.commands import fields
from counterfoil.commands.accounting.wallets import check_account_terms, get_account, get_wallet
from counterfoil.commands.write_path.unit_of_work import Command, Input, UnitOfWork
from counterfoil.domain.errors import (
    AlreadyExistsError,
    InvalidInputError,
    InvalidValueError,
    attribute_errors,
)
from counterfoil.domain.velocity import find_limits, has_current_usage
from counterfoil.domain.wallet import Wallet, check_name_available, normalize_wallet_name
from counterfoil.domain.wallet_changes import (
    WalletClosed,
    WalletMetadataSet,
    WalletRenamed,
    make_change_error,
)

MetadataPatch = Annotated[
    dict[fields.Name, fields.Text | None],
    Meta(
        max_length=2 * fields.MAX_METADATA_PAIRS,
        description="Merged into the wallet's metadata. A null value removes its key.",
    ),
]


class WalletPatch(Input):
    name: fields.Name | None = None
    metadata: MetadataPatch | None = None

    def __post_init__(self) -> None:
        if self.name is None and self.metadata is None:
            raise ValueError("give name, metadata or both")
        self.name = self.name and normalize_wallet_name(self.name, "name")
        if self.name and fields.is_uuid(self.name):
            raise InvalidValueError.for_field("name", "must not be a UUID")


class UpdateWallet(Command):
    wallet_id: str
    patch: WalletPatch

    def decide(self, unit_of_work: UnitOfWork) -> None:
        wallet = get_wallet(unit_of_work, self.wallet_id)
        name = self.patch.name or wallet.name
        if name != wallet.name:
            _rename_wallet(unit_of_work, wallet, name)
        if self.patch.metadata or name == wallet.name:  # A command records at least one event.
            metadata = _merge_metadata(wallet.metadata or {}, self.patch.metadata or {})
            unit_of_work.record(wallet.id, WalletMetadataSet(name, metadata))


def _merge_metadata(metadata: dict[str, str], patch: MetadataPatch) -> dict[str, str]:
    """Apply `patch`, in which None removes a key. Raise if the result exceeds a metadata limit."""
    merged = {key: value for key, value in (metadata | patch).items() if value is not None}
    if len(merged) > fields.MAX_METADATA_PAIRS:
        limit = fields.MAX_METADATA_PAIRS
        raise InvalidInputError.for_field(
            "metadata", f"would have more than {limit} keys", {"limit": limit}
        )
    fields.check_metadata(merged)
    return merged


def _rename_wallet(unit_of_work: UnitOfWork, wallet: Wallet, name: str) -> None:
    """Record the rename, unless it contradicts the chart or would evade a velocity limit."""
    with attribute_errors("name", AlreadyExistsError):
        check_name_available(unit_of_work, name)
    with attribute_errors("name"):
        if account := get_account(unit_of_work, name):
            check_account_terms(account, wallet.kind, wallet.asset)
    new_limits = account.limits if account else []
    if any(limit not in new_limits for limit in find_limits(unit_of_work, wallet)):
        raise make_change_error(wallet, "renamed", f"{name} lacks one of its velocity limits")
    # The old name would open a new wallet, with no usage.
    if has_current_usage(unit_of_work, wallet, unit_of_work.at):
        raise make_change_error(wallet, "renamed", "it has usage in a velocity limit's window")
    unit_of_work.record(wallet.id, WalletRenamed(name, wallet.name))


class CloseWallet(Command):
    wallet_id: str

    def decide(self, unit_of_work: UnitOfWork) -> None:
        wallet = get_wallet(unit_of_work, self.wallet_id)
        unit_of_work.record(wallet.id, WalletClosed(wallet.name))
