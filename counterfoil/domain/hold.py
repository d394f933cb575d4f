"""Holds: funds that are reserved in a wallet and excluded from its available balance."""

from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from enum import StrEnum
from typing import Any, ClassVar

from msgspec import Struct, field
from msgspec.structs import replace

from counterfoil.domain.errors import ConflictError, InvalidInputError
from counterfoil.domain.model import Aggregate, Event, Id, LedgerState, RecordedEvent, Time
from counterfoil.domain.money import Digits
from counterfoil.domain.movement import Movement
from counterfoil.domain.splitting import (
    Reserve,
    iterate_movement_keys,
    resolve_wallet_key,
    sum_net_debits,
)
from counterfoil.domain.template import TemplateUse, get_definition
from counterfoil.domain.template_replay import (
    check_current_version,
    check_template_conditions,
    make_mismatch_error,
    recompute_legs,
)
from counterfoil.domain.velocity import add_usage
from counterfoil.domain.wallet import (
    CREDIT_SIGN,
    Overdrafts,
    Turnover,
    Wallet,
    check_wallet_ceiling,
    check_wallet_limits,
    check_wallet_open,
    check_wallet_usable,
    compute_shortfall,
)

_MAX_TRACKED_INCREASES = 32


class HoldStatus(StrEnum):
    PENDING = "PENDING"
    CAPTURED = "CAPTURED"
    VOIDED = "VOIDED"
    EXPIRED = "EXPIRED"


class HoldPlan(Struct, frozen=True, gc=False, omit_defaults=True):
    """What a capture with no terms posts: `movements`, or those of `template`."""

    movements: list[Movement] | None = None
    template: TemplateUse | None = None

    def get_movements(self, ledger_state: LedgerState) -> Sequence[Movement]:
        if self.template:
            return get_definition(ledger_state, self.template).movements
        return self.movements or ()

    def iterate_wallet_keys(self, ledger_state: LedgerState) -> Iterator[str]:
        parameters = self.template.parameters if self.template else None
        return iterate_movement_keys(self.get_movements(ledger_state), parameters)

    def iterate_condition_keys(self, ledger_state: LedgerState) -> Iterator[str]:
        """Yield the state key of the wallet of each of its template's conditions."""
        if use := self.template:
            for condition in get_definition(ledger_state, use).conditions:
                yield resolve_wallet_key(condition.wallet, use.parameters)


class Hold(Aggregate, frozen=True, kw_only=True):
    wallet: Id
    """The first of its wallets."""
    asset: str
    amount_minor: int
    remaining_minor: int
    placed_at: Time
    captured_minor: int = 0
    status: HoldStatus = HoldStatus.PENDING
    expires_at: Time | None = None
    reference: str | None = None
    controller: Id | None = None
    """The id of the aggregate, such as a payroll job, with the exclusive right to release it."""
    transaction: Id | None = None
    """The id of its latest capture."""
    metadata: dict[str, str] | None = None
    plan: HoldPlan | None = None
    sources_minor: dict[Id, int] | None = None
    """`remaining_minor` by wallet, if it has a plan."""
    previous_sources_minor: dict[Id, int] | None = None
    """`sources_minor` before the latest release, from which a replay recomputes the capture."""
    increases_minor: tuple[tuple[Time, dict[Id, int]], ...] = ()
    """The latest increases, newest first, for the velocity limits of their own periods."""
    wallet_ids: dict[str, Id] = field(default_factory=dict)
    """By state key, the wallets that its plan named. A rename must not redirect a capture."""

    @property
    def reserved_minor(self) -> dict[Id, int]:
        """What it still holds in each wallet."""
        return self.sources_minor or {self.wallet: self.remaining_minor}

    @property
    def template_name(self) -> str | None:
        return self.plan.template.name if self.plan and self.plan.template else None

    @property
    def reserve(self) -> Reserve:
        """The funds and wallet ids that its own capture or increase can use."""
        return Reserve(self.reserved_minor, self.reserved_minor, self.wallet_ids)

    def get_related_keys(self) -> tuple[str, ...]:
        return tuple(self.reserved_minor)

    def tags(self) -> tuple[str, ...]:
        return self.status, *self.reserved_minor

    def due_at(self) -> Time | None:
        return self.expires_at if self.status is HoldStatus.PENDING else None

    def has_template_version(self, use: TemplateUse | None) -> bool:
        """Return whether `use` has the name and version of its template, or neither has one."""
        if use and self.plan and (own_use := self.plan.template):
            return (use.name, use.version) == (own_use.name, own_use.version)
        return not (use or (self.plan and self.plan.template))

    def has_expired(self, now: Time) -> bool:
        """Return whether the hold has expired at `now`."""
        return self.expires_at is not None and self.expires_at <= now


