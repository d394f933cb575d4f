"""Wallets: the accounts of the ledger, each in one asset."""

from enum import StrEnum
from functools import lru_cache
from re import compile as compile_pattern
from typing import Any, ClassVar

from msgspec import Struct
from msgspec.structs import replace

from counterfoil.domain.asset import derive_asset_id, get_unit
from counterfoil.domain.errors import (
    AlreadyExistsError,
    ConflictError,
    InsufficientFundsError,
    InvalidInputError,
    InvalidValueError,
    WalletFrozenError,
)
from counterfoil.domain.model import Aggregate, Event, Id, LedgerState, RecordedEvent, Time
from counterfoil.domain.money import CEILING_MINOR, MAX_DIGITS, Digits
from counterfoil.domain.user import User


class WalletType(StrEnum):
    ASSET = "ASSET"
    LIABILITY = "LIABILITY"
    EQUITY = "EQUITY"
    INCOME = "INCOME"
    EXPENSE = "EXPENSE"


CREDIT_SIGN = {
    WalletType.ASSET: -1,
    WalletType.EXPENSE: -1,
    WalletType.LIABILITY: 1,
    WalletType.EQUITY: 1,
    WalletType.INCOME: 1,
}
"""The sign of a credit's effect on the balance, by wallet type."""


def format_wallet_alias(name: str) -> str:
    return f"wallet:{name}"


def parse_wallet_alias(key: str) -> str | None:
    """Return the wallet name in `key`, or None if `key` is an id."""
    return key.removeprefix("wallet:") if key.startswith("wallet:") else None


LIMITED_CHART_ALIAS = "chart:limited"
"""Resolves to the chart only if it has velocity limits, so that otherwise no posting loads it."""

MAX_NAME_LENGTH = 255

_is_id = compile_pattern(r"[0-9a-fA-F]{8}(?:-[0-9a-fA-F]{4}){3}-[0-9a-fA-F]{12}").fullmatch
_find_control_character = compile_pattern(r"[\x00-\x1f\x7f]").search


def normalize_wallet_name(name: str, field: str) -> str:
    """Return `name` with each segment trimmed, or raise an error for `field`."""
    segments = [segment.strip() for segment in name.split(":")]
    if not all(segments):
        raise InvalidValueError(f"each part of {field} must not be blank", field=field)
    if len(name) > MAX_NAME_LENGTH or _find_control_character(name):
        raise InvalidValueError.for_field(
            field, f"must have at most {MAX_NAME_LENGTH} characters, and no control character"
        )
    return ":".join(segments)


@lru_cache(maxsize=65_536)
def normalize_wallet_reference(reference: str, field: str) -> str:
    """Return the canonical form of `reference`, which is a wallet's id or name."""
    reference = normalize_wallet_name(reference, field)
    return reference.lower() if _is_id(reference) else reference


@lru_cache(maxsize=65_536)
def get_wallet_key(reference: str) -> str:
    """Return the state key of the normalized `reference`. A UUID is always an id."""
    return reference if _is_id(reference) else format_wallet_alias(reference)


def format_main_wallet_alias(owner: Id, asset: str) -> str:
    return f"main:{owner}:{asset}"


class Turnover(Struct, frozen=True, gc=False, omit_defaults=True):
    """What velocity limits measure. A transaction or a hold counts once on each side."""

    debits_minor: int = 0
    credits_minor: int = 0
    debit_count: int = 0
    credit_count: int = 0

    def add(self, change: Turnover) -> Turnover:
        """Return the sum with `change`, with the debit amount and count floored at zero."""
        return Turnover(
            max(self.debits_minor + change.debits_minor, 0),
            self.credits_minor + change.credits_minor,
            max(self.debit_count + change.debit_count, 0),
            self.credit_count + change.credit_count,
        )


class Usage(Struct, frozen=True, gc=False):
    """A wallet's turnover in one period of a velocity limit."""

    since: Time
    total: Turnover


class Wallet(Aggregate, frozen=True, kw_only=True):
    name: str
    asset: str
    kind: WalletType
    opened_at: Time
    owner: Id | None = None
    main: bool = False
    """Whether this is the default wallet for payments to its owner's email address."""
    overdraft_minor: int | None = 0
    """The overdraft limit. None means unlimited."""
    balance_minor: int = 0
    held_minor: int = 0
    frozen: bool = False
    controller: Id | None = None
    """The id of the aggregate, such as an escrow, with exclusive use of this wallet."""
    usage: dict[str, Usage] | None = None
    """By period, such as `2027-01-08 UTC`."""
    captured_minor: int = 0
    """What a hold has just released for its capture, which the next transfers of the command
    spend. It is exempt from overdraft and velocity limits, and set only if either applies."""
    closed: bool = False
    metadata: dict[str, str] | None = None
    original_name: str | None = None
    """The name that it was opened with, if it has been renamed."""

    @property
    def available_minor(self) -> int:
        return self.balance_minor - self.held_minor

    def get_related_keys(self) -> tuple[str, ...]:
        keys = derive_asset_id(self.asset), LIMITED_CHART_ALIAS
        return (*keys, self.owner) if self.owner else keys

    def aliases(self) -> tuple[str, ...]:
        if self.main and self.owner:
            return format_wallet_alias(self.name), format_main_wallet_alias(self.owner, self.asset)
        return (format_wallet_alias(self.name),)


Leg = tuple[Wallet, int]
"""A wallet and an amount in minor units: a credit if positive, a debit if negative."""

type Overdrafts = dict[Id, Digits | None]
"""How far below zero one event may take each of these wallets. None is unlimited."""


