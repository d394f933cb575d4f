"""Checks a file's running balance, which does not state its sign or its sort order."""

from collections.abc import Hashable
from decimal import Decimal
from fractions import Fraction

_ZERO = Fraction()


class RunningBalance:
    """Consistent while one sign and one sort order explain every balance so far."""

    def __init__(self) -> None:
        self._conventions = {(sign, is_ascending) for sign in (1, -1) for is_ascending in (0, 1)}
        # By account: the last balance, that row's amount, and the sum of the amounts since.
        self._previous: dict[Hashable, tuple[Fraction, Fraction, Fraction]] = {}

    def add_row(self, account: Hashable, signed_amount: Decimal, balance: Decimal | None) -> bool:
        """Return whether the balances are still consistent."""
        amount = Fraction(signed_amount)
        if previous := self._previous.get(account):
            previous_balance, previous_amount, amount_since = previous
            if balance is None:
                self._previous[account] = previous_balance, previous_amount, amount_since + amount
            else:
                change = Fraction(balance) - previous_balance
                expected = (-previous_amount - amount_since, amount_since + amount)
                self._conventions = {
                    (sign, is_ascending)
                    for sign, is_ascending in self._conventions
                    if change == sign * expected[is_ascending]
                }
        if balance is not None:
            self._previous[account] = Fraction(balance), amount, _ZERO
        return bool(self._conventions)
