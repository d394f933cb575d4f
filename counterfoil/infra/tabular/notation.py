"""Infers the date or decimal convention of a file from its cells, and rejects ambiguity."""

import re
from collections.abc import Callable, Iterable, Sequence
from decimal import Decimal
from functools import cached_property

from counterfoil.domain.errors import InvalidInputError
from counterfoil.infra.tabular import cells as parse

_AMBIGUOUS_AMOUNT = re.compile(r"\D*[1-9]\d{0,2}([.,])\d\d(\d)\D*").fullmatch
_LONG_FRACTION = re.compile(r"([.,])\d{3,}\D*$").search


def quote_cell(text: str) -> str:
    """Return the repr of `text`, truncated to 40 characters, for an error message."""
    return repr(text if len(text) <= 40 else f"{text[:40]}...")


class Notation[T]:
    """Each cell rules out the conventions that cannot read it: 12,50 rules out a decimal point."""

    def __init__(
        self,
        noun: str,
        option: str,
        conventions: Sequence[str],
        parse: Callable[[str, str], T | None],
        all_cells: Callable[[], Iterable[str]],
    ) -> None:
        self._noun = noun
        self._option = option
        self._conventions = conventions
        self._parse = parse
        self._all_cells: Callable[[], Iterable[str]] | None = all_cells
        self._error_suffix = f" with {option}={conventions[0]}" if len(conventions) == 1 else ""

    def read(self, text: str) -> T:
        """Parse `text`. Raise `InvalidInputError` if it is invalid, or stays ambiguous."""
        if (
            len(self._conventions) == 1
            and (value := self._parse(text, self._conventions[0])) is not None
        ):
            return value
        values = self._narrow_conventions(text)
        if len(values) > 1 and self._all_cells:
            self._infer_convention(self._all_cells())
            return self.read(text)
        if len(values) > 1:
            options = " or ".join(
                f"{self._option}={convention}" for convention in self._conventions
            )
            raise InvalidInputError(f"{quote_cell(text)} is ambiguous: give the option {options}")
        if not values:
            raise InvalidInputError(f"{quote_cell(text)} is not {self._noun}{self._error_suffix}")
        return values.pop()

    def _narrow_conventions(self, text: str) -> set[T]:
        """Discard the conventions that cannot parse `text`. Return its possible values."""
        values_by_convention = {
            convention: value
            for convention in self._conventions
            if (value := self._parse(text, convention)) is not None
        }
        if 0 < len(values_by_convention) < len(self._conventions):
            self._conventions = list(values_by_convention)
            self._error_suffix = f" written like {quote_cell(text)}, elsewhere in the file"
        return set(values_by_convention.values())

    def _infer_convention(self, cells: Iterable[str]) -> None:
        """Narrow the conventions by `cells` until one remains. Disable any further inference."""
        self._all_cells = None
        for text in cells:
            self._narrow_conventions(text)
            if len(self._conventions) == 1:
                return


class AmountNotation:
    """Reads `1,500` as 1.5 only by option, or if another cell certainly has three decimals."""

    def __init__(self, decimal: str | None, all_cells: Callable[[], Iterable[str]]) -> None:
        conventions = [decimal] if decimal else ["point", "comma"]
        self._notation = Notation(
            "an amount", "decimal", conventions, parse.parse_amount, all_cells
        )
        self._is_explicit = decimal is not None
        self._all_cells = all_cells

    def read(self, text: str) -> Decimal:
        """Parse `text`. Raise `InvalidInputError` if it is invalid, or ambiguous like `1,500`."""
        value = self._notation.read(text)
        if self._is_explicit or not (match := _AMBIGUOUS_AMOUNT(text)) or abs(value) >= 1000:
            return value
        # 1.234 is exempt: it has too many decimals to pass as an amount of a two-decimal currency.
        if (match[1] == "." and match[2] != "0") or match[1] in self._long_fraction_marks:
            return value
        raise InvalidInputError(
            f"{quote_cell(text)} has a thousands separator or three decimals, but other cells use"
            f" {match[1]!r} before fewer decimals: correct the cells, or give the option"
            " decimal=point or decimal=comma"
        )

    @cached_property
    def _long_fraction_marks(self) -> set[str]:
        """The marks (`.` or `,`) that precede three or more digits in an unambiguous cell."""
        return {
            match[1]
            for text in self._all_cells()
            if (match := _LONG_FRACTION(text)) and not _AMBIGUOUS_AMOUNT(text)
        }
