import pytest

from counterfoil.domain.transfer import Kind, Posting, TransferPosted
from counterfoil.features.attestations.domain.revenue import extract_revenue

EXCHANGE = [
    Posting("payer", "USD", "-100"),
    Posting("desk:usd", "USD", "100"),
    Posting("desk:eur", "EUR", "-92"),
    Posting("payee", "EUR", "92"),
]


@pytest.mark.parametrize(
    ("kind", "own_wallets", "expected"),
    [
        (Kind.FX, {"payee"}, [("payment", "EUR", 92)]),
        (Kind.FX, {"payer"}, []),
        (Kind.FX, {"payer", "payee"}, []),
        (Kind.ESCROW_RELEASE, {"payee"}, [("payment", "EUR", 92)]),
        (Kind.ESCROW_REFUND, {"payee"}, []),
        (Kind.PAYROLL, {"payee"}, []),
    ],
)
def test_only_payments_from_other_owners_are_revenue(kind, own_wallets, expected):
    assert list(extract_revenue(TransferPosted(kind, EXCHANGE), own_wallets)) == expected


@pytest.mark.parametrize(
    ("own_wallets", "expected"),
    [({"shop", "promotions"}, [("payment", "USD", 1)]), ({"buyer", "courier"}, [])],
)
def test_rounding_in_a_pro_rata_refund_counts_only_if_the_original_was_revenue(
    own_wallets, expected
):
    def build_postings(**amounts):
        return [Posting(wallet, "USD", str(amount)) for wallet, amount in amounts.items()]

    original = TransferPosted(
        Kind.CAPTURE, build_postings(promotions=-5, buyer=-5, shop=6, courier=4)
    )
    refund = TransferPosted(Kind.REFUND, build_postings(promotions=1, courier=-1), of=Kind.CAPTURE)
    assert list(extract_revenue(refund, own_wallets, original)) == expected
