"""Determines the sign of each amount and fee, from the file's columns and then its balances."""

from collections.abc import Iterable, Iterator, Mapping, Sequence

from msgspec import Struct

from counterfoil.domain.errors import BadFileError, Fault
from counterfoil.domain.money import Unit
from counterfoil.features.reconciliation.infra.balances import (
    BalanceCheck,
    Timeline,
    build_timelines,
    check_balances,
    get_balance_changes,
)
from counterfoil.features.reconciliation.infra.rows import Movement, StatementRows
from counterfoil.infra.tabular import Table
from counterfoil.infra.tabular.keywords import normalize_keyword
from counterfoil.infra.tabular.notation import quote_cell
from counterfoil.infra.tabular.table import MAX_FAULTS


class SignedAmounts(Struct, frozen=True):
    """Minor units by row. Money in is positive."""

    amounts: dict[int, int]
    fees: dict[int, int]
    """Zero where the amount is already net of the fee."""
    verified_rows: set[int]


def resolve_signs(table: Table, rows: StatementRows, unit: Unit) -> SignedAmounts:
    """Return amounts that agree with every balance of the file, or raise `BadFileError`."""
    movements = rows.movements
    amounts, sign_faults = _read_stated_signs(table, movements)
    is_unsigned = not (table.has("out") or table.has("direction")) and min(amounts.values()) >= 0
    failed_checks: list[BalanceCheck] = []
    for fees in _list_fee_readings(table, movements):
        results: list[tuple[SignedAmounts, set[int]]] = []
        for timeline in build_timelines(movements, rows.balances):
            derived = _derive_signs(timeline, amounts, fees) if is_unsigned or sign_faults else {}
            signed = amounts | derived
            check = check_balances(timeline, {row: signed[row] + fees[row] for row in signed})
            if check.mismatches:
                failed_checks.append(check)
            else:
                results.append((SignedAmounts(signed, fees, check.verified_rows), set(derived)))
        if not results:
            continue
        result, derived_rows = results[0]
        if result.amounts != results[-1][0].amounts:
            derived_rows = set()  # The signs depend on the order of the rows, which is unknown.
            result = SignedAmounts(amounts, fees, set())
            sign_faults.append(_build_sign_fault(table, movements[0].row))
        sign_faults += _check_fee_signs(table, movements, result)
        if is_unsigned:
            sign_faults += _resolve_unverified_signs(table, movements, result, derived_rows)
        if faults := [fault for fault in sign_faults if fault.row not in result.verified_rows]:
            raise BadFileError(faults[:MAX_FAULTS])
        return result
    mismatches = min((check.mismatches for check in failed_checks), key=len)
    raise BadFileError(
        [
            Fault(
                mismatch.row,
                table.get_header("balance") if table.has("balance") else None,
                f"the balance is {unit.to_major(mismatch.stated)}, but the previous balance and the"
                f" amounts give {unit.to_major(mismatch.expected)}: a row is missing or misread."
                f" To omit this check, give the option {_get_bypass_option(table, mismatch.row)}",
            )
            for mismatch in mismatches[:MAX_FAULTS]
        ]
    )


def _get_bypass_option(table: Table, row: int) -> str:
    """Return the option that disables the failed balance check of `row`."""
    return f"ignore={table.get_header('balance')}" if table.has("balance") else f"skip={row}"


def _count_signs(values: Iterable[int]) -> tuple[int, int]:
    """Return the numbers of positive and of negative `values`."""
    is_positive = [value > 0 for value in values if value]
    return sum(is_positive), len(is_positive) - sum(is_positive)


