from tests.features.compliance.test_kyc_commands import assert_payment_shares_threshold
from tests.features.escrow.deals import Deal


def test_funding_shares_the_kyc_threshold_with_transfers():
    def fund_escrow(deal):
        deal.act("seller", "accept")
        deal.act("buyer", "fund")

    assert_payment_shares_threshold(fund_escrow, lambda: Deal("60.00"))
