"""Matches bank statement rows to a wallet's transactions, and reports ambiguous matches."""

from bisect import bisect_right
from collections import defaultdict
from collections.abc import Callable, Hashable, Iterable, Iterator
from datetime import date
from enum import StrEnum
from operator import attrgetter

from msgspec import Struct
from msgspec.structs import replace

from counterfoil.domain.model import Id


class Item(Struct, frozen=True, eq=False):
    """A row of the statement, or else a transaction of the ledger."""

    day: date
    amount_minor: int
    """Positive for an inflow."""
    reference: str | None = None
    description: str | None = None
    row: int | None = None
    transaction: Id | None = None
    is_fee: bool = False
    """Whether this is the fee of its statement row, which may also have an item for its amount."""


class ExclusionReason(StrEnum):
    """Why a row of the statement is not compared with the ledger."""

    OTHER_CURRENCY = "OTHER_CURRENCY"
    PENDING = "PENDING"
    CANCELLED = "CANCELLED"
    ZERO_AMOUNT = "ZERO_AMOUNT"
    BALANCE = "BALANCE"
    TOTAL = "TOTAL"
    SKIPPED = "SKIPPED"


class Basis(StrEnum):
    REFERENCE = "REFERENCE"
    AMOUNT_AND_DATE = "AMOUNT_AND_DATE"


class AmbiguityReason(StrEnum):
    AMOUNTS_DIFFER = "AMOUNTS_DIFFER"
    SEVERAL_CANDIDATES = "SEVERAL_CANDIDATES"


class Group(Struct, frozen=True):
    statement: list[Item]
    ledger: list[Item]

    @property
    def is_pair(self) -> bool:
        return len(self.statement) == len(self.ledger) == 1


class Reconciliation(Struct, frozen=True):
    """Each item is in exactly one of `matched`, `ambiguous` and `left` (unmatched)."""

    matched: list[tuple[Basis, Group]]
    ambiguous: list[tuple[AmbiguityReason, Group]]
    left: Group


def reconcile_statement(
    statement: Iterable[Item], ledger: Iterable[Item], tolerance_days: int
) -> Reconciliation:
    """Match `statement` to `ledger` items, applying the most reliable rule first.

    `tolerance_days` is the maximum difference between the two dates of one payment.
    """
    by_day = attrgetter("day")
    unmatched = _merge_fees(
        Group(sorted(statement, key=by_day), sorted(ledger, key=by_day)), tolerance_days
    )

    def extract_groups(groups: Iterable[Group]) -> list[Group]:
        extracted_groups = list(groups)
        extracted_items = {
            item for group in extracted_groups for item in (*group.statement, *group.ledger)
        }
        for side in (unmatched.statement, unmatched.ledger):
            side[:] = [item for item in side if item not in extracted_items]
        return extracted_groups

    def extract_pairs(key: Callable[[Item], Hashable], *windows: int | None) -> Iterator[Group]:
        for window in windows:
            yield from extract_groups(
                group for group in _group_by_key(unmatched, key, window) if group.is_pair
            )

    matched = [
        (Basis.REFERENCE, pair)
        for pair in extract_pairs(_get_reference_and_amount, None, 0, tolerance_days)
    ]
    multiple_matches = extract_groups(
        _group_by_key(unmatched, _get_reference_and_amount, tolerance_days)
    )
    amount_mismatches = extract_groups(
        group
        for group in _group_by_key(unmatched, _normalise_reference, None)
        if _has_amount_mismatch(group)
    )
    ambiguous = [(AmbiguityReason.AMOUNTS_DIFFER, pair) for pair in amount_mismatches]
    matched += [
        (Basis.AMOUNT_AND_DATE, pair) for pair in extract_pairs(_get_amount, 0, tolerance_days)
    ]
    multiple_matches += extract_groups(_group_by_key(unmatched, _get_amount, tolerance_days))
    ambiguous += [(AmbiguityReason.SEVERAL_CANDIDATES, group) for group in multiple_matches]
    matched.sort(key=lambda match: match[1].statement[0].day)
    return Reconciliation(matched, ambiguous, unmatched)


def _merge_fees(items: Group, tolerance_days: int) -> Group:
    """Merge a row's amount and fee into one item where the ledger has only their sum."""

    def find_booked(candidates: list[Item]) -> set[Item]:
        groups = _group_by_key(Group(candidates, items.ledger), _get_amount, tolerance_days)
        return {item for group in groups for item in group.statement}

    fees = {item.row: item for item in items.statement if item.is_fee}
    if not fees:
        return items
    net_items = {
        item: replace(item, amount_minor=item.amount_minor + fees[item.row].amount_minor)
        for item in items.statement
        if item.row in fees and not item.is_fee
    }
    booked = find_booked(list(net_items)) | find_booked(list(net_items.values()))
    merged = {item: net for item, net in net_items.items() if net in booked and item not in booked}
    merged_fees = {fees[item.row] for item in merged}
    statement = [merged.get(item, item) for item in items.statement if item not in merged_fees]
    return Group(statement, items.ledger)


def _normalise_reference(item: Item) -> str | None:
    return "".join((item.reference or "").casefold().split()) or None


def _get_amount(item: Item) -> int:
    return item.amount_minor


def _get_reference_and_amount(item: Item) -> tuple[str, int] | None:
    return (reference, item.amount_minor) if (reference := _normalise_reference(item)) else None


def _has_amount_mismatch(group: Group) -> bool:
    return group.is_pair and group.statement[0].amount_minor != group.ledger[0].amount_minor


def _group_by_key(
    items: Group, key: Callable[[Item], Hashable], tolerance_days: int | None
) -> Iterator[Group]:
    """Yield groups with an equal `key`, dated within `tolerance_days` unless that is None."""
    groups_by_key: dict[Hashable, Group] = defaultdict(lambda: Group([], []))
    for item in items.statement:
        groups_by_key[key(item)].statement.append(item)
    for item in items.ledger:
        groups_by_key[key(item)].ledger.append(item)
    groups_by_key.pop(None, None)
    for group in groups_by_key.values():
        if group.statement and group.ledger:
            yield from [group] if tolerance_days is None else _group_by_date(group, tolerance_days)


def _group_by_date(items: Group, tolerance_days: int) -> Iterator[Group]:
    """Yield the connected groups of rows and transactions dated within `tolerance_days`."""
    ledger_days = [item.day.toordinal() for item in items.ledger]
    rows: list[Item] = []
    start = end = 0
    for row in items.statement:
        day = row.day.toordinal()
        window_start, window_end = (
            bisect_right(ledger_days, day - tolerance_days - 1),
            bisect_right(ledger_days, day + tolerance_days),
        )
        if window_start == window_end:
            continue
        if window_start >= end:
            if rows:
                yield Group(rows, items.ledger[start:end])
            rows, start = [], window_start
        rows.append(row)
        end = window_end
    if rows:
        yield Group(rows, items.ledger[start:end])
