"""Opening wallets, freezing them and changing their limits."""

from collections.abc import Iterable
from decimal import Decimal, InvalidOperation
from typing import Annotated, Any, ClassVar

from msgspec import UNSET, Meta, to_builtins
from msgspec.structs import replace

from counterfoil.commands import fields
from counterfoil.commands.accounting.assets import get_or_register_asset
from counterfoil.commands.privileged import Privileged, build_reason_data
from counterfoil.commands.write_path.unit_of_work import Command, UnitOfWork
from counterfoil.domain.asset import derive_asset_id, get_unit
from counterfoil.domain.chart import CHART_ID, Account, Chart
from counterfoil.domain.errors import (
    AlreadyExistsError,
    ConflictError,
    CurrencyMismatchError,
    InvalidInputError,
    InvalidValueError,
    NotFoundError,
    attribute_errors,
)
from counterfoil.domain.model import Id, LedgerState, make_not_found_error
from counterfoil.domain.money import Digits, Unit
from counterfoil.domain.movement import UNLIMITED
from counterfoil.domain.user import OPERATORS, Actor, User
from counterfoil.domain.wallet import (
    FreezeSet,
    LimitSet,
    Wallet,
    WalletOpened,
    WalletType,
    check_name_available,
    check_wallet_open,
    format_main_wallet_alias,
    format_wallet_alias,
    get_wallet_key,
    normalize_wallet_name,
    normalize_wallet_reference,
)

Limit = Annotated[
    Any,
    Meta(
        description=f'How far below zero the balance may go: an amount, or "{UNLIMITED}".',
        extra_json_schema={"type": ["string", "number", "null"]},
    ),
]


def parse_limit(raw_value: object, field: str = "overdraftLimit") -> Decimal | str:
    """Parse `raw_value` as an amount or `UNLIMITED`. JSON numbers are never `float` here."""
    text = str(raw_value).strip().lower()
    try:
        return UNLIMITED if text == UNLIMITED else Decimal(text)
    except InvalidOperation:
        raise InvalidValueError.for_field(field, f'must be an amount or "{UNLIMITED}"') from None


def convert_overdraft_limit(
    limit: object, unit: Unit, field: str = "overdraftLimit"
) -> Digits | None:
    """Convert `limit` to minor units of `unit`, or None for `UNLIMITED`."""
    if limit == UNLIMITED:
        return None
    return str(unit.to_minor(Decimal(str(limit)), field, zero=True))


def get_wallet(unit_of_work: UnitOfWork, reference: str, field: str | None = None) -> Wallet:
    """Return the wallet whose id or name is `reference`, or raise `NotFoundError` for `field`.

    A wallet outside a key's prefix is reported as missing. So is the name of a wallet that a user
    does not own: unlike an id, a name can be guessed.
    """
    actor, reference = (
        unit_of_work.actor,
        normalize_wallet_reference(reference, field or "walletId"),
    )
    key, prefix = get_wallet_key(reference), actor.prefix or ""
    is_id = key == reference
    wallet = unit_of_work.find(Wallet, key) if is_id or reference.startswith(prefix) else None
    if (
        wallet
        and wallet.name.startswith(prefix)
        and (is_id or actor.role in OPERATORS or wallet.owner == actor.id)
    ):
        return wallet
    raise make_not_found_error(Wallet, reference).with_field(field)


def get_account(ledger_state: LedgerState, name: str) -> Account | None:
    """Return the account for a new wallet `name`, or None if the ledger has no chart."""
    chart = ledger_state.find(Chart, CHART_ID)
    if not (chart and chart.accounts):
        return None
    if account := chart.find_account(name):
        return account
    raise NotFoundError(
        f"there is no wallet {name}, and no pattern in the chart of accounts matches that name",
        details={"resource": "account", "name": name},
    )