def _parse_amounts(amounts: Mapping[Id, Digits]) -> dict[Id, int]:
    return {wallet_id: int(amount) for wallet_id, amount in amounts.items()}


def format_amounts(amounts_minor: Mapping[Id, int]) -> dict[Id, Digits]:
    return {wallet_id: str(amount_minor) for wallet_id, amount_minor in amounts_minor.items()}


class _Breakdown(Event, frozen=True, kw_only=True):
    """Keyword-only fields, which follow the subclasses' own in a record."""

    sources: dict[Id, Digits] | None = None
    """`amount` by wallet, if the hold has a plan. Otherwise all of it is in `wallet`."""
    plan: HoldPlan | None = None
    """The hold's plan from this event on, if that changes."""


class HoldEvent(_Breakdown, frozen=True):
    announced: ClassVar[bool] = True
    routine: ClassVar[bool] = True
    wallet: Id
    amount: Digits

    def subjects(self, record: RecordedEvent[Any]) -> tuple[Id, ...]:
        return tuple(self.held_changes_minor)

    @property
    def held_changes_minor(self) -> dict[Id, int]:
        """The change to each wallet's `held_minor`."""
        return _parse_amounts(self.sources or {self.wallet: self.amount})

    def update_hold(self, before: Hold) -> Hold:
        """Return `before` with this event's changes. Raise if it would hold less than zero."""
        reserved_minor = dict(before.reserved_minor)
        for wallet_id, change_minor in self.held_changes_minor.items():
            reserved_minor[wallet_id] = reserved_minor.get(wallet_id, 0) + change_minor
        is_simple = before.plan is None
        if (
            min(reserved_minor.values()) < 0
            or self.wallet != before.wallet
            or (is_simple and (self.sources or self.plan))
        ):
            raise ConflictError(
                f"cannot change hold {before.id} by {self.held_changes_minor} minor units:"
                f" it has {before.reserved_minor}"
            )
        if self.plan and not before.has_template_version(self.plan.template):
            raise ConflictError(f"cannot change the template or its version in hold {before.id}")
        if before.plan and before.status is not HoldStatus.PENDING:
            raise ConflictError(f"hold {before.id} is already {before.status}")
        return replace(
            before,
            remaining_minor=sum(reserved_minor.values()),
            sources_minor=None if is_simple else reserved_minor,
            plan=self.plan or before.plan,
        )

    def update_wallet(
        self, ledger_state: LedgerState, wallet: Wallet, change_minor: int, hold: Hold, at: Time
    ) -> Wallet:
        """Apply limits to `wallet`, whose `held_minor` already includes `change_minor`."""
        raise NotImplementedError

    def apply(self, ledger_state: LedgerState, record: RecordedEvent[Any]) -> None:
        """Validate the amounts, then update the hold and each wallet's `held_minor`."""
        if int(self.amount) < 0:
            raise InvalidInputError("the amount of a hold cannot be negative")
        if self.sources and sum(map(int, self.sources.values())) != int(self.amount):
            raise InvalidInputError("the sources of a hold must add up to its amount")
        Event.apply(self, ledger_state, record)
        hold = ledger_state.get(Hold, record.stream)
        for wallet_id, change_minor in self.held_changes_minor.items():
            wallet = ledger_state.get(Wallet, wallet_id)
            wallet = replace(wallet, held_minor=wallet.held_minor + change_minor)
            check_wallet_ceiling(wallet)
            ledger_state.put(
                wallet_id, self.update_wallet(ledger_state, wallet, change_minor, hold, record.at)
            )


