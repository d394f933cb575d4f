"""The cumulative KYC threshold and name changes, on the in-memory demo ledger."""

from contextlib import suppress
from datetime import timedelta
from decimal import Decimal

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from counterfoil.commands.accounting.transfers import Transfer
from counterfoil.commands.principals.users import ChangeProfile
from counterfoil.domain.asset import get_unit
from counterfoil.domain.errors import ConflictError, KycRequiredError
from counterfoil.domain.time import format_timestamp
from counterfoil.domain.user import KycStatus
from counterfoil.domain.wallet import Wallet, format_main_wallet_alias
from counterfoil.features.compliance.commands.kyc import OverrideKyc, ReportKyc, SetKycThreshold
from counterfoil.features.custody.commands.withdrawals import Withdraw
from counterfoil.features.fx.commands.quotes import FetchedRates, FxTransfer, IssueQuote, QuoteTerms
from counterfoil.features.fx.domain.desk import RATE_TABLE, RateTable, Source
from counterfoil.features.payroll.commands.payroll import PayrollTerms, SubmitPayroll
from tests.support.memory_demo import EMAILS, MemoryDemo


def create_ledger(threshold="100", make_ledger=MemoryDemo):
    ledger = make_ledger()
    ledger.run(None, SetKycThreshold("USD", threshold and Decimal(threshold)))
    return ledger


def send_transfer(ledger, amount="60.00"):
    ledger.run("buyer", Transfer(Decimal(amount), "USD", EMAILS["seller"]))


def exchange_currency(ledger):
    fetched = FetchedRates(Source.TABLE, ledger.ledger_state.get(RateTable, RATE_TABLE).rates)
    ledger.run("buyer", IssueQuote(QuoteTerms("USD", "EUR", Decimal(60)), fetched))
    ledger.run("buyer", FxTransfer(ledger.recorded_events[-1].stream, EMAILS["buyer"]))


def submit_payroll(ledger):
    wallet = ledger.ledger_state.get(
        Wallet, format_main_wallet_alias(ledger.user("buyer").id, "USD")
    )
    terms = PayrollTerms(employer_wallet_id=wallet.id, currency="USD")
    ledger.run("buyer", SubmitPayroll(terms, [EMAILS["seller"]], [6000]))


def request_withdrawal(ledger):
    user_id, unit = ledger.user("buyer").id, get_unit(ledger.ledger_state, "USD")
    addresses = "contract", "hot", "receiver"
    ledger.run("buyer", Withdraw(user_id, "ethereum", unit, *addresses, 6000, 10**6, None))


def assert_payment_shares_threshold(pay_60, make_ledger=MemoryDemo):
    """Assert that `pay_60`, which pays 60 USD, and transfers count towards one threshold."""
    ledger = create_ledger(make_ledger=make_ledger)
    pay_60(ledger)
    send_transfer(ledger, "40.00")
    with pytest.raises(KycRequiredError, match=r"100\.00 USD in 30 days"):
        send_transfer(ledger, "0.01")

    ledger = create_ledger(make_ledger=make_ledger)
    send_transfer(ledger, "40.01")
    with pytest.raises(KycRequiredError):
        pay_60(ledger)


@pytest.mark.parametrize(
    "pay_60", [send_transfer, exchange_currency, submit_payroll, request_withdrawal]
)
def test_every_kind_of_payment_shares_one_threshold(pay_60):
    assert_payment_shares_threshold(pay_60)


@settings(max_examples=30)
@given(st.lists(st.tuples(st.sampled_from([0, 1, 15, 29, 30]), st.integers(1, 70)), max_size=10))
def test_payment_is_accepted_if_the_window_total_is_within_the_threshold(payments):
    ledger, day, accepted_payments = create_ledger(), 0, []
    for delay_days, amount in payments:
        ledger.advance_clock(delay_days)
        day += delay_days
        total = amount + sum(paid for paid_day, paid in accepted_payments if day - paid_day <= 30)
        is_accepted = False
        with suppress(KycRequiredError):
            send_transfer(ledger, amount)
            is_accepted = True
            accepted_payments.append((day, amount))
        assert is_accepted == (total <= 100)


@pytest.mark.parametrize(
    ("threshold", "status"), [(None, KycStatus.NOT_STARTED), ("1", KycStatus.VERIFIED)]
)
def test_transfer_is_one_record_when_no_threshold_applies(threshold, status):
    ledger = create_ledger(threshold)
    ledger.run(None, OverrideKyc(ledger.user("buyer").id, status))
    record_count = len(ledger.recorded_events)
    send_transfer(ledger)
    assert len(ledger.recorded_events) == record_count + 1


def test_name_change_reopens_verification():
    ledger = create_ledger("0")
    user = ledger.user("buyer")
    ledger.run(None, OverrideKyc(user.id, KycStatus.VERIFIED))
    ledger.run("buyer", ChangeProfile(first_name=user.profile.first_name))
    send_transfer(ledger)

    ledger.advance_clock(1)
    ledger.run("buyer", ChangeProfile(last_name="Other"))
    assert ledger.user("buyer").kyc is KycStatus.PENDING
    with pytest.raises(KycRequiredError):
        send_transfer(ledger)
    earlier_review_time = format_timestamp(ledger.now - timedelta(seconds=1))
    with pytest.raises(ConflictError):
        ledger.run(None, ReportKyc(user.id, KycStatus.VERIFIED, earlier_review_time))

    displayed_version = ledger.user("buyer").kyc_version
    ledger.run("buyer", ChangeProfile(last_name="Third"))
    with pytest.raises(ConflictError, match="kycVersion"):
        ledger.run(None, OverrideKyc(user.id, KycStatus.VERIFIED, displayed_version))