def check_account_terms(account: Account, kind: WalletType, currency: str) -> None:
    """Raise if `kind` or `currency` contradicts `account`."""
    for field, value, expected in (
        ("type", kind, account.type),
        ("currency", currency, account.currency),
    ):
        if expected and value != expected:
            raise InvalidInputError(
                f"account {account.pattern} has the {field} {expected}, not {value}",
                field=field,
                details={"pattern": account.pattern, field: expected},
            )


def require_currency(wallet: Wallet, currency: str, field: str | None = None) -> Wallet:
    """Return `wallet`, or raise `CurrencyMismatchError` for `field` unless it holds `currency`."""
    if wallet.asset != currency:
        raise CurrencyMismatchError(
            f"wallet {wallet.id} does not hold {currency}",
            field=field,
            details={"walletId": wallet.id, "currency": currency},
        )
    return wallet


def open_wallet(
    unit_of_work: UnitOfWork,
    name: str,
    currency: str,
    kind: WalletType = WalletType.LIABILITY,
    limit: object = 0,
    owner: Id | None = None,
    metadata: dict[str, str] | None = None,
) -> Wallet:
    """Open a wallet. An `owner`'s first LIABILITY wallet in `currency` becomes their main one."""
    check_name_available(unit_of_work, name)
    unit = get_or_register_asset(unit_of_work, currency).unit
    is_main = (
        owner is not None
        and kind is WalletType.LIABILITY
        and unit_of_work.find(Wallet, format_main_wallet_alias(owner, currency)) is None
    )
    opened = WalletOpened(
        name,
        currency,
        kind,
        convert_overdraft_limit(limit, unit),
        owner,
        is_main,
        metadata=metadata or None,
    )
    return unit_of_work.get(Wallet, unit_of_work.start(opened))


def format_user_wallet_name(owner: Id, currency: str) -> str:
    return f"users:{owner}:{currency.lower()}"


def open_user_wallet(unit_of_work: UnitOfWork, owner: Id, currency: str) -> Wallet:
    """Open the main wallet of `owner` in `currency`. Raise if there already is one."""
    if unit_of_work.find(Wallet, format_main_wallet_alias(owner, currency)):
        raise AlreadyExistsError(
            f"there is already a wallet in {currency}",
            details={"resource": "wallet", "currency": currency},
        )
    return open_wallet(
        unit_of_work, format_user_wallet_name(owner, currency), currency, owner=owner
    )


def get_or_open_main_wallet(unit_of_work: UnitOfWork, owner: Id, currency: str) -> Wallet:
    """Return the main wallet of `owner` in `currency`, opening it if there is none."""
    wallet = unit_of_work.find(Wallet, format_main_wallet_alias(owner, currency))
    return wallet or open_user_wallet(unit_of_work, owner, currency)


def get_or_open_system_wallet(
    unit_of_work: UnitOfWork, name: str, currency: str, kind: WalletType
) -> Wallet:
    """Return the system wallet called `name`, opening it on first use."""
    wallet = unit_of_work.find(Wallet, format_wallet_alias(name))
    return (
        require_currency(wallet, currency)
        if wallet
        else open_wallet(unit_of_work, name, currency, kind)
    )


class OpenUserWallet(Command):
    currency: fields.Currency

    def __post_init__(self) -> None:
        self.currency = fields.currency(self.currency)

    def decide(self, unit_of_work: UnitOfWork) -> None:
        with attribute_errors("currency", AlreadyExistsError):
            open_user_wallet(unit_of_work, unit_of_work.actor.id, self.currency)