class _Authorization(HoldEvent, frozen=True, kw_only=True):
    overdrafts: Overdrafts | None = None

    def apply(self, ledger_state: LedgerState, record: RecordedEvent[Any]) -> None:
        """Also store in the hold the ids of the wallets that `plan` names."""
        HoldEvent.apply(self, ledger_state, record)
        if self.plan:
            hold = ledger_state.get(Hold, record.stream)
            wallet_ids = {
                key: hold.wallet_ids.get(key) or ledger_state.get(Wallet, key).id
                for key in self.plan.iterate_wallet_keys(ledger_state)
            }
            for key in self.plan.iterate_condition_keys(ledger_state):
                if wallet := ledger_state.find(Wallet, hold.wallet_ids.get(key, key)):
                    wallet_ids[key] = wallet.id
            ledger_state.put(hold.id, replace(hold, wallet_ids=wallet_ids))

    def replay(self, ledger_state: LedgerState, record: RecordedEvent[Any]) -> None:
        """Also check that a templated hold reserves exactly what its template computes."""
        before = ledger_state.find(Hold, record.stream)
        plan = self.plan or (before.plan if before else None)
        if not (use := plan.template if plan else None):
            self.apply(ledger_state, record)
            return
        if before is None:
            check_current_version(ledger_state, use)
        splitter = recompute_legs(ledger_state, use, before.reserve if before else None)
        self.apply(ledger_state, record)
        after = ledger_state.get(Hold, record.stream)
        reserved_minor = +Counter(after.reserved_minor)
        expected = sum_net_debits(splitter.legs), splitter.overdrafts
        if (reserved_minor, self.overdrafts or {}) != expected:
            raise make_mismatch_error(use, "sources")
        check_template_conditions(ledger_state, use, wallet_ids=after.wallet_ids)

    def update_wallet(
        self, ledger_state: LedgerState, wallet: Wallet, change_minor: int, hold: Hold, at: Time
    ) -> Wallet:
        """Check the funds for an increase, and add `change_minor` to the velocity usage."""
        if change_minor > 0:
            check_wallet_open(wallet)
            check_wallet_limits(ledger_state, wallet, self.overdrafts)
        is_new_source = 0 < change_minor == hold.reserved_minor[wallet.id]
        change = Turnover(debits_minor=change_minor, debit_count=int(is_new_source))
        counted_at = hold.placed_at if change_minor < 0 else None
        return add_usage(ledger_state, wallet, at, change, counted_at=counted_at)


class HoldPlaced(_Authorization, frozen=True):
    topic: ClassVar[str] = "hold.placed"
    asset: str
    expires_at: Time | None = None
    reference: str | None = None
    controller: Id | None = None
    metadata: dict[str, str] | None = None

    def evolve(self, before: None, record: RecordedEvent[Any]) -> Hold:
        empty_hold = Hold(
            id=record.stream,
            wallet=self.wallet,
            asset=self.asset,
            amount_minor=int(self.amount),
            remaining_minor=0,
            placed_at=record.at,
            expires_at=self.expires_at,
            reference=self.reference,
            controller=self.controller,
            metadata=self.metadata,
            plan=self.plan,
        )
        return self.update_hold(empty_hold)


class HoldIncreased(_Authorization, frozen=True):
    """Adds `amount`. An entry of `sources` is negative if an earlier source now covers it."""

    topic: ClassVar[str] = "hold.increased"

    def evolve(self, before: Hold, record: RecordedEvent[Any]) -> Hold:
        check_hold_pending(before, record.at, before.controller)
        increases_minor = (record.at, self.held_changes_minor), *before.increases_minor
        return replace(
            self.update_hold(before),
            amount_minor=before.amount_minor + int(self.amount),
            increases_minor=increases_minor[:_MAX_TRACKED_INCREASES],
        )


