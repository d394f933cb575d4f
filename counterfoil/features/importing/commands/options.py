"""The options of an import, which the command and the API share."""

from typing import Annotated, Literal

from msgspec import Meta, field

from counterfoil.commands import fields
from counterfoil.commands.accounting.wallets import parse_limit
from counterfoil.domain.errors import InvalidInputError
from counterfoil.features.importing.commands.wallet_types import WalletTypeRules
from counterfoil.infra.tabular import Layout

Overlap = Literal["refuse", "skip", "skip-changed", "post-changed"]


class ImportOptions(Layout, kw_only=True):
    dry_run: bool = False
    label: fields.Name | None = None
    overlap: Overlap = "refuse"
    open_wallets: bool = False
    wallet_type: Annotated[
        list[str] | str,
        Meta(description="`SEGMENTS=TYPE` for new wallets so named, or `TYPE` for all others."),
    ] = field(default_factory=list)
    overdraft_limit: str | None = None
    positive: Annotated[
        Literal["debit", "credit"] | None,
        Meta(description="The side of a journal line whose signed amount is positive."),
    ] = None

    def __post_init__(self) -> None:
        if self.overdraft_limit is not None:
            parse_limit(self.overdraft_limit)
        try:
            WalletTypeRules(self.wallet_type)
        except InvalidInputError as error:
            raise ValueError(str(error)) from None