class OpenLedgerWallet(Command):
    """An omitted `currency`, `type` or `overdraftLimit` is that of the chart's account.

    With no chart, `currency` is required, `type` is LIABILITY and `overdraftLimit` is 0.
    """

    name: fields.Name
    currency: fields.Currency | None = None
    type: WalletType | None = None
    overdraft_limit: Limit = UNSET
    owner_id: fields.Uuid | None = None
    metadata: fields.Metadata | None = None

    def __post_init__(self) -> None:
        self.name = normalize_wallet_name(self.name, "name")
        if self.currency is not None:
            self.currency = fields.currency(self.currency)
        if self.overdraft_limit is not UNSET:
            self.overdraft_limit = parse_limit(self.overdraft_limit)
        self.owner_id = self.owner_id and self.owner_id.lower()
        fields.check_metadata(self.metadata or {})

    def build_fingerprint_input(self) -> dict[str, object]:
        """Return the form that stored fingerprints have: always a limit, and never LIABILITY."""
        kind = None if self.type is WalletType.LIABILITY else self.type
        canonical = replace(self, type=kind, overdraft_limit=self.overdraft_limit or Decimal(0))
        return dict(to_builtins(canonical, builtin_types=[Decimal]))

    def get_prefetch_keys(self, ledger_state: LedgerState, actor: Actor) -> Iterable[str]:
        yield from (format_wallet_alias(self.name), CHART_ID)
        if self.currency:
            yield derive_asset_id(self.currency)
        if self.currency and self.owner_id:
            yield from (self.owner_id, format_main_wallet_alias(self.owner_id, self.currency))

    def decide(self, unit_of_work: UnitOfWork) -> None:
        if self.owner_id:
            with attribute_errors("ownerId"):
                unit_of_work.get(User, self.owner_id)
        with attribute_errors("name", AlreadyExistsError, NotFoundError):
            check_name_available(unit_of_work, self.name)
            account = get_account(unit_of_work, self.name)
        currency = self.currency or (account and account.currency)
        if not currency:
            raise InvalidInputError.for_field("currency", "is required", {"constraint": "required"})
        kind = self.type or (account.type if account else WalletType.LIABILITY)
        limit = self.overdraft_limit
        if account:
            check_account_terms(account, kind, currency)
            limit = account.overdraft_limit if limit is UNSET else limit
        open_wallet(
            unit_of_work, self.name, currency, kind, limit or 0, self.owner_id, self.metadata
        )


class SetFrozen(Command):
    wallet_id: str
    frozen: bool
    reason: str | None = None

    def decide(self, unit_of_work: UnitOfWork) -> None:
        wallet = get_wallet(unit_of_work, self.wallet_id)
        check_wallet_open(wallet)
        unit_of_work.record(wallet.id, FreezeSet(self.frozen), build_reason_data(self.reason))


class SetLimit(Privileged):
    """A higher limit is money to spend."""

    action: ClassVar[str] = "wallet.set_limit"
    wallet_id: str
    overdraft_limit: Limit

    def decide(self, unit_of_work: UnitOfWork) -> None:
        """Resolve the wallet to its id first, so that a rename cannot redirect an approval."""
        wallet_id = get_wallet(unit_of_work, self.wallet_id).id
        Privileged.decide(replace(self, wallet_id=wallet_id), unit_of_work)

    def requires_approval(self, unit_of_work: UnitOfWork) -> bool:
        """Return whether the new overdraft limit is higher than the current one."""
        wallet = unit_of_work.get(Wallet, self.wallet_id)
        old_limit, new_limit = wallet.overdraft_minor, self._convert_limit(unit_of_work, wallet)
        return old_limit is not None and (new_limit is None or int(new_limit) > old_limit)

    def execute_action(self, unit_of_work: UnitOfWork) -> None:
        wallet = unit_of_work.get(Wallet, self.wallet_id)
        check_wallet_open(wallet)
        if wallet.controller:
            raise ConflictError(
                f"wallet {wallet.id} belongs to {wallet.controller}, as does its limit"
            )
        unit_of_work.record(
            wallet.id,
            LimitSet(self._convert_limit(unit_of_work, wallet)),
            build_reason_data(self.reason),
        )

    def _convert_limit(self, unit_of_work: UnitOfWork, wallet: Wallet) -> Digits | None:
        """Return `overdraft_limit` in the minor units of `wallet`, or None if unlimited."""
        return convert_overdraft_limit(self.overdraft_limit, get_unit(unit_of_work, wallet.asset))
