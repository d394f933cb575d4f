from collections import Counter
from datetime import date

from hypothesis import given
from hypothesis import strategies as st

from counterfoil.features.reconciliation.domain import (
    AmbiguityReason,
    Basis,
    Group,
    Item,
    reconcile_statement,
)


def build_item(day, amount, reference=None):
    return Item(date(2026, 1, day), amount, reference)


def test_reference_match_takes_precedence_over_a_nearer_date():
    row, far, near = build_item(20, 5, "inv 1"), build_item(2, 5, "INV1"), build_item(20, 5)
    reconciliation = reconcile_statement([row], [far, near], 3)
    assert reconciliation.matched == [(Basis.REFERENCE, Group([row], [far]))]
    assert reconciliation.left == Group([], [near])


def test_recurring_reference_is_disambiguated_by_date():
    rows, ledger_items = (
        [build_item(2, 5, "rent"), build_item(16, 5, "rent")],
        [build_item(d, 5, "rent") for d in (1, 15)],
    )
    pairs = [pair for _, pair in reconcile_statement(rows, ledger_items, 3).matched]
    assert pairs == [Group([rows[0]], [ledger_items[0]]), Group([rows[1]], [ledger_items[1]])]


def test_date_tolerance_is_inclusive():
    assert len(reconcile_statement([build_item(4, 5)], [build_item(1, 5)], 3).matched) == 1
    assert len(reconcile_statement([build_item(1, 5)], [build_item(4, 5)], 3).matched) == 1
    assert not reconcile_statement(
        [build_item(5, 5)], [build_item(1, 5), build_item(9, 5), build_item(5, -5)], 3
    ).matched


def test_ambiguous_items_are_not_matched():
    rows, ledger_items = (
        [build_item(1, 99, "a"), build_item(9, 5)],
        [build_item(1, 100, "a"), build_item(8, 5), build_item(10, 5)],
    )
    assert reconcile_statement(rows, ledger_items, 3).ambiguous == [
        (AmbiguityReason.AMOUNTS_DIFFER, Group(rows[:1], ledger_items[:1])),
        (AmbiguityReason.SEVERAL_CANDIDATES, Group(rows[1:], ledger_items[1:])),
    ]


ITEMS = st.lists(
    st.builds(build_item, st.integers(1, 14), st.integers(1, 3), st.sampled_from([None, "a", "b"]))
)


@given(ITEMS, ITEMS, st.integers(0, 4))
def test_every_item_is_reported_once_in_any_input_order(rows, ledger_items, tolerance_days):
    reconciliation = reconcile_statement(rows, ledger_items, tolerance_days)
    groups = [group for _, group in reconciliation.matched + reconciliation.ambiguous] + [
        reconciliation.left
    ]
    assert Counter(item for group in groups for item in group.statement) == Counter(rows)
    assert Counter(item for group in groups for item in group.ledger) == Counter(ledger_items)

    def get_matched_pairs(result):
        return {(*pair.statement, *pair.ledger) for _, pair in result.matched}

    assert all(
        row.amount_minor == entry.amount_minor for row, entry in get_matched_pairs(reconciliation)
    )
    assert get_matched_pairs(reconciliation) == get_matched_pairs(
        reconcile_statement(rows[::-1], ledger_items[::-1], tolerance_days)
    )
    assert not any(
        row.amount_minor == entry.amount_minor and abs((row.day - entry.day).days) <= tolerance_days
        for row in reconciliation.left.statement
        for entry in reconciliation.left.ledger
    )