class HoldReleased(HoldEvent, frozen=True):
    """Releases `amount`. Later transfers in the same commit spend `captured`, which may be more."""

    topic: ClassVar[str] = "hold.released"
    status: HoldStatus
    captured: Digits = "0"
    transaction: Id | None = None
    captured_sources: dict[Id, Digits] | None = None
    """`captured` by wallet, if the hold has a plan."""

    @property
    def held_changes_minor(self) -> dict[Id, int]:
        amounts = self.sources or {self.wallet: self.amount}
        return {wallet_id: -int(amount) for wallet_id, amount in amounts.items()}

    def evolve(self, before: Hold, record: RecordedEvent[Any]) -> Hold:
        if max(self.held_changes_minor.values()) > 0:
            raise InvalidInputError("the amount of a release cannot be negative")
        if min(map(int, [self.captured, *(self.captured_sources or {}).values()])) < 0:
            raise InvalidInputError("the amount of a capture cannot be negative")
        return replace(
            self.update_hold(before),
            status=self.status,
            captured_minor=before.captured_minor + int(self.captured),
            transaction=self.transaction or before.transaction,
            previous_sources_minor=before.sources_minor,
        )

    def update_wallet(
        self, ledger_state: LedgerState, wallet: Wallet, change_minor: int, hold: Hold, at: Time
    ) -> Wallet:
        """Exempt the captured part from limits, and return the rest to the velocity limits."""
        captured = (self.captured_sources or {self.wallet: self.captured}).get(wallet.id, "0")
        spent_minor = min(int(captured), -change_minor)
        is_unused = change_minor < 0 and not hold.captured_minor and not hold.remaining_minor
        counted_wallet, unspent_minor = wallet, -change_minor - spent_minor
        for increased_at, increases_minor in hold.increases_minor:
            if (part_minor := min(unspent_minor, increases_minor.get(wallet.id, 0))) > 0:
                unspent_minor -= part_minor
                counted_wallet = add_usage(
                    ledger_state, counted_wallet, at, Turnover(-part_minor), counted_at=increased_at
                )
        change = Turnover(debits_minor=-unspent_minor, debit_count=-int(is_unused))
        counted_wallet = add_usage(
            ledger_state, counted_wallet, at, change, counted_at=hold.placed_at
        )
        spent_wallet = replace(wallet, balance_minor=wallet.balance_minor - spent_minor)
        if counted_wallet is wallet and not compute_shortfall(spent_wallet):
            return wallet
        return replace(counted_wallet, captured_minor=spent_minor)


HOLD_EVENTS = (HoldPlaced, HoldIncreased, HoldReleased)


def check_wallet_holdable(
    ledger_state: LedgerState, wallet: Wallet, controller: Id | None = None
) -> None:
    """Raise unless `wallet` is usable by `controller`, and credit-normal."""
    check_wallet_usable(ledger_state, wallet, controller)
    if CREDIT_SIGN[wallet.kind] < 0:
        raise InvalidInputError(
            f"wallet {wallet.id} is an {wallet.kind} wallet, which does not support holds",
            details={"walletId": wallet.id, "type": wallet.kind},
        )


def place_hold(
    ledger_state: LedgerState,
    wallet: Wallet,
    amount_minor: int,
    expires_at: Time | None = None,
    reference: str | None = None,
    controller: Id | None = None,
) -> HoldPlaced:
    """Build the event that reserves `amount_minor` in `wallet`, which must be credit-normal."""
    check_wallet_holdable(ledger_state, wallet, controller)
    return HoldPlaced(wallet.id, str(amount_minor), wallet.asset, expires_at, reference, controller)


def check_hold_pending(hold: Hold, now: Time, controller_id: Id | None = None) -> None:
    """Raise unless `hold` is PENDING, unexpired at `now`, and controlled by `controller_id`.

    Expiry takes effect at `expires_at`, even if the background task has not recorded it yet.
    """
    if hold.controller != controller_id:
        raise ConflictError(
            f"hold {hold.id} can only be released by its controller {hold.controller}"
        )
    if hold.status is not HoldStatus.PENDING:
        raise ConflictError(
            f"hold {hold.id} is already {hold.status}",
            details={"resource": "hold", "status": hold.status},
        )
    if hold.has_expired(now):
        raise ConflictError(
            f"hold {hold.id} expired at {hold.expires_at}", details={"expiresAt": hold.expires_at}
        )


def release_hold(
    hold: Hold, status: HoldStatus, captured_minor: int = 0, transaction: Id | None = None
) -> HoldReleased:
    """Build the event that releases the rest of `hold`, with `captured_minor` of it spent."""
    if captured_minor > hold.remaining_minor:
        raise InvalidInputError(
            f"amount exceeds the remaining amount of hold {hold.id}",
            field="amount",
            details={"holdId": hold.id},
        )
    amount, sources = str(hold.remaining_minor), format_amounts(hold.sources_minor or {}) or None
    return HoldReleased(
        hold.wallet, amount, status, str(captured_minor), transaction, sources=sources
    )
