"""One transaction of a file, which names its wallets and may open them."""

from collections.abc import Iterable
from decimal import Decimal

import msgspec
from msgspec import Struct

from counterfoil.commands import fields
from counterfoil.commands.accounting.transfers import build_description_data
from counterfoil.commands.accounting.wallets import OpenLedgerWallet, get_account, require_currency
from counterfoil.commands.write_path.unit_of_work import Command, UnitOfWork
from counterfoil.domain.asset import get_unit
from counterfoil.domain.errors import ConflictError, DomainError, NotFoundError
from counterfoil.domain.model import LedgerState, Time
from counterfoil.domain.transfer import Kind, build_transfer
from counterfoil.domain.user import Actor
from counterfoil.domain.wallet import Leg, Wallet, WalletType, format_wallet_alias
from counterfoil.features.importing.commands.wallet_types import infer_wallet_type

_NAME_ALIAS_PREFIX = format_wallet_alias("")


def parse_wallet_key(identifier: str) -> str:
    """Return the state key for `identifier`, a wallet's id or name."""
    if fields.is_uuid(identifier):
        return identifier.lower()
    return format_wallet_alias(":".join(part.strip() for part in identifier.split(":")))


class Line(Struct, frozen=True, gc=False, array_like=True):
    row: int
    wallet: str
    """The wallet's state key: its id, or the alias of its name."""
    credit: bool
    amount: Decimal
    currency: str | None
    description: str | None = None
    wallet_type: WalletType | None = None
    """Applies if this line opens the wallet. None takes it from the chart, or else the name."""


class ImportTransaction(Command, array_like=True):
    kind: Kind
    lines: list[Line]
    effective_at: Time | None
    reference: str | None
    number: str | None
    """A journal's `transaction` cell, which may change from one export to the next."""
    description: str | None
    """The first of its lines' descriptions."""
    overdraft_limit: str | None
    """Of the wallets that it opens. Empty is the default limit, and None forbids opening any."""

    def get_prefetch_keys(self, ledger_state: LedgerState, actor: Actor) -> Iterable[str]:
        return [line.wallet for line in self.lines]

    def decide(self, unit_of_work: UnitOfWork) -> None:
        """Post the transaction, opening missing wallets unless `overdraft_limit` is None."""
        legs: list[Leg] = []
        try:
            for line in self.lines:
                wallet = unit_of_work.find(Wallet, line.wallet) or self._open_wallet(
                    unit_of_work, line
                )
                if line.currency:
                    require_currency(wallet, line.currency)
                amount_minor = get_unit(unit_of_work, wallet.asset).to_minor(line.amount)
                legs.append((wallet, amount_minor if line.credit else -amount_minor))
        except DomainError as error:
            error.index = len(legs)
            raise
        reference = self.reference or self.number
        posted = build_transfer(unit_of_work, self.kind, legs, reference, None, self.effective_at)
        if self.kind is Kind.TRANSFER and legs[0][0].id == legs[1][0].id:
            raise ConflictError(
                f"wallet {legs[0][0].id} is both the sender and the receiver",
                details={"walletId": legs[0][0].id},
            )
        unit_of_work.start(posted, build_description_data(self._join_descriptions()))

    def _join_descriptions(self) -> str | None:
        """A transaction has one description, so differing ones are listed there by wallet."""
        if not self.description or all(
            line.description in (None, self.description) for line in self.lines
        ):
            return self.description
        return "; ".join(
            f"{line.wallet.removeprefix(_NAME_ALIAS_PREFIX)}: {line.description}"
            for line in self.lines
            if line.description
        )

    def _open_wallet(self, unit_of_work: UnitOfWork, line: Line) -> Wallet:
        name = line.wallet.removeprefix(_NAME_ALIAS_PREFIX)
        if name == line.wallet:
            raise NotFoundError(f"wallet {name} does not exist")
        if self.overdraft_limit is None:
            hint = "open it, or give the option open-wallets (openWallets in the API)"
            raise NotFoundError(f"wallet {name} does not exist: {hint}")
        account = get_account(unit_of_work, name)
        if not (line.currency or (account and account.currency)):
            raise NotFoundError(
                f"wallet {name} needs a currency to be opened: give set=currency=CODE"
            )
        wallet_type = line.wallet_type or (account.type if account else infer_wallet_type(name))
        payload = {"name": name, "currency": line.currency, "type": wallet_type}
        if self.overdraft_limit:
            payload["overdraftLimit"] = self.overdraft_limit
        try:
            command = msgspec.convert(payload, OpenLedgerWallet)
        except msgspec.ValidationError as error:
            raise NotFoundError(f"wallet {name} cannot be opened: {error}") from None
        command.decide(unit_of_work)
        return unit_of_work.get(Wallet, line.wallet)
