"""The chart of accounts: the wallet names that may be opened, with their types and limits."""

from collections.abc import Sequence
from functools import cache
from hashlib import sha256
from typing import Annotated, Any, ClassVar, Literal
from zoneinfo import available_timezones

import msgspec
from msgspec import Meta, Struct, field
from msgspec.structs import force_setattr

from counterfoil.domain.errors import InvalidValueError
from counterfoil.domain.model import Aggregate, Event, RecordedEvent, Time, derive_id
from counterfoil.domain.movement import (
    PLACEHOLDER,
    UNLIMITED,
    Definition,
    Quantity,
    parse_amount,
)
from counterfoil.domain.wallet import LIMITED_CHART_ALIAS, WalletType, normalize_wallet_name

CHART_ID = derive_id("chart", "accounts")
MAX_ACCOUNTS = 10_000
MAX_LIMITS = 16
_MAX_CACHED_MATCHERS = 16

_Count = Annotated[int, Meta(ge=0, le=10**9)]


def _parse_bound(raw_value: object, name: str) -> Any:
    """Parse `raw_value` as a non-negative amount or None. Errors name the field `name`."""
    if raw_value is not None and (raw_value := parse_amount(raw_value, name)) < 0:
        raise InvalidValueError.for_field(name, "must be zero or more")
    return raw_value


class VelocityLimit(Definition, frozen=True):
    """The most that each wallet of an account may move in a calendar day, week or month."""

    window: Literal["day", "week", "month"]
    time_zone: Annotated[str, Meta(max_length=64, examples=["Europe/Berlin"])] = "UTC"
    max_debits: Quantity = None
    max_credits: Quantity = None
    max_debit_count: _Count | None = None
    max_credit_count: _Count | None = None

    def __post_init__(self) -> None:
        force_setattr(self, "max_debits", _parse_bound(self.max_debits, "maxDebits"))
        force_setattr(self, "max_credits", _parse_bound(self.max_credits, "maxCredits"))
        bounds = self.max_debits, self.max_credits, self.max_debit_count, self.max_credit_count
        if all(bound is None for bound in bounds):
            raise ValueError("give maxDebits, maxCredits, maxDebitCount or maxCreditCount")


class Account(Definition, frozen=True):
    """The wallets whose names match `pattern`, in which `{name}` stands for any one segment."""

    pattern: Annotated[str, Meta(min_length=1, max_length=255, examples=["sellers:{id}"])]
    type: WalletType = WalletType.LIABILITY
    overdraft_limit: Quantity = None
    currency: Annotated[str, Meta(min_length=2, max_length=32, examples=["EUR"])] | None = None
    limits: Annotated[list[VelocityLimit], Meta(max_length=MAX_LIMITS)] = field(
        default_factory=list
    )

    def __post_init__(self) -> None:
        force_setattr(self, "pattern", normalize_wallet_name(self.pattern, "pattern"))
        for segment in self.pattern.split(":"):
            if set(segment) & set("{}*") and not PLACEHOLDER.fullmatch(segment):
                raise InvalidValueError.for_field(
                    "pattern", f"has the segment {segment!r}: write any segment as {{name}}"
                )
        is_unlimited = str(self.overdraft_limit).strip().lower() == UNLIMITED
        limit = UNLIMITED if is_unlimited else _parse_bound(self.overdraft_limit, "overdraftLimit")
        force_setattr(self, "overdraft_limit", limit)
        if self.currency is not None:
            if not (currency := self.currency.strip().upper()):
                raise InvalidValueError.for_field("currency", "must not be blank")
            force_setattr(self, "currency", currency)


Accounts = Annotated[list[Account], Meta(max_length=MAX_ACCOUNTS)]


class _Node(Struct):
    account: Account | None = None
    children: dict[str | None, _Node] = field(default_factory=dict)
    """By segment. None stands for any segment."""


def _build_tree(accounts: Sequence[Account]) -> _Node:
    """Return the trie of `accounts`. Raise if two patterns match the same names."""
    root = _Node()
    for index, account in enumerate(accounts):
        node = root
        for segment in account.pattern.split(":"):
            node = node.children.setdefault(None if segment[0] == "{" else segment, _Node())
        if node.account:
            raise InvalidValueError.for_field(
                f"accounts[{index}].pattern", f"matches the same names as {node.account.pattern}"
            )
        node.account = account
    return root


def _search_tree(node: _Node, segments: list[str], depth: int) -> Account | None:
    if depth == len(segments):
        return node.account
    for segment in segments[depth], None:
        child = node.children.get(segment)
        if child and (account := _search_tree(child, segments, depth + 1)):
            return account
    return None


_trees_by_digest: dict[str, _Node] = {}


class Chart(Aggregate, frozen=True, kw_only=True):
    accounts: list[Account]
    digest: str
    """The SHA-256 of `accounts`: the cache key of their trie."""
    stored_at: Time

    def aliases(self) -> tuple[str, ...]:
        has_limits = any(account.limits for account in self.accounts)
        return (LIMITED_CHART_ALIAS,) if has_limits else ()

    def find_account(self, wallet_name: str) -> Account | None:
        """Return the matching account. From the left, a literal segment beats a placeholder."""
        if (tree := _trees_by_digest.get(self.digest)) is None:
            if len(_trees_by_digest) >= _MAX_CACHED_MATCHERS:
                _trees_by_digest.clear()
            tree = _trees_by_digest[self.digest] = _build_tree(self.accounts)
        return _search_tree(tree, wallet_name.split(":"), 0)


class ChartStored(Event, frozen=True):
    topic: ClassVar[str] = "chart.stored"
    accounts: list[Account]

    def evolve(self, before: Chart | None, record: RecordedEvent[Any]) -> Chart:
        digest = sha256(msgspec.json.encode(self.accounts)).hexdigest()
        return Chart(id=record.stream, accounts=self.accounts, digest=digest, stored_at=record.at)


def check_accounts(accounts: Sequence[Account]) -> None:
    """Raise for a duplicate pattern or an unknown time zone."""
    _build_tree(accounts)
    for account_index, account in enumerate(accounts):
        for limit_index, limit in enumerate(account.limits):
            if limit.time_zone not in list_time_zones():
                raise InvalidValueError.for_field(
                    f"accounts[{account_index}].limits[{limit_index}].timeZone",
                    "must be an IANA time zone, such as Europe/Berlin",
                )


@cache
def list_time_zones() -> set[str]:
    return available_timezones() - {"localtime"}  # That one differs between hosts.