class WalletOpened(Event, frozen=True):
    topic: ClassVar[str] = "wallet.opened"
    announced: ClassVar[bool] = True
    routine: ClassVar[bool] = True
    name: str
    asset: str
    type: WalletType
    overdraft: Digits | None
    owner: Id | None = None
    main: bool = False
    controller: Id | None = None
    metadata: dict[str, str] | None = None

    def evolve(self, before: None, record: RecordedEvent[Any]) -> Wallet:
        return Wallet(
            id=record.stream,
            name=self.name,
            asset=self.asset,
            kind=self.type,
            opened_at=record.at,
            owner=self.owner,
            main=self.main,
            overdraft_minor=_parse_overdraft(self.overdraft),
            controller=self.controller,
            metadata=self.metadata,
        )

    def parties(self, record: RecordedEvent[Any]) -> tuple[Id, ...]:
        return (self.owner,) if self.owner else ()

    def apply(self, ledger_state: LedgerState, record: RecordedEvent[Any]) -> None:
        """Also increment the owner's `wallets_opened`."""
        Event.apply(self, ledger_state, record)
        if self.owner and (owner := ledger_state.find(User, self.owner)):
            ledger_state.put(owner.id, replace(owner, wallets_opened=owner.wallets_opened + 1))


class FreezeSet(Event, frozen=True):
    """The private part is the reason."""

    topic: ClassVar[str] = "wallet.freeze_set"
    announced: ClassVar[bool] = True
    frozen: bool

    def evolve(self, before: Wallet, record: RecordedEvent[Any]) -> Wallet:
        return replace(before, frozen=self.frozen)


class LimitSet(Event, frozen=True):
    topic: ClassVar[str] = "wallet.limit_set"
    overdraft: Digits | None

    def evolve(self, before: Wallet, record: RecordedEvent[Any]) -> Wallet:
        return replace(before, overdraft_minor=_parse_overdraft(self.overdraft))

    def apply(self, ledger_state: LedgerState, record: RecordedEvent[Any]) -> None:
        """Set the limit. Raise if a lower one leaves the wallet with a shortfall."""
        old_limit = ledger_state.get(Wallet, record.stream).overdraft_minor
        Event.apply(self, ledger_state, record)
        if old_limit is None or int(self.overdraft or old_limit) < old_limit:
            check_wallet_limits(ledger_state, ledger_state.get(Wallet, record.stream))


def _parse_overdraft(overdraft: Digits | None) -> int | None:
    return None if overdraft is None else int(overdraft)


def compute_shortfall(wallet: Wallet, overdrafts: Overdrafts | None = None) -> int:
    """Return how far `wallet` is below both its own overdraft limit and that in `overdrafts`."""
    overdraft = overdrafts.get(wallet.id, "0") if overdrafts else "0"
    if wallet.overdraft_minor is None or overdraft is None:
        return 0
    funds_minor = wallet.available_minor - wallet.captured_minor
    return max(-max(wallet.overdraft_minor, int(overdraft)) - funds_minor, 0)


def check_wallet_limits(
    ledger_state: LedgerState, wallet: Wallet, overdrafts: Overdrafts | None = None
) -> None:
    """Raise if `wallet` has a shortfall. Call it after an event has lowered its available funds."""
    if shortfall_minor := compute_shortfall(wallet, overdrafts):
        unit = get_unit(ledger_state, wallet.asset)
        raise InsufficientFundsError(
            f"wallet {wallet.id} is {unit.describe(shortfall_minor)} short",
            details={
                "walletId": wallet.id,
                "currency": unit.code,
                "shortfall": unit.to_major(shortfall_minor),
            },
        )


def check_wallet_ceiling(wallet: Wallet) -> None:
    """Raise if the balance or held amount of `wallet` has more than `MAX_DIGITS` digits."""
    if max(abs(wallet.balance_minor), wallet.held_minor) >= CEILING_MINOR:
        raise make_overflow_error(wallet)


def check_name_available(ledger_state: LedgerState, name: str) -> None:
    if wallet := ledger_state.find(Wallet, format_wallet_alias(name)):
        raise AlreadyExistsError(
            f"the name {name} belongs to wallet {wallet.id}",
            details={"resource": "wallet", "id": wallet.id},
        )


def check_wallet_open(wallet: Wallet) -> None:
    if wallet.closed:
        raise ConflictError(
            f"wallet {wallet.id} is closed", details={"walletId": wallet.id, "status": "CLOSED"}
        )


def check_wallet_usable(
    ledger_state: LedgerState, wallet: Wallet, controller_id: Id | None = None
) -> None:
    """Raise if `wallet` is closed or frozen, or has a controller other than `controller_id`.

    A blocked owner causes the same error as a freeze, so that the block is not disclosed.
    """
    check_wallet_open(wallet)
    owner = ledger_state.get(User, wallet.owner) if wallet.owner else None
    if wallet.frozen or (owner and (owner.blocked or owner.erased)):
        raise WalletFrozenError(f"wallet {wallet.id} is frozen", details={"walletId": wallet.id})
    if wallet.controller not in (None, controller_id):
        raise ConflictError(
            f"wallet {wallet.id} can only be used by its controller {wallet.controller}",
            details={"walletId": wallet.id, "controllerId": wallet.controller},
        )


def make_overflow_error(wallet: Wallet) -> InvalidInputError:
    return InvalidInputError(
        f"amount would take wallet {wallet.id} past {MAX_DIGITS} digits",
        details={"walletId": wallet.id, "maxDigits": MAX_DIGITS},
    )
