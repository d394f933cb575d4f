"""Checks a statement's movements against its running, opening and closing balances."""

from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from operator import attrgetter

from msgspec import Struct

from counterfoil.features.reconciliation.infra.rows import BalanceRow, Movement
from counterfoil.infra.tabular import SummaryKind

type Timeline = Sequence[Movement | BalanceRow]
"""Rows from oldest to newest."""


class BalanceMismatch(Struct, frozen=True):
    row: int
    stated: int
    expected: int


class BalanceCheck(Struct, frozen=True):
    verified_rows: set[int]
    """The movements that lie between two balances that agree with them."""
    mismatches: list[BalanceMismatch]


def build_timelines(
    movements: Sequence[Movement], balances: Sequence[BalanceRow]
) -> list[Timeline]:
    """Return the file's order, its reverse, or both if the dates do not exclude either."""
    first, last = movements[0], movements[-1]
    outer = [entry for entry in balances if not first.row < entry.row < last.row]
    openings = [entry for entry in outer if entry.kind is SummaryKind.OPENING_BALANCE]
    closings = [entry for entry in outer if entry.kind is SummaryKind.CLOSING_BALANCE]
    moved_rows = {entry.row for entry in openings + closings}
    body: list[Movement | BalanceRow] = [*movements]
    body += (entry for entry in balances if entry.row not in moved_rows)
    body.sort(key=attrgetter("row"))
    orders = [body] * (first.day <= last.day) + [body[::-1]] * (first.day >= last.day)
    return [[*openings, *order, *closings] for order in orders]


def check_balances(timeline: Timeline, changes: Mapping[int, int]) -> BalanceCheck:
    """Verify the balances in `timeline` against `changes`, each row's net minor units."""
    check = BalanceCheck(set(), [])
    expected: int | None = None
    pending_rows: list[int] = []
    for entry in timeline:
        if isinstance(entry, Movement) and expected is not None:
            expected += changes[entry.row]
            pending_rows.append(entry.row)
        if entry.balance is not None:
            if expected is None or expected == entry.balance:
                check.verified_rows.update(pending_rows)
            else:
                check.mismatches.append(BalanceMismatch(entry.row, entry.balance, expected))
            expected, pending_rows = entry.balance, []
    if check.mismatches and (verified_rows := _verify_unordered(timeline, changes)):
        return BalanceCheck(verified_rows, [])
    return check


def _verify_unordered(timeline: Timeline, changes: Mapping[int, int]) -> set[int]:
    """Return the rows whose starting balance is a row's ending balance, in any row order.

    The set is empty if a balance is missing, or if the balances are inconsistent.
    """
    starts: dict[int, int] = {}
    ends: Counter[int] = Counter()
    for entry in timeline:
        if isinstance(entry, Movement):
            if entry.balance is None:
                return set()
            starts[entry.row] = entry.balance - changes[entry.row]
            ends[entry.balance] += 1
    openings = Counter(starts.values()) - ends
    closings = ends - Counter(starts.values())
    boundaries = {SummaryKind.OPENING_BALANCE: openings, SummaryKind.CLOSING_BALANCE: closings}
    if openings.total() > 1 or any(
        entry.balance not in (boundaries.get(entry.kind) or {*ends, *openings})
        for entry in timeline
        if isinstance(entry, BalanceRow)
    ):
        return set()
    return {row for row, start in starts.items() if start not in openings}


def get_balance_changes(timeline: Timeline) -> Iterator[tuple[Movement, int]]:
    """Yield each movement that has a balance directly before it, with the change in balance."""
    previous: int | None = None
    for entry in timeline:
        if isinstance(entry, Movement) and previous is not None and entry.balance is not None:
            yield entry, entry.balance - previous
        previous = entry.balance
