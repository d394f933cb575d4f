from decimal import Decimal
from fractions import Fraction

import pytest
from hypothesis import given
from hypothesis import strategies as st

from counterfoil.domain.asset import Fee
from counterfoil.domain.errors import InvalidInputError
from counterfoil.domain.money import Unit, divide_half_even

USD = Unit("USD", 2)
units = st.builds(Unit, st.just("X"), st.integers(0, 18))
minor_amounts = st.integers(1, 10**38 - 1)


@pytest.mark.parametrize(
    ("decimals", "minor", "major"),
    [(2, 0, "0.00"), (2, -5, "-0.05"), (0, 1500, "1500"), (18, 10**18 + 1, "1.000000000000000001")],
)
def test_amount_is_formatted_with_the_asset_decimals(decimals, minor, major):
    assert Unit("X", decimals).to_major(minor) == major


@pytest.mark.parametrize(
    ("amount", "expected_message"),
    [
        ("0", "more than zero"),
        ("-1", "more than zero"),
        ("1.005", "too precise"),
        ("1e-999999999", "too precise"),
        ("1e36", "too large"),
        ("NaN", "finite"),
        ("Infinity", "finite"),
    ],
)
def test_invalid_amount_error_states_the_cause(amount, expected_message):
    with pytest.raises(InvalidInputError, match=expected_message):
        USD.to_minor(Decimal(amount))


@given(units, minor_amounts)
def test_formatting_and_parsing_round_trip(unit, minor):
    assert Fraction(unit.to_major(-minor)) == Fraction(-minor, 10**unit.decimals)
    assert unit.to_minor(Decimal(unit.to_major(minor))) == minor


@given(units, st.integers(-10, 10**45), st.integers(-45, 40))
def test_amount_is_parsed_exactly_or_rejected(unit, digits, exponent):
    amount = Decimal(f"{digits}e{exponent}")
    exact = Fraction(amount) * 10**unit.decimals
    if exact.denominator == 1 and 0 < exact < 10**38:
        assert unit.to_minor(amount) == exact
    else:
        with pytest.raises(InvalidInputError):
            unit.to_minor(amount)


@given(st.integers(), st.integers(1, 4) | st.integers(min_value=1))
def test_division_rounds_as_exact_fractions_do(dividend, divisor):
    assert divide_half_even(dividend, divisor) == round(Fraction(dividend, divisor))


def test_only_the_proportional_part_of_a_fee_is_rounded():
    fee = Fee(flat_minor=1, basis_points=100, wallet="fees")
    assert [fee.compute_minor(minor) for minor in (50, 150, 250, 251)] == [1, 3, 3, 4]
