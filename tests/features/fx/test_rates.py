from decimal import Decimal
from fractions import Fraction

import pytest
from hypothesis import given
from hypothesis import strategies as st

from counterfoil.domain.errors import InvalidInputError
from counterfoil.domain.money import Unit
from counterfoil.features.fx.commands.quotes import QuoteTerms
from counterfoil.features.fx.domain.rates import (
    Rates,
    compute_source_amount,
    convert_amount,
    parse_exchange_rate,
)

USD, EUR, JPY, KWD, ETH = map(
    Unit, ("USD", "EUR", "JPY", "KWD", "ETH"), (2, 2, 0, 3, 18), strict=True
)
TABLE = Rates("USD", {"EUR": "0.92", "JPY": "150", "KWD": "0.3", "ETH": "0.0004"}, "")

rates = st.integers(1, 10**38 - 1).map(lambda n: parse_exchange_rate(Decimal(f"{n}e-18"), "rate"))


@pytest.mark.parametrize(
    ("amount", "sold", "bought", "spread", "expected_rate", "expected_amount"),
    [
        ("10.00", USD, JPY, 0, "150", "1500"),
        ("200.00", USD, EUR, 0, "0.92", "184.00"),
        ("200.00", USD, EUR, 50, "0.9154", "183.08"),
        ("0.06", USD, EUR, 0, "0.92", "0.05"),
        ("100.00", EUR, USD, 0, "1.08695652173", "108.69"),
        ("1001", JPY, KWD, 0, "0.002", "2.002"),
        ("0.01", USD, ETH, 0, "0.0004", "0.000004000000000000"),
        ("9007199254740993.01", USD, JPY, 0, "150", "1351079888211148951"),
    ],
)
def test_quotes_match_hand_calculated_values(
    amount, sold, bought, spread, expected_rate, expected_amount
):
    assert TABLE.compute_quoted_rate(sold.code, bought.code, spread) == expected_rate
    assert (
        bought.to_major(convert_amount(sold.to_minor(Decimal(amount)), sold, bought, expected_rate))
        == expected_amount
    )


@given(rates, rates, st.integers(0, 18), st.integers(0, 18), st.integers(1, 10**38))
def test_round_trip_exchange_never_gains(rate_a, rate_b, decimals, other_decimals, minor):
    unit_a, unit_b, table = (
        Unit("A", decimals),
        Unit("B", other_decimals),
        Rates("X", {"A": rate_a, "B": rate_b}, ""),
    )
    exchanged_minor = convert_amount(minor, unit_a, unit_b, table.compute_quoted_rate("A", "B", 0))
    assert (
        convert_amount(exchanged_minor, unit_b, unit_a, table.compute_quoted_rate("B", "A", 0))
        <= minor
    )


@given(rates, rates, st.integers(0, 18), st.integers(0, 18), st.integers(1, 10**38))
def test_source_amount_is_the_least_that_covers_the_target_and_never_gains(
    rate_a, rate_b, decimals, other_decimals, target_minor
):
    unit_a, unit_b = Unit("A", decimals), Unit("B", other_decimals)
    table = Rates("X", {"A": rate_a, "B": rate_b}, "")
    rate, return_rate = (
        table.compute_quoted_rate("A", "B", 0),
        table.compute_quoted_rate("B", "A", 0),
    )

    paid_minor = compute_source_amount(target_minor, unit_a, unit_b, rate)

    assert convert_amount(paid_minor - 1, unit_a, unit_b, rate) < target_minor
    assert convert_amount(paid_minor, unit_a, unit_b, rate) >= target_minor
    assert convert_amount(target_minor, unit_b, unit_a, return_rate) <= paid_minor
    assert compute_source_amount(paid_minor, unit_b, unit_a, return_rate) >= target_minor


def test_receiver_gets_exactly_the_target_although_the_source_buys_more():
    terms = QuoteTerms("USD", "KWD", target_amount=Decimal(1))
    assert terms.compute_amounts(USD, KWD, "0.3") == (334, 1000)


def test_target_that_costs_more_than_the_ceiling_is_refused():
    terms = QuoteTerms("ETH", "USD", target_amount=Decimal("1e30"))
    with pytest.raises(InvalidInputError, match="targetAmount costs more than 38 digits"):
        terms.compute_amounts(ETH, USD, "2500")


@given(rates, rates, st.integers(0, 9999))
def test_quoted_rate_is_truncated_to_twelve_digits(rate_a, rate_b, spread):
    exact = Fraction(rate_b) / Fraction(rate_a) * (1 - Fraction(spread, 10_000))
    quoted = Rates("X", {"A": rate_a, "B": rate_b}, "").compute_quoted_rate("A", "B", spread)
    assert 0 <= exact - Fraction(quoted) < exact / 10**11
    assert "E" not in quoted


@pytest.mark.parametrize(
    "invalid_rate", ["0", "-1", "NaN", "sNaN", "Infinity", "1e-19", "1e999999999"]
)
def test_invalid_rate_error_names_the_field(invalid_rate):
    with pytest.raises(InvalidInputError, match=r"rates\.EUR"):
        parse_exchange_rate(Decimal(invalid_rate), "rates.EUR")