def _read_stated_signs(
    table: Table, movements: Sequence[Movement]
) -> tuple[dict[int, int], list[Fault]]:
    """Return the signed amounts, and a fault for each whose sign only a balance can confirm."""
    has_pair = table.has("in") and table.has("out")
    if not has_pair and not table.has("direction"):
        return {movement.row: movement.amount for movement in movements}, []
    flows = {
        movement.row: (movement.inflow, movement.outflow)
        if has_pair
        else (0, movement.amount)
        if movement.cells.direction == "out"
        else (movement.amount, 0)
        for movement in movements
    }
    # Some banks write money out with a minus, and some without. The opposite sign is a refund.
    positive_count, negative_count = _count_signs(outflow for _, outflow in flows.values())
    out_sign = 1 if negative_count > positive_count else -1
    is_mixed = positive_count and negative_count and (out_sign > 0 or not has_pair)
    amounts, faults = {}, []
    for movement in movements:
        row = movement.row
        inflow, outflow = flows[row]
        amounts[row] = inflow + out_sign * outflow
        if has_pair and movement.amount and abs(movement.amount) != abs(amounts[row]):
            message = (
                f"it differs from in and out: give the option ignore={table.get_header('amount')}"
            )
            table.record_fault(row, "amount", message)
        elif not has_pair and inflow and movement.cells.direction is None:
            if inflow > 0 and out_sign < 0:
                faults.append(Fault(row, table.get_header("direction"), "it is empty"))
        elif inflow < 0:
            column = table.get_header("in" if has_pair else "amount")
            faults.append(Fault(row, column, "it is negative, but is marked as money in"))
        elif is_mixed and outflow * out_sign > 0:
            column = table.get_header("out" if has_pair else "amount")
            message = "its sign differs from that of other money out, so it may be a refund"
            faults.append(Fault(row, column, f"{message}: mark it as money in, or change its sign"))
    table.check()
    return amounts, faults


def _list_fee_readings(table: Table, movements: Sequence[Movement]) -> Iterator[dict[int, int]]:
    """Yield each possible effect of the fees on the balance, the default first."""
    positive_count, negative_count = _count_signs(movement.fee for movement in movements)
    sign = 1 if negative_count >= positive_count else -1
    is_net = "net" in normalize_keyword(table.get_header("amount")).split()
    factors = (0, sign, -sign) if is_net else (sign, 0, -sign)
    for factor in factors if positive_count or negative_count else (0,):
        yield {movement.row: factor * movement.fee for movement in movements}


def _check_fee_signs(
    table: Table, movements: Sequence[Movement], result: SignedAmounts
) -> list[Fault]:
    """Return a fault if fees have both signs and no balance verifies any of them."""
    rows = [movement.row for movement in movements if result.fees[movement.row]]
    if not all(_count_signs(result.fees.values())) or result.verified_rows.intersection(rows):
        return []
    message = "fees have both signs: give the option column=amount=HEADER for a column named Net"
    return [Fault(rows[0], table.get_header("fee"), f"{message}, or add a balance column")]


def _derive_signs(
    timeline: Timeline, amounts: Mapping[int, int], fees: Mapping[int, int]
) -> dict[int, int]:
    """Return, by row, the signed amounts that consecutive balances determine."""
    return {
        movement.row: amount
        for movement, change in get_balance_changes(timeline)
        if abs(amount := change - fees[movement.row]) == abs(amounts[movement.row])
    }


def _resolve_unverified_signs(
    table: Table, movements: Sequence[Movement], result: SignedAmounts, derived_rows: set[int]
) -> Iterator[Fault]:
    """For a file with no negative amount, sign the rows that no balance precedes, or yield faults.

    Such a file has only money in, or else an unread column that holds directions.
    """
    amounts = result.amounts
    known_rows = derived_rows | result.verified_rows
    has_outflow = min(amounts.values()) < 0
    candidates = [
        (column, table.read_column(column))
        for column in table.unread_columns
        if column.is_categorical
    ]
    signs_by_keyword: dict[tuple[int, str], set[bool]] = {}
    for column, texts in candidates:
        for row in known_rows:
            signs_by_keyword.setdefault((column.index, texts[row]), set()).add(amounts[row] < 0)
    for movement in movements:
        row = movement.row
        if row in known_rows or not amounts[row]:
            continue
        if has_outflow:
            signs = {
                is_negative
                for column, texts in candidates
                if len(column.samples) == 2
                and [signs_by_keyword.get((column.index, text)) for text in column.samples]
                in ([{True}, {False}], [{False}, {True}])
                for is_negative in signs_by_keyword.get((column.index, texts[row]), ())
            }
            if signs == {True}:
                amounts[row] = -amounts[row]
            elif signs != {False} and movement.balance != amounts[row] + result.fees[row]:
                yield _build_sign_fault(table, row)
            continue
        for column, texts in candidates:
            if texts[row] and (column.index, texts[row]) not in signs_by_keyword:
                yield Fault(
                    row,
                    column.header,
                    f"no amount is negative, and {quote_cell(texts[row])} may be a direction:"
                    " give the"
                    f" option column=direction={column.header} or ignore={column.header}",
                )


def _build_sign_fault(table: Table, row: int) -> Fault:
    message = "it has no sign, and the balances do not show whether it is money in or out"
    options = "add an opening balance row, or give the option column=direction=HEADER"
    return Fault(row, table.get_header("amount"), f"{message}: {options}")
